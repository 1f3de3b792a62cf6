"""Source lines and stack frames from an image's debug information.

It only makes a report of a fault better, so where it is missing or damaged the answer is None.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Any

from elftools.dwarf.callframe import FDE


@dataclass(frozen=True)
class FrameRule:
    """How to get from a function's registers to its caller's, at one instruction."""

    base_register: int
    offset: int  # the caller's SP is the base register plus this
    saved: dict[int, int]  # register number: where it is stored, from the caller's SP


class DebugInfo:
    def __init__(self, elf_file: Any) -> None:
        self._elf_file = elf_file

    @cached_property
    def _dwarf(self) -> Any:
        return self._elf_file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)

    @cached_property
    def _frames(self) -> list[Any]:
        return [entry for entry in self._dwarf.CFI_entries() if isinstance(entry, FDE)]

    def line_at(self, pc: int) -> str | None:
        """As "file.c:12"."""
        with suppress(Exception):
            for unit in self._dwarf.iter_CUs():
                program = self._dwarf.line_program_for_CU(unit)
                if program and (row := _row_at(program, pc)):
                    files = program["file_entry"]
                    name = files[row.file if program["version"] >= 5 else row.file - 1].name
                    # A Windows path splits at both kinds of slash.
                    file = PureWindowsPath(name.decode(errors="replace")).name
                    return f"{file}:{row.line}"
        return None

    def frame_rule(self, pc: int) -> FrameRule | None:
        with suppress(Exception):
            for entry in self._frames:
                if 0 <= pc - entry["initial_location"] < entry["address_range"]:
                    row = [row for row in entry.get_decoded().table if row["pc"] <= pc][-1]
                    saved = {
                        register: rule.arg
                        for register, rule in row.items()
                        if isinstance(register, int) and rule.type == rule.OFFSET
                    }
                    return FrameRule(int(row["cfa"].reg), int(row["cfa"].offset), saved)
        return None


def _row_at(program: Any, pc: int) -> Any:
    """The line table's row for pc. Line 0 marks code made from several lines; the row before is used."""
    previous = None
    for row in (entry.state for entry in program.get_entries() if entry.state):
        if previous is not None and previous.address <= pc < row.address:
            return previous
        if row.end_sequence:
            previous = None
        elif row.line:
            previous = row
    return None
