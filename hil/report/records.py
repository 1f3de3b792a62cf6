"""Results as plain data, without the raw outputs: what the history keeps and the HTML page shows.

The history stores a JobRecord as JSON, so old ones must go on loading: give a new field a default.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

Verdict = Literal["pass", "fail", "error"]
Measure = Literal["cycles", "flash", "ram"]

MEASURES: tuple[Measure, ...] = ("cycles", "flash", "ram")
LEAST_SPAN = 0.04  # of a plot, over its value, so that a change of one cycle does not look like a cliff


def counter_word(source: str) -> str:
    return "modelled" if source == "modelled" else "measured"


def megahertz(clock_hz: int) -> str:
    return f"{clock_hz / 1e6:g} MHz"


def change(value: int, baseline: int | None) -> str:
    """Never rounds a change away."""
    if not baseline:
        return "-"
    if value == baseline:
        return "same"
    percent = 100 * (value - baseline) / baseline
    return f"{percent:+.1f}%" if abs(percent) >= 0.05 else f"{value - baseline:+,}"


@dataclass(frozen=True)
class BuildRecord:
    sha256: str
    flash: int
    ram: int
    flash_parts: dict[str, int]
    ram_parts: dict[str, int]
    function_sizes: dict[str, int]
    settings: dict[str, str]  # compiler, CMSIS-NN, rounding and the like, under names for people
    flags: tuple[str, ...]
    user_files: dict[str, str]  # the digest of each source and header of the user's, by its name


@dataclass(frozen=True)
class LayerRecord:
    op: str
    operator: int | None  # None for input quantization
    kernel: str
    macs: int
    cycles: int
    weight_bytes: int
    output_bytes: int
    baseline: int | None = None  # its cycles in the baseline

    @property
    def title(self) -> str:
        return "input quantization" if self.operator is None else f"layer {self.operator} ({self.op})"


@dataclass(frozen=True)
class CyclesRecord:
    source: str
    min: int
    median: int
    max: int


@dataclass(frozen=True)
class ChipRecord:
    dev_id: int
    rev_id: int
    uid: str
    clock_hz: int
    external_clock: bool
    wait_states: int
    prefetch: bool
    caches: bool


@dataclass(frozen=True)
class FailureRecord:
    summary: str
    mismatches: tuple[str, ...]
    cause: str | None = None
    layer: int | None = None
    diagnosis: str = ""


@dataclass(frozen=True)
class RunRecord:
    model: str
    input: str
    link: str
    verdict: Verdict
    windows: int
    exact: int
    correct: int | None
    retries: int
    model_sha256: str
    windows_sha256: str
    chip: ChipRecord | None
    cycles: CyclesRecord | None
    layers: tuple[LayerRecord, ...]
    failure: FailureRecord | None
    error: str | None


@dataclass(frozen=True)
class GateRecord:
    measure: Measure
    state: Literal["held", "tripped", "unchecked"]
    text: str


@dataclass(frozen=True)
class AttemptRecord:
    slot: str
    verdict: Verdict
    remedy: str | None = None  # done before it: reconnect, reset, power cycle, move, second opinion
    error: str | None = None


@dataclass(frozen=True)
class JobRecord:
    """One suite on one board."""

    name: str
    board: str
    slot: str | None
    probe: str | None
    virtual: bool
    chip_name: str | None
    suite: str
    reference: str
    outputs: Verdict  # before the gates have their say
    build: BuildRecord | None
    runs: tuple[RunRecord, ...]
    error: str | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    gates: tuple[GateRecord, ...] = ()
    attempts: tuple[AttemptRecord, ...] = ()
    second_opinion: str | None = None

    @property
    def verdict(self) -> Verdict:
        return "fail" if any(gate.state == "tripped" for gate in self.gates) else self.outputs

    @property
    def timed_runs(self) -> list[RunRecord]:
        """One for each model and input form. Links are not timed, so the slowest exact run speaks for all."""
        ranked: dict[tuple[str, str], list[tuple[bool, int, int]]] = {}
        for at, run in enumerate(self.runs):
            if run.cycles and run.chip:
                rank = run.verdict != "pass", -run.cycles.median, at
                ranked.setdefault((run.model, run.input), []).append(rank)
        return [self.runs[min(ranks)[-1]] for ranks in ranked.values()]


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
        return f"{self.commit[:8]}{' with edits' * self.dirty}" if self.commit else "no commit"


@dataclass(frozen=True)
class SlotRecord:
    """A slot at the end of one night."""

    name: str
    board: str
    probe: str
    state: str
    reason: str
    since: str
    failures: int
    jobs: int


@dataclass(frozen=True)
class Subject:
    """What a figure is of. Figures are compared only when all of this is the same."""

    job: str
    board: str
    measure: Measure
    model: str = ""  # the rest is for cycles: one image, with one size, holds all of a job's models
    input: str = ""
    clock_hz: int = 0
    source: str = ""

    @property
    def name(self) -> str:
        sizes = {"flash": "flash", "ram": "RAM"}
        return sizes.get(self.measure, f"model {self.model}, {self.input}")

    @property
    def unit(self) -> str:
        if self.measure != "cycles":
            return "bytes"
        return f"{counter_word(self.source)} cycles at {megahertz(self.clock_hz)}"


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
