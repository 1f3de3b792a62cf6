"""The L4's clocks (RM0351 chapter 6)."""

from hil.virtual.model import ClockGate
from hil.virtual.peripherals import rcc
from hil.virtual.peripherals.base import Bits, bit, bits
from hil.virtual.peripherals.rcc import Oscillator, PllStage, reset_flags

AHB1, AHB2 = ClockGate("AHB", 0x48, 0x28), ClockGate("AHB", 0x4C, 0x2C)
APB1, APB1_2, APB2 = (
    ClockGate("APB1", 0x58, 0x38),
    ClockGate("APB1", 0x5C, 0x3C),
    ClockGate("APB2", 0x60, 0x40),
)

_MSI_HZ = (1e5, 2e5, 4e5, 8e5, 1e6, 2e6, 4e6, 8e6, 16e6, 24e6, 32e6, *(48e6,) * 5)
_STEP_ABOVE_HZ = 80e6


class RCC_CR:
    OFFSET = 0x00
    MSION, MSIRDY, MSIRGSEL, MSIRANGE, HSION, HSIRDY = bit(0), bit(1), bit(3), bits(7, 4), bit(8), bit(10)


class RCC_CFGR:
    OFFSET = 0x08
    SW, SWS, HPRE, PPRE1, PPRE2 = bits(1, 0), bits(3, 2), bits(7, 4), bits(10, 8), bits(13, 11)


class RCC_PLLCFGR:
    OFFSET = 0x0C
    PLLSRC, PLLM, PLLN, PLLREN, PLLR = bits(1, 0), bits(6, 4), bits(14, 8), bit(24), bits(26, 25)


class WidePllConfiguration:
    OFFSET = RCC_PLLCFGR.OFFSET
    PLLM = bits(7, 4)


class RCC_CCIPR:
    OFFSET = 0x88
    USART1SEL, USART2SEL, USART3SEL, LPUART1SEL = bits(1, 0), bits(3, 2), bits(5, 4), bits(11, 10)


class RCC_BDCR:
    OFFSET = 0x90


class RCC_CSR:
    OFFSET = 0x94
    MSISRANGE, RMVF, BORRSTF = bits(11, 8), bit(23), bit(27)


_CRRCR = 0x98
PLL = RCC_PLLCFGR
HSI = Oscillator(RCC_CR.HSION, RCC_CR.HSIRDY, 16e6)


class Rcc(rcc.Rcc):
    AT_RESET = {RCC_CR.OFFSET: 0x61, PLL.OFFSET: 0x1000, RCC_CSR.OFFSET: 0x600}
    INTERNAL = {"MSI": Oscillator(RCC_CR.MSION, RCC_CR.MSIRDY), "HSI": HSI}
    OTHER_OSCILLATORS = {
        RCC_CR.OFFSET: {26: 27, 28: 29}, RCC_BDCR.OFFSET: {0: 1}, RCC_CSR.OFFSET: {0: 1}, _CRRCR: {0: 1}
    }  # fmt: skip
    SOURCES = {0: "MSI", 1: "HSI", 2: "HSE", 3: "PLL"}
    SW, SWS, HPRE = RCC_CFGR.SW, RCC_CFGR.SWS, RCC_CFGR.HPRE
    PPRE = {"APB1": RCC_CFGR.PPRE1, "APB2": RCC_CFGR.PPRE2}
    USART_CLOCKS = {
        name: getattr(RCC_CCIPR, f"{name}SEL") for name in ("USART1", "USART2", "USART3", "LPUART1")
    }
    RMVF, RESET_FLAGS = RCC_CSR.RMVF, reset_flags(power=RCC_CSR.BORRSTF)
    PLLM, PLLREN = PLL.PLLM, PLL.PLLREN
    PLL_SETTINGS: tuple[Bits, ...] = (PLL.PLLSRC, PLL.PLLM, PLL.PLLN, PLL.PLLR)
    LOWEST_PLL_INPUT_MHZ = 4.0

    def msi_range(self) -> int:
        return self.field(RCC_CR.MSIRANGE if self.field(RCC_CR.MSIRGSEL) else RCC_CSR.MSISRANGE)

    def oscillator_hz(self, name: str) -> float:
        return _MSI_HZ[self.msi_range()] if name == "MSI" else super().oscillator_hz(name)

    def pll_source(self) -> str | None:
        source = (None, "MSI", "HSI", "HSE")[self.field(PLL.PLLSRC)]
        return None if source == "MSI" and source not in self.INTERNAL else source

    def pll_output_divider(self) -> int:
        return 2 + 2 * self.field(PLL.PLLR)

    def pll_stages(self, source_hz: float) -> list[PllStage]:
        m = self.field(self.PLLM) + 1
        vco_hz = source_hz * self.field(PLL.PLLN) / m
        return [
            PllStage("input", source_hz / m, self.LOWEST_PLL_INPUT_MHZ, 16),
            PllStage("VCO", vco_hz, 64, 344),
            # The core's own limit is the regulator's.
            PllStage("output", vco_hz / self.pll_output_divider(), 8, 172),
        ]

    def may_switch_to(self, source: str) -> bool:
        if source == "PLL" and not self.field(self.PLLREN):
            self.chip.violation("The core was not switched to the PLL: PLLREN was clear.")
            return False
        return super().may_switch_to(source)


class BoostedRcc(Rcc):
    """The core may pass 80 MHz only in two steps: with AHB divided, and undivided a microsecond later."""

    PLLM = WidePllConfiguration.PLLM
    PLL_SETTINGS = (PLL.PLLSRC, PLLM, PLL.PLLN, PLL.PLLR)
    LOWEST_PLL_INPUT_MHZ = 2.66

    def reset(self) -> None:
        super().reset()
        self._switched_at = 0.0

    def clocks_changed(self, before: rcc.Clocks) -> None:
        if self.clocks.system_hz != before.system_hz:
            self._switched_at = self.chip.seconds
        rises = before.core_hz < self.clocks.core_hz == self.clocks.system_hz > _STEP_ABOVE_HZ
        if rises and self.clocks.system_hz != before.system_hz:
            self.chip.violation("The core was switched to more than 80 MHz without first dividing AHB by 2.")
        elif rises and self.chip.seconds - self._switched_at < 1e-6:
            self.chip.violation("AHB was divided for less than 1 us after the switch to more than 80 MHz.")
