"""An image that runs from RAM. A reset loses it, and the code under test can overwrite it."""

import logging
from collections.abc import Iterator
from typing import Protocol

from hil.elf.file import Elf
from hil.errors import RigError

log = logging.getLogger(__name__)

_ECC_WORD_BYTES = 8  # the H7's AXI RAM must be written in whole words of this size before it is read


class MemoryAccess(Protocol):
    def read(self, address: int, size: int) -> bytes: ...

    def write(self, address: int, data: bytes) -> None: ...


def load(memory: MemoryAccess, image: Elf) -> None:
    """Writes every segment, and reads it back."""
    for address, data in _in_whole_words(image):
        log.info("Loading %d bytes into RAM at 0x%08X", len(data), address)
        memory.write(address, data)
        if (wrong := _first_difference(memory, address, data)) is not None:
            raise RigError(
                f"RAM at 0x{wrong:08X} does not hold what was just written to it.",
                "Check the board's power and the SWD wires, and that the chip is the one that hil names.",
            )


def describe_damage(memory: MemoryAccess, image: Elf) -> str | None:
    """Says where the code and constants in RAM differ from the image, if they do."""
    for part in image.read_only_parts():
        if (wrong := _first_difference(memory, part.start, image.read(part.start, len(part)))) is not None:
            name = image.symbol_at(wrong)
            where = f"0x{wrong:08X}, in {name}" if name else f"0x{wrong:08X}"
            return f"The image in RAM was overwritten, first at {where}. Flash would ignore that write."
    return None


def _in_whole_words(image: Elf) -> Iterator[tuple[int, bytes]]:
    """Joins segments that share a word, so that padding one does not overwrite the next."""
    start, run = 0, bytearray()
    for segment in image.segments:
        if segment.address >= start + len(run) + _ECC_WORD_BYTES or not run:
            if run:
                yield start, _padded(run)
            start, run = segment.address - segment.address % _ECC_WORD_BYTES, bytearray()
        run = run.ljust(segment.address - start, b"\0")
        run[segment.address - start : segment.address - start + len(segment.data)] = segment.data
    yield start, _padded(run)


def _padded(run: bytearray) -> bytes:
    return bytes(run) + bytes(-len(run) % _ECC_WORD_BYTES)


def _first_difference(memory: MemoryAccess, address: int, expected: bytes) -> int | None:
    found = memory.read(address, len(expected))
    if found == expected:
        return None
    return address + next(offset for offset, byte in enumerate(found) if byte != expected[offset])
