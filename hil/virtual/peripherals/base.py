"""What every block of registers has in common.

A register is a class under ST's name, such as RCC_CR: its OFFSET, then a mask for each field. A test
compares these classes with ST's SVD files.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from hil.virtual.core.shared import NEVER

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip


class Bits(int):
    """The mask of a field. In a register's class, it also knows that register's offset."""

    offset: int

    def __set_name__(self, owner: Any, name: str) -> None:
        if hasattr(owner, "OFFSET"):
            self.offset = owner.OFFSET


def bits(high: int, low: int) -> Bits:
    return Bits((2 << high) - (1 << low))


def bit(number: int) -> Bits:
    return bits(number, number)


def field_of(value: int, mask: int) -> int:
    return (value & mask) // (mask & -mask)


def in_field(value: int, mask: int) -> int:
    return value * (mask & -mask) & mask


def with_field(register: int, mask: int, value: int) -> int:
    return register & ~mask | in_field(value, mask)


class Peripheral:
    """Word-wide registers by offset. Unless a subclass says more, they hold what is written."""

    size = 0x400
    reads_unclocked = False
    AT_RESET: Mapping[int, int] = {}

    def __init__(self, chip: "VirtualChip", name: str, base: int) -> None:
        self.chip = chip
        self.name = name
        self.base = base
        self.registers: dict[int, int] = dict(self.AT_RESET)

    def reset(self) -> None:
        self.registers = dict(self.AT_RESET)

    def held(self, offset: int) -> int:
        """A register without side effects."""
        return self.registers.get(offset, 0)

    def field(self, mask: Bits) -> int:
        return field_of(self.held(mask.offset), mask)

    def read(self, offset: int) -> int:
        return self.held(offset)

    def write(self, offset: int, value: int) -> None:
        self.registers[offset] = value

    def write_part(self, offset: int, size: int, value: int) -> None:
        """Writes a byte or a half-word. The rest of the register keeps its value."""
        lanes = (1 << 8 * size) - 1 << 8 * (offset & 3)
        self.write(offset & ~3, with_field(self.held(offset & ~3), lanes, value))

    def reconfigured(self) -> None:
        """Called after a change to the clocks or the pins."""

    def steady_until(self, offset: int) -> int:
        """The cycle before which reading again would give the same and change nothing; 0 if unknown."""
        return NEVER


class EventSource(Peripheral):
    """A peripheral that acts by itself as time passes."""

    def next_event_at(self) -> int:
        """Does what is due now, such as raising an interrupt. Returns the cycle at which to ask again."""
        raise NotImplementedError

    def raise_interrupt(self) -> None:
        number = self.chip.model.blocks[self.name].interrupt
        if number is not None:
            self.chip.core.exceptions.raise_interrupt(number)
