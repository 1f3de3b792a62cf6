"""An STM32 on its board: the parts, and the rules that involve more than one of them."""

import logging
import random
from collections.abc import Callable

from hil.virtual.bus import Bus
from hil.virtual.catalogue import BoardModel
from hil.virtual.core.core import Core
from hil.virtual.core.coresight import McuDebug
from hil.virtual.memory import Memory, pages_of
from hil.virtual.peripherals.flash import FLASH_BASE
from hil.virtual.peripherals.flash_f1 import FlashF1
from hil.virtual.peripherals.flash_f4 import FlashF4
from hil.virtual.peripherals.gpio import Pins
from hil.virtual.peripherals.pwr import Pwr
from hil.virtual.peripherals.rcc import Rcc
from hil.virtual.peripherals.registers import BASES_F1, BASES_F4
from hil.virtual.peripherals.usart import Usart
from hil.virtual.peripherals.watchdogs import IndependentWatchdog, WindowWatchdog
from hil.virtual.reset import ResetCause

_LOG = logging.getLogger(__name__)
_LOG.addHandler(logging.NullHandler())  # silent unless the program has set logging up, as pyOCD's tools do
_MOST_VIOLATIONS = 100


class Chip:
    def __init__(self, board: BoardModel, uid: bytes) -> None:
        self.board = board
        self.model = model = board.chip
        self.violations: list[str] = []
        self.debugger_attached = False
        self.on_reset: Callable[[], None] = lambda: None
        self._flash_changes_seen = 0
        self._clock = (0.0, 0, 1.0)  # seconds and cycles when the core's clock last changed, and its rate

        garbage = random.Random(uid)
        self.flash_memory = Memory(FLASH_BASE, pages_of(b"\xff" * 1024 * model.flash_kib), writable=False)
        self.memories = [
            Memory(0x2000_0000, pages_of(garbage.randbytes(1024 * model.ram_kib))),
            self.flash_memory,
            Memory(0, self.flash_memory.data, writable=False),
        ]
        if model.ccm_kib:
            ccm = pages_of(garbage.randbytes(1024 * model.ccm_kib))
            self.memories.append(Memory(0x1000_0000, ccm, executable=False))

        bases = BASES_F4 if model.is_f4 else BASES_F1
        self.core = Core(self)
        self._state = self.core.engine.state
        self.rcc = Rcc(self, bases["RCC"])
        self.flash = (FlashF4 if model.is_f4 else FlashF1)(self, bases["FLASH"])
        self.pins = Pins(self, bases)
        self.usarts = [Usart(self, f"USART{n}", bases[f"USART{n}"]) for n in model.usarts]
        self.mcu_debug = McuDebug(self)
        self.watchdogs = [
            IndependentWatchdog(self, 0x4000_3000, 32_000 if model.is_f4 else 40_000),
            WindowWatchdog(self, 0x4000_2C00, 0x180),
        ]
        self._pwr = Pwr(self, bases["PWR"], model.regulator) if model.regulator else None
        self._peripherals = [self.rcc, self.flash, *self.pins.peripherals, *self.usarts, *self.watchdogs]
        self._peripherals += [self._pwr] if self._pwr else []
        self.bus = Bus(self, [*self._peripherals, *self.core.peripherals, self.mcu_debug], uid)

    @property
    def now(self) -> int:
        """Core cycles since power-on."""
        return self._state.cycles  # type: ignore[no-any-return]

    @property
    def seconds(self) -> float:
        seconds, cycles, hz = self._clock
        return seconds + (self.now - cycles) / hz

    def cycles_in(self, seconds: float) -> int:
        return round(seconds * self.rcc.clocks.core_hz)

    def violation(self, sentence: str) -> None:
        """Notes, once, a rule that the firmware broke. Silicon would only misbehave."""
        if sentence not in self.violations and len(self.violations) < _MOST_VIOLATIONS:
            self.violations.append(sentence)
            _LOG.warning("%s: %s", self.model.name, sentence)

    def reset(self, cause: ResetCause) -> None:
        """A system reset. RAM and the debug components keep their state."""
        for usart in self.usarts:
            usart.flush()
        for peripheral in self._peripherals:
            peripheral.reset()
        self.rcc.note_reset(cause)
        _LOG.debug("%s: reset by %s", self.model.name, cause.value)
        self.reconfigured()
        self.core.reset()
        self.on_reset()

    def hold_in_reset(self, held: bool) -> None:
        """The NRST pin."""
        if held or self.core.held_in_reset:
            self.core.held_in_reset = held
            self.reset(ResetCause.PIN)

    def reset_peripheral(self, name: str) -> None:
        for peripheral in self._peripherals:
            if peripheral.name == name:
                peripheral.reset()

    def attach_debugger(self) -> None:
        self.debugger_attached = True
        self.reconfigured()

    def refresh_code(self) -> None:
        """Drops translations of flash that has changed."""
        if self._flash_changes_seen != self.flash.changes:
            self._flash_changes_seen = self.flash.changes
            for base in (0, FLASH_BASE):
                self.core.engine.forget_code(base, self.flash_memory.size)

    def rewired(self) -> None:
        for usart in self.usarts:
            usart.reconfigured()

    def reconfigured(self) -> None:
        """Checks the clocks against the buses, the regulator and flash, after a change to any of them."""
        self._clock = (self.seconds, self.now, self.rcc.clocks.core_hz)
        for bus, limit in self.rcc.overclocked_buses().items():
            mhz = self.rcc.clocks.bus_hz[bus] / 1e6
            self.violation(f"{bus} runs at {mhz:g} MHz, above its {limit}, so its peripherals are dead.")
        reason = self.flash.apply_access_control() or self._why_too_fast()
        if reason:
            self.violation(f"Instructions fetched from flash are corrupt: {reason}.")
        self._state.flash_unreadable = bool(reason) or self.flash.is_sealed
        self.rewired()

    def _why_too_fast(self) -> str | None:
        mhz, limits = self.rcc.clocks.core_hz / 1e6, self.model.wait_state_mhz
        if self._pwr and mhz > self._pwr.highest_mhz():
            return (
                f"the core runs at {mhz:g} MHz, and the regulator's settings allow {self._pwr.highest_mhz()}"
            )
        if not self.model.is_f4:  # the F1 counts its wait states by SYSCLK
            mhz = self.rcc.clocks.system_hz / 1e6
        needed = sum(mhz > limit for limit in limits)
        if self._state.wait_states < needed:
            return f"{mhz:g} MHz needs {needed} wait states, and LATENCY is {self._state.wait_states}"
        return None
