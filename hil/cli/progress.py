"""One line of progress for each board, which is erased at the end. A pipe gets nothing."""

import contextlib
from collections.abc import Iterator

from rich.progress import BarColumn, Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn

from hil.cli.logging_options import is_verbose
from hil.cli.output import console
from hil.probe.slots import Slot
from hil.report.wording import printable
from hil.runner.events import Activity, Event, Listener


@contextlib.contextmanager
def board_progress() -> Iterator[Listener]:
    terminal = console(stderr=True)
    if not terminal.is_interactive or is_verbose():
        yield lambda event: None
        return
    columns = (
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[doing]}", markup=False),
    )
    tasks: dict[Slot, TaskID] = {}
    with Progress(*columns, console=terminal, transient=True, refresh_per_second=5) as progress:

        def show(event: Event) -> None:
            if isinstance(event, Activity):
                if event.slot not in tasks:
                    tasks[event.slot] = progress.add_task(event.slot.board.name, total=None, doing="")
                doing = printable(event.text)
                progress.update(
                    tasks[event.slot], completed=event.done, total=event.total or None, doing=doing
                )

        yield show
