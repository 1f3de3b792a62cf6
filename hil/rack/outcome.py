"""What a rack run emits: its progress, and the outcome of each job and of the night."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hil.report.records import AttemptRecord
from hil.runner.results import Result, Verdict, worst


@dataclass(frozen=True)
class Regression:
    """A gate that a job went past."""

    measure: str
    text: str  # both figures, the layer that grew, and what changed between the two builds


@dataclass(frozen=True)
class JobOutcome:
    """One job on one kind of board."""

    job: str
    board: str
    slot: str | None  # where `result` comes from; None if no slot could run it
    result: Result
    attempts: tuple[AttemptRecord, ...] = ()
    second_opinion: str | None = None  # after a failure: what another slot of the kind made of it
    regressions: tuple[Regression, ...] = ()

    @property
    def verdict(self) -> Verdict:
        return "fail" if self.regressions else self.result.verdict


@dataclass(frozen=True)
class SlotHealth:
    name: str
    board: str
    probe: str
    state: Literal["healthy", "quarantined", "unused"]
    reason: str = ""  # its last trouble
    since: str = ""  # when it entered this state, in ISO 8601
    failures: int = 0  # attempts that the rig broke, in this run
    jobs: int = 0  # brought to a verdict, in this run


@dataclass(frozen=True)
class RackOutcome:
    jobs: tuple[JobOutcome, ...]
    slots: tuple[SlotHealth, ...]
    error: str | None = None  # what ended the run early

    @property
    def verdict(self) -> Verdict:
        cut_short: list[Verdict] = ["error"] if self.error else []
        return worst([*(job.verdict for job in self.jobs), *cut_short])


@dataclass(frozen=True)
class Building:
    job: str
    board: str


@dataclass(frozen=True)
class SlotActivity:
    slot: str
    job: str  # empty while the slot has none
    text: str
    done: int = 0  # windows
    total: int = 0


@dataclass(frozen=True)
class Notice:
    """A line for the log."""

    text: str
    warning: bool = False


Event = Building | SlotActivity | Notice | JobOutcome
Listener = Callable[[Event], None]
