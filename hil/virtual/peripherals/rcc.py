"""Reset and clock control: oscillators, the PLL, bus dividers, each peripheral's clock, and reset flags."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from hil.virtual.core.shared import NEVER
from hil.virtual.model import ResetCause
from hil.virtual.peripherals.base import Bits, Peripheral, bit, with_field

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip

AHB_DIVIDERS = (1,) * 8 + (2, 4, 8, 16, 64, 128, 256, 512)
_APB_DIVIDERS = (1,) * 4 + (2, 4, 8, 16)
_LSE_HZ = 32_768
_CRYSTAL_START_SECONDS = 2e-3
_PLL_LOCK_SECONDS = 200e-6
_PLL_MARGIN = 1.5  # real PLLs lock well above their limits, and then overclock the core
_CLOCK_ARRIVES_CYCLES = 2


class RCC_CR:
    """The fields that every family has in these places."""

    OFFSET = 0x00
    HSEON, HSERDY, HSEBYP, PLLON, PLLRDY = map(bit, (16, 17, 18, 24, 25))


class Oscillator(NamedTuple):
    on: Bits
    ready: Bits
    hz: float = 0  # if that is fixed


class PllStage(NamedTuple):
    name: str
    hz: float
    lowest_mhz: float
    highest_mhz: float


@dataclass(frozen=True)
class Clocks:
    system_hz: float
    core_hz: float
    bus_hz: dict[str, float]


class Rcc(Peripheral, ABC):
    INTERNAL: Mapping[str, Oscillator]  # those that can clock the core; HSE and PLL are added
    # Oscillators that clock nothing modelled, and are ready at once: {offset: {on bit: ready bit}}.
    OTHER_OSCILLATORS: Mapping[int, Mapping[int, int]]
    ALWAYS_SET: Mapping[int, int] = {}  # by offset, flags that say that a change has taken effect
    SOURCES: Mapping[int, str]  # by the value of SW
    SW: Bits
    SWS: Bits
    HPRE: Bits
    PPRE: Mapping[str, Bits]  # by bus
    PLL_SETTINGS: tuple[Bits, ...]  # what cannot change while the PLL is on
    USART_CLOCKS: Mapping[str, Bits] = {}  # the fields that select the bus, SYSCLK, HSI or LSE
    RMVF: Bits
    RESET_FLAGS: Mapping[ResetCause, int]  # in the register of RMVF
    CLOCKS_ARRIVE_LATE = True

    def __init__(self, chip: "VirtualChip", name: str, base: int) -> None:
        super().__init__(chip, name, base)
        self._gates = {name: (b.gate, b.bit) for name, b in chip.model.blocks.items() if b.gate}
        self._oscillators = {
            **self.INTERNAL,
            "HSE": Oscillator(RCC_CR.HSEON, RCC_CR.HSERDY),
            "PLL": Oscillator(RCC_CR.PLLON, RCC_CR.PLLRDY),
        }
        self._reset_flags = 0

    @abstractmethod
    def pll_source(self) -> str | None: ...

    @abstractmethod
    def pll_stages(self, source_hz: float) -> list[PllStage]:
        """The last one is the output that can clock the core."""

    def oscillator_hz(self, name: str) -> float:
        if name == "PLL":
            source = self.pll_source()
            return self.pll_stages(self.oscillator_hz(source))[-1].hz if source else 0
        return (self.chip.board.hse_hz or 0) if name == "HSE" else self.INTERNAL[name].hz

    def may_switch_to(self, source: str) -> bool:
        return self.is_running(source)

    def clocks_changed(self, before: Clocks) -> None:
        """For a family's rules on how the clocks may change."""

    def system_hz(self) -> float:
        return self.oscillator_hz(self.source)

    def core_and_ahb_hz(self, system_hz: float) -> tuple[float, float]:
        hz = system_hz / AHB_DIVIDERS[self.field(self.HPRE)]
        return hz, hz

    def reset(self) -> None:
        super().reset()
        # Every internal reset also pulls NRST low.
        self._reset_flags |= self.RESET_FLAGS[ResetCause.PIN] | self.RESET_FLAGS[self.chip.reset_cause]
        self._ready_at = {name: 0 if self.is_on(name) else NEVER for name in self._oscillators}
        self._arriving: dict[str, int] = {}
        self.source = self.SOURCES[self.field(self.SW)]
        self.clocks = self._clocks()
        self.stopped = self._why_stopped()

    def is_running(self, oscillator: str) -> bool:
        return self.chip.now >= self._ready_at[oscillator]

    def is_on(self, oscillator: str) -> bool:
        return bool(self.field(self._oscillators[oscillator].on))

    def bus_hz(self, peripheral: str) -> float:
        return self.clocks.bus_hz[self._gates[peripheral][0].bus]

    def timer_hz(self, timer: str) -> float:
        """A timer on a divided bus counts at twice that bus's clock."""
        return min(2 * self.bus_hz(timer), self.clocks.bus_hz["AHB"])

    def usart_hz(self, usart: str) -> float:
        choice = self.field(self.USART_CLOCKS[usart]) if usart in self.USART_CLOCKS else 0
        return self.usart_clock_choices(usart)[choice]

    def usart_clock_choices(self, usart: str) -> tuple[float, float, float, float]:
        hsi_hz = self.oscillator_hz("HSI") if self.is_on("HSI") else 0
        return self.bus_hz(usart), self.clocks.system_hz, hsi_hz, _LSE_HZ

    def clocked_peripherals(self) -> set[str]:
        return set(self._gates) - set(self.stopped)

    def overclocked_buses(self) -> dict[str, int]:
        """Each with its limit in MHz."""
        return {
            bus: mhz for bus, mhz in self.chip.model.bus_mhz.items() if self.clocks.bus_hz[bus] > mhz * 1e6
        }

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
        if self._switch_source():
            self._apply()
        value = self.held(offset) | self.ALWAYS_SET.get(offset, 0)
        for on, ready in self.OTHER_OSCILLATORS.get(offset, {}).items():
            value = with_field(value, 1 << ready, value >> on & 1)
        for name, oscillator in self._oscillators.items():
            if offset == oscillator.ready.offset:
                value = with_field(value, oscillator.ready, self.is_running(name))
        if offset == self.SWS.offset:
            number = next(number for number, name in self.SOURCES.items() if name == self.source)
            value = with_field(value, self.SWS, number)
        return value | self._reset_flags if offset == self.RMVF.offset else value

    def steady_until(self, offset: int) -> int:
        return min((at for at in self._ready_at.values() if at > self.chip.now), default=NEVER)

    def write(self, offset: int, value: int) -> None:
        self.settle()
        if offset == self.RMVF.offset:
            if value & self.RMVF:
                self._reset_flags = 0
            value &= self.RMVF - 1  # the flags lie above it
        if any(offset == oscillator.on.offset for oscillator in self._oscillators.values()):
            self._write_control(offset, value)
        else:
            self.registers[offset] = self._keep_pll_settings(offset, value)
        for name, (gate, number) in self._gates.items():
            if offset == gate.reset and value >> number & 1:
                self.chip.peripherals[name].reset()
        self._switch_source()
        self._apply()

    def _apply(self) -> None:
        before, was_stopped = self.clocks, self.stopped
        self.clocks = self._clocks()
        self.clocks_changed(before)
        self.stopped = self._why_stopped()
        if self.CLOCKS_ARRIVE_LATE:
            started = was_stopped.keys() - self.stopped.keys()
            self._arriving = dict.fromkeys(started, self.chip.now + _CLOCK_ARRIVES_CYCLES)
        self.chip.reconfigured()

    def _why_stopped(self) -> dict[str, str]:
        reasons, overclocked = {}, self.overclocked_buses()
        for name, (gate, number) in self._gates.items():
            if not self.held(gate.enable) >> number & 1:
                reasons[name] = "its clock is off"
            elif self.held(gate.reset) >> number & 1:
                reasons[name] = "it is held in reset"
            elif gate.bus in overclocked:
                reasons[name] = f"{gate.bus} runs too fast"
        return reasons

    def _write_control(self, offset: int, value: int) -> None:
        before = self.held(offset)
        if offset == RCC_CR.OFFSET and (value ^ before) & RCC_CR.HSEBYP and before & RCC_CR.HSEON:
            self.chip.violation("HSEBYP was changed while HSE was on, so it kept its value.")
            value ^= RCC_CR.HSEBYP
        self.registers[offset] = value
        in_use = (self.source, self.pll_source() if self.source == "PLL" else None)
        for name, (on, _, _) in self._oscillators.items():
            if on.offset != offset:
                continue
            if name in in_use:  # what clocks the core cannot be stopped
                self.registers[offset] |= on
            elif not value & on:
                self._ready_at[name] = NEVER
            elif not before & on:
                self._ready_at[name] = self._start_hse() if name == "HSE" else self.chip.now
        if self.is_on("PLL") and offset == RCC_CR.OFFSET and not before & RCC_CR.PLLON:
            self._ready_at["PLL"] = self._start_pll()

    def _start_hse(self) -> int:
        board, bypass = self.chip.board, self.field(RCC_CR.HSEBYP)
        if board.hse_hz is None:
            return NEVER
        if bypass and board.hse_is_crystal:
            self.chip.violation("HSE never became ready: this board has a crystal, which needs HSEBYP clear.")
            return NEVER
        if not bypass and not board.hse_is_crystal:  # many of ST's examples do this, so it works
            self.chip.violation("HSE was started without HSEBYP, but this board has an external clock.")
        return self.chip.now + (0 if bypass else self.chip.cycles_in(_CRYSTAL_START_SECONDS))

    def _start_pll(self) -> int:
        source = self.pll_source()
        if source is None:
            self.chip.violation("The PLL never locked: no source was selected for it.")
        if source is None or self._ready_at[source] == NEVER:
            return NEVER
        for name, hz, lowest, highest in self.pll_stages(self.oscillator_hz(source)):
            mistake = f"its {name} is {hz / 1e6:g} MHz, outside {lowest:g} to {highest:g}"
            if not lowest * 1e6 <= hz <= _PLL_MARGIN * highest * 1e6:
                self.chip.violation(f"The PLL never locked: {mistake}.")
                return NEVER
            if hz > highest * 1e6:
                self.chip.violation(f"The PLL locked, although {mistake}.")
        return max(self.chip.now, self._ready_at[source]) + self.chip.cycles_in(_PLL_LOCK_SECONDS)

    def _keep_pll_settings(self, offset: int, value: int) -> int:
        changed = (value ^ self.held(offset)) & sum(
            mask for mask in self.PLL_SETTINGS if mask.offset == offset
        )
        if changed and self.is_on("PLL"):
            self.chip.violation("The PLL's settings were changed while it was on, so they kept their values.")
            return value ^ changed
        return value

    def _switch_source(self) -> bool:
        wanted = self.SOURCES.get(self.field(self.SW), self.source)
        switches = wanted != self.source and self.may_switch_to(wanted)
        if switches:
            self.source = wanted
        return switches

    def _clocks(self) -> Clocks:
        system_hz = self.system_hz()
        core_hz, ahb_hz = self.core_and_ahb_hz(system_hz)
        buses = {bus: ahb_hz / _APB_DIVIDERS[self.field(mask)] for bus, mask in self.PPRE.items()}
        return Clocks(system_hz, core_hz, {"AHB": ahb_hz, **buses})


def reset_flags(power: int) -> dict[ResetCause, int]:
    """The flags of RCC_CSR. Only those that a power-on sets differ between most families."""
    return {
        ResetCause.POWER: power,
        ResetCause.OPTION_BYTES: bit(25),
        ResetCause.PIN: bit(26),
        ResetCause.SOFTWARE: bit(28),
        ResetCause.INDEPENDENT_WATCHDOG: bit(29),
        ResetCause.WINDOW_WATCHDOG: bit(30),
    }
