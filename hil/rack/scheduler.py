"""Who goes where next, and what each finding means. It starts no process, and reads no clock."""

from collections.abc import Callable, Iterator, Sequence

from hil.errors import HilError
from hil.rack.attempt import Visit
from hil.rack.events import Listener, Notice
from hil.rack.job_state import Errand
from hil.rack.outcome import JobOutcome
from hil.rack.rack import RackSlot
from hil.rack.slot_state import Bay
from hil.rack.tasks import Task
from hil.rack.wording import cause_of
from hil.rack.worker_pool import Finding
from hil.runner.plan import Plan

CHECK_DEADLINE_S = 120.0
MOST_OVERRUNS = 3  # by then the job is too long, and the rest of the night is not spent on it
MOST_STRIKES = 3


class Scheduler:
    def __init__(
        self,
        tasks: Sequence[Task],
        bays: Sequence[Bay],
        check_plan: Callable[[RackSlot], Plan],
        busy_timeout_s: float,
        emit: Listener,
    ) -> None:
        self._errands = [Errand(task) for task in tasks]
        self._bays = bays
        self._check_plan = check_plan
        self._busy_timeout_s = busy_timeout_s
        self._emit = emit
        self._visits: dict[Visit, tuple[Bay, Errand | None]] = {}  # a check has no errand

    @property
    def is_done(self) -> bool:
        return not (self._errands or self._visits or any(map(self._awaits_check, self._bays)))

    def next_visit(self, now: float) -> Visit | None:
        free = [bay for bay in self._bays if bay.is_free(now)]
        # An errand with a remedy to try goes first, so that no other takes its slot.
        waiting = [errand for errand in self._errands if not errand.under_way and not _is_over(errand)]
        for errand in sorted(waiting, key=lambda errand: not any(errand.remedies.values())):
            if choices := [bay for bay in free if not bay.checks and errand.may_use(bay)]:
                return self._send_errand(errand, min(choices, key=lambda bay: _rank(errand, bay)), now)
        for bay in filter(self._awaits_check, free):
            if visit := self._send_check(bay, now):
                return visit
        return None

    def conclude(self, finding: Finding, now: float) -> None:
        bay, errand = self._visits.pop(finding.visit)
        bay.occupied = False
        if errand:
            errand.under_way = False
        if finding.busy:
            bay.found_busy(finding.trouble or "", now, self._busy_timeout_s)
        else:
            bay.found_free()
            if errand:
                self._judge_job(errand, bay, finding)
            else:
                _judge_check(bay, finding)
        bay.show()

    def outcomes(self) -> Iterator[JobOutcome]:
        """Takes out each errand that has its verdict, or nowhere left to go."""
        for errand in [errand for errand in self._errands if not errand.under_way]:
            if _is_over(errand) or not any(map(errand.may_use, self._bays)):
                self._errands.remove(errand)
                yield errand.outcome(self._dead_end(errand))

    def abandon(self, findings: Sequence[Finding], reason: str) -> list[JobOutcome]:
        """Ends every errand with what it has found. No slot is blamed for a visit that we cut short."""
        for finding in findings:
            if (errand := self._visits.pop(finding.visit)[1]) and not finding.busy:
                errand.findings.append(finding)
        errands, self._errands = self._errands, []
        return [errand.outcome(reason) for errand in errands]

    def _awaits_check(self, bay: Bay) -> bool:
        """A check waits for a busy slot only while a job could use it."""
        wanted = bay.busy_since is None or any(errand.may_use(bay) for errand in self._errands)
        return bool(bay.checks) and bay.has_prospects and wanted

    def _send_errand(self, errand: Errand, bay: Bay, now: float) -> Visit:
        job, remedy = errand.task.job, errand.remedies[bay][0] if bay in errand.remedies else None
        errand.under_way = True
        visit = Visit(bay.slot, job.name, errand.task.plan, remedy, job.deadline_s, bay.patience_s)
        return self._send(visit, bay, errand, now)

    def _send_check(self, bay: Bay, now: float) -> Visit | None:
        try:
            plan = self._check_plan(bay.slot)
        except HilError as error:
            bay.failed_check(f"Its check cannot be built: {error}")
            return None
        visit = Visit(bay.slot, "health check", plan, bay.checks[0], CHECK_DEADLINE_S, bay.patience_s)
        return self._send(visit, bay, None, now)

    def _send(self, visit: Visit, bay: Bay, errand: Errand | None, now: float) -> Visit:
        self._visits[visit] = bay, errand
        bay.enter(now)
        return visit

    def _judge_job(self, errand: Errand, bay: Bay, finding: Finding) -> None:
        errand.findings.append(finding)
        if finding.trouble:
            bay.gave_trouble(errand.story_of(bay))
        if finding.result.verdict == "error":
            self._escalate(errand, bay, finding)
            return
        bay.gave_verdict(smoothly=not errand.troubles_on(bay))
        if finding.trouble:
            bay.order_check(may_cycle_power=True)
        self._blame_slots(errand, bay, finding)

    def _escalate(self, errand: Errand, bay: Bay, finding: Finding) -> None:
        left = errand.remedies[bay][1:] if bay in errand.remedies else bay.remedies
        can_move = not _has_overrun(errand) and any(map(errand.may_use, self._others(errand, bay)))
        if finding.overran:  # each remedy may cost another deadline
            left = [] if can_move or _has_overrun(errand) else left[-1:]
        errand.remedies[bay] = left
        if not left:
            # The job may be what breaks the rig, so known firmware tries the slot before it is blamed.
            bay.order_check(may_cycle_power=finding.visit.remedy != "power cycle")
        step = f" Next: {left[0]}." if left else " Next: another slot." * can_move
        cause = cause_of(finding.trouble or "")
        self._emit(Notice(f"{errand.task.job.name} on {bay.slot.name}: {cause}{step}", warning=True))

    def _blame_slots(self, errand: Errand, bay: Bay, finding: Finding) -> None:
        """A verdict from one slot shows what the others should have managed with the same image."""
        others, failure = self._others(errand, bay), errand.failure
        for other in others:
            if errand.remedies.get(other) == [] and len(errand.troubles_on(other)) > 1:
                other.quarantine(errand.story_of(other))
            elif failure and failure.visit.slot is other.slot and _refutes(finding, failure):
                other.quarantine(f"Job {errand.task.job.name} failed here and passed on {bay.slot.name}.")
        # A slot that needs remedies is better than none.
        if bay.record.strikes >= MOST_STRIKES and any(other.has_prospects for other in others):
            bay.quarantine(f"It gave trouble in {bay.record.strikes} jobs in a row: {bay.record.reason}")

    def _others(self, errand: Errand, bay: Bay) -> list[Bay]:
        return [other for other in self._bays if other is not bay and errand.fits(other)]

    def _dead_end(self, errand: Errand) -> str:
        kind, bays = errand.task.kind, list(filter(errand.fits, self._bays))
        if _has_overrun(errand):
            return f"It missed its deadline of {errand.task.job.deadline_s:g} s {MOST_OVERRUNS} times."
        if errand.failure:
            return f"No other {kind} slot could run it." if bays[1:] else f"There is no other {kind} slot."
        if not bays:
            return f"The rack has no {kind} slot for it."
        excuses = [f"{bay.slot.name}: {_excuse(errand, bay)}".replace("\n", "\n  ") for bay in bays]
        return "\n".join([f"No {kind} slot could run it.", *excuses])


def _refutes(second: Finding, failure: Finding) -> bool:
    """A model of a chip is no witness against silicon."""
    is_witness = failure.result.runs[0].slot.virtual or not second.result.runs[0].slot.virtual
    return is_witness and second.result.verdict == "pass"


def _rank(errand: Errand, bay: Bay) -> tuple[float, bool, bool, str]:
    """Last comes the time of last use, which takes the jobs round the whole rack over the nights."""
    knocked = 0.0 if bay.busy_since is None else bay.next_knock
    return knocked, bay not in errand.remedies, bay.slot.virtual, bay.record.last_used


def _is_over(errand: Errand) -> bool:
    return errand.is_settled or _has_overrun(errand)


def _has_overrun(errand: Errand) -> bool:
    return sum(found.overran for found in errand.findings) >= MOST_OVERRUNS


def _judge_check(bay: Bay, finding: Finding) -> None:
    if finding.result.verdict == "pass":
        bay.passed_check()
    else:
        bay.failed_check(finding.trouble or "It fails the built-in suite, which a sound board passes.")


def _excuse(errand: Errand, bay: Bay) -> str:
    if errand.troubles_on(bay):
        return errand.story_of(bay)
    return bay.out_of_reach or f"It is in quarantine. {bay.record.reason}"
