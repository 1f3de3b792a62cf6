"""A rack run as it goes: log lines, and on a terminal a table of the slots below them."""

import contextlib
import time
from collections.abc import Iterator

from rich.console import RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from hil.cli.output import console
from hil.rack.outcome import Building, Event, JobOutcome, Listener, Notice, SlotActivity
from hil.rack.terminal import job_line, plain_table
from hil.report.terminal import line


class _Slots:
    def __init__(self) -> None:
        self.building: Building | None = None
        self.activities: dict[str, SlotActivity] = {}

    def __rich__(self) -> RenderableType:
        if not self.activities:
            return line(f"Building {self.building.job} for {self.building.board}" if self.building else "")
        table = plain_table("slot", "job", "windows", "doing")
        # Working slots come first, since a large rack is taller than the terminal.
        for now in sorted(self.activities.copy().values(), key=lambda now: not now.job):
            bar = ProgressBar(now.total, now.done, width=16) if now.total else ""
            table.add_row(line(now.slot), line(now.job), bar, line(now.text), style="" if now.job else "dim")
        return table


@contextlib.contextmanager
def watching() -> Iterator[Listener]:
    terminal, slots = console(), _Slots()

    def log(text: Text) -> None:
        terminal.print(Text.assemble((time.strftime("%H:%M:%S "), "dim"), text), soft_wrap=True)

    def watch(event: Event) -> None:
        if isinstance(event, Building):
            slots.building = event
        elif isinstance(event, SlotActivity):
            slots.activities[event.slot] = event
        elif isinstance(event, Notice):
            log(line(event.text, "yellow" if event.warning else ""))
        elif isinstance(event, JobOutcome):
            log(job_line(event))

    live = Live(slots, console=terminal, transient=True, refresh_per_second=4)
    with live if terminal.is_interactive else contextlib.nullcontext():
        yield watch
