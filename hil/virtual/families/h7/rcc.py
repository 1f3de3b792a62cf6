"""The H7's clocks (RM0433 chapter 8). Each USART runs on its bus's clock."""

from hil.virtual.model import ClockGate, ResetCause
from hil.virtual.peripherals import rcc
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.rcc import AHB_DIVIDERS, Oscillator, PllStage

AHB4, APB1, APB2 = ClockGate("AHB", 0xE0, 0x88), ClockGate("APB1", 0xE8, 0x90), ClockGate("APB2", 0xF0, 0x98)
APB3, APB4 = ClockGate("APB3", 0xE4, 0x8C), ClockGate("APB4", 0xF4, 0x9C)


class RCC_CR:
    OFFSET = 0x00
    HSION, HSIRDY, HSIDIVF, CSION, CSIRDY, D1CKRDY, D2CKRDY = map(bit, (0, 2, 5, 7, 8, 14, 15))
    HSIDIV = bits(4, 3)


class RCC_CFGR:
    OFFSET = 0x10
    SW, SWS = bits(2, 0), bits(5, 3)


class RCC_D1CFGR:
    OFFSET = 0x18
    HPRE, D1PPRE, D1CPRE = bits(3, 0), bits(6, 4), bits(11, 8)


class RCC_D2CFGR:
    OFFSET = 0x1C
    D2PPRE1, D2PPRE2 = bits(6, 4), bits(10, 8)


class RCC_D3CFGR:
    OFFSET = 0x20
    D3PPRE = bits(6, 4)


class RCC_PLLCKSELR:
    OFFSET = 0x28
    PLLSRC, DIVM1 = bits(1, 0), bits(9, 4)


class RCC_PLLCFGR:
    OFFSET = 0x2C


class RCC_PLL1DIVR:
    OFFSET = 0x30
    N1, P1 = bits(8, 0), bits(15, 9)


class RCC_BDCR:
    OFFSET = 0x70


class RCC_CSR:
    OFFSET = 0x74


class RCC_RSR:
    OFFSET = 0xD0
    RMVF, CPURSTF, D1RSTF, D2RSTF, BORRSTF, PINRSTF, PORRSTF = map(bit, (16, 17, 19, 20, 21, 22, 23))
    SFTRSTF, IWDG1RSTF, WWDG1RSTF = map(bit, (24, 26, 28))


CR, RSR = RCC_CR, RCC_RSR


class Rcc(rcc.Rcc):
    AT_RESET = {
        CR.OFFSET: CR.HSION,
        RCC_PLLCKSELR.OFFSET: 0x0202_0200,
        RCC_PLLCFGR.OFFSET: 0x01FF_0000,
        RCC_PLL1DIVR.OFFSET: 0x0101_0280,
    }
    ALWAYS_SET = {CR.OFFSET: CR.HSIDIVF | CR.D1CKRDY | CR.D2CKRDY}
    INTERNAL = {"HSI": Oscillator(CR.HSION, CR.HSIRDY), "CSI": Oscillator(CR.CSION, CR.CSIRDY, 4e6)}
    OTHER_OSCILLATORS = {CR.OFFSET: {12: 13, 26: 27, 28: 29}, RCC_BDCR.OFFSET: {0: 1}, RCC_CSR.OFFSET: {0: 1}}
    SOURCES = {0: "HSI", 1: "CSI", 2: "HSE", 3: "PLL"}
    SW, SWS, HPRE = RCC_CFGR.SW, RCC_CFGR.SWS, RCC_D1CFGR.HPRE
    PPRE = {
        "APB1": RCC_D2CFGR.D2PPRE1,
        "APB2": RCC_D2CFGR.D2PPRE2,
        "APB3": RCC_D1CFGR.D1PPRE,
        "APB4": RCC_D3CFGR.D3PPRE,
    }
    PLL_SETTINGS = (RCC_PLLCKSELR.PLLSRC, RCC_PLLCKSELR.DIVM1, RCC_PLL1DIVR.N1, RCC_PLL1DIVR.P1)
    RMVF = RSR.RMVF
    RESET_FLAGS = {
        ResetCause.POWER: RSR.D1RSTF | RSR.D2RSTF | RSR.BORRSTF | RSR.PORRSTF,
        ResetCause.PIN: RSR.CPURSTF | RSR.PINRSTF,
        ResetCause.SOFTWARE: RSR.SFTRSTF,
        ResetCause.INDEPENDENT_WATCHDOG: RSR.IWDG1RSTF,
        ResetCause.WINDOW_WATCHDOG: RSR.WWDG1RSTF,
    }

    def oscillator_hz(self, name: str) -> float:
        return 64e6 / (1 << self.field(CR.HSIDIV)) if name == "HSI" else super().oscillator_hz(name)

    def core_and_ahb_hz(self, system_hz: float) -> tuple[float, float]:
        core_hz = system_hz / AHB_DIVIDERS[self.field(RCC_D1CFGR.D1CPRE)]
        return core_hz, core_hz / AHB_DIVIDERS[self.field(self.HPRE)]

    def pll_source(self) -> str | None:
        source = ("HSI", "CSI", "HSE", None)[self.field(RCC_PLLCKSELR.PLLSRC)]
        return source if self.field(RCC_PLLCKSELR.DIVM1) else None

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        m = self.field(RCC_PLLCKSELR.DIVM1)
        vco_hz = source_hz * (self.field(RCC_PLL1DIVR.N1) + 1) / m
        return [
            PllStage("input", source_hz / m, 1, 16),
            PllStage("VCO", vco_hz, 150, 960),
            PllStage("output", vco_hz / (self.field(RCC_PLL1DIVR.P1) + 1), 1.5, 480),
        ]
