"""The --json, --junit and --html reports of `hil run` and `hil profile`."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import click

from hil.cli.options import F, Given, together
from hil.cli.output_files import OutputFile, reason_of, write_output

if TYPE_CHECKING:
    from hil.runner.results import Result

_HELP = {
    "json": "Write the result as JSON, on failure too.",
    "junit": "Write it as JUnit XML.",
    "html": "Write it as one HTML page.",
}


def report_options(function: F) -> F:
    options = (
        click.option(f"--{kind}", type=OutputFile(partial(error_report, kind, "hil")), help=text)
        for kind, text in _HELP.items()
    )
    return together(*options)(function)


def write_reports(result: Result, given: Given) -> None:
    for kind in _HELP:
        if given[kind]:
            write_output(given[kind], _render(kind, result))


def error_report(kind: str, title: str, reason: str) -> str | bytes:
    from hil.runner.results import Result

    return _render(kind, Result(title, "", (), error=reason))


def _render(kind: str, result: Result) -> str | bytes:
    if kind == "json":
        from hil.report.json_report import json_text

        return json_text(result)
    if kind == "junit":
        from hil.report.junit import junit_bytes

        return junit_bytes(result)
    from hil.report.html import result_page

    return result_page(result)


@contextlib.contextmanager
def reporting_trouble(given: Given) -> Iterator[None]:
    """Writes the reports of a run that ends early, with its suite's name and any results that it has."""
    from hil.errors import HilError
    from hil.pipeline import Interrupted
    from hil.runner.results import Result

    try:
        yield
    except Interrupted as interrupted:
        write_reports(interrupted.result, given)
        raise
    except HilError as error:
        write_reports(Result(given["what"] or "infer119", "", (), error=reason_of(error)), given)
        raise
