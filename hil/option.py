"""How an option is declared once, so that every front end can offer it and check its value."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from hil.errors import InputError


@dataclass(frozen=True)
class Option:
    """Makes a dataclass field an option: `baud: Annotated[int | None, Option("--baud", "Help.")] = None`.

    The field's type gives the kind of value: str, int, Path, a Literal of choices, or bool for a flag that
    reverses the default. A tuple of one of these makes an option that repeats.
    """

    flag: str
    help: str
    metavar: str | None = None
    key: str = ""  # its name in a rack file, if that is not the field's
    least: int = 1
    most: int | None = None
    path_to: Literal["file", "file or folder", "new folder"] = "file"

    # options_of() fills in the rest from the field.
    name: str = ""
    default: Any = None
    kind: type = str
    choices: tuple[str, ...] = ()
    repeats: bool = False

    @property
    def expected(self) -> str:
        """What a value must be, in words that follow "Write"."""
        if self.choices:
            one = f"one of {', '.join(self.choices)}"
        elif self.kind is int:
            one = f"a whole number from {self.least}" + (f" to {self.most}" if self.most else "")
        else:
            one = {bool: "true or false, without quotes", Path: "a path in quotes"}.get(self.kind, "a text")
        return f"a list, in which each is {one}" if self.repeats else one

    def convert(self, value: Any, folder: Path) -> Any:
        """Checks a value and gives it the field's type. A relative path starts from `folder`."""
        if not self.repeats:
            return self._convert_one(value, folder)
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        converted = (self._convert_one(each, folder) for each in (value if is_list else [value]))
        return tuple(dict.fromkeys(converted))

    def as_typed(self, value: Any) -> str:
        """The option with this value, as on the command line."""
        if self.kind is bool:
            return self.flag
        return " ".join(f"{self.flag} {each}" for each in (value if self.repeats else [value]))

    def _convert_one(self, value: Any, folder: Path) -> Any:
        if self.choices:
            if str(value) not in self.choices:
                raise InputError(
                    f"{self.name} cannot be {value!r}.", f"Choose from {', '.join(self.choices)}."
                )
            return str(value)
        if self.kind is Path and isinstance(value, str | os.PathLike):
            return (folder / value).resolve()
        if self.kind is str and isinstance(value, str | os.PathLike):
            return os.fspath(value)
        if self.kind is bool and value in (True, False):
            return bool(value)
        if self.kind is int and hasattr(value, "__index__") and self.least <= value <= (self.most or value):
            return int(value)
        raise InputError(f"{self.name} cannot be {value!r}.", f"Write {self.expected}.")


@cache
def options_of(group: type) -> dict[str, Option]:
    """The options among a dataclass's fields, by field name."""
    options = {}
    for field in fields(group):
        if get_origin(field.type) is not Annotated:
            continue
        kind, option = get_args(field.type)
        repeats = get_origin(kind) is tuple
        if get_origin(kind) in (tuple, Union, UnionType):
            kind = next(each for each in get_args(kind) if each is not NoneType)
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        options[field.name] = replace(
            option,
            key=option.key or field.name,
            name=field.name,
            default=field.default,
            kind=str if choices else kind,
            choices=choices,
            repeats=repeats,
        )
    return options
