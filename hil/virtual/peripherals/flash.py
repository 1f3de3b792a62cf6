"""What all flash controllers share: keys, the busy flag, option bytes, and the cells themselves."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Mapping
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from hil.virtual.core.shared import NEVER
from hil.virtual.memory import BusError
from hil.virtual.model import ResetCause
from hil.virtual.peripherals.base import Bits, Peripheral, field_of, with_field

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip

KEYS = (0x4567_0123, 0xCDEF_89AB)
OPTION_KEYS = (0x0819_2A3B, 0x4C5D_6E7F)
ACR = 0x00  # in every family
PROTECTION_LEVELS = {0xAA: 0, 0xCC: 2}  # by the RDP byte; anything else is level 1


class Accelerator(NamedTuple):
    """What lies between flash and the core, for the cycle model. Each flag is a mask in ACR."""

    line_bytes: int
    prefetch: int = 0
    code_cache: int = 0
    data_cache: int = 0
    code_lines: int = 0
    data_lines: int = 0
    code_reset: int = 0
    data_reset: int = 0


class Lock:
    """A lock that two keys in order open. A wrong key is a bus error, and keeps it locked until reset."""

    def __init__(self, chip: "VirtualChip", keys: tuple[int, int]) -> None:
        self._chip = chip
        self._keys = keys
        self._given = 0
        self._jammed = False

    @property
    def is_open(self) -> bool:
        return self._given == len(self._keys)

    def shut(self) -> None:
        self._given = 0

    def give(self, key: int) -> None:
        if self.is_open:
            return
        self._jammed |= key != self._keys[self._given]
        if self._jammed:
            self._chip.violation("Flash was given a wrong key, so it stays locked until reset.")
            raise BusError
        self._given += 1


class FlashController(Peripheral, ABC):
    LATENCY: Bits
    ACCELERATOR = Accelerator(line_bytes=8)
    KEY_REGISTER: int
    BUSY: Bits  # in the status register
    LOCK: Bits  # in the control register
    STARTS_WORK: int  # likewise
    KEYS = KEYS
    OPTION_KEYS = OPTION_KEYS
    OPTIONS_ADDRESS: int | None = None  # where the option bytes can be read as memory
    OPTIONS_LOAD_ON: tuple[ResetCause, ...] = tuple(ResetCause)
    # The registers that show the option bytes, as the factory sets them.
    FACTORY_OPTIONS: Mapping[int, int]
    RDP: Bits
    IWDG_SW: Bits
    # What `option=` in a probe ID can ask for: fields of the option registers, with their values.
    SETTINGS: Mapping[str, tuple[tuple[Bits, int], ...]]

    def __init__(self, chip: "VirtualChip", name: str, base: int) -> None:
        super().__init__(chip, name, base)
        self.cells = chip.flash_memory.data
        self.options = bytearray(self.option_bytes(self.FACTORY_OPTIONS))
        self.stuck_bits: dict[int, int] = {}  # by offset, the bits that will not program
        self.changes = 0
        self.changed_cells = range(0)  # since the core last dropped its translations of them

    @abstractmethod
    def store(self, offset: int, size: int, value: int) -> None:
        """A write to flash."""

    @abstractmethod
    def write_control(self, value: int) -> None:
        """Called only while it is unlocked."""

    def store_option(self, offset: int, size: int, value: int) -> None:
        """A write to the option bytes as memory."""
        raise BusError

    def check_system_read(self, size: int) -> None:
        """Raises BusError if the UID and the flash size cannot be read in this way."""

    def option_bytes(self, registers: Mapping[int, int]) -> bytes:
        """The option bytes as they are stored: each register, then its complement."""
        words = (registers[offset] for offset in self.FACTORY_OPTIONS)
        return b"".join((word | (word ^ 0xFFFF_FFFF) << 32).to_bytes(8, "little") for word in words)

    def option_registers(self, stored: bytes) -> dict[int, int]:
        return {
            offset: int.from_bytes(stored[8 * place : 8 * place + 4], "little")
            for place, offset in enumerate(self.FACTORY_OPTIONS)
        }

    def set_option(self, mask: Bits, value: int) -> None:
        """Changes the stored option bytes, as the board's last user might have."""
        registers = self.option_registers(bytes(self.options))
        registers[mask.offset] = with_field(registers[mask.offset], mask, value)
        self.options[:] = self.option_bytes(registers)

    def option(self, mask: Bits) -> int:
        """A field of the option bytes that are in force."""
        return field_of(self.loaded_options[mask.offset], mask)

    def erase_units_kib(self) -> tuple[int, ...]:
        return self.chip.model.erase_units_kib

    def reset(self) -> None:
        super().reset()
        if self.chip.reset_cause in self.OPTIONS_LOAD_ON:
            self.loaded_options = self.option_registers(bytes(self.options))
            self.unit_starts = (0, *accumulate(1024 * kib for kib in self.erase_units_kib()))
        self.registers |= self.loaded_options
        self.lock = Lock(self.chip, self.KEYS)
        self.option_lock = Lock(self.chip, self.OPTION_KEYS)
        self.status = 0
        self._busy_cycles = 0
        self._was_busy = False

    @property
    def protection_level(self) -> int:
        return PROTECTION_LEVELS.get(self.option(self.RDP), 1)

    @property
    def is_sealed(self) -> bool:
        """Whether read-out protection blocks flash. It does for the core too, once a debugger is attached."""
        return self.chip.debugger_attached and self.protection_level > 0

    @property
    def starts_watchdog(self) -> bool:
        return not self.option(self.IWDG_SW)

    @property
    def allows_debugging(self) -> bool:
        return self.protection_level < 2

    @property
    def clock_hz(self) -> float:
        """The clock by which wait states are counted."""
        return self.chip.rcc.clocks.bus_hz["AHB"]

    def why_corrupt(self) -> str | None:
        """Why ACR makes fetches corrupt, if it does."""
        return self.why_too_few_wait_states()

    def why_too_few_wait_states(self) -> str | None:
        mhz, latency = self.clock_hz / 1e6, self.field(self.LATENCY)
        limits = self.chip.power.wait_state_mhz()
        if mhz > limits[-1]:  # too fast for its scale, which some chips tolerate
            limits = max(self.chip.model.scales.values(), key=max)
        needed = sum(mhz > limit for limit in limits[:-1])
        return (
            f"{mhz:g} MHz needs {needed} wait states, and LATENCY is {latency}" if latency < needed else None
        )

    def tell_cycle_model(self) -> None:
        state, control, accelerator = self.chip.core.engine.state, self.held(ACR), self.ACCELERATOR
        state.line_shift = accelerator.line_bytes.bit_length() - 1
        state.wait_states = self.field(self.LATENCY)
        state.prefetch = bool(control & accelerator.prefetch)
        state.code_cache = accelerator.code_lines if control & accelerator.code_cache else 0
        state.data_cache = accelerator.data_lines if control & accelerator.data_cache else 0

    def write_access_control(self, value: int) -> None:
        self.registers[ACR] = value
        accelerator = self.ACCELERATOR
        if value & (accelerator.code_reset | accelerator.data_reset):
            self.chip.core.engine.empty_caches(  # a cache resets only while it is off
                code=bool(value & accelerator.code_reset and not value & accelerator.code_cache),
                data=bool(value & accelerator.data_reset and not value & accelerator.data_cache),
            )

    def read(self, offset: int) -> int:
        if offset == self.BUSY.offset:
            return self.read_status()
        return self.held(offset) | (self.LOCK if offset == self.LOCK.offset and not self.lock.is_open else 0)

    def write(self, offset: int, value: int) -> None:
        if offset == ACR:
            self.write_access_control(value)
            self.chip.reconfigured()
        elif offset == self.KEY_REGISTER:
            self.lock.give(value)
        elif offset == self.BUSY.offset:
            self.status &= ~value
        elif offset == self.LOCK.offset and self.lock.is_open:
            lock = self.lock  # a reset may replace it
            self.write_control(value & ~self.LOCK)
            if value & self.LOCK:
                lock.shut()
        elif offset == self.LOCK.offset and value & self.STARTS_WORK:
            self.chip.violation("FLASH_CR was written while it was locked, so nothing happened.")

    def read_status(self) -> int:
        """BSY shows once; then the clock moves on to the operation's end, so nobody polls for a second."""
        self._was_busy = self._busy_cycles > 0
        if self._was_busy:
            self._pass_busy_time()
        return self.status | (self.BUSY if self._was_busy else 0)

    def steady_until(self, offset: int) -> int:
        return 0 if offset == self.BUSY.offset and self._was_busy else NEVER

    def set_cells(self, offset: int, content: bytes) -> None:
        """Changes flash with no rules and in no time."""
        before, end = self.changed_cells, offset + len(content)
        self.cells[offset:end] = content
        self.changed_cells = (
            range(min(before.start, offset), max(before.stop, end)) if before else range(offset, end)
        )
        self.changes += 1

    def program(self, offset: int, content: bytes, seconds: float) -> None:
        """Programming only clears bits."""
        cells = enumerate(content, offset)
        self.set_cells(
            offset, bytes(self.cells[at] & (byte | self.stuck_bits.get(at, 0)) for at, byte in cells)
        )
        self.work_for(seconds)

    def erase(self, units: range, seconds: float) -> None:
        start, end = self.unit_starts[units.start], self.unit_starts[units.stop]
        self.set_cells(start, b"\xff" * (end - start))
        self.work_for(seconds)

    @property
    def all_units(self) -> range:
        return range(len(self.unit_starts) - 1)

    def unit_at(self, offset: int) -> int:
        return bisect_right(self.unit_starts, offset) - 1

    def work_for(self, seconds: float) -> None:
        self.changes += 1
        self._busy_cycles += self.chip.cycles_in(seconds)
        if self.chip.core.runs_from_flash():  # its next fetch stalls until the end
            self._pass_busy_time()

    def refuse(self, flag: int, sentence: str) -> None:
        self.status |= flag
        self.chip.violation(sentence)

    def _pass_busy_time(self) -> None:
        core = self.chip.core
        if core.is_in_instruction and not core.runs_from_flash():
            for watchdog in self.chip.watchdogs:
                watchdog.skip_polling(self._busy_cycles)
        core.engine.pass_time(self._busy_cycles)
        self._busy_cycles = 0
