"""Flash and RAM: plain bytes that Unicorn, the C hooks and the debugger all use in place."""

import ctypes
import mmap
from dataclasses import dataclass

FLASH_END = 0x1000_0000  # flash and its aliases lie below


class BusError(Exception):
    """Nothing answers at an address, or what does refuses the access."""


@dataclass(frozen=True)
class Memory:
    base: int
    data: memoryview
    writable: bool = True
    executable: bool = True

    @property
    def size(self) -> int:
        return len(self.data)

    @property
    def pointer(self) -> int:
        return ctypes.addressof(ctypes.c_char.from_buffer(self.data))

    def holds(self, address: int, size: int) -> bool:
        return 0 <= address - self.base <= len(self.data) - size

    def read(self, address: int, size: int) -> bytes:
        start = address - self.base
        return self.data[start : start + size].tobytes()

    def write(self, address: int, content: bytes) -> None:
        start = address - self.base
        self.data[start : start + len(content)] = content


def pages_of(content: bytes) -> memoryview:
    """Returns memory that is page-aligned and never moves, as Unicorn requires."""
    pages = mmap.mmap(-1, len(content))
    pages[:] = content
    return memoryview(pages)
