"""The state of a task during a night: the attempts so far, and the outcome that they add up to."""

from dataclasses import dataclass, field, replace

from hil.rack.attempt import Remedy
from hil.rack.outcome import JobOutcome
from hil.rack.slot_state import SlotState
from hil.rack.tasks import Task
from hil.rack.wording import cause_of
from hil.rack.worker_pool import AttemptResult, unfinished
from hil.report.records import AttemptRecord
from hil.runner.results import Result


@dataclass(eq=False)
class JobState:
    task: Task
    running: bool = False
    tried: list[AttemptResult] = field(default_factory=list)
    # For each slot that gave trouble, the remedies still to try. With none, the job has left it.
    remedies: dict[SlotState, list[Remedy]] = field(default_factory=dict)

    @property
    def failure(self) -> AttemptResult | None:
        """The first one, which nothing that follows can undo."""
        return next((ended for ended in self.tried if ended.result.verdict == "fail"), None)

    @property
    def is_settled(self) -> bool:
        """It has passed, or it has failed and a second slot has given its verdict."""
        verdicts = [ended.result.verdict for ended in self.tried]
        return "pass" in verdicts or verdicts.count("fail") > 1

    def fits(self, slot: SlotState) -> bool:
        return self.task.fits(slot.config)

    def may_use(self, slot: SlotState) -> bool:
        failed_there = self.failure and self.failure.attempt.slot is slot.config
        return self.fits(slot) and slot.is_usable and self.remedies.get(slot) != [] and not failed_there

    def troubles_on(self, slot: SlotState) -> list[str]:
        return [ended.trouble for ended in self.tried if ended.attempt.slot is slot.config and ended.trouble]

    def describe_trouble(self, slot: SlotState) -> str:
        """The first trouble with its cure, and any others that the remedies ran into."""
        first, *later = dict.fromkeys(self.troubles_on(slot))
        return "\n".join([first, *(f"Then: {cause_of(trouble)}" for trouble in later)])

    def outcome(self, otherwise: str) -> JobOutcome:
        """`otherwise` says why there is no verdict, or no second opinion, if that is so."""
        job, kind, attempts = self.task.job.name, self.task.kind, self._attempts()
        if failure := self.failure:
            opinion = self._second_opinion(failure) or f"It has no second opinion. {otherwise}"
            return JobOutcome(job, kind, failure.attempt.slot.name, failure.result, attempts, opinion)
        if self.is_settled:
            return JobOutcome(job, kind, self.tried[-1].attempt.slot.name, self.tried[-1].result, attempts)
        results = [ended.result for ended in self.tried] or [unfinished(self.task.plan, otherwise)]
        furthest = max(results, key=lambda result: sum(run.done for run in result.runs))
        return JobOutcome(job, kind, None, replace(furthest, error=otherwise), attempts)

    def _attempts(self) -> tuple[AttemptRecord, ...]:
        attempts: list[AttemptRecord] = []
        for ended in self.tried:
            doubted = any(attempt.verdict == "fail" for attempt in attempts)
            before = ended.attempt.remedy or ("second opinion" if doubted else "move" if attempts else None)
            attempts.append(
                AttemptRecord(ended.attempt.slot.name, ended.result.verdict, before, ended.trouble)
            )
        return tuple(attempts)

    def _second_opinion(self, failure: AttemptResult) -> str | None:
        if not self.is_settled:
            return None
        second = self.tried[-1]
        here, there = failure.attempt.slot.name, second.attempt.slot.name
        if second.result.verdict == "pass":
            return (
                f"It passed on {there}, so suspect the board in {here}, or firmware that depends on timing "
                "or on what was left in RAM."
            )
        if _agree(failure.result, second.result):
            return f"It failed in the same way on {there}, so the build is at fault, not the board."
        return (
            f"It failed on {there} too, but with other outputs, so suspect firmware that depends on timing "
            "or on what was left in RAM."
        )


def _agree(first: Result, second: Result) -> bool:
    """Whether both returned the same, as far as both got."""
    others = {run.key[1:]: run for run in second.runs}
    pairs = [(run, others[run.key[1:]]) for run in first.runs if run.key[1:] in others]
    return all(
        one.outputs[:common].tobytes() == other.outputs[:common].tobytes()
        for one, other in pairs
        if (common := min(one.done, other.done))
    )
