"""Checking the keys, boards and files of a rack file: where each mistake is, and what was meant."""

import contextlib
import difflib
import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from hil.errors import InputError
from hil.rack.rackfile.schema import TABLES, RackTable, Table
from hil.report.wording import counted, printable
from hil.target.board import Board, find_board, known_boards, read_board

_MOST_SHOWN = 20

# What people write for a key or a value, where similar spelling would not find it.
_OTHER_WORDS = {
    "timeout": ("deadline",),
    "input": ("forms", "inputs"),
    "no_dsp": ("dsp",),
    "serial": ("port", "probe", "uart"),
    "tty": ("port",),
    "uart": ("port",),
    "id": ("probe",),
    "uid": ("probe",),
    "target": ("board", "boards"),
    "what": ("suite",),
    "compiler": ("toolchain",),
    "mhz": ("clock",),
    "max": ("budget",),
    "limit": ("budget",),
    "version": ("format",),
    "swd": ("memory",),
    "llvm": ("clang",),
}

Location = Sequence[str | int]


def meant(word: str, choices: Iterable[str]) -> list[str]:
    choices, lower = list(choices), word.lower().replace(" ", "")
    by_lower = {choice.lower(): choice for choice in choices}
    by_sense = [other for other in _OTHER_WORDS.get(lower.replace("-", "_"), ()) if other in choices]
    by_spelling = difflib.get_close_matches(lower, by_lower, 1, 0.7)
    by_part = [choice for choice in by_lower if len(lower) > 2 and lower in choice][:3]
    return by_sense or [by_lower[choice] for choice in by_spelling or by_part]


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    if likely := meant(word, choices):
        return f"Did you mean {' or '.join(map(quoted, likely))}?"
    return f"Choose from {', '.join(choices)}."


def quoted(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 200 else f"{text[:200]}..."


def problems_error(path: Path, lines: Sequence[str]) -> InputError:
    shown = [line.replace("\n", "\n    ") for line in lines[:_MOST_SHOWN]]
    if len(lines) > _MOST_SHOWN:
        shown.append(f"and {len(lines) - _MOST_SHOWN} more.")
    listing = "".join(f"\n  {line}" for line in shown)
    return InputError(
        printable(f"{path} has {counted(len(lines), 'mistake')}:{listing}"), "No board was touched."
    )


class Problems:
    """Collects every mistake in the file, so that one round of edits can fix them all."""

    def __init__(self, path: Path, document: Mapping[str, Any]) -> None:
        self._path = path
        self._document = document
        self._lines: list[str] = []

    def add(self, location: Location, text: str) -> None:
        self._lines.append(f"{self._describe(location)}: {text}")

    def raise_any(self) -> None:
        if self._lines:
            raise problems_error(self._path, list(dict.fromkeys(self._lines)))

    def add_invalid(self, error: ValidationError) -> None:
        found = error.errors()
        # A misspelt key is one mistake, not also a missing one.
        misspelt = {
            (*problem["loc"][:-1], key)
            for problem in found
            if problem["type"] == "extra_forbidden"
            for key in meant(str(problem["loc"][-1]), _keys(_table_of(problem["loc"][:-1])))
        }
        for problem in found:
            if problem["type"] != "missing" or problem["loc"] not in misspelt:
                self.add(problem["loc"], _explain(problem))

    def _describe(self, location: Location) -> str:
        """Returns a location such as `slot 2 (f103-b), board`, counted from 1."""
        if len(location) < 2 or not isinstance(index := location[1], int):
            return ".".join(map(str, location))
        entry = self._document[str(location[0])][index]
        name = entry.get("name") or entry.get("suite") if isinstance(entry, dict) else None
        title = f"{location[0]} {index + 1}" + (f" ({name:.64})" if isinstance(name, str) else "")
        keys = ".".join(part for part in location[2:] if isinstance(part, str))
        return f"{title}, {keys}" if keys else title


def _keys(table: type[Table]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in table.model_fields.items()}


def _table_of(location: Location) -> type[Table]:
    return next((TABLES[str(part)] for part in reversed(location) if part in TABLES), RackTable)


def _explain(problem: Mapping[str, Any]) -> str:
    kind, value = problem["type"], problem["input"]
    names = [part for part in problem["loc"] if isinstance(part, str)]
    if names[:2] == ["labgrid", "tags"]:
        del names[2:]  # the user's own keys
    key, table = names[-1], _table_of(names[:-1])
    if kind == "extra_forbidden":
        return f"no such key. {_advice_on_key(key, table)}"
    wanted = _keys(table)[key].description
    if kind == "missing":
        return f"is missing. Write {wanted}."
    if kind == "value_error":
        return f"{problem['ctx']['error']}."
    if kind == "literal_error":
        choices = re.findall(r"[\w-]+", problem["ctx"]["expected"].replace(" or ", " "))
        return f"cannot be {quoted(value)}. {suggestion(str(value), choices)}"
    if key == "power" and kind == "list_type" and isinstance(value, str):
        with suppress(ValueError):
            return f"never goes through a shell, so write it as a list: {quoted(shlex.split(value))}"
    if kind == "string_type" and isinstance(value, int | float):
        return f"{quoted(value)} needs quotes. Write {wanted}."
    return f"cannot be {quoted(value)}. Write {wanted}."


def _advice_on_key(key: str, table: type[Table]) -> str:
    if key in _keys(RackTable):
        return "It belongs at the top of the file, above the first table."
    if key in _keys(TABLES["gates"]):
        return f"Did you mean gates.{key}, in a [[job]]?"
    if not meant(key, _keys(table)):
        for name, header in (("slot", "[[slot]]"), ("job", "[[job]]"), ("labgrid", "[labgrid]")):
            if key in _keys(TABLES[name]):
                return f"It belongs under {header}."
    return suggestion(key, _keys(table))


class Resolver:
    """Looks up the boards and files that a rack file names. For a missing one it notes a mistake."""

    def __init__(self, folder: Path, problems: Problems) -> None:
        self.folder = folder
        self._problems = problems
        self._boards = known_boards()
        self._in_use: dict[str, Board] = {}

    def board(self, name: str, location: Location) -> Board | None:
        """Finds a board. Once a board file has been named, the name inside that file finds it too."""
        board = self._board_file(name, location) if name.endswith(".toml") else self._known(name, location)
        if board and self._in_use.setdefault(board.name, board) != board:
            self._problems.add(location, f"is a second board called {board.name}. Rename it in its file.")
        return board

    def path(self, text: str | None, location: Location, *also: str) -> Path | None:
        """Resolves a path from the rack file's folder. `also` holds the valid values that are not paths."""
        if text is None:
            return None
        # os.path accepts an unknown user or an overlong name, where pathlib raises.
        path = self.folder / os.path.expanduser(text)  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110
            return path.resolve()
        beside = [other.name for other in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
        likely = meant(text, also) or [str(Path(text).parent / name) for name in meant(path.name, beside)]
        advice = (
            f"Did you mean {quoted(likely[0])}?" if likely else "Paths start from the rack file's folder."
        )
        self._problems.add(location, f"{path} does not exist. {advice}")
        return None

    def file(self, text: str | None, location: Location) -> Path | None:
        path = self.path(text, location)
        if path and path.is_dir():
            self._problems.add(location, f"{path} is a folder. Name a file.")
        return path

    def _known(self, name: str, location: Location) -> Board | None:
        boards = self._boards | self._in_use
        if name not in boards:
            with contextlib.suppress(InputError):
                return find_board(name)  # a chip, or a board that has no file
        if name not in boards:
            self._problems.add(location, f"there is no board {quoted(name)}. {suggestion(name, boards)}")
        return boards.get(name)

    def _board_file(self, text: str, location: Location) -> Board | None:
        path = self.path(text, location)
        try:
            return read_board(path) if path else None
        except InputError as error:
            self._problems.add(location, str(error))
            return None
