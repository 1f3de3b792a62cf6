"""What a function calls, and whether it uses the DSP instructions, from an image's machine code."""

from functools import cache
from pathlib import Path

from hil.elf.file import Elf
from hil.toolchain.instructions import decode, is_dsp


def reachable(image: Path, function: str) -> list[str]:
    """The function and all that it calls directly or not, nearest first."""
    elf, found = _elf(image), [function]
    for name in found:
        for mnemonic, operands in _instructions(image, name):
            if mnemonic.startswith("b") and operands.startswith("#0x"):
                callee = elf.function_at(int(operands[1:], 16))
                if callee and callee not in found:
                    found.append(callee)
    return found


def uses_dsp(image: Path, function: str) -> bool:
    return any(is_dsp(mnemonic) for mnemonic, _ in _instructions(image, function))


@cache
def _elf(image: Path) -> Elf:
    return Elf(image)  # an image's name is the hash of its content


def _instructions(image: Path, function: str) -> list[tuple[str, str]]:
    symbol = _elf(image).symbol(function)
    if symbol is None:
        return []
    return decode(_elf(image).read(symbol.address, symbol.size), symbol.address)
