"""An STM32 on its board: the parts, and the rules that involve more than one of them."""

import logging
import random
from collections.abc import Callable
from typing import cast

from hil.virtual.bus import Bus
from hil.virtual.core.core import VirtualCore
from hil.virtual.memory import Memory, pages_of
from hil.virtual.model import FLASH_BASE, BoardModel, ResetCause
from hil.virtual.peripherals.base import EventSource
from hil.virtual.peripherals.flash import FlashController
from hil.virtual.peripherals.gpio import Port
from hil.virtual.peripherals.mcu_debug import McuDebug
from hil.virtual.peripherals.power import Power
from hil.virtual.peripherals.rcc import Rcc
from hil.virtual.peripherals.usart import Usart
from hil.virtual.peripherals.watchdogs import Watchdog

_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())  # silent unless the program has set logging up, as pyOCD's tools do
_MOST_VIOLATIONS = 100


class VirtualChip:
    """A chip with its peripherals. It is off until its first reset."""

    def __init__(self, board: BoardModel, uid: bytes) -> None:
        self.board = board
        self.model = model = board.chip
        self.violations: list[str] = []
        self.debugger_attached = False
        self.reset_cause = ResetCause.POWER
        self.on_reset: Callable[[], None] = lambda: None
        self._clock = (0.0, 0, 1.0)  # seconds and cycles when the core's clock last changed, and its rate

        self.flash_memory = Memory(FLASH_BASE, pages_of(b"\xff" * 1024 * model.flash_kib), writable=False)
        self.memories = [
            *self._ram(random.Random(uid)),
            self.flash_memory,
            *(Memory(base, self.flash_memory.data, writable=False) for base in model.flash_aliases),
        ]
        self.core = VirtualCore(self)
        self._state = self.core.engine.state
        # The others' resets depend on the clocks and the option bytes, so those two come first.
        names = dict.fromkeys(("RCC", "FLASH", *model.blocks))
        self.peripherals = {
            name: model.blocks[name].kind(self, name, model.blocks[name].base) for name in names
        }
        self.rcc = cast(Rcc, self.peripherals["RCC"])
        self.flash = cast(FlashController, self.peripherals["FLASH"])
        self.power = cast(Power, self.peripherals["PWR"])
        self.mcu_debug = cast(McuDebug, self.peripherals["DBGMCU"])
        self.usarts = [part for part in self.peripherals.values() if isinstance(part, Usart)]
        self.watchdogs = [part for part in self.peripherals.values() if isinstance(part, Watchdog)]
        self._event_sources = [part for part in self.peripherals.values() if isinstance(part, EventSource)]
        self.clocked_event_sources: list[EventSource] = []
        self.bus = Bus(self, [*self.peripherals.values(), *self.core.peripherals], uid)

    def _ram(self, garbage: random.Random) -> list[Memory]:
        memories: list[Memory] = []
        for base, kib, executable, alias_of in self.model.ram:
            if alias_of is None:
                data = pages_of(garbage.randbytes(1024 * kib))
            else:
                original = next(memory for memory in memories if memory.holds(alias_of, 1024 * kib))
                data = original.data[alias_of - original.base :][: 1024 * kib]
            memories.append(Memory(base, data, executable=executable))
        return memories

    @property
    def now(self) -> int:
        """Core cycles since power-on."""
        return self._state.cycles  # type: ignore[no-any-return]

    @property
    def seconds(self) -> float:
        """The time that those cycles took."""
        seconds, cycles, hz = self._clock
        return seconds + (self.now - cycles) / hz

    @property
    def answers_debugger(self) -> bool:
        stopped = self.core.sleeps_deeply and not self.mcu_debug.keeps_clock(deep=True)
        wired = self.port("A").carries_swd() and self.flash.allows_debugging
        return wired and self.power.supplies_core and not stopped

    def cycles_in(self, seconds: float) -> int:
        return round(seconds * self.rcc.clocks.core_hz)

    def port(self, letter: str) -> Port:
        return cast(Port, self.peripherals[f"GPIO{letter}"])

    def violation(self, sentence: str) -> None:
        """Records, once, a rule that the firmware broke. Silicon would only misbehave."""
        if sentence not in self.violations and len(self.violations) < _MOST_VIOLATIONS:
            self.violations.append(sentence)
            _LOG.warning("%s: %s", self.model.name, sentence)

    def reset(self, cause: ResetCause) -> None:
        """A system reset. RAM and the debug components keep their state."""
        _LOG.debug("%s: reset by %s", self.model.name, cause.value)
        self.reset_cause = cause
        for usart in self.usarts:
            usart.flush()
        for peripheral in self.peripherals.values():
            peripheral.reset()
        self.reconfigured()
        self.core.reset()
        self.on_reset()

    def hold_in_reset(self, held: bool) -> None:
        """The NRST pin."""
        if held or self.core.held_in_reset:
            self.core.held_in_reset = held
            self.reset(ResetCause.PIN)

    def attach_debugger(self) -> None:
        self.debugger_attached = True
        self.reconfigured()

    def refresh_code(self) -> None:
        """Drops translations of flash that has changed."""
        if changed := self.flash.changed_cells:
            self.flash.changed_cells = range(0)
            for base in (FLASH_BASE, *self.model.flash_aliases):
                self.core.engine.forget_code(base + changed.start, len(changed))

    def rewired(self) -> None:
        for usart in self.usarts:
            usart.reconfigured()

    def reconfigured(self) -> None:
        """Checks the clocks against the buses, the regulator and flash, after a change to any of them."""
        self._clock = (self.seconds, self.now, self.rcc.clocks.core_hz)
        for bus, limit in self.rcc.overclocked_buses().items():
            mhz = self.rcc.clocks.bus_hz[bus] / 1e6
            self.violation(f"{bus} runs at {mhz:g} MHz, above its {limit}, so its peripherals do not answer.")
        self.flash.tell_cycle_model()
        reason = self._why_too_fast() or self.flash.why_corrupt()
        if reason:
            self.violation(f"Instructions fetched from flash are corrupt: {reason}.")
        self._state.flash_unreadable = bool(reason) or self.flash.is_sealed
        clocked = [source for source in self._event_sources if source.name not in self.rcc.stopped]
        for source in dict.fromkeys(self.clocked_event_sources + clocked):
            source.reconfigured()
        self.clocked_event_sources = clocked
        self.core.reconsider()

    def _why_too_fast(self) -> str | None:
        mhz, highest = self.rcc.clocks.core_hz / 1e6, self.power.highest_mhz()
        if mhz <= highest:
            return None
        reason = f"the core runs at {mhz:g} MHz, and the regulator's settings allow {highest}"
        if mhz > self.model.tolerated_mhz:
            return reason
        self.violation(f"The chip goes on, although {reason}.")
        return None
