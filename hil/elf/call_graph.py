"""What a function calls, from an image's machine code."""

from pathlib import Path

from hil.elf.file import Elf
from hil.elf.instructions import decode, is_dsp


class CallGraph:
    """Follows direct calls and jumps. Functions are told apart by address, since static ones share names."""

    def __init__(self, image: Path) -> None:
        self._elf = Elf(image)
        self._code = {code.start: code for _, code in self._elf.functions if code}
        self._instructions: dict[int, list[tuple[str, str]]] = {}

    def reachable(self, function: str) -> list[str]:
        """The function and all that it calls, directly or not, nearest first."""
        names = (self._elf.function_at(start) for start in self._reach(function)[1:])
        return list(dict.fromkeys([function, *filter(None, names)]))

    def called_by(self, function: str) -> list[str]:
        """The functions that it calls itself, in the order of its code."""
        targets = (target for start in self._reach(function)[:1] for target in self._targets(start))
        names = (self._elf.function_at(target) for target in targets if target in self._code)
        return [name for name in dict.fromkeys(names) if name and name != function]

    def code_bytes(self, function: str) -> int | None:
        """The size of the function and all that it calls. None for assembly without .type and .size."""
        return sum(len(self._code[start]) for start in self._reach(function)) or None

    def reaches(self, function: str, other: str) -> bool:
        """Whether a function is the other or calls it, directly or not. The other may lack .size."""
        symbol = self._elf.symbol(other)
        targets = (target for start in self._reach(function) for target in self._targets(start))
        return symbol is not None and (function == other or symbol.address & ~1 in targets)

    def uses_dsp(self, function: str) -> bool:
        return any(is_dsp(name) for start in self._reach(function)[:1] for name, _ in self._decode(start))

    def _reach(self, function: str) -> list[int]:
        symbol = self._elf.symbol(function)
        reached = [symbol.address] if symbol and symbol.address in self._code else []
        for start in reached:  # the list grows during the loop
            for target in self._targets(start):
                if target in self._code and target not in reached:
                    reached.append(target)
        return reached

    def _targets(self, start: int) -> list[int]:
        jumps = (operand for mnemonic, operand in self._decode(start) if mnemonic[0] == "b")
        return [int(operand[1:], 16) for operand in jumps if operand.startswith("#0x")]

    def _decode(self, start: int) -> list[tuple[str, str]]:
        if start not in self._instructions:
            self._instructions[start] = decode(self._elf.read(start, len(self._code[start])), start)
        return self._instructions[start]
