"""Makes click options from the declarations in hil/spec.py, and reads their values back."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

import click

from hil.cli.output_files import OutputFile
from hil.option import Option, options_of

F = TypeVar("F", bound=Callable[..., Any])
Given = dict[str, Any]  # click's keyword arguments

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
REPORT = OutputFile()  # write its value with write_output

_PATHS = {
    "file": FILE,
    "file or folder": click.Path(path_type=Path),
    "new folder": click.Path(file_okay=False, path_type=Path),
}


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def spec_options(
    group: type,
    *,
    leave_out: Collection[str] = (),
    repeating: Collection[str] = (),
    helps: Mapping[str, str] | None = None,
) -> Callable[[F], F]:
    """Gives a command the options of RunSpec, or of one of its base classes."""
    return together(
        *(
            _click_option(option, (helps or {}).get(name, option.help), name in repeating)
            for name, option in options_of(group).items()
            if name not in leave_out
        )
    )


def typed(group: type, given: Given) -> dict[str, Any]:
    """The values of those of the group's options that are on the command line."""
    source = click.get_current_context().get_parameter_source
    return {
        name: not option.default if option.kind is bool else given[name]
        for name, option in options_of(group).items()
        if source(name) == click.core.ParameterSource.COMMANDLINE
    }


def _click_option(option: Option, help_text: str, repeats: bool) -> Callable[[F], F]:
    if option.kind is bool:
        return click.option(option.flag, option.name, is_flag=True, help=help_text)
    kind: Any = _PATHS[option.path_to] if option.kind is Path else click.STRING
    if option.choices:
        kind = click.Choice(option.choices)
    elif option.kind is int:
        kind = click.IntRange(option.least, option.most)
    repeats = repeats or option.repeats
    return click.option(
        option.flag,
        option.name,
        type=kind,
        multiple=repeats,
        default=() if repeats else option.default,
        metavar=option.metavar,
        help=f"{help_text} Repeats." if repeats else help_text,
    )
