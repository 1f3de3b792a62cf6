"""The terminal. Markup is off, so a name from a user's file is never taken for a style."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

    from rich.console import Console, RenderableType

    from hil.probe.slots import Selection

# A pipe has no width, and a wrapped path or command cannot be copied.
_PIPE_WIDTH = 10_000


def console(*, stderr: bool = False) -> Console:
    from rich.console import Console

    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def note(text: str) -> None:
    console().print(text, soft_wrap=True)


def warn(text: str) -> None:
    console().print(f"Warning: {text}", style="yellow", soft_wrap=True)


def show(renderable: RenderableType) -> None:
    terminal = console()
    if terminal.is_terminal:
        terminal.print(renderable)
        return
    with terminal.capture() as drawn:
        terminal.print(renderable)
    # rich pads every row of a table, which fills a log with spaces.
    print(*(row.rstrip(" ") for row in drawn.get().split("\n")), sep="\n", end="", flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.table import Column, Table
    from rich.text import Text

    # An ID or a path that is cut short cannot be copied.
    table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, row))
    show(table)


def announce_virtual(selection: Selection) -> None:
    names = " and ".join(dict.fromkeys(slot.board.name for slot in selection.slots if slot.virtual))
    if selection.fell_back:
        note(f"No probe is attached, so this runs on virtual boards: {names}.")
    elif names:
        note(f"Running on virtual boards: {names}.")
