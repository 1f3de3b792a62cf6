"""The functions of --with files, and their addresses. A run must not pass if one of them never ran."""

import io
from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hil.errors import InputError
from hil.toolchain.compilation import Compiled

_SUFFIXES = (".c", ".S", ".s")


@dataclass(frozen=True)
class UserFunction:
    """A function of a --with file that is not static."""

    name: str
    file: str  # its path
    replaces: bool  # a function of the library; else it is a helper
    entries: tuple[int, ...]  # where it starts in the image, and where each inlined copy of it does
    inlined: bool  # into a caller in its file, which may leave no instruction of it


def check_source(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"Cannot compile {path}: no such file.", "Check the path.")
    if path.suffix not in _SUFFIXES:
        raise InputError(f"Cannot compile {path}: it is neither C nor assembly.", "Name a .c or .S file.")


def check_replacements(compiled: Compiled, linked_symbols: frozenset[str]) -> None:
    """Refuses files that the link shows to be unused, before a board is touched."""
    called = _listed(name for name in linked_symbols if name.startswith("arm_"))
    cure = f"A replacement has the name of a function that is called, and is not static. Called: {called}."
    idle = [each for each in compiled.replacements if not each.defines & linked_symbols]
    for each in idle:
        if not each.defines & compiled.replaced:
            raise InputError(
                f"{each.unit.source.name} replaces nothing, and nothing uses it. "
                f"It defines: {_listed(each.defines)}.",
                cure,
            )
    if idle and len(idle) == len(compiled.replacements):
        names = _listed(each.unit.source.name for each in idle)
        raise InputError(
            f"This program never calls what {names} replaces: {_listed(compiled.replaced)}.", cure
        )


def find_user_functions(compiled: Compiled, image: bytes) -> tuple[UserFunction, ...]:
    if not compiled.replacements:
        return ()
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(image))
    symbols = {
        symbol.name: symbol["st_value"] & ~1
        for symbol in elf.get_section_by_name(".symtab").iter_symbols()
        if symbol["st_info"]["bind"] != "STB_LOCAL" and symbol["st_shndx"] != "SHN_UNDEF"
    }
    found = []
    for each in compiled.replacements:
        source = each.unit.source
        may_inline = source.suffix == ".c" and len(each.functions) > 1
        copies = _copies(elf, source, each.functions) if may_inline else {}
        for name in sorted(each.functions):
            entries = sorted(copies.get(name, set()) | ({symbols[name]} if name in symbols else set()))
            found.append(
                UserFunction(name, str(source), name in compiled.replaced, tuple(entries), name in copies)
            )
    return tuple(found)


def _copies(elf: Any, source: Path, names: Set[str]) -> dict[str, set[int]]:
    """Where the inlined or specialized copies of these functions start, from the debug information."""
    code = elf.get_section_by_name(".kernels")
    linked = range(code["sh_addr"], code["sh_addr"] + code["sh_size"])  # dropped code is at or near 0
    copies: dict[str, set[int]] = {}
    for unit in elf.get_dwarf_info().iter_CUs():
        if Path(unit.get_top_DIE().get_full_path()).name != source.name:
            continue
        for die in unit.iter_DIEs():
            if die.tag not in ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine"):
                continue
            is_copy = "DW_AT_abstract_origin" in die.attributes
            if (is_copy or "DW_AT_inline" in die.attributes) and (name := _name_of(die)) in names:
                copies.setdefault(name, set()).update(at for at in _starts(die) if at in linked)
    return copies


def _name_of(die: Any) -> str:
    while "DW_AT_abstract_origin" in die.attributes:
        die = die.get_DIE_from_attribute("DW_AT_abstract_origin")
    name = die.attributes.get("DW_AT_name")
    return name.value.decode(errors="replace") if name else ""


def _starts(die: Any) -> Iterator[int]:
    """Where a copy is entered. If its code is in pieces and the compiler does not say, where each starts."""
    for name in ("DW_AT_entry_pc", "DW_AT_low_pc"):
        if name in die.attributes and die.attributes[name].form == "DW_FORM_addr":
            yield die.attributes[name].value & ~1
            return
    if "DW_AT_ranges" in die.attributes:
        unit_start = die.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
        base = unit_start.value if unit_start else 0
        for entry in die.dwarfinfo.range_lists().get_range_list_at_offset(
            die.attributes["DW_AT_ranges"].value
        ):
            if hasattr(entry, "base_address"):
                base = entry.base_address
            else:
                yield (base + entry.begin_offset) & ~1


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "no external function"
