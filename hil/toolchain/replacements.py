"""Checks --with files. One that takes no part in the image would let a pass vouch for code that never ran."""

from collections.abc import Iterable
from pathlib import Path

from hil.errors import InputError
from hil.toolchain.compilation import Compiled

_SUFFIXES = (".c", ".S", ".s")


def check_source(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"Cannot compile {path}: no such file.", "Check the path.")
    if path.suffix not in _SUFFIXES:
        raise InputError(f"Cannot compile {path}: it is neither C nor assembly.", "Name a .c or .S file.")


def check_replacements(compiled: Compiled, linked_symbols: frozenset[str]) -> tuple[str, ...]:
    """Returns a warning for each replacement that this program happens not to call."""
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
    unused = compiled.replaced - linked_symbols
    if idle and len(idle) == len(compiled.replacements):
        names = _listed(each.unit.source.name for each in idle)
        raise InputError(f"This program never calls what {names} replaces: {_listed(unused)}.", cure)
    return tuple(f"{name} is replaced, but this program never calls it." for name in sorted(unused))


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "no external function"
