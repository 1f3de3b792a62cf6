"""The bytes of a function and of all that it calls, from the linked image."""

from pathlib import Path

import capstone
from elftools.elf.elffile import ELFFile

from hil.elf.file import Elf


class CodeSizes:
    """It follows direct calls and jumps. Tables of constants outside the functions are not counted."""

    def __init__(self, path: Path) -> None:
        self._elf = Elf(path)
        self._disassembler = capstone.Cs(
            capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS
        )
        self._disassembler.skipdata = True
        self._starts: dict[str, int] = {}
        self._sizes: dict[int, int] = {}
        self._callees: dict[int, set[int]] = {}
        with path.open("rb") as file:
            for symbol in ELFFile(file).get_section_by_name(".symtab").iter_symbols():
                if symbol["st_info"]["type"] == "STT_FUNC" and symbol["st_size"]:
                    start = self._starts[symbol.name] = symbol["st_value"] & ~1
                    self._sizes[start] = max(symbol["st_size"], self._sizes.get(start, 0))

    def of(self, function: str) -> int | None:
        """None for assembly without .type and .size."""
        if function not in self._starts:
            return None
        reached = [self._starts[function]]
        for start in reached:  # grows as it goes
            reached += self._called_from(start).difference(reached)
        return sum(self._sizes[start] for start in reached)

    def _called_from(self, start: int) -> set[int]:
        if start not in self._callees:
            code = self._disassembler.disasm_lite(self._elf.read(start, self._sizes[start]), start)
            jumps = (
                operand for _, _, name, operand in code if name.startswith("b") and operand.startswith("#0x")
            )
            self._callees[start] = {int(operand[1:], 16) for operand in jumps} & self._sizes.keys()
        return self._callees[start]
