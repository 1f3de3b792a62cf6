"""The STM32WB (RM0434), without its radio and the second core that serves it."""

from dataclasses import replace

from hil.virtual.families import l4
from hil.virtual.families.l4 import flash, power, rcc
from hil.virtual.families.l4.rcc import APB2
from hil.virtual.model import RAM_BASE, Block, BoardModel, Ram, without
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.gpio import in_function
from hil.virtual.peripherals.mcu_debug import McuDebug as UsualMcuDebug
from hil.virtual.peripherals.usart import FifoLpuart, FifoUsart


class RCC_PLLCFGR:
    OFFSET = 0x0C
    PLLREN, PLLR = bit(28), bits(31, 29)


class RCC_CFGR:
    OFFSET = 0x08
    HPREF, PPRE1F, PPRE2F = map(bit, (16, 17, 18))


class RCC_EXTCFGR:
    OFFSET = 0x108
    SHDHPREF, C2HPREF = bit(16), bit(17)


_DIVIDERS_APPLIED = {
    RCC_CFGR.OFFSET: RCC_CFGR.HPREF | RCC_CFGR.PPRE1F | RCC_CFGR.PPRE2F,
    RCC_EXTCFGR.OFFSET: RCC_EXTCFGR.SHDHPREF | RCC_EXTCFGR.C2HPREF,
}


class Rcc(rcc.Rcc):
    OTHER_OSCILLATORS = {**rcc.Rcc.OTHER_OSCILLATORS, rcc.RCC_CSR.OFFSET: {0: 1, 2: 3}}
    ALWAYS_SET = _DIVIDERS_APPLIED
    PLLREN = RCC_PLLCFGR.PLLREN
    PLL_SETTINGS = (rcc.PLL.PLLSRC, rcc.PLL.PLLM, rcc.PLL.PLLN, RCC_PLLCFGR.PLLR)
    LOWEST_PLL_INPUT_MHZ = 2.66

    def msi_range(self) -> int:
        return self.field(rcc.RCC_CR.MSIRANGE)

    def pll_output_divider(self) -> int:
        return self.field(RCC_PLLCFGR.PLLR) + 1


class Flash(flash.Flash):
    OPTIONS_ADDRESS = 0x1FFF_8000
    FACTORY_OPTIONS = {**flash.Flash.FACTORY_OPTIONS, flash.FLASH_OPTR.OFFSET: 0x3DFF_F1AA}
    CHECKS_IF_EMPTY = False


class McuDebug(UsualMcuDebug):
    FREEZE_BITS = {"WWDG": (0x3C, 11), "IWDG": (0x3C, 12)}


_ABSENT = (
    "USART2",
    "USART3",
    "TIM3",
    "TIM4",
    "TIM5",
    "TIM6",
    "TIM7",
    "TIM15",
    "GPIOF",
    "GPIOG",
    "OTG_FS_GLOBAL",
)
_WB55RG = replace(
    l4.L476RG,
    name="STM32WB55RG",
    idcode=0x2003_6495,
    erase_units_kib=(4,) * 256,
    # Most of the 64 KiB of SRAM2 that follow belong to the radio's core. Its first 10 KiB are shared.
    ram=(Ram(RAM_BASE, 192 + 10),),
    blocks={
        **without(l4.BLOCKS, *_ABSENT),
        "RCC": Block(Rcc, 0x5800_0000),
        "FLASH": Block(Flash, 0x5800_4000),
        "PWR": Block(power.Power, 0x5800_0400),
        "DBGMCU": Block(McuDebug, 0xE004_2000),
        "USART1": Block(FifoUsart, 0x4001_3800, APB2, 14, 36),
        "LPUART1": Block(FifoLpuart, 0x4000_8000, rcc.APB1_2, 0, 37),
    },
    unmodelled=(*l4.L476RG.unmodelled, range(0x5800_0000, 0x5800_4400)),
    usart_pins={
        "USART1_TX": in_function(7, "PA9 PB6"),
        "USART1_RX": in_function(7, "PA10 PB7"),
        "LPUART1_TX": in_function(8, "PA2 PB5 PB11 PC1"),
        "LPUART1_RX": in_function(8, "PA3 PA12 PB10 PC0"),
    },
    scales={1: (18, 36, 54, 64), 2: (6, 12, 16)},
    dp_idcode=0x6BA0_2477,
)

CHIPS = (_WB55RG,)
BOARDS = {"nucleo-wb55rg": BoardModel(_WB55RG, hse_is_crystal=True, hse_hz=32_000_000, tx="PB6", rx="PB7")}
