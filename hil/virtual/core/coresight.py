"""The debug components that a debugger finds through the ROM table: the DWT and the FPB."""

from collections import deque
from typing import TYPE_CHECKING

from hil.probe.probe_ids import CYCLE_MODEL_VERSION
from hil.virtual.core.shared import BREAKPOINTS, NEVER
from hil.virtual.peripherals.base import Peripheral

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip
    from hil.virtual.core.core import VirtualCore

_SCS, _DWT, _FPB, ROM_TABLE = 0xE000_E000, 0xE000_1000, 0xE000_2000, 0xE00F_F000

_ARM, _ST = 0x43B, 0x020  # JEP106 continuation and identity
_ROM_CLASS, _CORESIGHT_CLASS, _GENERIC_CLASS = 0x1, 0x9, 0xE
_DEVARCH, _PID3 = 0xFBC, 0xFEC
_V8_ARCHITECTURES = {_SCS: 0x4770_2A04, _DWT: 0x4770_1A02, _FPB: 0x4770_1A03}

_CTRL, _CYCCNT, _CPICNT, _EXCCNT, _SLEEPCNT, _LSUCNT, _FOLDCNT, _PCSR = range(0, 0x20, 4)
_COUNTER_ENABLES = {_CYCCNT: 0, _CPICNT: 17, _EXCCNT: 18, _SLEEPCNT: 19, _LSUCNT: 20, _FOLDCNT: 21}
_LAR, _LSR, _LOCK_KEY = 0xFB0, 0xFB4, 0xC5AC_CE55
_MOST_SECTIONS, _MOST_READS = 65_536, 11
_STUCK_COUNT = 0x4000_0000


def identification(chip: "VirtualChip") -> dict[int, int]:
    """The ROM table and each component's ID registers, by address."""
    processor = chip.model.processor
    kind = _CORESIGHT_CLASS if processor.instruction_set.v8 else _GENERIC_CLASS
    components = [
        (base, _ARM, part, kind)
        for base, part in zip((_SCS, _DWT, _FPB), processor.component_parts, strict=True)
    ]
    components.append((ROM_TABLE, _ST, chip.model.idcode & 0xFFF, _ROM_CLASS))
    words = {ROM_TABLE + 4 * n: (base - ROM_TABLE) % 2**32 | 3 for n, base in enumerate((_SCS, _DWT, _FPB))}
    for base, designer, part, kind in components:
        peripheral_id = part | (designer & 0x7F) << 12 | 1 << 19
        ids = (designer >> 8, 0, 0, 0, *peripheral_id.to_bytes(4, "little"), 0x0D, kind << 4, 0x05, 0xB1)
        words |= {base + 0xFD0 + 4 * n: byte for n, byte in enumerate(ids)}
    if processor.instruction_set.v8:
        words |= {base + _DEVARCH: value for base, value in _V8_ARCHITECTURES.items()}
    words[_SCS + _PID3] = CYCLE_MODEL_VERSION  # here a host can read it behind a remote probe too
    return words


class Dwt(Peripheral):
    """The counters. There are no comparators, so no watchpoints."""

    size = 0x1000

    def __init__(self, core: "VirtualCore") -> None:
        super().__init__(core.chip, "DWT", _DWT)
        self._core = core
        self._events_counted = self._events()
        self.is_dead = False
        # For each timed section, the instructions retired at the first reads of CYCCNT and at the last.
        self.counter_reads: deque[list[int]] = deque(maxlen=_MOST_SECTIONS)
        self._is_locked = core.processor.has_dwt_lock  # against the core's writes, not the debugger's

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
        if self._core.hides_debug_registers() or (self._core.processor.is_v6m and offset != _PCSR):
            return 0
        if offset == _LSR and self._core.processor.has_dwt_lock and self._core.is_in_instruction:
            return 0b11 if self._is_locked else 0b01
        if not self._is_enabled() or (self.is_dead and offset == _CYCCNT):
            return _STUCK_COUNT if offset == _CYCCNT else 0
        if offset == _PCSR:
            return 0xFFFF_FFFF if self._core.debug.halted.is_set() else self._core.engine.state.pc
        if offset == _CYCCNT and self._core.is_in_instruction and self.counter_reads:
            self.counter_reads[-1][_MOST_READS - 1 :] = [self._core.engine.state.instructions]
        if offset == _CYCCNT and self.held(_CTRL) >> _COUNTER_ENABLES[_CYCCNT] & 1:
            # Firmware reads this one often, so the other counters are left for later.
            return (self.held(offset) + self.chip.now - self._events_counted[offset]) & 0xFFFF_FFFF
        self.count_up_to_now()
        return self.held(offset)

    def steady_until(self, offset: int) -> int:
        return NEVER if offset == _CTRL else 0

    def write(self, offset: int, value: int) -> None:
        if self._core.hides_debug_registers() or self._core.processor.is_v6m:
            return
        by_firmware = self._core.is_in_instruction
        if offset == _CYCCNT and by_firmware:
            self.counter_reads.append([])
            self._core.on_timed_section()
        if not self._is_enabled():
            return
        if offset == _LAR and by_firmware:  # the lock does not exist for the debugger
            self._is_locked = self._core.processor.has_dwt_lock and value != _LOCK_KEY
        elif self._is_locked and by_firmware:
            self.chip.violation(
                "The DWT was written before its key was written to DWT_LAR, so nothing changed."
            )
        elif offset < _PCSR:
            self.count_up_to_now()
            self.registers[offset] = value & {_CTRL: 0x007F_1FFF, _CYCCNT: 0xFFFF_FFFF}.get(offset, 0xFF)

    def _is_enabled(self) -> bool:
        if not self._core.debug.trace_enabled and self._core.is_in_instruction:
            self.chip.violation("The DWT was used before DEMCR.TRCENA was set, so it did not answer.")
        return self._core.debug.trace_enabled


class BreakpointUnit(Peripheral):
    """The flash patch and breakpoint unit, without patching."""

    _KEY, _ENABLE, _FIRST_COMPARATOR, _LITERAL_COMPARATORS = 2, 1, 8, 2

    def __init__(self, core: "VirtualCore") -> None:
        super().__init__(core.chip, "FPB", _FPB)
        self._state = core.engine.state
        self._is_version_2 = core.processor.breaks_anywhere
        self._units = 4 if core.processor.is_v6m else BREAKPOINTS

    def read(self, offset: int) -> int:
        sizes = (1 << 28 if self._is_version_2 else self._LITERAL_COMPARATORS << 8) | self._units << 4
        return self.held(offset) | (sizes if offset == _CTRL else 0)

    def write(self, offset: int, value: int) -> None:
        if offset != _CTRL:
            self.registers[offset] = value
        elif value & self._KEY:
            self.registers[offset] = value & self._ENABLE
        comparators = (self.held(self._FIRST_COMPARATOR + 4 * unit) for unit in range(self._units))
        enabled = [comparator for comparator in comparators if comparator & self.held(_CTRL) & self._ENABLE]
        addresses = [address for comparator in enabled for address in self._addresses(comparator)]
        self._state.breakpoints[: len(addresses)] = addresses
        self._state.breakpoint_count = len(addresses)

    def _addresses(self, comparator: int) -> list[int]:
        if self._is_version_2:
            return [comparator & ~1]
        return [comparator & 0x1FFF_FFFC | 2 * half for half in (0, 1) if comparator >> (30 + half) & 1]
