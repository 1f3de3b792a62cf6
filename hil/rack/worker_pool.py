"""The parent's side of attempts: one process for each, its deadline, and its result."""

import queue
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from hil.errors import FirmwareError
from hil.probe.locks import ProbeBusy
from hil.rack.attempt import Attempt, RackSettings, SlotAcquired, run_attempt
from hil.rack.outcome import Listener, Notice, SlotActivity
from hil.runner.events import Activity
from hil.runner.plan import Plan
from hil.runner.process import Ended, Worker
from hil.runner.results import Diagnosis, Result
from hil.runner.running import SILENCE_S, Collector

_ACQUIRE_S = 120.0  # to start, and to talk to a coordinator; waits and remedies come on top
_LAST_MESSAGES_S = 2.0  # for what a stopped process had already sent


@dataclass(frozen=True)
class AttemptResult:
    attempt: Attempt
    result: Result
    trouble: str | None = None  # of the rig; a result that failed may have some too
    busy: bool = False  # the trouble is only that somebody else has the slot
    overran: bool = False


def unfinished(plan: Plan, reason: str) -> Result:
    """The result of a plan that never started."""
    collector = _expecting(plan)
    collector.give_up(plan.slot, reason)
    return collector.result()


def _expecting(plan: Plan) -> Collector:
    collector = Collector(plan.suite)
    collector.expect(plan)
    return collector


class _Running:
    def __init__(self, attempt: Attempt, settings: RackSettings) -> None:
        self.attempt = attempt
        self.slot = attempt.slot.device_slot
        self.collector = _expecting(replace(attempt.plan, slot=self.slot))
        self.acquired = False
        self.due = time.monotonic() + _ACQUIRE_S + 2 * (attempt.lock_timeout_s + settings.power_timeout_s)
        self.stopped_for: str | None = None
        self.overran = False

    def acquire(self, message: SlotAcquired) -> None:
        self.slot, self.acquired = message.slot, True  # a place's addresses are known only now
        self.collector = _expecting(replace(self.attempt.plan, slot=self.slot))
        self.due = time.monotonic() + self.attempt.deadline_s

    def result(self, error: BaseException | None) -> AttemptResult:
        if isinstance(error, FirmwareError):
            runs = self.collector.result().runs
            run = next((run for run in runs if run.verdict != "pass"), runs[-1])
            self.collector.add(replace(run, diagnosis=run.diagnosis or Diagnosis("fault", None, str(error))))
            return AttemptResult(self.attempt, self.collector.result())
        ending = self.stopped_for or (str(error) if error else None)
        self.collector.give_up(self.slot, ending or "The run did not finish.")
        result = self.collector.result()
        if result.verdict == "pass":
            return AttemptResult(self.attempt, result)
        trouble = next((run.rig_error for run in result.runs if run.rig_error), ending)
        busy = isinstance(error, ProbeBusy) and result.verdict == "error"
        return AttemptResult(self.attempt, result, trouble, busy, self.overran)


class WorkerPool:
    def __init__(self, settings: RackSettings, emit: Listener) -> None:
        self._settings = settings
        self._emit = emit
        self._inbox: queue.Queue[tuple[Worker, Any]] = queue.Queue()
        self._running: dict[Worker, _Running] = {}
        self._found_virtual: set[str] = set()
        self.may_hold_places = False  # an attempt ended badly, perhaps without releasing its place

    def __len__(self) -> int:
        return len(self._running)

    def send(self, attempt: Attempt) -> None:
        self._running[Worker(run_attempt, (attempt, self._settings), self._inbox)] = _Running(
            attempt, self._settings
        )
        self._emit(
            SlotActivity(
                attempt.slot.name, attempt.title, "waiting" if attempt.lock_timeout_s else "starting"
            )
        )

    def listen(self, wait_s: float) -> AttemptResult | None:
        """Takes one message. Deadlines are judged once none is left, so a slow parent fails nobody."""
        if self._inbox.empty() and (result := self._enforce_deadlines()):
            return result
        try:
            worker, message = self._inbox.get(timeout=wait_s)
        except queue.Empty:
            return None
        if worker not in self._running:
            return None
        if isinstance(message, Ended):
            return self._end(worker, message.error)
        self._note(self._running[worker], message)
        return None

    def stop_all(self, reason: str) -> Iterator[AttemptResult]:
        """Stops every process, and gives what each had found by then."""
        self._stop(dict.fromkeys(self._running, reason))
        while self._running:
            if ended := self.listen(0.1):
                yield ended

    def _note(self, running: _Running, message: Any) -> None:
        slot = running.attempt.slot
        if isinstance(message, SlotAcquired):
            running.acquire(message)
        elif isinstance(message, Activity):
            self._emit(
                SlotActivity(slot.name, running.attempt.title, message.text, message.done, message.total)
            )
            if message.slot.virtual and not slot.virtual and slot.name not in self._found_virtual:
                self._found_virtual.add(slot.name)
                self._emit(Notice(f"Slot {slot.name} holds a virtual board, so its cycles are modelled."))
        else:
            running.collector.add(message)

    def _end(self, worker: Worker, error: BaseException | None) -> AttemptResult:
        running = self._running.pop(worker)
        if not running.stopped_for:
            worker.stop()
        if running.attempt.slot.place and (error or running.stopped_for):
            self.may_hold_places = True
        return running.result(error)

    def _enforce_deadlines(self) -> AttemptResult | None:
        now, late = time.monotonic(), {}
        for worker, running in self._running.items():
            if running.stopped_for:
                if now > running.due:  # stuck in the kernel, where no signal reaches it
                    return self._end(worker, None)
            elif now > running.due and running.acquired:
                running.overran = True
                late[worker] = (
                    f"It was not done by its deadline of {running.attempt.deadline_s:g} s.\n"
                    "If the job is just long, raise its `deadline`."
                )
            elif now > running.due or (running.acquired and now > worker.heard_at + SILENCE_S):
                late[worker] = "The probe, or the way to it, hung.\nReplug it."
        self._stop(late)
        return None

    def _stop(self, reasons: dict[Worker, str]) -> None:
        for worker in reasons:
            worker.ask_to_stop()
        for worker in reasons:
            worker.stop()
        for worker, reason in reasons.items():
            self._running[worker].stopped_for = reason
            self._running[worker].due = time.monotonic() + _LAST_MESSAGES_S
