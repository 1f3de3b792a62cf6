"""A task on its way to an outcome: what has been tried, and what it showed."""

from dataclasses import dataclass, field, replace

from hil.rack.attempt import Remedy
from hil.rack.outcome import Attempt, JobOutcome
from hil.rack.slot_state import Bay
from hil.rack.tasks import Task
from hil.rack.wording import cause_of
from hil.rack.worker_pool import Finding, unfinished
from hil.runner.results import Result


@dataclass(eq=False)
class Errand:
    task: Task
    under_way: bool = False
    findings: list[Finding] = field(default_factory=list)
    # For each slot that gave trouble, the remedies still to try. With none, the errand has left it.
    remedies: dict[Bay, list[Remedy]] = field(default_factory=dict)

    @property
    def failure(self) -> Finding | None:
        """The first one, which nothing that follows can undo."""
        return next((found for found in self.findings if found.result.verdict == "fail"), None)

    @property
    def is_settled(self) -> bool:
        """It has passed, or it has failed and a second slot has given its verdict."""
        verdicts = [found.result.verdict for found in self.findings]
        return "pass" in verdicts or verdicts.count("fail") > 1

    def fits(self, bay: Bay) -> bool:
        return self.task.fits(bay.slot)

    def may_use(self, bay: Bay) -> bool:
        failed_there = self.failure and self.failure.visit.slot is bay.slot
        return self.fits(bay) and bay.has_prospects and self.remedies.get(bay) != [] and not failed_there

    def troubles_on(self, bay: Bay) -> list[str]:
        return [found.trouble for found in self.findings if found.visit.slot is bay.slot and found.trouble]

    def story_of(self, bay: Bay) -> str:
        """The first trouble with its cure, and any others that the remedies ran into."""
        first, *later = dict.fromkeys(self.troubles_on(bay))
        return "\n".join([first, *(f"Then: {cause_of(trouble)}" for trouble in later)])

    def outcome(self, otherwise: str) -> JobOutcome:
        """`otherwise` says why there is no verdict, or no second opinion, if that is so."""
        job, kind, attempts = self.task.job.name, self.task.kind, self._attempts()
        if failure := self.failure:
            opinion = self._second_opinion(failure) or f"It has no second opinion. {otherwise}"
            return JobOutcome(job, kind, failure.visit.slot.name, failure.result, attempts, opinion)
        if self.is_settled:
            return JobOutcome(
                job, kind, self.findings[-1].visit.slot.name, self.findings[-1].result, attempts
            )
        results = [found.result for found in self.findings] or [unfinished(self.task.plan, otherwise)]
        furthest = max(results, key=lambda result: sum(run.done for run in result.runs))
        return JobOutcome(job, kind, None, replace(furthest, error=otherwise), attempts)

    def _attempts(self) -> tuple[Attempt, ...]:
        attempts: list[Attempt] = []
        for found in self.findings:
            doubted = any(attempt.verdict == "fail" for attempt in attempts)
            before = found.visit.remedy or ("second opinion" if doubted else "move" if attempts else None)
            attempts.append(Attempt(found.visit.slot.name, found.result.verdict, before, found.trouble))
        return tuple(attempts)

    def _second_opinion(self, failure: Finding) -> str | None:
        if not self.is_settled:
            return None
        second = self.findings[-1]
        here, there = failure.visit.slot.name, second.visit.slot.name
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
