"""Chooses the next attempt, and acts on the result of each. It starts no process and reads no clock."""

from collections.abc import Callable, Iterator, Sequence

from hil.errors import HilError
from hil.rack.attempt import Attempt
from hil.rack.job_state import JobState
from hil.rack.outcome import JobOutcome, Listener, Notice
from hil.rack.rack import RackSlot
from hil.rack.slot_state import SlotState
from hil.rack.tasks import Task
from hil.rack.wording import cause_of
from hil.rack.worker_pool import AttemptResult
from hil.runner.plan import Plan

CHECK_DEADLINE_S = 120.0
MAX_OVERRUNS = 3  # by then the job is too long, and the rest of the night is not spent on it
MAX_CONSECUTIVE_FAILURES = 3


class RackScheduler:
    def __init__(
        self,
        tasks: Sequence[Task],
        slots: Sequence[SlotState],
        check_plan: Callable[[RackSlot], Plan],
        busy_timeout_s: float,
        emit: Listener,
    ) -> None:
        self._jobs = [JobState(task) for task in tasks]
        self._slots = slots
        self._check_plan = check_plan
        self._busy_timeout_s = busy_timeout_s
        self._emit = emit
        self._running: dict[Attempt, tuple[SlotState, JobState | None]] = {}  # a health check has no job

    @property
    def is_done(self) -> bool:
        return not (self._jobs or self._running or any(map(self._awaits_check, self._slots)))

    def next_attempt(self, now: float) -> Attempt | None:
        free = [slot for slot in self._slots if slot.is_free(now)]
        # A job with a remedy to try goes first, so that no other takes its slot.
        waiting = [job for job in self._jobs if not job.running and not _is_over(job)]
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
                self._judge_job(job, slot, ended)
            else:
                _judge_check(slot, ended)
        slot.show()

    def outcomes(self) -> Iterator[JobOutcome]:
        """Takes out each job that has its verdict, or nowhere left to go."""
        for job in [job for job in self._jobs if not job.running]:
            if _is_over(job) or not any(map(job.may_use, self._slots)):
                self._jobs.remove(job)
                yield job.outcome(self._why_stuck(job))

    def abandon(self, tried: Sequence[AttemptResult], reason: str) -> list[JobOutcome]:
        """Ends every job with the results it has. No slot is blamed for an attempt that we cut short."""
        for ended in tried:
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

    def _judge_job(self, job: JobState, slot: SlotState, ended: AttemptResult) -> None:
        job.tried.append(ended)
        if ended.trouble:
            slot.gave_trouble(job.describe_trouble(slot))
        if ended.result.verdict == "error":
            self._escalate(job, slot, ended)
            return
        slot.gave_verdict(smoothly=not job.troubles_on(slot))
        if ended.trouble:
            slot.order_check(may_cycle_power=True)
        self._blame_slots(job, slot, ended)

    def _escalate(self, job: JobState, slot: SlotState, ended: AttemptResult) -> None:
        left = job.remedies[slot][1:] if slot in job.remedies else slot.remedies
        can_move = not _has_overrun(job) and any(map(job.may_use, self._others(job, slot)))
        if ended.overran:  # each remedy may cost another deadline
            left = [] if can_move or _has_overrun(job) else left[-1:]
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
        """A verdict from one slot shows what the others should have managed with the same image."""
        others, failure = self._others(job, slot), job.failure
        for other in others:
            if job.remedies.get(other) == [] and len(job.troubles_on(other)) > 1:
                other.quarantine(job.describe_trouble(other))
            elif failure and failure.attempt.slot is other.config and _refutes(ended, failure):
                other.quarantine(f"Job {job.task.job.name} failed here and passed on {slot.config.name}.")
        # A slot that needs remedies is better than none.
        if slot.record.consecutive_failures >= MAX_CONSECUTIVE_FAILURES and any(
            other.is_usable for other in others
        ):
            slot.quarantine(
                f"It gave trouble in {slot.record.consecutive_failures} jobs in a row: {slot.record.reason}"
            )

    def _others(self, job: JobState, slot: SlotState) -> list[SlotState]:
        return [other for other in self._slots if other is not slot and job.fits(other)]

    def _why_stuck(self, job: JobState) -> str:
        kind, slots = job.task.kind, list(filter(job.fits, self._slots))
        if _has_overrun(job):
            return f"It missed its deadline of {job.task.job.deadline_s:g} s {MAX_OVERRUNS} times."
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


def _is_over(job: JobState) -> bool:
    return job.is_settled or _has_overrun(job)


def _has_overrun(job: JobState) -> bool:
    return sum(ended.overran for ended in job.tried) >= MAX_OVERRUNS


def _judge_check(slot: SlotState, ended: AttemptResult) -> None:
    if ended.result.verdict == "pass":
        slot.passed_check()
    else:
        slot.failed_check(ended.trouble or "It fails the built-in suite, which a sound board passes.")


def _why_not(job: JobState, slot: SlotState) -> str:
    if job.troubles_on(slot):
        return job.describe_trouble(slot)
    return slot.out_of_reach or f"It is in quarantine. {slot.record.reason}"
