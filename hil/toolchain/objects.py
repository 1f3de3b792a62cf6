"""Compiles one source to one cached object, which holds as long as every file that it included does."""

import os
import re
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hil.errors import InputError, RigError
from hil.toolchain.cache import cache_folder, digest_of, digests_of, key_of, recall, remember, scratch_folder
from hil.toolchain.compilers import Toolchain, run_tool

_MAX_QUOTED_LINES = 40


@dataclass(frozen=True)
class Unit:
    source: Path
    flags: tuple[str, ...]
    part: Literal["kernel", "harness"]  # in the object's name, by which the linker script sorts sizes
    users: bool = False


@dataclass(frozen=True)
class Object:
    unit: Unit
    path: Path
    defines: frozenset[str]
    needs: frozenset[str]
    warnings: str
    dependencies: Mapping[str, str]  # path -> digest, of the source and its headers


def compile_all(toolchain: Toolchain, units: Iterable[Unit]) -> list[Object]:
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(lambda unit: compile_unit(toolchain, unit), units))
    finally:
        pool.shutdown(cancel_futures=True)


def compile_unit(toolchain: Toolchain, unit: Unit) -> Object:
    nearby = headers_in_reach(unit.source, unit.flags) if unit.users else []
    record = cache_folder("objects", f"{key_of(toolchain, unit, nearby)}.json")
    value, files = recall(record) or _compile(toolchain, unit, record)
    inputs = {path: digest for path, digest in files.items() if path != value["path"]}
    symbols = frozenset(value["defines"]), frozenset(value["needs"])
    return Object(unit, Path(value["path"]), *symbols, value["warnings"], inputs)


def headers_in_reach(source: Path, flags: Iterable[str]) -> list[Path]:
    """A depfile misses a new header that hides an old one, so a user's folders are listed in the key."""
    folders = [source.parent, *(Path(flag.removeprefix("-I")) for flag in flags if flag.startswith("-I"))]
    return [header for folder in folders for header in sorted(folder.absolute().glob("*.h"))]


def quote_tool(output: str) -> str:
    lines = output.strip().splitlines()
    more = len(lines) - _MAX_QUOTED_LINES
    return "\n".join(lines[:_MAX_QUOTED_LINES] + ([f"... and {more} more lines"] if more > 0 else []))


def _compile(toolchain: Toolchain, unit: Unit, record: Path) -> tuple[dict[str, Any], dict[str, str]]:
    with scratch_folder() as scratch:
        draft, depfile = scratch / "unit.o", scratch / "unit.d"
        started = time.time_ns()
        outputs = ["-MD", "-MT", "unit", "-MF", str(depfile), "-o", str(draft)]
        done = run_tool([*toolchain.compiler, *unit.flags, *outputs, "-c", str(unit.source)])
        if done.returncode != 0:
            error = InputError if unit.users else RigError
            raise error(f"{unit.source.name} does not compile with {toolchain}:\n{quote_tool(done.stdout)}")
        files = digests_of({unit.source, *_dependencies(depfile)}, read_since_ns=started)
        defines, needs = _symbols(draft)
        stem = re.sub(r"\W", "_", unit.source.stem, flags=re.ASCII)[:60]
        path = record.with_name(f"{stem}-{key_of(digest_of(draft))}.{unit.part}.o")
        path.parent.mkdir(parents=True, exist_ok=True)
        files[str(path)] = digest_of(draft) or ""
        if digest_of(path) != files[str(path)]:  # Windows cannot replace a file that another build has open
            draft.replace(path)
    value = {"path": str(path), "defines": defines, "needs": needs, "warnings": quote_tool(done.stdout)}
    remember(record, value, files)
    return value, files


def _dependencies(depfile: Path) -> list[Path]:
    """Make's syntax: a backslash continues a line or escapes a space or #, and $ is doubled."""
    if not depfile.is_file():  # assembly that skips the preprocessor
        return []
    rule = re.sub(r"\\\r?\n", " ", os.fsdecode(depfile.read_bytes())).removeprefix("unit:")
    words = re.findall(r"(?:\\ |\S)+", rule, re.ASCII)
    return [Path(re.sub(r"\\([ #:])", r"\1", word).replace("$$", "$")).absolute() for word in words]


def _symbols(path: Path) -> tuple[list[str], list[str]]:
    from elftools.elf.elffile import ELFFile

    defines: list[str] = []
    needs: list[str] = []
    with path.open("rb") as file:
        for table in ELFFile(file).iter_sections("SHT_SYMTAB"):
            for index in range(table["sh_info"], table.num_symbols()):  # the locals come first
                symbol = table.get_symbol(index)
                (needs if symbol["st_shndx"] == "SHN_UNDEF" else defines).append(symbol.name)
    return defines, needs
