"""What every block of registers has in common."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from hil.virtual.core.shared import NEVER

if TYPE_CHECKING:
    from hil.virtual.chip import Chip


def bit(number: int) -> int:
    return 1 << number


def bits(high: int, low: int) -> int:
    return (2 << high) - (1 << low)


def field_of(value: int, mask: int) -> int:
    return (value & mask) // (mask & -mask)


def in_field(value: int, mask: int) -> int:
    return value * (mask & -mask) & mask


class Peripheral:
    """Word-wide registers by offset. Unless a subclass says more, they hold what is written."""

    size = 0x400

    def __init__(self, chip: "Chip", name: str, base: int, at_reset: Mapping[int, int] | None = None) -> None:
        self.chip = chip
        self.name = name
        self.base = base
        self._at_reset = at_reset or {}
        self.registers: dict[int, int] = dict(self._at_reset)

    def reset(self) -> None:
        self.registers = dict(self._at_reset)

    def held(self, offset: int) -> int:
        """A register without side effects: what a byte or half-word write leaves in the other lanes."""
        return self.registers.get(offset, 0)

    def read(self, offset: int) -> int:
        return self.held(offset)

    def write(self, offset: int, value: int) -> None:
        self.registers[offset] = value

    def steady_until(self, offset: int) -> int:
        """The cycle before which reading again would give the same and change nothing; 0 if unknown."""
        return NEVER

    def next_event_at(self) -> int:
        """Does what is due now, such as raising an interrupt. Returns the cycle at which to ask again."""
        return NEVER
