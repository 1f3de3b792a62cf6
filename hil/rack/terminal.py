"""A rack run, and the state of its slots, for the terminal."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime

import psutil
from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from hil.probe.locks import Holder, last_holder
from hil.rack.health import Record
from hil.rack.outcome import JobOutcome, RackOutcome
from hil.rack.rack import RackSlot
from hil.rack.tasks import Task
from hil.report.terminal import STYLES, failures, line
from hil.report.wording import counted

_STATE_STYLES = {"healthy": "green", "quarantined": "yellow", "unused": "dim"}


def plain_table(*titles: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in titles:
        table.add_column(title, overflow="fold")
    return table


def job_line(job: JobOutcome) -> Text:
    """Returns the line that the log gets as the job ends."""
    text = f"{job.verdict.upper()} {_job_title(job)}"
    if job.result.runs:
        text += f": {_exact(job)} windows exact"
    if job.regressions:
        text += f", but {counted(len(job.regressions), 'gate')} tripped"
    elif job.unchecked:
        text += f", but {counted(len(job.unchecked), 'gate')} could not be checked"
    return line(text, STYLES[job.verdict])


def render(outcome: RackOutcome) -> RenderableType:
    parts: list[RenderableType] = [Text(), _jobs_table(outcome.jobs)] if outcome.jobs else []
    for job in outcome.jobs:
        parts += _trouble(job)
    for slot in outcome.slots:
        if slot.state == "quarantined":
            parts += [Text(), *_block(f"Slot {slot.name} is in quarantine", slot.reason, "yellow")]
    notes = dict.fromkeys(text for job in outcome.jobs for text in job.result.notes)
    warnings = dict.fromkeys(
        f"Warning: {_job_title(job)}: {text}" for job in outcome.jobs for text in job.warnings
    )
    if notes or warnings:
        parts += [Text(), *map(line, notes), *(line(text, "yellow") for text in warnings)]
    parts += [Text(), line(outcome.error, "yellow")] if outcome.error else [Text()]
    return Group(*parts, line(_verdict_line(outcome), f"bold {STYLES[outcome.verdict]}"))


def render_work(tasks: Sequence[Task], slots: Sequence[RackSlot]) -> RenderableType:
    table = plain_table("job", "board", "runs", "windows", "gates", "slots")
    for task in tasks:
        cases, job = task.plan.cases, task.job
        counts = len(cases), sum(case.model.count for case in cases)
        names = ", ".join(slot.name for slot in slots if task.fits(slot))
        gates = ", ".join(gate.measure for gate in job.gates)
        table.add_row(line(job.name), task.kind, *map(str, counts), gates or "-", line(names or "none"))
    return Group(table, Text(), line("The rack file is valid, and its images are built."))


def render_status(records: Sequence[Record]) -> RenderableType:
    table = plain_table("slot", "board", "state", "since", "last used", "probe")
    details: list[Text] = []
    for record in records:
        state = Text(record.state, _STATE_STYLES[record.state])
        times = _local(record.since), _local(record.last_used)
        table.add_row(line(record.name), record.board, state, *times, line(record.probe))
        if (holder := last_holder(record.probe)) and _is_running(holder):
            details += [Text(), line(f"{record.name} is in use by {holder}.")]
        if record.state == "quarantined":
            details += [
                Text(),
                *_block(f"{record.name} is out until it passes a check", record.reason, "yellow"),
            ]
        elif record.reason:
            details += [Text(), *_block(f"The last trouble of {record.name}", record.reason, "")]
    return Group(table, *details)


def _job_title(job: JobOutcome) -> str:
    return f"{job.job} on {job.board}" + (f" in {job.slot}" if job.slot else "")


def _verdict_line(outcome: RackOutcome) -> str:
    jobs, verdicts = outcome.jobs, Counter(job.verdict for job in outcome.jobs)
    text = f"{outcome.verdict.upper()}: {verdicts['pass']} of {counted(len(jobs), 'job')} passed"
    if verdicts["fail"]:
        text += f", {verdicts['fail']} failed"
    if verdicts["error"]:
        text += f", {verdicts['error']} without a verdict"
    if quarantined := sum(slot.state == "quarantined" for slot in outcome.slots):
        text += f"; {counted(quarantined, 'slot')} in quarantine"
    virtual = sum(any(run.slot.virtual for run in job.result.runs) for job in jobs)
    if virtual == 0:
        return f"{text}."
    if virtual < len(jobs):
        return f"{text}. Virtual boards had {counted(virtual, 'job')}, with modelled cycles."
    return f"{text}. The boards were virtual: nothing ran on silicon, and cycles are modelled."


def _jobs_table(jobs: Sequence[JobOutcome]) -> Table:
    table = plain_table("job", "board", "slot", "verdict", "exact", "attempts")
    for job in jobs:
        verdict = Text(job.verdict, STYLES[job.verdict])
        table.add_row(
            line(job.job), job.board, line(job.slot or "-"), verdict, _exact(job), str(len(job.attempts))
        )
    return table


def _exact(job: JobOutcome) -> str:
    runs = job.result.runs
    return f"{sum(run.exact for run in runs)}/{sum(run.windows for run in runs)}"


def _trouble(job: JobOutcome) -> Iterator[Text]:
    if job.verdict == "pass":
        return
    yield Text()
    yield line(f"{_job_title(job)}:", f"bold {STYLES[job.verdict]}")
    yield from (Text("  ") + text for text in failures(job.result.runs) if text)
    unfinished = [run.rig_error for run in job.result.runs if run.rig_error and job.slot]
    regressions = [regression.text for regression in job.regressions]
    for text in dict.fromkeys([job.error, *unfinished, job.second_opinion, *regressions]):
        yield from (line(f"  {part}") for part in (text or "").splitlines())


def _block(title: str, text: str, style: str) -> list[Text]:
    return [line(f"{title}:", style), *(line(f"  {part}") for part in text.splitlines())]


def _is_running(holder: Holder) -> bool:
    """Whether the lock's holder still runs.

    Trying the lock could make a run that starts just then find it busy.
    """
    try:
        started = psutil.Process(holder.pid).create_time()
    except psutil.Error:
        return False
    return started < datetime.fromisoformat(holder.since).timestamp() + 2  # else its number was reused


def _local(moment: str) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else "-"
