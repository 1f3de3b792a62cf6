"""The debug components that a debugger finds through the ROM table: DWT, FPB, and ST's DBGMCU."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from hil.virtual.core.shared import BREAKPOINTS, NEVER
from hil.virtual.peripherals.base import Peripheral

if TYPE_CHECKING:
    from hil.virtual.chip import Chip
    from hil.virtual.core.core import Core

_SCS, _DWT, _FPB, ROM_TABLE = 0xE000_E000, 0xE000_1000, 0xE000_2000, 0xE00F_F000

_ARM, _ST = 0x43B, 0x020  # JEP106 continuation and identity
_ROM_CLASS, _COMPONENT_CLASS = 0x1, 0xE

_CTRL, _CYCCNT, _CPICNT, _EXCCNT, _SLEEPCNT, _LSUCNT, _FOLDCNT, _PCSR = range(0, 0x20, 4)
_COUNTER_ENABLES = {_CYCCNT: 0, _CPICNT: 17, _EXCCNT: 18, _SLEEPCNT: 19, _LSUCNT: 20, _FOLDCNT: 21}
_STUCK_COUNT = 0x4000_0000


def identification(chip: "Chip") -> dict[int, int]:
    """The ROM table and each component's ID registers, by address."""
    components = (
        (_SCS, _ARM, 0x00C if chip.model.is_f4 else 0x000, _COMPONENT_CLASS),
        (_DWT, _ARM, 0x002, _COMPONENT_CLASS),
        (_FPB, _ARM, 0x003, _COMPONENT_CLASS),
        (ROM_TABLE, _ST, chip.model.idcode & 0xFFF, _ROM_CLASS),
    )
    words = {ROM_TABLE + 4 * n: (base - ROM_TABLE) % 2**32 | 3 for n, base in enumerate((_SCS, _DWT, _FPB))}
    for base, designer, part, kind in components:
        peripheral_id = part | (designer & 0x7F) << 12 | 1 << 19
        ids = (designer >> 8, 0, 0, 0, *peripheral_id.to_bytes(4, "little"), 0x0D, kind << 4, 0x05, 0xB1)
        words |= {base + 0xFD0 + 4 * n: byte for n, byte in enumerate(ids)}
    return words


class Dwt(Peripheral):
    """The counters. There are no comparators, so no watchpoints."""

    def __init__(self, core: "Core") -> None:
        super().__init__(core.chip, "DWT", _DWT)
        self._core = core
        self._events_counted = self._events()
        self.is_dead = False
        self.on_timed_section: Callable[[], None] = lambda: None

    def _events(self) -> dict[int, int]:
        state, entries, asleep = (
            self._core.engine.state,
            self._core.exceptions.cycles,
            self._core.sleep_cycles,
        )
        explained = state.instructions - state.folded + state.memory_cycles + entries + asleep
        return {
            _CYCCNT: state.cycles,
            _CPICNT: state.cycles - explained,
            _EXCCNT: entries,
            _SLEEPCNT: asleep,
            _LSUCNT: state.memory_cycles,
            _FOLDCNT: state.folded,
        }

    def count_up_to_now(self) -> None:
        events = self._events()
        enables = self.held(_CTRL) if self._core.debug.trace_enabled else 0
        for counter, enable in _COUNTER_ENABLES.items():
            if enables >> enable & 1:
                count = self.held(counter) + events[counter] - self._events_counted[counter]
                self.registers[counter] = count & (0xFFFF_FFFF if counter == _CYCCNT else 0xFF)
        self._events_counted = events

    def read(self, offset: int) -> int:
        if not self._is_enabled() or (self.is_dead and offset == _CYCCNT):
            return _STUCK_COUNT if offset == _CYCCNT else 0
        if offset == _PCSR:
            return 0xFFFF_FFFF if self._core.debug.halted.is_set() else self._core.engine.state.pc
        self.count_up_to_now()
        return self.held(offset)

    def steady_until(self, offset: int) -> int:
        return NEVER if offset == _CTRL else 0

    def write(self, offset: int, value: int) -> None:
        if offset == _CYCCNT and self._core.is_in_instruction:
            self.on_timed_section()
        if self._is_enabled() and offset < _PCSR:
            self.count_up_to_now()
            self.registers[offset] = value & {_CTRL: 0x007F_1FFF, _CYCCNT: 0xFFFF_FFFF}.get(offset, 0xFF)

    def _is_enabled(self) -> bool:
        if not self._core.debug.trace_enabled and self._core.is_in_instruction:
            self.chip.violation("The DWT was used before DEMCR.TRCENA was set, so it did not answer.")
        return self._core.debug.trace_enabled


class Breakpoints(Peripheral):
    """The flash patch and breakpoint unit, version 1, without patching."""

    _KEY, _ENABLE, _FIRST_COMPARATOR, _LITERAL_COMPARATORS = 2, 1, 8, 2

    def __init__(self, core: "Core") -> None:
        super().__init__(core.chip, "FPB", _FPB)
        self._state = core.engine.state

    def read(self, offset: int) -> int:
        sizes = self._LITERAL_COMPARATORS << 8 | BREAKPOINTS << 4
        return self.held(offset) | (sizes if offset == _CTRL else 0)

    def write(self, offset: int, value: int) -> None:
        if offset != _CTRL:
            self.registers[offset] = value
        elif value & self._KEY:
            self.registers[offset] = value & self._ENABLE
        comparators = (self.held(self._FIRST_COMPARATOR + 4 * unit) for unit in range(BREAKPOINTS))
        addresses = [
            comparator & 0x1FFF_FFFC | 2 * half
            for comparator in comparators
            for half in (0, 1)
            if comparator & self.held(_CTRL) & self._ENABLE and comparator >> (30 + half) & 1
        ]
        self._state.breakpoints[: len(addresses)] = addresses
        self._state.breakpoint_count = len(addresses)


class McuDebug(Peripheral):
    _IDCODE, _CR = 0, 4
    _DBG_SLEEP, _DBG_STOP = 1, 2

    def __init__(self, chip: "Chip") -> None:
        super().__init__(chip, "DBGMCU", 0xE004_2000)

    def keeps_clock(self, *, deep: bool) -> bool:
        """Whether the debugger can still use the bus while the core sleeps."""
        return bool(self.held(self._CR) & (self._DBG_STOP if deep else self._DBG_SLEEP))

    def freezes(self, watchdog: str) -> bool:
        """Whether a watchdog stops while the core is halted."""
        if self.chip.model.is_f4:
            return bool(self.held(8) >> (12 if watchdog == "IWDG" else 11) & 1)
        return bool(self.held(self._CR) >> (8 if watchdog == "IWDG" else 9) & 1)

    def read(self, offset: int) -> int:
        if offset != self._IDCODE:
            return self.held(offset)
        # An erratum of the F103: it reads as 0 until a debugger has attached.
        return self.chip.model.idcode if self.chip.model.is_f4 or self.chip.debugger_attached else 0
