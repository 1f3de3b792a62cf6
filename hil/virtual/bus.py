"""The address map: who answers a read or a write, whether it comes from the core or the debugger."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from hil.virtual.core.coresight import identification
from hil.virtual.core.shared import NEVER
from hil.virtual.memory import FLASH_END, BusError, Memory
from hil.virtual.peripherals.base import Peripheral

if TYPE_CHECKING:
    from hil.virtual.chip import Chip

PRIVATE_BUS = range(0xE000_0000, 0xE010_0000)
_BIT_BANDS = {0x22: 0x2000_0000, 0x23: 0x2000_0000, 0x42: 0x4000_0000, 0x43: 0x4000_0000}  # by top byte
_PAGE = 0x400
# Where peripherals that are not modelled lie; they read as 0 and drop writes, as if unclocked.
_OTHERS_F1 = (range(0x4000_0000, 0x4002_4000), PRIVATE_BUS)
_OTHERS_F4 = (range(0x4000_0000, 0x4008_0000), range(0x5000_0000, 0x5006_1000), PRIVATE_BUS)


class Bus:
    def __init__(self, chip: "Chip", peripherals: Iterable[Peripheral], uid: bytes) -> None:
        self._chip = chip
        self._pages = {
            page // _PAGE: peripheral
            for peripheral in peripherals
            for page in range(peripheral.base, peripheral.base + peripheral.size, _PAGE)
        }
        self._identification = identification(chip)
        self._others = _OTHERS_F4 if chip.model.is_f4 else _OTHERS_F1
        self._system_base, self._system = _system_memory(chip, uid)

    def memory_at(self, address: int, size: int) -> Memory | None:
        for memory in self._chip.memories:
            if memory.holds(address, size):
                return memory
        return None

    def is_flash(self, address: int) -> bool:
        """Main flash, or the factory's part of it with the UID and the flash size."""
        return address < FLASH_END or 0 <= address - self._system_base < len(self._system)

    def read(self, address: int, size: int) -> int:
        return self.poll(address, size)[0] & (1 << 8 * size) - 1

    def poll(self, address: int, size: int) -> tuple[int, int]:
        """The bytes from `address` to the end of its word, and the cycle until which they are steady."""
        peripheral = self._pages.get(address // _PAGE)
        if peripheral is None or address in self._identification:
            return self._read_elsewhere(address, size)
        if not self._answers(peripheral):
            return 0, 0
        offset = address - peripheral.base & ~3
        return peripheral.read(offset) >> 8 * (address & 3), peripheral.steady_until(offset)

    def write(self, address: int, size: int, value: int) -> None:
        peripheral = self._pages.get(address // _PAGE)
        if peripheral is None:
            self._write_elsewhere(address, size, value)
        elif self._answers(peripheral):
            offset = address - peripheral.base & ~3
            if size < 4:
                shift = 8 * (address & 3)
                value = peripheral.held(offset) & ~((1 << 8 * size) - 1 << shift) | value << shift
            peripheral.write(offset, value)

    def _answers(self, peripheral: Peripheral) -> bool:
        refusal = self._chip.rcc.refusal(peripheral.name)
        if refusal and self._chip.core.is_in_instruction:
            self._chip.violation(f"{peripheral.name} did not answer: {refusal}.")
        return not refusal

    def _read_elsewhere(self, address: int, size: int) -> tuple[int, int]:
        flash = self._chip.flash
        if memory := self.memory_at(address, size):
            return int.from_bytes(memory.read(address, size), "little"), 0
        if address >> 24 in _BIT_BANDS:
            byte_address, number = _bit_band_target(address)
            value, steady_until = self.poll(byte_address, 1)
            return value >> number & 1, steady_until
        for base, content in ((self._system_base, self._system), (flash.OPTIONS_ADDRESS, flash.options)):
            if 0 <= address - base < len(content):
                return int.from_bytes(content[address - base : (address | 3) + 1 - base], "little"), NEVER
        if any(address in others for others in self._others):
            return self._identification.get(address, 0), NEVER
        raise BusError

    def _write_elsewhere(self, address: int, size: int, value: int) -> None:
        flash, memory = self._chip.flash, self.memory_at(address, size)
        if memory and memory.writable:
            memory.write(address, value.to_bytes(size, "little"))
        elif memory or 0 <= address - flash.OPTIONS_ADDRESS < len(flash.options):
            flash.store(address, size, value)
        elif address >> 24 in _BIT_BANDS:
            byte_address, number = _bit_band_target(address)
            self.write(byte_address, 1, self.read(byte_address, 1) & ~(1 << number) | (value & 1) << number)
        elif not any(address in others for others in self._others):
            raise BusError


def _bit_band_target(address: int) -> tuple[int, int]:
    byte, number = divmod((address & 0x01FF_FFFF) // 4, 8)
    return _BIT_BANDS[address >> 24] + byte, number


def _system_memory(chip: "Chip", uid: bytes) -> tuple[int, bytes]:
    """ST's boot loader is left blank; the flash size and the UID are in their places."""
    if chip.model.is_f4:
        base, end, size_at, uid_at = 0x1FFF_0000, 0x1FFF_7A30, 0x1FFF_7A22, 0x1FFF_7A10
    else:
        base, end, size_at, uid_at = 0x1FFF_F000, 0x1FFF_F800, 0x1FFF_F7E0, 0x1FFF_F7E8
    content = bytearray(b"\xff" * (end - base))
    flash_kib = chip.model.flash_kib if chip.board.reports_flash_size else 0xFFFF
    for address, field in ((size_at, flash_kib.to_bytes(2, "little")), (uid_at, uid)):
        content[address - base : address - base + len(field)] = field
    return base, bytes(content)
