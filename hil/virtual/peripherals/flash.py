"""What the flash controllers of both families share: keys, the busy flag, and the cells themselves."""

from abc import ABC, abstractmethod
from itertools import accumulate
from typing import TYPE_CHECKING

from hil.virtual.core.shared import NEVER
from hil.virtual.memory import BusError
from hil.virtual.peripherals.base import Peripheral
from hil.virtual.peripherals.registers import FLASH_ACR_F1, FLASH_CR_F1, FLASH_KEYR, FLASH_SR_F1

if TYPE_CHECKING:
    from hil.virtual.chip import Chip

FLASH_BASE = 0x0800_0000
KEYS = (0x4567_0123, 0xCDEF_89AB)
# The same on the F4.
_ACCESS_CONTROL, _STATUS, _CONTROL = FLASH_ACR_F1.OFFSET, FLASH_SR_F1.OFFSET, FLASH_CR_F1.OFFSET


class Lock:
    """Opens to two keys in order. A wrong one is a bus error, and keeps it shut until reset."""

    def __init__(self, chip: "Chip", keys: tuple[int, int]) -> None:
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
    BUSY: int  # in SR
    LOCK: int  # in CR
    STARTS_WORK: int  # in CR
    OPTION_KEYS: tuple[int, int]
    OPTIONS_ADDRESS: int
    FACTORY_OPTIONS: bytes
    PROTECTED_OPTIONS: bytes
    WATCHDOG_OPTION: tuple[int, int]  # the byte and the bit that leave the IWDG to software

    def __init__(self, chip: "Chip", base: int, at_reset: dict[int, int]) -> None:
        super().__init__(chip, "FLASH", base, at_reset)
        self.cells = chip.flash_memory.data
        self.options = bytearray(self.FACTORY_OPTIONS)
        self.stuck_bits: dict[int, int] = {}  # by offset, the bits that will not program
        self.changes = 0
        self.unit_starts = (0, *accumulate(1024 * kib for kib in chip.model.erase_units_kib))
        self.reset()

    def reset(self) -> None:
        super().reset()
        self.lock = Lock(self.chip, KEYS)
        self.option_lock = Lock(self.chip, self.OPTION_KEYS)
        self.loaded_options = bytes(self.options)
        self.status = 0
        self._busy_cycles = 0
        self._was_busy = False

    @property
    @abstractmethod
    def protection_level(self) -> int: ...

    @abstractmethod
    def store(self, address: int, size: int, value: int) -> None:
        """A write to flash or to the option bytes."""

    @abstractmethod
    def apply_access_control(self) -> str | None:
        """Tells the cycle model of ACR. Returns why fetches are corrupt, if ACR's other bits make them so."""

    @abstractmethod
    def _write_access_control(self, value: int) -> None: ...

    @abstractmethod
    def _write_control(self, value: int) -> None:
        """Called only while it is unlocked."""

    def read(self, offset: int) -> int:
        if offset == _STATUS:
            return self.read_status()
        return self.held(offset) | (self.LOCK if offset == _CONTROL and not self.lock.is_open else 0)

    def write(self, offset: int, value: int) -> None:
        if offset == _ACCESS_CONTROL:
            self._write_access_control(value)
            self.chip.reconfigured()
        elif offset == FLASH_KEYR.OFFSET:
            self.lock.give(value)
        elif offset == _STATUS:
            self.status &= ~value
        elif offset == _CONTROL and self.lock.is_open:
            self._write_control(value & ~self.LOCK)
            if value & self.LOCK:
                self.lock.shut()
        elif offset == _CONTROL and value & self.STARTS_WORK:
            self.chip.violation("FLASH_CR was written while it was locked, so nothing happened.")

    @property
    def starts_watchdog(self) -> bool:
        return not self.loaded_options[self.WATCHDOG_OPTION[0]] & self.WATCHDOG_OPTION[1]

    @property
    def is_sealed(self) -> bool:
        """Read-out protection shuts flash to everyone, the core too, once a debugger is attached."""
        return self.protection_level > 0 and self.chip.debugger_attached

    def read_status(self) -> int:
        """BSY shows once; then the clock moves on to the operation's end, so nobody polls for a second."""
        self._was_busy = self._busy_cycles > 0
        self.chip.core.engine.pass_time(self._busy_cycles)
        self._busy_cycles = 0
        return self.status | (self.BUSY if self._was_busy else 0)

    def steady_until(self, offset: int) -> int:
        return 0 if offset == _STATUS and self._was_busy else NEVER

    def program(self, offset: int, size: int, value: int, seconds: float) -> None:
        """Programming only clears bits."""
        for at, byte in enumerate(value.to_bytes(size, "little"), offset):
            self.cells[at] &= byte | self.stuck_bits.get(at, 0)
        self.work_for(seconds)

    def erase(self, units: range, seconds: float) -> None:
        start, end = self.unit_starts[units.start], self.unit_starts[units.stop]
        self.cells[start:end] = b"\xff" * (end - start)
        self.work_for(seconds)

    @property
    def all_units(self) -> range:
        return range(len(self.unit_starts) - 1)

    def work_for(self, seconds: float) -> None:
        self.changes += 1
        self._busy_cycles += self.chip.cycles_in(seconds)
        if self.chip.core.runs_from_flash():  # its next fetch stalls until the end
            self.read_status()

    def refuse(self, flag: int, sentence: str) -> None:
        self.status |= flag
        self.chip.violation(sentence)
