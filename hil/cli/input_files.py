"""Finds the files that a command line reads, so that no output is written over one of them.

It works from the words alone, because it must also work for a command line or a rack file that is wrong.
"""

import json
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from hil.paths import data_dir, shipped

_SOURCE_SUFFIXES = {".c", ".h", ".s", ".inc", ".cc", ".cpp", ".cxx", ".hpp"}
# No report has one of these, so an existing file that does is a mistake, such as `--json` taken for a flag.
INPUT_SUFFIXES = _SOURCE_SUFFIXES | {".tflite", ".keras", ".h5", ".npy", ".npz", ".elf", ".axf", ".toml"}

_INDEXES = ("suite.json", "options.json")  # of a suite and of a reproducer
_MAX_INDEX_BYTES, _MAX_SOURCE_BYTES = 1 << 20, 64 << 20  # a larger file is not searched for names
_INCLUDE = re.compile(r'(?:#\s*include|\.include|\.incbin)\s*\\?["<]([^"<>\\\n]+)')
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")


def input_files(words: Iterable[str]) -> list[Path]:
    """Returns the files that the words name, those that these name in turn, and hil's own data."""
    own = [shipped("suites") / "infer119", data_dir() / "history.sqlite", data_dir() / "rack" / "slots.json"]
    named = [*own, *data_dir().glob("backups/**/*.zip")]
    for word in words:
        # An option can carry its value, as in --labels=FILE and -IDIR.
        spellings = (word.partition("=")[2], word[2:]) if word.startswith("-") else (word,)
        named += [Path(text) for text in spellings if text]
    found = _closure(named, _named_by)
    folders = [Path(), *(path for path in found if os.path.isdir(path))]  # noqa: PTH112
    sources = [path for path in found if path.suffix.lower() in _SOURCE_SUFFIXES]
    return [*found, *_closure(sources, lambda source: _included_by(source, folders))]


def _closure(start: Iterable[Path], neighbours: Callable[[Path], Iterable[Path]]) -> list[Path]:
    found, seen, waiting = [], set(), list(start)
    while waiting:
        path = waiting.pop()
        # os.path accepts an overlong name or a null byte, where pathlib raises.
        if os.path.exists(path) and (key := (path.parent.resolve(), path.name)) not in seen:  # noqa: PTH110
            seen.add(key)
            found.append(path)
            waiting += neighbours(path)
    return found


def _named_by(path: Path) -> Iterator[Path]:
    if path.is_symlink():
        yield path.resolve()  # names inside it may start from either folder
    if path.is_dir():
        yield from (folder / name for folder in (path, path / "suite") for name in _INDEXES)
    elif path.suffix.lower() == ".c":
        yield path.with_name("model119.h")
    elif path.suffix.lower() not in INPUT_SUFFIXES - {".toml"}:  # a rack file can have any name
        text = _text_of(path, _MAX_INDEX_BYTES)
        try:
            names = list(_strings(json.loads(text) if path.name in _INDEXES else tomllib.loads(text)))
        except (ValueError, RecursionError):
            names = _QUOTED.findall(text) if path.suffix == ".toml" or path.name in _INDEXES else []
        yield from (path.parent / os.path.expanduser(name) for name in names if "\0" not in name)  # noqa: PTH111


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _strings([each for key, each in value.items() if key != "name"])
    elif isinstance(value, list):
        for each in value:
            yield from _strings(each)


def _included_by(source: Path, folders: Iterable[Path]) -> Iterator[Path]:
    for name in set(_INCLUDE.findall(_text_of(source, _MAX_SOURCE_BYTES))):
        yield from (folder / name for folder in (source.parent, *folders))


def _text_of(path: Path, max_bytes: int) -> str:
    """Reads plain files only: reading a pipe would take the input away from the command."""
    try:
        if path.is_file() and path.stat().st_size <= max_bytes:
            # Without its null bytes, a file that was wrongly saved as UTF-16 still shows its names.
            return path.read_text(encoding="utf-8-sig", errors="surrogateescape").replace("\0", "")
    except OSError:
        pass  # the command reports it
    return ""
