"""The figures of a job that gates and trends follow, and the baseline of each."""

from collections.abc import Iterator
from dataclasses import dataclass

from hil.report.records import JobRecord, NightRecord, RunRecord, Subject


@dataclass(frozen=True)
class Figure:
    subject: Subject
    value: int
    job: JobRecord
    run: RunRecord | None = None  # for cycles


@dataclass(frozen=True)
class Baseline:
    figure: Figure
    night: NightRecord


def figures_of(job: JobRecord) -> Iterator[Figure]:
    """Code that gives wrong outputs, or was stopped half-way, has no cycle count worth comparing."""
    for run in job.timed_runs:
        assert run.cycles
        assert run.chip
        if run.verdict == "pass":
            like = run.model, run.input, run.chip.clock_hz, run.cycles.source
            yield Figure(Subject(job.name, job.board, "cycles", *like), run.cycles.median, job, run)
    if job.build and any(run.verdict == "pass" for run in job.runs):
        yield Figure(Subject(job.name, job.board, "flash"), job.build.flash, job)
        yield Figure(Subject(job.name, job.board, "ram"), job.build.ram, job)
