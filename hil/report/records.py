"""What the history knows besides results: nights, slots, metrics and their trends."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from hil.report.comparison import describe_basis
from hil.report.fields import Fields, timed_runs
from hil.report.wording import megahertz

Verdict = Literal["pass", "fail", "error"]
Measure = Literal["cycles", "flash", "ram"]
GateMeasure = Literal[Measure, "accuracy"]  # accuracy has a floor, and no baseline or trend

MEASURES: tuple[Measure, ...] = ("cycles", "flash", "ram")
LEAST_SPAN = 0.04  # of a plot, over its value, so that a change of one cycle does not look like a cliff


@dataclass(frozen=True)
class NightRecord:
    """One `hil rack run`."""

    id: int
    rack_file: str
    host: str
    started: datetime
    ended: datetime | None
    commit: str | None
    dirty: bool
    hil: str
    verdict: Verdict
    error: str | None

    @property
    def when(self) -> str:
        return f"{self.started:%Y-%m-%d %H:%M}"

    @property
    def outcome(self) -> str:
        return self.verdict.upper() + ("" if self.ended else " (cut short, or still going)")

    @property
    def revision(self) -> str:
        if not self.commit:
            return "no commit"
        return f"{self.commit[:8]} with edits" if self.dirty else self.commit[:8]


@dataclass(frozen=True)
class SlotHealth:
    """A slot at the end of one night."""

    name: str
    board: str
    probe: str
    state: Literal["healthy", "quarantined", "unused"]
    reason: str = ""  # its last trouble
    since: str = ""  # when it entered this state, in ISO 8601
    failures: int = 0  # attempts that the rig broke, in this night
    jobs: int = 0  # that got a verdict here, in this night


@dataclass(frozen=True)
class Subject:
    """What a metric measures. Metrics are compared only when all of this is the same."""

    job: str
    board: str
    measure: Measure
    model: str = ""  # the rest is for cycles: one image, with one size, holds all of a job's models
    input: str = ""
    clock_hz: int = 0
    basis: str = ""  # the key of a CycleBasis

    @property
    def name(self) -> str:
        sizes = {"flash": "flash", "ram": "RAM"}
        return sizes.get(self.measure, f"model {self.model}, {self.input}")

    @property
    def unit(self) -> str:
        if self.measure != "cycles":
            return "bytes"
        return f"{describe_basis(self.basis)} at {megahertz(self.clock_hz)}"


@dataclass(frozen=True)
class Metric:
    """A number that gates and trends follow, with the job that gave it."""

    subject: Subject
    value: int
    job: Fields

    @property
    def run(self) -> Fields | None:
        """The run whose cycles these are. A size has none."""
        wanted = self.subject.model, self.subject.input
        return next((run for run in timed_runs(self.job) if (run.model, run.input) == wanted), None)


@dataclass(frozen=True)
class Baseline(Metric):
    night: NightRecord


@dataclass(frozen=True)
class Point:
    night: int
    value: int
    baseline: int | None  # as it was that night
    limit: int | None  # the most that the gates allowed

    @property
    def over(self) -> bool:
        return self.limit is not None and self.value > self.limit


@dataclass(frozen=True)
class Trend:
    subject: Subject
    points: tuple[Point, ...]  # oldest first, and at least one
    baseline: int | None  # as it is now

    @property
    def largest_step(self) -> tuple[Point, Point] | None:
        steps = [(a, b) for a, b in zip(self.points, self.points[1:], strict=False) if a.value != b.value]
        return max(reversed(steps), key=lambda step: abs(step[1].value - step[0].value), default=None)


def trends_by_job(trends: Iterable[Trend]) -> dict[tuple[str, str], list[Trend]]:
    groups: dict[tuple[str, str], list[Trend]] = {}
    for trend in trends:
        groups.setdefault((trend.subject.job, trend.subject.board), []).append(trend)
    return groups
