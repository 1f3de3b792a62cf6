"""`hil rack run`."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hil.cli import exit_codes, options
from hil.cli.output import note, show, warn
from hil.cli.output_files import UNFINISHED, OutputFile, reason_of, write_output
from hil.cli.reports import error_report

if TYPE_CHECKING:
    from hil.rack.outcome import Event, JobOutcome, RackOutcome
    from hil.rack.rack import Rack


def _report(kind: str, rack_file: str, outcome: RackOutcome) -> str | bytes:
    """Makes a report from the outcome alone. The page of a whole night comes from the history instead."""
    from hil.rack.reports import json_text, junit_bytes

    if kind == "html":
        return error_report(kind, rack_file, outcome.error or UNFINISHED)
    return json_text(outcome, rack_file) if kind == "json" else junit_bytes(outcome)


def _error_report(kind: str, reason: str) -> str | bytes:
    from hil.rack.outcome import RackOutcome

    return _report(kind, "", RackOutcome((), (), reason))


def _report_option(kind: str, text: str) -> Callable[[options.F], options.F]:
    return click.option(f"--{kind}", type=OutputFile(partial(_error_report, kind)), help=text)


@click.command("run", short_help="Run a rack file's jobs across its slots.")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--job", "jobs", metavar="NAME", multiple=True, help="Only this job. Can be repeated.")
@click.option("--hardware", is_flag=True, help="Refuse virtual slots.")
@click.option(
    "--parallel",
    type=click.IntRange(1),
    default=32,
    metavar="N",
    help="The most boards at once. Default: 32.",
)
@_report_option("json", "Write the result as JSON, on failure too.")
@_report_option("junit", "Write it as JUnit XML.")
@_report_option("html", "Write it as one page, with trends.")
def command(**given: Any) -> None:
    """Build the jobs of FILE, run them across its slots, and keep the results in the history.

    The exit code is 0 when every job passed on some slot, whatever slots broke.
    """
    from hil.rack.terminal import render

    reports = _Reports(given)
    try:
        reports.write_unfinished(UNFINISHED, final=False)
        outcome = _run(given, reports)
    except (Exception, KeyboardInterrupt) as error:
        reports.write_unfinished(reason_of(error), final=True)
        raise
    show(render(outcome))
    raise SystemExit(exit_codes.BY_VERDICT[outcome.verdict])


def _run(given: options.Given, reports: _Reports) -> RackOutcome:
    from hil.cli.rack_live import watching
    from hil.rack.history import History, page_for
    from hil.rack.outcome import JobOutcome
    from hil.rack.running import prepare, run_rack

    rack = _read(given)
    _announce(rack)
    with History.open() as history, watching() as watch:

        def emit(event: Event) -> None:
            if isinstance(event, JobOutcome):
                reports.add(event)
            watch(event)

        night = history.begin(rack.path)  # before building, so that a night that fails to build is kept
        try:
            prepared = prepare(rack, emit)
            with _noting_signals() as signalled:
                how = {"parallel": given["parallel"], "hardware": given["hardware"]}
                outcome = run_rack(prepared, night, emit, **how, must_stop=signalled)
                reports.write(outcome, "json", "junit", final=True)
                reports.write_page(lambda: page_for(history, night.id))
        except (Exception, KeyboardInterrupt) as error:
            night.abort(reason_of(error))
            raise
    return outcome


def _read(given: options.Given) -> Rack:
    """Reads the rack file. If one that has run before is now wrong, that is a night with no verdict."""
    from hil.errors import HilError, InputError
    from hil.rack.history import History
    from hil.rack.rackfile import read_rack

    try:
        rack = read_rack(given["file"], hardware=given["hardware"])
    except InputError as error:
        with contextlib.suppress(HilError), History.open(create=False) as history:
            history.night(rack_file=given["file"])  # raises if it has never run
            history.begin(given["file"]).abort(str(error))
        raise
    return _only(rack, given["jobs"])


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
    """Makes Ctrl-C and SIGTERM only set a flag, since an exception could come while a result is stored."""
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
    """Rewrites the reports after each job, so that a kill keeps the results so far."""

    def __init__(self, given: options.Given) -> None:
        self._file = str(given["file"])
        self._unfinished = {kind: given[kind] for kind in ("json", "junit", "html") if given[kind]}
        self._jobs: list[JobOutcome] = []

    def add(self, job: JobOutcome) -> None:
        from hil.rack.outcome import RackOutcome

        self._jobs.append(job)
        self.write(RackOutcome(tuple(self._jobs), (), UNFINISHED), "json", "junit", final=False)

    def write_unfinished(self, reason: str, *, final: bool) -> None:
        from hil.rack.outcome import RackOutcome

        self.write(RackOutcome(tuple(self._jobs), (), reason), *self._unfinished, final=final)

    def write(self, outcome: RackOutcome, *kinds: str, final: bool) -> None:
        for kind in kinds:
            if kind in self._unfinished:
                path = self._unfinished.pop(kind) if final else self._unfinished[kind]
                write_output(path, _report(kind, self._file, outcome), final=final)

    def write_page(self, page: Callable[[], str]) -> None:
        if "html" in self._unfinished:
            content = page()
            write_output(self._unfinished.pop("html"), content)
