"""What a rack run emits: its progress, and the outcome of each job and of the night."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hil.report.records import GateMeasure, SlotHealth
from hil.runner.results import Result, Verdict, worst


@dataclass(frozen=True)
class GateResult:
    measure: GateMeasure
    state: Literal["held", "tripped", "no baseline", "unchecked"]
    text: str


@dataclass(frozen=True)
class AttemptRecord:
    """One attempt of a job on one slot, as reports list it."""

    slot: str
    verdict: Verdict
    remedy: str | None = None  # done before it: reconnect, reset, power cycle, move, second opinion
    error: str | None = None


@dataclass(frozen=True)
class JobOutcome:
    """One job on one kind of board."""

    job: str
    board: str
    slot: str | None  # where `result` comes from; None if no slot could run it
    result: Result
    attempts: tuple[AttemptRecord, ...] = ()
    second_opinion: str | None = None  # after a failure: the result on another slot of the kind
    gates: tuple[GateResult, ...] = ()

    @property
    def regressions(self) -> list[GateResult]:
        return [gate for gate in self.gates if gate.state == "tripped"]

    @property
    def unchecked(self) -> list[GateResult]:
        """The gates that could not be checked. They prevent a pass, even with exact outputs."""
        return [gate for gate in self.gates if gate.state == "unchecked" and self.result.verdict == "pass"]

    @property
    def error(self) -> str | None:
        return self.result.error or "\n".join(gate.text for gate in self.unchecked) or None

    @property
    def warnings(self) -> list[str]:
        return [*self.result.warnings, *(gate.text for gate in self.gates if gate.state == "no baseline")]

    @property
    def verdict(self) -> Verdict:
        if self.regressions:
            return "fail"
        return "error" if self.unchecked else self.result.verdict


@dataclass(frozen=True)
class RackOutcome:
    jobs: tuple[JobOutcome, ...]
    slots: tuple[SlotHealth, ...]
    error: str | None = None  # what ended the run early
    warnings: tuple[str, ...] = ()  # about the rack, and not about one job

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
