"""The F1's clocks (RM0008 chapter 7)."""

from hil.virtual.model import ClockGate
from hil.virtual.peripherals import rcc
from hil.virtual.peripherals.base import Bits, bit, bits
from hil.virtual.peripherals.rcc import Oscillator, PllStage, reset_flags

# The F103 has no register that resets its AHB peripherals; the F0 and F3 have it there.
AHB, APB1, APB2 = ClockGate("AHB", 0x14, 0x28), ClockGate("APB1", 0x1C, 0x10), ClockGate("APB2", 0x18, 0x0C)


class RCC_CR:
    OFFSET = 0x00
    HSION, HSIRDY = bit(0), bit(1)


class RCC_CFGR:
    OFFSET = 0x04
    SW, SWS, HPRE, PPRE1, PPRE2 = bits(1, 0), bits(3, 2), bits(7, 4), bits(10, 8), bits(13, 11)
    PLLSRC, PLLXTPRE, PLLMUL = bit(16), bit(17), bits(21, 18)


class RCC_BDCR:
    OFFSET = 0x20


class RCC_CSR:
    OFFSET = 0x24
    RMVF, PORRSTF = bit(24), bit(27)


class Rcc(rcc.Rcc):
    AT_RESET = {RCC_CR.OFFSET: 0x81}
    INTERNAL = {"HSI": Oscillator(RCC_CR.HSION, RCC_CR.HSIRDY, 8e6)}
    OTHER_OSCILLATORS = {RCC_BDCR.OFFSET: {0: 1}, RCC_CSR.OFFSET: {0: 1}}
    SOURCES = {0: "HSI", 1: "HSE", 2: "PLL"}
    SW, SWS, HPRE = RCC_CFGR.SW, RCC_CFGR.SWS, RCC_CFGR.HPRE
    PPRE = {"APB1": RCC_CFGR.PPRE1, "APB2": RCC_CFGR.PPRE2}
    PLL_SETTINGS: tuple[Bits, ...] = (RCC_CFGR.PLLSRC, RCC_CFGR.PLLXTPRE, RCC_CFGR.PLLMUL)
    RMVF, RESET_FLAGS = RCC_CSR.RMVF, reset_flags(power=RCC_CSR.PORRSTF)
    CLOCKS_ARRIVE_LATE = False

    def pll_source(self) -> str:
        return "HSE" if self.field(RCC_CFGR.PLLSRC) else "HSI"

    def pll_divider(self) -> int:
        return 2 if self.pll_source() == "HSI" or self.field(RCC_CFGR.PLLXTPRE) else 1

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        input_hz, factor = source_hz / self.pll_divider(), min(16, 2 + self.field(RCC_CFGR.PLLMUL))
        highest_mhz = self.chip.model.scales[0][-1]
        return [PllStage("input", input_hz, 1, 25), PllStage("output", input_hz * factor, 16, highest_mhz)]
