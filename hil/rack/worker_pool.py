"""The parent's side of attempts: one process for each, its deadline, and its result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from hil.errors import HilError, RigError
from hil.pipeline import expect, result_of
from hil.probe.locks import ProbeBusy
from hil.probe.slots import Slot
from hil.rack.attempt import Attempt, RackSettings, SlotAcquired, run_attempt
from hil.rack.outcome import Listener, Notice, SlotActivity
from hil.runner.events import Activity, Collector
from hil.runner.plan import Plan
from hil.runner.results import Result, Run
from hil.runner.supervisor import Ended, Supervisor

_ACQUIRE_S = 120.0  # to start, and to talk to a coordinator; waits and remedies come on top


@dataclass(frozen=True)
class AttemptResult:
    attempt: Attempt
    result: Result
    trouble: str | None = None  # of the rig; a result that failed may have some too
    busy: bool = False  # the trouble is only that somebody else has the slot
    overran: bool = False
    host_fault: bool = False  # the trouble is in hil or in a file, so another attempt would not help


class _DeadlineMissed(RigError):
    pass


class _Progress:
    """What a plan has found on a slot so far."""

    def __init__(self, plan: Plan, slot: Slot) -> None:
        self._plan = replace(plan, slot=slot)
        self.collector: Collector[Run] = Collector()
        expect(self._plan, self.collector)

    def result(self, error: HilError | None) -> Result:
        self.collector.end(self._plan.slot, error or RigError("The run did not finish."))
        return result_of(self._plan.suite, self.collector)


def unfinished(plan: Plan, reason: str) -> Result:
    """The result of a plan that never started."""
    return _Progress(plan, plan.slot).result(RigError(reason))


class WorkerPool:
    def __init__(self, settings: RackSettings, emit: Listener) -> None:
        self._settings = settings
        self._emit = emit
        self._supervisor: Supervisor[Attempt] = Supervisor()
        self._progress: dict[Attempt, _Progress] = {}
        self._found_virtual: set[str] = set()
        self.may_hold_places = False  # an attempt ended badly, perhaps without releasing its place

    def __len__(self) -> int:
        return len(self._supervisor)

    def send(self, attempt: Attempt) -> None:
        self._progress[attempt] = _Progress(attempt.plan, attempt.slot.device_slot)
        self._supervisor.start(attempt, run_attempt, (attempt, self._settings))
        seconds = _ACQUIRE_S + 2 * (attempt.lock_timeout_s + self._settings.power_timeout_s)
        hung = RigError("The probe, or the connection to it, hung.", "Replug it.")
        self._supervisor.set_deadline(attempt, seconds, hung, may_be_silent=True)
        doing = "waiting" if attempt.lock_timeout_s else "starting"
        self._emit(SlotActivity(attempt.slot.name, attempt.title, doing))

    def listen(self, wait_s: float) -> AttemptResult | None:
        """Takes one message, and returns the attempt's result if it was the last."""
        received = self._supervisor.receive(wait_s)
        if received is None:
            return None
        attempt, message = received
        if isinstance(message, Ended):
            return self._result(attempt, message.error)
        self._take(attempt, message)
        return None

    def stop_all(self, reason: str) -> Iterator[AttemptResult]:
        """Stops every process, and gives what each had found by then."""
        self._supervisor.cancel(RigError(reason))
        while self._supervisor:
            if ended := self.listen(0.1):
                yield ended

    def _take(self, attempt: Attempt, message: Any) -> None:
        slot = attempt.slot
        if isinstance(message, SlotAcquired):
            # A place's addresses are known only now.
            self._progress[attempt] = _Progress(attempt.plan, message.slot)
            missed = _DeadlineMissed(
                f"It was not done by its deadline of {attempt.deadline_s:g} s.",
                "If the job is just long, raise its `deadline`.",
            )
            self._supervisor.set_deadline(attempt, attempt.deadline_s, missed)
        elif isinstance(message, Activity):
            self._emit(SlotActivity(slot.name, attempt.title, message.text, message.done, message.total))
            if message.slot.virtual and not slot.virtual and slot.name not in self._found_virtual:
                self._found_virtual.add(slot.name)
                self._emit(Notice(f"Slot {slot.name} holds a virtual board, so its cycles are modelled."))
        else:
            self._progress[attempt].collector.add(message)

    def _result(self, attempt: Attempt, error: HilError | None) -> AttemptResult:
        if attempt.slot.place and error:
            self.may_hold_places = True
        result = self._progress.pop(attempt).result(error)
        if result.verdict == "pass":
            return AttemptResult(attempt, result)
        trouble = next((run.rig_error for run in result.runs if run.rig_error), None)
        if error and not isinstance(error, RigError):
            host_fault = result.verdict == "error"
            return AttemptResult(attempt, result, trouble if host_fault else None, host_fault=host_fault)
        return AttemptResult(
            attempt,
            result,
            trouble or (str(error) if error else None),
            busy=isinstance(error, ProbeBusy) and result.verdict == "error",
            overran=isinstance(error, _DeadlineMissed),
        )
