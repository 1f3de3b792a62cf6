"""Compiles one source to one cached object, which is used again while all that went into it is unchanged."""

import logging
import os
import re
import shlex
import time
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hil.errors import InputError, RigError
from hil.toolchain import cache
from hil.toolchain.cache import NEVER_MATCHES, cache_folder, digest_of, digests_of, key_of, scratch_folder
from hil.toolchain.compilers import Toolchain, run_tool

_log = logging.getLogger(__name__)

_RECORD_FORMAT = 2
_MAX_QUOTED_LINES = 40
# The assembler opens files of its own, also for inline assembly. No depfile lists those.
_ASSEMBLER_READS_FILES = re.compile(rb"incbin|\.include\b", re.IGNORECASE)
_POSSIBLE_NAME = re.compile(rb'(?<=")[^"\\\n\0]{1,255}(?=\\?")|[\w./+-]{1,255}')
_MAX_SCANNED_BYTES = 1 << 20


@dataclass(frozen=True)
class CompileUnit:
    source: Path
    flags: tuple[str, ...]
    part: Literal["kernel", "libc", "harness"]  # in the object's name, by which the linker script places it
    users: bool = False


@dataclass(frozen=True)
class Object:
    unit: CompileUnit
    path: Path
    defines: frozenset[str]
    functions: frozenset[str]  # those of `defines` that are code
    needs: frozenset[str]
    warnings: str
    dependencies: Mapping[str, str]  # path -> digest, of the source and the files that it includes
    cacheable: bool  # False if `dependencies` may be incomplete


def compile_all(toolchain: Toolchain, units: Iterable[CompileUnit]) -> list[Object]:
    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        return list(pool.map(lambda unit: compile_unit(toolchain, unit), units))
    finally:
        pool.shutdown(cancel_futures=True)


def compile_unit(toolchain: Toolchain, unit: CompileUnit) -> Object:
    nearby = headers_in_reach(unit.source, unit.flags) if unit.users else []
    record = cache_folder("objects", f"{key_of(_RECORD_FORMAT, toolchain, unit, nearby)}.json")
    value, files = cache.get(record) or _compile(toolchain, unit, record)
    inputs = {path: digest for path, digest in files.items() if path != value["path"]}
    defines, functions, needs = (frozenset(value[name]) for name in ("defines", "functions", "needs"))
    path = Path(value["path"])
    return Object(unit, path, defines, functions, needs, value["warnings"], inputs, value["cacheable"])


def headers_in_reach(source: Path, flags: Iterable[str]) -> list[Path]:
    """Lists the headers in a source's folders, for the key: a depfile misses a new header that hides
    another.
    """
    folders = _include_folders(source, flags)
    return [header for folder in folders for header in sorted(folder.glob("*.h"))]


def _include_folders(source: Path, flags: Iterable[str]) -> list[Path]:
    named = (Path(flag.removeprefix("-I")) for flag in flags if flag.startswith("-I"))
    return list(dict.fromkeys(folder.absolute() for folder in (source.parent, *named)))


def quote_tool(output: str) -> str:
    lines = output.strip().splitlines()
    more = len(lines) - _MAX_QUOTED_LINES
    return "\n".join(lines[:_MAX_QUOTED_LINES] + ([f"... and {more} more lines"] if more > 0 else []))


def _compile(toolchain: Toolchain, unit: CompileUnit, record: Path) -> tuple[dict[str, Any], dict[str, str]]:
    with scratch_folder() as scratch:
        draft, depfile = scratch / "unit.o", scratch / "unit.d"
        started = time.time_ns()
        outputs = ["-MD", "-MT", "unit", "-MF", str(depfile), "-o", str(draft)]
        command = [*toolchain.compiler, *unit.flags, *outputs, "-c", str(unit.source)]
        _log.debug("Compiling: %s", shlex.join(command))
        done = run_tool(command)
        if done.returncode != 0:
            error = InputError if unit.users else RigError
            raise error(f"{unit.source.name} does not compile with {toolchain}:\n{quote_tool(done.stdout)}")
        included = {unit.source, *_dependencies(depfile)}
        cacheable = not _assembler_reads_files(unit, included)
        if not cacheable:
            included |= _files_named_in(included, unit)
        files = digests_of(included, read_since_ns=started)
        symbols = _symbols(draft)
        stem = re.sub(r"\W", "_", unit.source.stem, flags=re.ASCII)[:60]
        path = record.with_name(f"{stem}-{key_of(digest_of(draft))}.{unit.part}.o")
        path.parent.mkdir(parents=True, exist_ok=True)
        files[str(path)] = digest_of(draft) or NEVER_MATCHES
        if digest_of(path) != files[str(path)]:  # Windows cannot replace a file that another build has open
            draft.replace(path)
    value = {"path": str(path), "warnings": quote_tool(done.stdout), "cacheable": cacheable, **symbols}
    if cacheable:
        cache.put(record, value, files)
    return value, files


def _assembler_reads_files(unit: CompileUnit, included: Iterable[Path]) -> bool:
    """Whether the text has .include or .incbin.

    A macro can make up the name, and clang does not report it.
    """
    return any(map(_ASSEMBLER_READS_FILES.search, _texts(unit, included)))


def _texts(unit: CompileUnit, files: Iterable[Path]) -> list[bytes]:
    macros = " ".join(flag for flag in unit.flags if flag.startswith("-D"))
    return [os.fsencode(macros), *(path.read_bytes() for path in files if path.is_file())]


def _files_named_in(included: Iterable[Path], unit: CompileUnit) -> set[Path]:
    """Every file that the assembler can find under a name in the text, for reports and reproducers."""
    folders = [Path.cwd(), *_include_folders(unit.source, unit.flags)]
    found: set[Path] = set()
    texts = _texts(unit, (path for path in included if any(map(path.is_relative_to, folders))))
    for text in texts:  # the list grows during the loop
        for name in map(os.fsdecode, set(_POSSIBLE_NAME.findall(text[:_MAX_SCANNED_BYTES]))):
            if (path := _find_file(name, folders)) and path not in found:
                found.add(path)
                with path.open("rb") as file:
                    start = file.read(_MAX_SCANNED_BYTES)
                if _ASSEMBLER_READS_FILES.search(start):
                    texts.append(start)
    return found


def _find_file(name: str, folders: Iterable[Path]) -> Path | None:
    if Path(name).is_absolute():
        return None  # it is the same file wherever the source is copied to
    candidates = (Path(os.path.normpath(folder / name)) for folder in folders)
    return next((path for path in candidates if os.access(path, os.R_OK) and path.is_file()), None)


def _dependencies(depfile: Path) -> list[Path]:
    """Reads a depfile. A backslash continues a line or escapes a space or #, and $ is doubled."""
    if not depfile.is_file():  # assembly that skips the preprocessor
        return []
    rule = re.sub(r"\\\r?\n", " ", os.fsdecode(depfile.read_bytes())).removeprefix("unit:")
    words = re.findall(r"(?:\\ |\S)+", rule, re.ASCII)
    return [Path(re.sub(r"\\([ #:])", r"\1", word).replace("$$", "$")).absolute() for word in words]


def _symbols(path: Path) -> dict[str, list[str]]:
    """The global symbols, under the names of Object's fields."""
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    found: dict[str, list[str]] = {"defines": [], "functions": [], "needs": []}
    with path.open("rb") as file:
        elf = ELFFile(file)
        for table in elf.iter_sections("SHT_SYMTAB"):
            for index in range(table["sh_info"], table.num_symbols()):  # the locals come first
                symbol = table.get_symbol(index)
                section = symbol["st_shndx"]
                found["needs" if section == "SHN_UNDEF" else "defines"].append(symbol.name)
                if not isinstance(section, int) or symbol["st_info"]["type"] == "STT_OBJECT":
                    continue
                if elf.get_section(section)["sh_flags"] & SH_FLAGS.SHF_EXECINSTR:  # assembly may lack .type
                    found["functions"].append(symbol.name)
    return found
