"""Which instructions compiled code holds."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import capstone
from elftools.elf.elffile import ELFFile

# What ARMv7E-M adds to ARMv7-M. A condition may follow.
_DSP = re.compile(
    r"(s|u|q|uq|sh|uh)(add8|add16|sub8|sub16|asx|sax)|qd?(add|sub)|pkh|sel|umaal|usad|[su](sat16|xta|xtb16)"
    r"|sml[as]l?d|sm(la|lal|ul)[btw][bt]|smu[as]d|smm"
)


def decode(code: bytes, address: int = 0) -> list[tuple[str, str]]:
    """Mnemonics and operands."""
    decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    decoder.skipdata = True  # constants lie among the code
    return [(mnemonic, operands) for _, _, mnemonic, operands in decoder.disasm_lite(code, address)]


def is_dsp(mnemonic: str) -> bool:
    return bool(_DSP.match(mnemonic))


def needing_cortex_m4(object_file: Path) -> str | None:
    """Finds the first DSP or FPU instruction.

    A .cpu directive allows them, and clang's attributes do not show it.
    """
    mnemonics = (mnemonic for code in _code_in(object_file) for mnemonic, _ in decode(code))
    return next((mnemonic for mnemonic in mnemonics if is_dsp(mnemonic) or mnemonic.startswith("v")), None)


def _code_in(object_file: Path) -> Iterator[bytes]:
    """The symbols $t and $d mark where code and data begin."""
    with object_file.open("rb") as stream:
        file = ELFFile(stream)
        marks = sorted(
            (symbol["st_shndx"], symbol["st_value"], symbol.name[:2])
            for table in file.iter_sections("SHT_SYMTAB")
            for symbol in table.iter_symbols()
            if symbol.name.partition(".")[0] in ("$t", "$d")
        )
        for (section, start, kind), (following, end, _) in pairwise([*marks, (None, None, "")]):
            if kind == "$t":
                yield file.get_section(section).data()[start : end if following == section else None]
