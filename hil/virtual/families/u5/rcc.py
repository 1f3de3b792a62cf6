"""The U5's clocks (RM0456 chapter 11)."""

from hil.virtual.model import ClockGate
from hil.virtual.peripherals import rcc
from hil.virtual.peripherals.base import bit, bits
from hil.virtual.peripherals.rcc import Oscillator, PllStage, reset_flags

AHB1, AHB2, AHB3 = ClockGate("AHB", 0x88, 0x60), ClockGate("AHB", 0x8C, 0x64), ClockGate("AHB", 0x94, 0x6C)
APB1, APB2 = ClockGate("APB1", 0x9C, 0x74), ClockGate("APB2", 0xA4, 0x7C)

_MSI_HZ = tuple(hz / divider for hz in (48e6, 4e6, 3.072e6, 4e5) for divider in (1, 2, 3, 4))


class RCC_CR:
    OFFSET = 0x00
    MSISON, MSISRDY, MSIKON, HSION, HSIRDY = map(bit, (0, 2, 4, 8, 10))


class RCC_ICSCR1:
    OFFSET = 0x08
    MSIRGSEL, MSISRANGE = bit(23), bits(31, 28)


class RCC_CFGR1:
    OFFSET = 0x1C
    SW, SWS = bits(1, 0), bits(3, 2)


class RCC_CFGR2:
    OFFSET = 0x20
    HPRE, PPRE1, PPRE2 = bits(3, 0), bits(6, 4), bits(10, 8)


class RCC_PLL1CFGR:
    OFFSET = 0x28
    PLL1SRC, PLL1M = bits(1, 0), bits(11, 8)


class RCC_PLL1DIVR:
    OFFSET = 0x34
    PLL1N, PLL1R = bits(8, 0), bits(30, 24)


class RCC_CCIPR1:
    OFFSET = 0xE0
    USART1SEL, USART2SEL, USART3SEL = bits(1, 0), bits(3, 2), bits(5, 4)


class RCC_BDCR:
    OFFSET = 0xF0


class RCC_CSR:
    OFFSET = 0xF4
    MSISSRANGE, RMVF, BORRSTF = bits(15, 12), bit(23), bit(27)


CR = RCC_CR


class Rcc(rcc.Rcc):
    AT_RESET = {
        CR.OFFSET: CR.MSISON | CR.MSIKON,
        RCC_ICSCR1.OFFSET: 0x4400_0000,
        RCC_PLL1DIVR.OFFSET: 0x0101_0280,
        RCC_CSR.OFFSET: 0x4400,
    }
    INTERNAL = {"MSI": Oscillator(CR.MSISON, CR.MSISRDY), "HSI": Oscillator(CR.HSION, CR.HSIRDY, 16e6)}
    OTHER_OSCILLATORS = {
        CR.OFFSET: {4: 5, 12: 13, 14: 15, 26: 27, 28: 29},
        RCC_BDCR.OFFSET: {0: 1, 7: 11, 26: 27},
    }
    SOURCES = {0: "MSI", 1: "HSI", 2: "HSE", 3: "PLL"}
    SW, SWS, HPRE = RCC_CFGR1.SW, RCC_CFGR1.SWS, RCC_CFGR2.HPRE
    PPRE = {"APB1": RCC_CFGR2.PPRE1, "APB2": RCC_CFGR2.PPRE2}
    PLL_SETTINGS = (RCC_PLL1CFGR.PLL1SRC, RCC_PLL1CFGR.PLL1M, RCC_PLL1DIVR.PLL1N, RCC_PLL1DIVR.PLL1R)
    USART_CLOCKS = {f"USART{n}": getattr(RCC_CCIPR1, f"USART{n}SEL") for n in (1, 2, 3)}
    RMVF, RESET_FLAGS = RCC_CSR.RMVF, reset_flags(power=RCC_CSR.BORRSTF)

    def oscillator_hz(self, name: str) -> float:
        if name != "MSI":
            return super().oscillator_hz(name)
        return _MSI_HZ[
            self.field(RCC_ICSCR1.MSISRANGE if self.field(RCC_ICSCR1.MSIRGSEL) else RCC_CSR.MSISSRANGE)
        ]

    def pll_source(self) -> str | None:
        return (None, "MSI", "HSI", "HSE")[self.field(RCC_PLL1CFGR.PLL1SRC)]

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        m = self.field(RCC_PLL1CFGR.PLL1M) + 1
        vco_hz = source_hz * (self.field(RCC_PLL1DIVR.PLL1N) + 1) / m
        return [
            PllStage("input", source_hz / m, 4, 16),
            PllStage("VCO", vco_hz, 128, 544),
            PllStage("output", vco_hz / (self.field(RCC_PLL1DIVR.PLL1R) + 1), 1, 160),
        ]
