"""The content of the page, and the code that fills its template."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from importlib.metadata import version
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

import jinja2
from markupsafe import Markup

from hil.report.fields import REMAINDER, Fields, layer_title, timed_runs
from hil.report.html import views
from hil.report.records import NightRecord, SlotHealth, Trend, Verdict, trends_by_job
from hil.report.wording import (
    capitalized,
    change,
    counted,
    counter_word,
    lowest_recall,
    megahertz,
    printable,
    recall_text,
)

if TYPE_CHECKING:
    from hil.runner.results import Result


@dataclass(frozen=True)
class Page:
    title: str
    verdict: Verdict
    headline: str
    error: str | None  # what ended the run early
    facts: Mapping[str, str]
    jobs: Sequence[Fields]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()
    nights: Sequence[NightRecord] = ()  # oldest first; the last is the one shown
    trends: Sequence[Trend] = ()
    slots: Mapping[int, Sequence[SlotHealth]] = field(default_factory=dict)  # by night


def result_page(result: Result) -> str:
    """Returns the page of `hil run --html`. Each board is shown as a job of its own."""
    from hil.report.json_report import summary_fields

    jobs = []
    for slot in dict.fromkeys(run.slot for run in result.runs):
        runs = tuple(run for run in result.runs if run.slot == slot)
        alone = replace(result, runs=runs, error=None)
        job = {"job": result.suite, "board": slot.board.name, "slot": slot.probe_id, "verdict": alone.verdict}
        job_only: dict[str, Any] = {
            "suite": result.suite,
            "reference": result.reference,
            "gates": [],
            "attempts": [],
        }
        jobs.append(summary_fields(alone, job | job_only))
    facts = {
        "Suite": result.suite,
        "Reference": result.reference,
        "Written": f"{datetime.now():%Y-%m-%d %H:%M}",
    }
    page = Page(
        title=result.suite,
        verdict=result.verdict,
        headline=views.headline([run.verdict for run in result.runs], "run", jobs),
        error=result.error,
        facts=facts | {"hil": version("hil")},
        jobs=jobs,
        notes=result.notes,
        warnings=result.warnings,
    )
    return _render(page)


def night_page(
    nights: Sequence[NightRecord],
    jobs: Sequence[Fields],
    trends: Sequence[Trend],
    slots: Mapping[int, Sequence[SlotHealth]],
) -> str:
    """Returns the page of the last of these nights."""
    night = nights[-1]
    unfinished = "This run was cut short, or is still running. Only the jobs that had ended are shown."
    page = Page(
        title=f"{PurePath(night.rack_file).name}, {night.when}",
        verdict=night.verdict,
        headline=views.headline([job.verdict for job in jobs], "job", jobs),
        error=night.error if night.ended else unfinished,
        facts={
            "Night": str(night.id),
            "Started": night.when,
            "Took": str(night.ended - night.started) if night.ended else "",
            "Commit": night.revision if night.commit else "",
            "Host": night.host,
            "Rack file": night.rack_file,
            "hil": night.hil,
        },
        jobs=jobs,
        notes=[*dict.fromkeys(note for job in jobs for note in job.notes)],
        warnings=views.warnings(jobs),
        nights=nights,
        trends=trends,
        slots=slots,
    )
    return _render(page)


def _as_text(value: Any) -> Any:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _render(page: Page) -> str:
    return _template().render(page=page, views=views, REMAINDER=REMAINDER)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "n": "{:,}".format,
        "counted": counted,
        "megahertz": megahertz,
        "timed_runs": timed_runs,
        "capitalized": capitalized,
    }
    environment.globals |= {
        each.__name__: each
        for each in (change, counter_word, trends_by_job, layer_title, lowest_recall, recall_text)
    }
    return environment.get_template("page.html")
