"""Chooses the next attempt, and acts on the result of each. It starts no process and reads no clock."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from hil.errors import HilError
from hil.rack.attempt import Attempt, Remedy
from hil.rack.outcome import AttemptRecord, JobOutcome, Listener, Notice
from hil.rack.rack import RackSlot
from hil.rack.slot_state import SlotState
from hil.rack.tasks import Task
from hil.rack.worker_pool import AttemptResult, unfinished
from hil.report.wording import cause_of
from hil.runner.plan import Plan
from hil.runner.results import Result

CHECK_DEADLINE_S = 120.0
MAX_OVERRUNS = 3  # by then the job is too long, and the rest of the night is not spent on it
MAX_CONSECUTIVE_FAILURES = 3


@dataclass(eq=False)
class JobState:
    """A task during a night: the attempts so far, and the outcome that they add up to."""

    task: Task
    running: bool = False
    tried: list[AttemptResult] = field(default_factory=list)
    # For each slot that gave trouble, the remedies still to try. If none is left, the job avoids that slot.
    remedies: dict[SlotState, list[Remedy]] = field(default_factory=dict)
    # The slots where the outputs were exact but a gate could not be checked, by name, and why.
    unchecked: dict[str, str] = field(default_factory=dict)

    @property
    def failure(self) -> AttemptResult | None:
        """The first failure. No later attempt can undo it."""
        return next((ended for ended in self.tried if ended.result.verdict == "fail"), None)

    @property
    def is_settled(self) -> bool:
        """Whether it passed with its gates checked, or failed and has a verdict from a second slot."""
        verdicts = [ended.result.verdict for ended in self.tried if ended.result.verdict != "error"]
        return len(verdicts) > 1 if self.failure else len(verdicts) > len(self.unchecked)

    @property
    def host_fault(self) -> str | None:
        """An error in hil or in a file. No remedy helps, and the slot is not to blame."""
        return next((ended.trouble or "hil failed." for ended in self.tried if ended.host_fault), None)

    @property
    def has_overrun(self) -> bool:
        return sum(ended.overran for ended in self.tried) >= MAX_OVERRUNS

    @property
    def is_over(self) -> bool:
        return self.is_settled or self.has_overrun or bool(self.host_fault)

    def fits(self, slot: SlotState) -> bool:
        return self.task.fits(slot.config)

    def may_use(self, slot: SlotState) -> bool:
        failed_there = self.failure and self.failure.attempt.slot is slot.config
        has_left = failed_there or self.remedies.get(slot) == []
        return self.fits(slot) and slot.is_usable and not has_left

    def troubles_on(self, slot: SlotState) -> list[str]:
        return [ended.trouble for ended in self.tried if ended.attempt.slot is slot.config and ended.trouble]

    def describe_trouble(self, slot: SlotState) -> str:
        """Describes the first trouble with its cure, and any other that came up during the remedies."""
        first, *later = dict.fromkeys(self.troubles_on(slot))
        return "\n".join([first, *(f"Then: {cause_of(trouble)}" for trouble in later)])

    def outcome(self, otherwise: str) -> JobOutcome:
        """Returns the job's outcome.

        `otherwise` says why there is no verdict, or no second opinion, if that is so.
        """
        job, kind, attempts = self.task.job.name, self.task.kind, self._attempts()
        if failure := self.failure:
            opinion = self._second_opinion(failure) or f"It has no second opinion. {otherwise}"
            return JobOutcome(job, kind, failure.attempt.slot.name, failure.result, attempts, opinion)
        if passed := [ended for ended in self.tried if ended.result.verdict == "pass"]:
            return JobOutcome(job, kind, passed[-1].attempt.slot.name, passed[-1].result, attempts)
        results = [ended.result for ended in self.tried] or [unfinished(self.task.plan, otherwise)]
        furthest = max(results, key=lambda result: sum(run.done for run in result.runs))
        return JobOutcome(job, kind, None, replace(furthest, error=otherwise), attempts)

    def _attempts(self) -> tuple[AttemptRecord, ...]:
        attempts: list[AttemptRecord] = []
        for ended in self.tried:
            doubted = any(attempt.verdict == "fail" for attempt in attempts)
            before = ended.attempt.remedy or ("second opinion" if doubted else "move" if attempts else None)
            name, verdict, error = ended.attempt.slot.name, ended.result.verdict, ended.trouble
            if verdict == "pass" and name in self.unchecked:
                verdict, error = "error", self.unchecked[name]
            attempts.append(AttemptRecord(name, verdict, before, error))
        return tuple(attempts)

    def _second_opinion(self, failure: AttemptResult) -> str | None:
        if not self.is_settled:
            return None
        second = [each for each in self.tried if each is not failure and each.result.verdict != "error"][-1]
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
    """Whether both attempts returned the same outputs, in the windows that both finished."""
    others = {run.key[1:]: run for run in second.runs}
    pairs = [(run, others[run.key[1:]]) for run in first.runs if run.key[1:] in others]
    return all(
        one.outputs[:common].tobytes() == other.outputs[:common].tobytes()
        for one, other in pairs
        if (common := min(one.done, other.done))
    )


class RackScheduler:
    def __init__(
        self,
        tasks: Sequence[Task],
        slots: Sequence[SlotState],
        check_plan: Callable[[RackSlot], Plan],
        why_unchecked: Callable[[Task, AttemptResult], str | None],
        busy_timeout_s: float,
        emit: Listener,
    ) -> None:
        self._jobs = [JobState(task) for task in tasks]
        self._slots = slots
        self._check_plan = check_plan
        self._why_unchecked = why_unchecked
        self._busy_timeout_s = busy_timeout_s
        self._emit = emit
        self._running: dict[Attempt, tuple[SlotState, JobState | None]] = {}  # a health check has no job

    @property
    def is_done(self) -> bool:
        return not (self._jobs or self._running or any(map(self._awaits_check, self._slots)))

    def next_attempt(self, now: float) -> Attempt | None:
        free = [slot for slot in self._slots if slot.is_free(now)]
        # A job with a remedy to try goes first, so that no other takes its slot.
        waiting = [job for job in self._jobs if not job.running and not job.is_over]
        for job in sorted(waiting, key=lambda job: not any(job.remedies.values())):
            if choices := [slot for slot in free if not slot.checks and job.may_use(slot)]:
                return self._start_job(job, min(choices, key=lambda slot: _rank(job, slot)), now)
        for slot in filter(self._awaits_check, free):
            if attempt := self._start_check(slot, now):
                return attempt
        return None

    def conclude(self, ended: AttemptResult, now: float) -> None:
        slot, job = self._running.pop(ended.attempt)
        slot.occupied = False
        if job:
            job.running = False
        if ended.busy:
            slot.found_busy(ended.trouble or "", now, self._busy_timeout_s)
        else:
            slot.found_free()
            if job:
                self._conclude_job(job, slot, ended)
            else:
                _conclude_check(slot, ended)
        slot.show()

    def outcomes(self) -> Iterator[JobOutcome]:
        """Removes and returns each job that has its verdict, or has no slot left to try."""
        for job in [job for job in self._jobs if not job.running]:
            if job.is_over or not any(map(job.may_use, self._slots)):
                self._jobs.remove(job)
                yield job.outcome(self._why_stuck(job))

    def abandon(self, cut_short: Sequence[AttemptResult], reason: str) -> list[JobOutcome]:
        """Ends every job with the results it has. No slot is blamed for an attempt that we cut short."""
        for ended in cut_short:
            if (job := self._running.pop(ended.attempt)[1]) and not ended.busy:
                job.tried.append(ended)
        jobs, self._jobs = self._jobs, []
        return [job.outcome(reason) for job in jobs]

    def _awaits_check(self, slot: SlotState) -> bool:
        """A check waits for a busy slot only while a job could use it."""
        wanted = slot.busy_since is None or any(job.may_use(slot) for job in self._jobs)
        return bool(slot.checks) and slot.is_usable and wanted

    def _start_job(self, job: JobState, slot: SlotState, now: float) -> Attempt:
        task, remedy = job.task, job.remedies[slot][0] if slot in job.remedies else None
        job.running = True
        attempt = Attempt(
            slot.config, task.job.name, task.plan, remedy, task.job.deadline_s, slot.lock_timeout_s
        )
        return self._start(attempt, slot, job, now)

    def _start_check(self, slot: SlotState, now: float) -> Attempt | None:
        try:
            plan = self._check_plan(slot.config)
        except HilError as error:
            slot.failed_check(f"Its check cannot be built: {error}")
            return None
        attempt = Attempt(
            slot.config, "health check", plan, slot.checks[0], CHECK_DEADLINE_S, slot.lock_timeout_s
        )
        return self._start(attempt, slot, None, now)

    def _start(self, attempt: Attempt, slot: SlotState, job: JobState | None, now: float) -> Attempt:
        self._running[attempt] = slot, job
        slot.enter(now)
        return attempt

    def _conclude_job(self, job: JobState, slot: SlotState, ended: AttemptResult) -> None:
        job.tried.append(ended)
        if ended.host_fault:
            return
        if ended.trouble:
            slot.gave_trouble(job.describe_trouble(slot))
        if ended.result.verdict == "error":
            self._escalate(job, slot, ended)
            return
        slot.gave_verdict(smoothly=not job.troubles_on(slot))
        if ended.trouble:
            slot.order_check(may_cycle_power=True)
        self._blame_slots(job, slot, ended)
        if not job.failure and (why := self._why_unchecked(job.task, ended)):
            job.unchecked[slot.config.name] = why
            job.remedies[slot] = []
            step = " Next: another slot." if any(map(job.may_use, self._slots)) else ""
            self._emit(Notice(f"{job.task.job.name} on {slot.config.name}: {why}{step}", warning=True))

    def _escalate(self, job: JobState, slot: SlotState, ended: AttemptResult) -> None:
        left = job.remedies[slot][1:] if slot in job.remedies else slot.remedies
        can_move = not job.has_overrun and any(map(job.may_use, self._others(job, slot)))
        if ended.overran:  # each remedy may cost another deadline
            left = [] if can_move or job.has_overrun else left[-1:]
        job.remedies[slot] = left
        if not left:
            # The job may be what breaks the rig, so known firmware tries the slot before it is blamed.
            slot.order_check(may_cycle_power=ended.attempt.remedy != "power cycle")
        step = ""
        if left or can_move:
            step = f" Next: {left[0] if left else 'another slot'}."
        cause = cause_of(ended.trouble or "")
        self._emit(Notice(f"{job.task.job.name} on {slot.config.name}: {cause}{step}", warning=True))

    def _blame_slots(self, job: JobState, slot: SlotState, ended: AttemptResult) -> None:
        """Blames the slots that failed with the same image for which this slot gave a verdict."""
        others, failure = self._others(job, slot), job.failure
        for other in others:
            gave_up = job.remedies.get(other) == [] and other.config.name not in job.unchecked
            if gave_up and len(job.troubles_on(other)) > 1:
                other.quarantine(job.describe_trouble(other))
            elif failure and failure.attempt.slot is other.config and _refutes(ended, failure):
                other.quarantine(f"Job {job.task.job.name} failed here and passed on {slot.config.name}.")
        # A slot that needs remedies is better than none.
        in_a_row = slot.record.consecutive_failures
        if in_a_row >= MAX_CONSECUTIVE_FAILURES and any(other.is_usable for other in others):
            slot.quarantine(f"It gave trouble in {in_a_row} jobs in a row: {slot.record.reason}")

    def _others(self, job: JobState, slot: SlotState) -> list[SlotState]:
        return [other for other in self._slots if other is not slot and job.fits(other)]

    def _why_stuck(self, job: JobState) -> str:
        kind, slots = job.task.kind, list(filter(job.fits, self._slots))
        if job.has_overrun:
            return f"It missed its deadline of {job.task.job.deadline_s:g} s {MAX_OVERRUNS} times."
        if job.host_fault:
            return job.host_fault
        if job.failure:
            return f"No other {kind} slot could run it." if slots[1:] else f"There is no other {kind} slot."
        if not slots:
            return f"The rack has no {kind} slot for it."
        reasons = [f"{slot.config.name}: {_why_not(job, slot)}".replace("\n", "\n  ") for slot in slots]
        return "\n".join([f"No {kind} slot could run it.", *reasons])


def _refutes(second: AttemptResult, failure: AttemptResult) -> bool:
    """Whether a second result shows that the first slot is faulty. A virtual board cannot blame silicon."""
    can_blame = failure.result.runs[0].slot.virtual or not second.result.runs[0].slot.virtual
    return can_blame and second.result.verdict == "pass"


def _rank(job: JobState, slot: SlotState) -> tuple[float, bool, bool, str]:
    """Orders slots for a job. The least recently used wins a tie, so that every slot is used over time."""
    polled = 0.0 if slot.busy_since is None else slot.next_poll
    return polled, slot not in job.remedies, slot.config.virtual, slot.record.last_used


def _conclude_check(slot: SlotState, ended: AttemptResult) -> None:
    if ended.result.verdict == "pass":
        slot.passed_check()
    elif ended.host_fault:
        slot.skipped_check(ended.trouble or "")
    else:
        slot.failed_check(ended.trouble or "It fails the built-in suite, which a working board passes.")


def _why_not(job: JobState, slot: SlotState) -> str:
    if job.troubles_on(slot):
        return job.describe_trouble(slot)
    return slot.unreachable or f"It is in quarantine. {slot.record.reason}"
