"""`hil rack run`."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hil.cli import exit_codes, options
from hil.cli.output import note, show, warn

if TYPE_CHECKING:
    from hil.rack.outcome import Event, JobOutcome, RackOutcome
    from hil.rack.rack import Rack

_UNFINISHED = "The run has not finished: it is still going, or it was killed."


@click.command("run", short_help="Run a rack file's jobs across its slots.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--job", "jobs", metavar="NAME", multiple=True, help="Only this job. Repeats.")
@click.option("--hardware", is_flag=True, help="Refuse virtual slots.")
@click.option(
    "--parallel",
    type=click.IntRange(1),
    default=32,
    metavar="N",
    help="The most boards at once. Default: 32.",
)
@click.option("--json", type=options.REPORT, help="Write the result as JSON, on failure too.")
@click.option("--junit", type=options.REPORT, help="Write it as JUnit XML.")
@click.option("--html", type=options.REPORT, help="Write it as one page, with trends.")
def command(**given: Any) -> None:
    """Build the jobs of FILE, run them across its slots, and keep the results in the history.

    The exit code is 0 when every job passed on some slot, whatever slots broke.
    """
    from hil.errors import HilError
    from hil.rack.running import INTERRUPTED
    from hil.rack.terminal import render

    reports = _Reports(given)
    try:
        outcome = _run(given, reports)
    except (HilError, OSError, KeyboardInterrupt) as error:
        reports.write_unfinished(str(error) or INTERRUPTED)
        raise
    show(render(outcome))
    raise SystemExit(exit_codes.BY_VERDICT[outcome.verdict])


def _run(given: options.Given, reports: _Reports) -> RackOutcome:
    from hil.cli.rack_live import watching
    from hil.rack.history import History, page_for
    from hil.rack.outcome import JobOutcome
    from hil.rack.rackfile import read_rack
    from hil.rack.running import prepare, run_rack

    reports.write_unfinished(_UNFINISHED)
    rack = _only(read_rack(given["file"], hardware=given["hardware"]), given["jobs"])
    _announce(rack)
    with History.open() as history, watching() as watch:

        def emit(event: Event) -> None:
            if isinstance(event, JobOutcome):
                reports.add(event)
            watch(event)

        prepared = prepare(rack, emit)
        with _noting_signals() as signalled:
            night = history.begin(rack.path)
            outcome = run_rack(
                prepared,
                night,
                emit,
                parallel=given["parallel"],
                hardware=given["hardware"],
                must_stop=signalled,
            )
            reports.write(outcome)
            reports.write_page(lambda: page_for(history, night.id))
    return outcome


def _only(rack: Rack, names: tuple[str, ...]) -> Rack:
    from hil.errors import InputError
    from hil.rack.rackfile.validation import quoted, suggestion

    known = [job.name for job in rack.jobs]
    for name in names:
        if name not in known:
            raise InputError(f"{rack.path} has no job {quoted(name)}.", suggestion(name, known))
    return replace(rack, jobs=tuple(job for job in rack.jobs if job.name in (names or known)))


def _announce(rack: Rack) -> None:
    virtual = [slot.name for slot in rack.slots if slot.virtual]
    if virtual and len(virtual) == len(rack.slots) and not rack.lab:
        note("Every slot is virtual, so nothing runs on silicon, and cycles are modelled.")
    elif virtual:
        note(f"These slots are virtual, and their cycles are modelled: {', '.join(virtual)}.")
    for text in rack.warnings:
        warn(text)


@contextlib.contextmanager
def _noting_signals() -> Iterator[Callable[[], bool]]:
    """An exception could strike while a result is being stored, so Ctrl-C and SIGTERM only ask."""
    received: list[int] = []
    before = {
        number: signal.signal(number, lambda number, _frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield lambda: bool(received)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Reports:
    """Written at the start and after each job, so that a kill never leaves last night's pass in place."""

    def __init__(self, given: options.Given) -> None:
        self._given = given
        self._jobs: list[JobOutcome] = []
        for kind in ("json", "junit", "html"):
            if given[kind] == given["file"].resolve():
                raise click.UsageError(f"--{kind} names the rack file, and would overwrite it.")

    def add(self, job: JobOutcome) -> None:
        from hil.rack.outcome import RackOutcome

        self._jobs.append(job)
        self.write(RackOutcome(tuple(self._jobs), (), _UNFINISHED))

    def write(self, outcome: RackOutcome) -> None:
        from hil.files import write_atomically
        from hil.rack.reports import json_text, junit_bytes

        if self._given["json"]:
            write_atomically(self._given["json"], json_text(outcome, str(self._given["file"])))
        if self._given["junit"]:
            write_atomically(self._given["junit"], junit_bytes(outcome))

    def write_page(self, page: Callable[[], str]) -> None:
        from hil.files import write_atomically

        if self._given["html"]:
            write_atomically(self._given["html"], page())

    def write_unfinished(self, reason: str) -> None:
        from hil.rack.outcome import RackOutcome
        from hil.report.html import result_page
        from hil.runner.results import Result

        self.write(RackOutcome(tuple(self._jobs), (), reason))
        self.write_page(lambda: result_page(Result(str(self._given["file"]), "", (), error=reason)))
