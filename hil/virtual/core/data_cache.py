"""The Cortex-M7's data cache, as it shows to a debugger whose accesses are not cacheable.

The cache is modelled at its worst: it holds all of RAM outside the tightly coupled memories, and never
evicts a line. The chip's own memories are what the core sees. This class keeps what lies behind the cache.
"""

from typing import TYPE_CHECKING, NamedTuple

from hil.virtual.memory import Memory, pages_of

if TYPE_CHECKING:
    from hil.virtual.chip import VirtualChip

# The maintenance registers of the system control space.
DCIMVAC, DCISW, DCCMVAU, DCCMVAC, DCCSW, DCCIMVAC, DCCISW = range(0xF5C, 0xF78, 4)
_BY_ADDRESS = (DCIMVAC, DCCMVAU, DCCMVAC, DCCIMVAC)
_CLEANS, _INVALIDATES = (DCCMVAU, DCCMVAC, DCCSW, DCCIMVAC, DCCISW), (DCIMVAC, DCISW, DCCIMVAC, DCCISW)
_LINE_BYTES = 32


class _Region(NamedTuple):
    cached: Memory
    behind: Memory
    clean: Memory  # each line as it was when last loaded or cleaned; a line that differs is dirty

    def lines_that_differ(self) -> list[int]:
        """The lines of each KiB in which the three are not the same."""
        blocks = range(self.cached.base, self.cached.base + self.cached.size, 1024)
        differing = (at for at in blocks if len({memory.read(at, 1024) for memory in self}) > 1)
        return [line for at in differing for line in range(at, at + 1024, _LINE_BYTES)]


class DataCache:
    OFFSETS = range(DCIMVAC, DCCISW + 4)

    def __init__(self, chip: "VirtualChip") -> None:
        self._chip = chip
        self._regions: list[_Region] = []

    def switch(self, on: bool) -> None:
        if not on:
            self.maintain(DCCISW, 0)
            self._regions = []
        elif not self._regions:
            for addresses in self._chip.model.cached_ram:
                memory = self._chip.bus.memory_at(addresses.start, len(addresses))
                assert memory is not None
                view = memory.data[addresses.start - memory.base :][: len(addresses)]
                views = (view, pages_of(bytes(view)), pages_of(bytes(view)))
                self._regions.append(_Region(*(Memory(addresses.start, data) for data in views)))

    def behind(self, address: int, size: int) -> Memory | None:
        """The memory that an access reaches if it bypasses the cache; None where nothing is cached."""
        return next((region.behind for region in self._regions if region.behind.holds(address, size)), None)

    def maintain(self, register: int, value: int) -> None:
        """An operation by set and way acts on every line, at set 0 of way 0, where CMSIS's loops end."""
        for region in self._regions:
            cached, behind, clean = region
            if register not in _BY_ADDRESS:
                lines = region.lines_that_differ() if value == 0 else []
            else:
                lines = [value & -_LINE_BYTES] if cached.holds(value, 1) else []
            for at in lines:
                line = cached.read(at, _LINE_BYTES)
                if register in _CLEANS and line != clean.read(at, _LINE_BYTES):
                    behind.write(at, line)
                    clean.write(at, line)
                if register in _INVALIDATES:
                    cached.write(at, behind.read(at, _LINE_BYTES))
                    clean.write(at, behind.read(at, _LINE_BYTES))
