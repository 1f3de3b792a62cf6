"""The CRC unit, which ST's AI runtime uses to check that it runs on an STM32."""

from hil.virtual.peripherals.base import Peripheral, bit, bits


class CRC_DR:
    OFFSET = 0x00


class CRC_CR:
    OFFSET = 0x08
    RESET, POLYSIZE, REV_IN, REV_OUT = bit(0), bits(4, 3), bits(6, 5), bit(7)


class CRC_INIT:
    OFFSET = 0x10


class CRC_POL:
    OFFSET = 0x14


def _reversed(value: int, width: int) -> int:
    return int(f"{value:0{width}b}"[::-1], 2)


class Crc(Peripheral):
    """The kind whose polynomial, initial value and bit order can be set."""

    AT_RESET = {CRC_DR.OFFSET: 0xFFFF_FFFF, CRC_INIT.OFFSET: 0xFFFF_FFFF, CRC_POL.OFFSET: 0x04C1_1DB7}

    @property
    def _width(self) -> int:
        return (32, 16, 8, 7)[self.field(CRC_CR.POLYSIZE)]

    def read(self, offset: int) -> int:
        if offset != CRC_DR.OFFSET:
            return self.held(offset)
        crc = self.held(offset) & (1 << self._width) - 1
        return _reversed(crc, self._width) if self.field(CRC_CR.REV_OUT) else crc

    def write(self, offset: int, value: int) -> None:
        if offset == CRC_DR.OFFSET:
            self._add(value, 32)
            return
        self.registers[offset] = value & ~CRC_CR.RESET if offset == CRC_CR.OFFSET else value
        if offset == CRC_INIT.OFFSET or (offset == CRC_CR.OFFSET and value & CRC_CR.RESET):
            self.registers[CRC_DR.OFFSET] = self.held(CRC_INIT.OFFSET)

    def write_part(self, offset: int, size: int, value: int) -> None:
        if offset < 4:
            self._add(value, 8 * size)
        else:
            super().write_part(offset, size, value)

    def _add(self, data: int, length: int) -> None:
        if order := self.field(CRC_CR.REV_IN):
            group = min(length, 4 << order)
            data = sum(
                _reversed(data >> at & (1 << group) - 1, group) << at for at in range(0, length, group)
            )
        crc, width, polynomial = self.held(CRC_DR.OFFSET), self._width, self.held(CRC_POL.OFFSET)
        for place in reversed(range(length)):
            differs = (crc >> width - 1 ^ data >> place) & 1
            crc = (crc << 1 ^ (polynomial if differs else 0)) & (1 << width) - 1
        self.registers[CRC_DR.OFFSET] = crc


class FixedCrc(Crc):
    """The older kind: the CRC-32 of Ethernet, over whole words."""

    def read(self, offset: int) -> int:
        return self.held(offset) if offset < CRC_CR.OFFSET else 0

    def write(self, offset: int, value: int) -> None:
        if offset <= CRC_CR.OFFSET:
            super().write(offset, value & CRC_CR.RESET if offset == CRC_CR.OFFSET else value)

    def write_part(self, offset: int, size: int, value: int) -> None:
        self.write(offset & ~3, value)
