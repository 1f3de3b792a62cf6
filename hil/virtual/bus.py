"""The address map: who answers a read or a write, whether it comes from the core or the debugger."""

import logging
from collections.abc import Iterable
from typing import TYPE_CHECKING

from hil.virtual.core.coresight import identification
from hil.virtual.core.shared import NEVER
from hil.virtual.memory import BusError, Memory
from hil.virtual.peripherals.base import Peripheral

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip

_LOG = logging.getLogger(__name__)

PRIVATE_BUS = range(0xE000_0000, 0xE010_0000)
_BIT_BANDS = {0x22: 0x2000_0000, 0x23: 0x2000_0000, 0x42: 0x4000_0000, 0x43: 0x4000_0000}  # by top byte
_PAGE = 0x400


class Bus:
    def __init__(self, chip: "VirtualChip", peripherals: Iterable[Peripheral], uid: bytes) -> None:
        self._chip = chip
        self._pages = {
            page // _PAGE: peripheral
            for peripheral in peripherals
            for page in range(peripheral.base, peripheral.base + peripheral.size, _PAGE)
        }
        self._identification = identification(chip)
        self._bit_bands = _BIT_BANDS if chip.model.processor.has_bit_bands else {}
        self._unmodelled = (*chip.model.unmodelled, PRIVATE_BUS)
        self._unmodelled_pages_used: set[int] = set()
        self._system = chip.model.system_memory.addresses
        self._system_content = _system_memory(chip, uid)
        options_at = chip.flash.OPTIONS_ADDRESS
        self._options = range(options_at, options_at + len(chip.flash.options)) if options_at else range(0)

    def memory_at(self, address: int, size: int) -> Memory | None:
        for memory in self._chip.memories:
            if memory.holds(address, size):
                return memory
        return None

    def is_flash(self, address: int) -> bool:
        """Main flash, or the factory's part of it with the UID and the flash size."""
        memory = self.memory_at(address, 1)
        return not memory.writable if memory else address in self._system

    def read(self, address: int, size: int) -> int:
        return self.poll(address, size)[0] & (1 << 8 * size) - 1

    def poll(self, address: int, size: int) -> tuple[int, int]:
        """The bytes from `address` to the end of its word, and the cycle until which they are steady."""
        peripheral = self._pages.get(address // _PAGE)
        if peripheral is None or address in self._identification:
            return self._read_elsewhere(address, size)
        if not (peripheral.reads_unclocked or self._answers(peripheral)):
            return 0, 0
        offset = address - peripheral.base & ~3
        return peripheral.read(offset) >> 8 * (address & 3), peripheral.steady_until(offset)

    def write(self, address: int, size: int, value: int) -> None:
        peripheral = self._pages.get(address // _PAGE)
        if peripheral is None:
            self._write_elsewhere(address, size, value)
        elif self._answers(peripheral):
            if size < 4:
                peripheral.write_part(address - peripheral.base, size, value)
            else:
                peripheral.write(address - peripheral.base & ~3, value)

    def _answers(self, peripheral: Peripheral) -> bool:
        refusal = self._chip.rcc.refusal(peripheral.name)
        if refusal and self._chip.core.is_in_instruction:
            self._chip.violation(f"{peripheral.name} did not answer: {refusal}.")
        return not refusal

    def _read_elsewhere(self, address: int, size: int) -> tuple[int, int]:
        flash = self._chip.flash
        if memory := self.memory_at(address, size):
            return int.from_bytes(memory.read(address, size), "little"), 0
        if address >> 24 in self._bit_bands:
            byte_address, number = _bit_band_target(address)
            value, steady_until = self.poll(byte_address, 1)
            return value >> number & 1, steady_until
        if address in self._options:
            return _rest_of_word(bytes(flash.options), address - self._options.start), NEVER
        if address in self._system:
            flash.check_system_read(size)
            return _rest_of_word(self._system_content, address - self._system.start), NEVER
        self._use_unmodelled(address)
        return self._identification.get(address, 0), NEVER

    def _write_elsewhere(self, address: int, size: int, value: int) -> None:
        flash, memory = self._chip.flash, self.memory_at(address, size)
        if memory and memory.writable:
            memory.write(address, value.to_bytes(size, "little"))
        elif memory:
            flash.store(address - memory.base, size, value)
        elif address in self._options:
            flash.store_option(address - self._options.start, size, value)
        elif address >> 24 in self._bit_bands:
            byte_address, number = _bit_band_target(address)
            self.write(byte_address, 1, self.read(byte_address, 1) & ~(1 << number) | (value & 1) << number)
        else:
            self._use_unmodelled(address)

    def _use_unmodelled(self, address: int) -> None:
        """Raises BusError unless the chip has a peripheral there."""
        if not any(address in addresses for addresses in self._unmodelled):
            raise BusError
        page = address & -_PAGE
        if self._chip.core.is_in_instruction and page not in self._unmodelled_pages_used:
            self._unmodelled_pages_used.add(page)
            _LOG.info("The firmware uses %#010x, which is not modelled and reads as 0.", page)


def _rest_of_word(content: bytes, offset: int) -> int:
    return int.from_bytes(content[offset : (offset | 3) + 1], "little")


def _bit_band_target(address: int) -> tuple[int, int]:
    byte, number = divmod((address & 0x01FF_FFFF) // 4, 8)
    return _BIT_BANDS[address >> 24] + byte, number


def _system_memory(chip: "VirtualChip", uid: bytes) -> bytes:
    addresses, uid_at, size_at, uid_offsets = chip.model.system_memory
    flash_kib = chip.model.flash_kib if chip.board.reports_flash_size else 0xFFFF
    content = bytearray(b"\xff" * len(addresses))
    fields = {uid_at + offset: uid[4 * word : 4 * word + 4] for word, offset in enumerate(uid_offsets)}
    for address, field in {**fields, size_at: flash_kib.to_bytes(2, "little")}.items():
        content[address - addresses.start : address - addresses.start + len(field)] = field
    return bytes(content)
