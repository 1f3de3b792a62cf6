"""The F4's clocks (RM0090 chapter 6)."""

from hil.virtual.model import ClockGate
from hil.virtual.peripherals import rcc
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.rcc import Oscillator, PllStage, reset_flags

AHB1, APB1, APB2 = ClockGate("AHB", 0x30, 0x10), ClockGate("APB1", 0x40, 0x20), ClockGate("APB2", 0x44, 0x24)


class RCC_CR:
    OFFSET = 0x00
    HSION, HSIRDY = bit(0), bit(1)


class RCC_PLLCFGR:
    OFFSET = 0x04
    PLLM, PLLN, PLLP, PLLSRC, PLLQ = bits(5, 0), bits(14, 6), bits(17, 16), bit(22), bits(27, 24)


class RCC_CFGR:
    OFFSET = 0x08
    SW, SWS, HPRE, PPRE1, PPRE2 = bits(1, 0), bits(3, 2), bits(7, 4), bits(12, 10), bits(15, 13)


class RCC_BDCR:
    OFFSET = 0x70


class RCC_CSR:
    OFFSET = 0x74
    RMVF, BORRSTF, PORRSTF = bit(24), bit(25), bit(27)


PLL = RCC_PLLCFGR


class Rcc(rcc.Rcc):
    AT_RESET = {RCC_CR.OFFSET: 0x81, PLL.OFFSET: 0x2400_3010}
    INTERNAL = {"HSI": Oscillator(RCC_CR.HSION, RCC_CR.HSIRDY, 16e6)}
    OTHER_OSCILLATORS = {RCC_CR.OFFSET: {26: 27, 28: 29}, RCC_BDCR.OFFSET: {0: 1}, RCC_CSR.OFFSET: {0: 1}}
    SOURCES = {0: "HSI", 1: "HSE", 2: "PLL"}
    SW, SWS, HPRE = RCC_CFGR.SW, RCC_CFGR.SWS, RCC_CFGR.HPRE
    PPRE = {"APB1": RCC_CFGR.PPRE1, "APB2": RCC_CFGR.PPRE2}
    PLL_SETTINGS = (PLL.PLLM, PLL.PLLN, PLL.PLLP, PLL.PLLSRC, PLL.PLLQ)
    RMVF, RESET_FLAGS = RCC_CSR.RMVF, reset_flags(power=RCC_CSR.BORRSTF | RCC_CSR.PORRSTF)
    LOWEST_VCO_MHZ = 100

    def pll_source(self) -> str:
        return "HSE" if self.field(PLL.PLLSRC) else "HSI"

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        m = max(1, self.field(PLL.PLLM))
        vco_hz = source_hz * self.field(PLL.PLLN) / m
        return [
            PllStage("input", source_hz / m, 0.95, 2.1),
            PllStage("VCO", vco_hz, self.LOWEST_VCO_MHZ, 432),
            # The core's own limit is the regulator's.
            PllStage("output", vco_hz / (2 + 2 * self.field(PLL.PLLP)), 0, 216),
        ]


class F401Rcc(Rcc):
    LOWEST_VCO_MHZ = 192
