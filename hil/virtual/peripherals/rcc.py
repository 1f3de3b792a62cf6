"""Reset and clock control: oscillators, the PLL, bus dividers and each peripheral's clock."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from hil.virtual.core.shared import NEVER
from hil.virtual.peripherals import registers
from hil.virtual.peripherals.base import Peripheral, field_of, in_field
from hil.virtual.peripherals.registers import RCC_CFGR_F1, RCC_CFGR_F4
from hil.virtual.peripherals.registers import RCC_CR as CR
from hil.virtual.peripherals.registers import RCC_PLLCFGR_F4 as PLLCFGR
from hil.virtual.reset import ResetCause

if TYPE_CHECKING:
    from hil.virtual.chip import Chip

HSI, HSE, PLL = range(3)  # as CFGR.SW numbers them
_ON = (CR.HSION, CR.HSEON, CR.PLLON)
_READY = (CR.HSIRDY, CR.HSERDY, CR.PLLRDY)
_AHB_DIVIDERS = (1,) * 8 + (2, 4, 8, 16, 64, 128, 256, 512)
_APB_DIVIDERS = (1,) * 4 + (2, 4, 8, 16)
_CRYSTAL_START_SECONDS = 2e-3
_PLL_LOCK_SECONDS = 200e-6
_CLOCK_ARRIVES_CYCLES = 2
_LSION, _RMVF, _PINRSTF = 1 << 0, 1 << 24, 1 << 26
_RESET_FLAGS = {
    ResetCause.POWER: 1 << 27,
    ResetCause.SOFTWARE: 1 << 28,
    ResetCause.INDEPENDENT_WATCHDOG: 1 << 29,
    ResetCause.WINDOW_WATCHDOG: 1 << 30,
}


@dataclass(frozen=True)
class Clocks:
    system_hz: float
    core_hz: float
    bus_hz: dict[str, float]


class Rcc(Peripheral):
    def __init__(self, chip: "Chip", base: int) -> None:
        self._f4 = chip.model.is_f4
        pll = {PLLCFGR.OFFSET: 0x2400_3010} if self._f4 else {}
        super().__init__(chip, "RCC", base, {CR.OFFSET: 0x81, **pll})
        self._cfgr = RCC_CFGR_F4 if self._f4 else RCC_CFGR_F1
        self._gates = registers.GATES_F4 if self._f4 else registers.GATES_F1
        self._enables = registers.ENABLES_F4 if self._f4 else registers.ENABLES_F1
        self._resets = registers.RESETS_F4 if self._f4 else registers.RESETS_F1
        self._hsi_hz = 16e6 if self._f4 else 8e6
        self._csr = 0x74 if self._f4 else 0x24
        self._reset_flags = 0
        self.reset()

    def reset(self) -> None:
        super().reset()
        self._ready_at = [0, NEVER, NEVER]
        self._arriving: dict[str, int] = {}
        self.source = HSI
        self.clocks = self._clocks()
        self.stopped = self._why_stopped()

    def note_reset(self, cause: ResetCause) -> None:
        """Every internal reset also pulls NRST low."""
        brown_out = 1 << 25 if self._f4 and cause is ResetCause.POWER else 0
        self._reset_flags |= _PINRSTF | _RESET_FLAGS.get(cause, 0) | brown_out

    def is_running(self, source: int) -> bool:
        return self.chip.now >= self._ready_at[source]

    def is_on(self, source: int) -> bool:
        return bool(self.held(CR.OFFSET) & _ON[source])

    def bus_hz(self, peripheral: str) -> float:
        return self.clocks.bus_hz[self._gates[peripheral][0]]

    def clocked_peripherals(self) -> set[str]:
        return set(self._gates) - set(self.stopped)

    def refusal(self, peripheral: str) -> str | None:
        """Why a peripheral does not answer, if it does not."""
        if self._arriving and self.chip.now <= self._arriving.get(peripheral, -1):
            return "its clock had not yet arrived: read the enable register back first"
        return self.stopped.get(peripheral)

    def settle(self) -> None:
        """Lets clocks that were just enabled arrive, as they do during any slower access."""
        self._arriving.clear()

    def read(self, offset: int) -> int:
        self.settle()
        self._switch_source()
        if offset == self._csr:
            return self._reset_flags | (self.held(offset) & _LSION) * 3
        if offset == CR.OFFSET:
            return self.held(offset) | sum(_READY[source] for source in range(3) if self.is_running(source))
        if offset == self._cfgr.OFFSET:
            return self.held(offset) & ~self._cfgr.SWS | in_field(self.source, self._cfgr.SWS)
        return self.held(offset)

    def steady_until(self, offset: int) -> int:
        return min((at for at in self._ready_at if at > self.chip.now), default=NEVER)

    def write(self, offset: int, value: int) -> None:
        self.settle()
        if offset == self._csr and value & _RMVF:
            self._reset_flags = 0
        if offset == CR.OFFSET:
            self._write_control(value & ~sum(_READY))
        else:
            self.registers[offset] = self._keep_pll_settings(offset, value)
        for name, (bus, number) in self._gates.items():
            if offset == self._resets[bus] and value >> number & 1:
                self.chip.reset_peripheral(name)
        self._switch_source()
        self._apply()

    def _apply(self) -> None:
        was_stopped = self.stopped
        self.clocks = self._clocks()
        self.stopped = self._why_stopped()
        if self._f4:
            started = was_stopped.keys() - self.stopped.keys()
            self._arriving = dict.fromkeys(started, self.chip.now + _CLOCK_ARRIVES_CYCLES)
        self.chip.reconfigured()

    def _why_stopped(self) -> dict[str, str]:
        reasons = {}
        for name, (bus, number) in self._gates.items():
            if not self.held(self._enables[bus]) >> number & 1:
                reasons[name] = "its clock is off"
            elif self.held(self._resets[bus]) >> number & 1:
                reasons[name] = "it is held in reset"
            elif bus in self.overclocked_buses():
                reasons[name] = f"{bus} runs too fast"
        return reasons

    def overclocked_buses(self) -> dict[str, int]:
        """Each with its limit in MHz."""
        limits = zip(("APB1", "APB2"), self.chip.model.apb_mhz, strict=True)
        return {bus: mhz for bus, mhz in limits if self.clocks.bus_hz[bus] > mhz * 1e6}

    def _write_control(self, value: int) -> None:
        before = self.held(CR.OFFSET)
        if (value ^ before) & CR.HSEBYP and before & CR.HSEON:
            self.chip.violation("HSEBYP was changed while HSE was on, so it kept its value.")
            value ^= CR.HSEBYP
        value |= _ON[self.source] | (_ON[self._pll_source()] if self.source == PLL else 0)
        self.registers[CR.OFFSET] = value
        for source, start in enumerate((lambda: self.chip.now, self._start_hse, self._start_pll)):
            if not value & _ON[source]:
                self._ready_at[source] = NEVER
            elif not before & _ON[source]:
                self._ready_at[source] = start()

    def _start_hse(self) -> int:
        board, bypass = self.chip.board, bool(self.held(CR.OFFSET) & CR.HSEBYP)
        if board.hse_hz is None:
            return NEVER
        if bypass == board.hse_is_crystal:
            wanted = (
                "a crystal, which needs HSEBYP clear" if bypass else "an external clock, which needs HSEBYP"
            )
            self.chip.violation(f"HSE never became ready: this board has {wanted}.")
            return NEVER
        return self.chip.now + (0 if bypass else self.chip.cycles_in(_CRYSTAL_START_SECONDS))

    def _start_pll(self) -> int:
        for what, hz, lowest, highest in self._pll_stages():
            if self._ready_at[self._pll_source()] != NEVER and not lowest * 1e6 <= hz <= highest * 1e6:
                if what != "input" and self._f4 and highest * 1e6 < hz <= 1.5 * highest * 1e6:
                    self.chip.violation(f"The PLL's {what} runs at {hz / 1e6:g} MHz, above its {highest:g}.")
                    continue
                self.chip.violation(
                    f"The PLL never locked: its {what} is {hz / 1e6:g} MHz, "
                    f"outside {lowest:g} to {highest:g}."
                )
                return NEVER
        fed_at = max(self.chip.now, self._ready_at[self._pll_source()])
        return min(NEVER, fed_at + self.chip.cycles_in(_PLL_LOCK_SECONDS))

    def _keep_pll_settings(self, offset: int, value: int) -> int:
        if self._f4:
            settings = 0xFFFF_FFFF if offset == PLLCFGR.OFFSET else 0
        else:
            f1 = RCC_CFGR_F1
            settings = f1.PLLSRC | f1.PLLXTPRE | f1.PLLMUL if offset == f1.OFFSET else 0
        changed = (value ^ self.held(offset)) & settings
        if changed and self.is_on(PLL):
            self.chip.violation("The PLL's settings were changed while it was on, so they kept their values.")
            return value ^ changed
        return value

    def _pll_source(self) -> int:
        if self._f4:
            return field_of(self.held(PLLCFGR.OFFSET), PLLCFGR.PLLSRC)
        return field_of(self.held(RCC_CFGR_F1.OFFSET), RCC_CFGR_F1.PLLSRC)

    def _pll_stages(self) -> list[tuple[str, float, float, float]]:
        """Name, frequency and range in MHz; the last is the output."""
        source_hz = self._source_hz(self._pll_source())
        if not self._f4:
            settings = self.held(RCC_CFGR_F1.OFFSET)
            halved = self._pll_source() == HSI or settings & RCC_CFGR_F1.PLLXTPRE
            input_hz = source_hz / (2 if halved else 1)
            factor = min(16, 2 + field_of(settings, RCC_CFGR_F1.PLLMUL))
            return [("input", input_hz, 1, 25), ("output", input_hz * factor, 16, 72)]
        m, n, p = (field_of(self.held(PLLCFGR.OFFSET), f) for f in (PLLCFGR.PLLM, PLLCFGR.PLLN, PLLCFGR.PLLP))
        vco_hz = source_hz * n / max(m, 1)
        return [
            ("input", source_hz / max(m, 1), 0.95, 2.1),
            ("VCO", vco_hz, self.chip.model.lowest_vco_mhz, 432),
            ("output", vco_hz / (2 + 2 * p), 0, 216),  # the core's own limit is the regulator's
        ]

    def _source_hz(self, source: int) -> float:
        if source == PLL:
            return self._pll_stages()[-1][1]
        return self._hsi_hz if source == HSI else self.chip.board.hse_hz or 0

    def _switch_source(self) -> None:
        wanted = field_of(self.held(self._cfgr.OFFSET), self._cfgr.SW)
        if wanted != self.source and wanted <= PLL and self.is_running(wanted):
            self.source = wanted
            self._apply()

    def _clocks(self) -> Clocks:
        cfgr, settings = self._cfgr, self.held(self._cfgr.OFFSET)
        system_hz = self._source_hz(self.source)
        core_hz = system_hz / _AHB_DIVIDERS[field_of(settings, cfgr.HPRE)]
        apb1, apb2 = (core_hz / _APB_DIVIDERS[field_of(settings, mask)] for mask in (cfgr.PPRE1, cfgr.PPRE2))
        return Clocks(system_hz, core_hz, {"AHB1": core_hz, "APB1": apb1, "APB2": apb2})
