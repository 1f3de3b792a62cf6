"""The STM32H5 (RM0481), as its non-secure side sees it. Its core is behind the second access port."""

from dataclasses import replace

from hil.virtual.families import u5
from hil.virtual.families.h5.flash import Flash
from hil.virtual.families.u5.rcc import APB1, APB2, RCC_BDCR, RCC_CFGR2
from hil.virtual.model import (
    RAM_BASE,
    AccessPort,
    Block,
    BoardModel,
    Ram,
    SystemMemory,
    wait_state_steps,
    without,
)
from hil.virtual.peripherals import power, rcc
from hil.virtual.peripherals.base import bit, bits, in_field
from hil.virtual.peripherals.mcu_debug import McuDebugWithoutSleep
from hil.virtual.peripherals.rcc import Oscillator, PllStage, reset_flags
from hil.virtual.peripherals.stand_ins import Rtc
from hil.virtual.peripherals.timer import Timer
from hil.virtual.peripherals.usart import FifoUsart


class RCC_CR:
    OFFSET = 0x00
    HSION, HSIRDY, HSIDIV, HSIDIVF, CSION, CSIRDY = bit(0), bit(1), bits(4, 3), bit(5), bit(8), bit(9)


class RCC_CFGR1:
    OFFSET = 0x1C
    SW, SWS = bits(1, 0), bits(4, 3)


class RCC_PLL1CFGR:
    OFFSET = 0x28
    PLL1SRC, PLL1M = bits(1, 0), bits(13, 8)


class RCC_PLL1DIVR:
    OFFSET = 0x34
    PLL1N, PLL1P = bits(8, 0), bits(15, 9)


class RCC_RSR:
    OFFSET = 0xF4
    RMVF, BORRSTF = bit(23), bit(27)


class PWR_VOSCR:
    OFFSET = 0x10
    VOS = bits(5, 4)


class PWR_VOSSR:
    OFFSET = 0x14
    VOSRDY, ACTVOSRDY, ACTVOS = bit(3), bit(13), bits(15, 14)


class Rcc(rcc.Rcc):
    """Each USART runs on its bus's clock."""

    AT_RESET = {RCC_CR.OFFSET: RCC_CR.HSION | in_field(1, RCC_CR.HSIDIV), RCC_PLL1DIVR.OFFSET: 0x0101_0280}
    ALWAYS_SET = {RCC_CR.OFFSET: RCC_CR.HSIDIVF}
    INTERNAL = {
        "HSI": Oscillator(RCC_CR.HSION, RCC_CR.HSIRDY),
        "CSI": Oscillator(RCC_CR.CSION, RCC_CR.CSIRDY, 4e6),
    }
    OTHER_OSCILLATORS = {RCC_CR.OFFSET: {12: 13, 26: 27, 28: 29}, RCC_BDCR.OFFSET: {0: 1, 26: 27}}
    SOURCES = {0: "HSI", 1: "CSI", 2: "HSE", 3: "PLL"}
    SW, SWS, HPRE = RCC_CFGR1.SW, RCC_CFGR1.SWS, RCC_CFGR2.HPRE
    PPRE = {"APB1": RCC_CFGR2.PPRE1, "APB2": RCC_CFGR2.PPRE2}
    PLL_SETTINGS = (RCC_PLL1CFGR.PLL1SRC, RCC_PLL1CFGR.PLL1M, RCC_PLL1DIVR.PLL1N, RCC_PLL1DIVR.PLL1P)
    RMVF, RESET_FLAGS = RCC_RSR.RMVF, reset_flags(power=RCC_RSR.BORRSTF)

    def oscillator_hz(self, name: str) -> float:
        return 64e6 / (1 << self.field(RCC_CR.HSIDIV)) if name == "HSI" else super().oscillator_hz(name)

    def pll_source(self) -> str | None:
        source = (None, "HSI", "CSI", "HSE")[self.field(RCC_PLL1CFGR.PLL1SRC)]
        return source if self.field(RCC_PLL1CFGR.PLL1M) else None

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        m = self.field(RCC_PLL1CFGR.PLL1M)
        vco_hz = source_hz * (self.field(RCC_PLL1DIVR.PLL1N) + 1) / m
        return [
            PllStage("input", source_hz / m, 1, 16),
            PllStage("VCO", vco_hz, 128, 560),
            PllStage("output", vco_hz / (self.field(RCC_PLL1DIVR.PLL1P) + 1), 1, 250),
        ]


class Power(power.Power):
    VOS = PWR_VOSCR.VOS

    def read(self, offset: int) -> int:
        if offset == PWR_VOSSR.OFFSET:
            return PWR_VOSSR.VOSRDY | PWR_VOSSR.ACTVOSRDY | in_field(self.scale, PWR_VOSSR.ACTVOS)
        return self.held(offset)


_H563ZI = replace(
    u5.U575ZI,
    name="STM32H563ZI",
    idcode=0x1007_6484,
    ram=(Ram(RAM_BASE, 640),),
    system_memory=SystemMemory(range(0x08FF_F000, 0x0900_0000), 0x08FF_F800, 0x08FF_F80C),
    blocks={
        **without(u5.U575ZI.blocks, "OTG_FS_GLOBAL"),
        "RTC": Block(Rtc, 0x4400_7800),
        "RCC": Block(Rcc, 0x4402_0C00),
        "FLASH": Block(Flash, 0x4002_2000),
        "PWR": Block(Power, 0x4402_0800),
        "DBGMCU": Block(McuDebugWithoutSleep, 0x4402_4000),
        "USART1": Block(FifoUsart, 0x4001_3800, APB2, 14, 58),
        "USART2": Block(FifoUsart, 0x4000_4400, APB1, 17, 59),
        "USART3": Block(FifoUsart, 0x4000_4800, APB1, 18, 60),
        "TIM3": Block(Timer, 0x4000_0400, APB1, 1, 46),
        "TIM4": Block(Timer, 0x4000_0800, APB1, 2, 47),
        "TIM17": Block(Timer, 0x4001_4800, APB2, 18, 73),
    },
    scales={
        vos: wait_state_steps(*mhz) for vos, mhz in enumerate(((20, 100), (30, 150), (34, 200), (42, 250)))
    },
    boosted_scales={},
    dp_idcode=0x6BA0_2477,
    core_port=1,
    other_ports={0: AccessPort(0x5477_0002, mcu_debug_at=0xE00E_4000)},
)

CHIPS = (_H563ZI,)
BOARDS = {"nucleo-h563zi": BoardModel(_H563ZI, tx="PD8", rx="PD9")}
