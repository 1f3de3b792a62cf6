"""The parent's side of visits: a process each, its deadline, and what it found."""

import queue
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from hil.errors import FirmwareError
from hil.probe.locks import ProbeBusy
from hil.rack.attempt import Arrived, HouseRules, Visit, pay_visit
from hil.rack.events import Listener, Notice, SlotActivity
from hil.runner.events import Activity
from hil.runner.plan import Plan
from hil.runner.process import Ended, Worker
from hil.runner.results import Diagnosis, Result
from hil.runner.running import SILENCE_S, Collector

_ARRIVAL_S = 120.0  # to start, and to talk to a coordinator; waits and remedies come on top
_LAST_WORDS_S = 2.0  # for what a stopped process had already sent


@dataclass(frozen=True)
class Finding:
    visit: Visit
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


class _Stay:
    def __init__(self, visit: Visit, rules: HouseRules) -> None:
        self.visit = visit
        self.slot = visit.slot.device_slot
        self.collector = _expecting(replace(visit.plan, slot=self.slot))
        self.arrived = False
        self.due = time.monotonic() + _ARRIVAL_S + 2 * (visit.patience_s + rules.power_timeout_s)
        self.stopped_for: str | None = None
        self.overran = False

    def arrive(self, message: Arrived) -> None:
        self.slot, self.arrived = message.slot, True  # a place's addresses are known only now
        self.collector = _expecting(replace(self.visit.plan, slot=self.slot))
        self.due = time.monotonic() + self.visit.deadline_s

    def finding(self, error: BaseException | None) -> Finding:
        if isinstance(error, FirmwareError):
            runs = self.collector.result().runs
            run = next((run for run in runs if run.verdict != "pass"), runs[-1])
            self.collector.add(replace(run, diagnosis=run.diagnosis or Diagnosis("fault", None, str(error))))
            return Finding(self.visit, self.collector.result())
        ending = self.stopped_for or (str(error) if error else None)
        self.collector.give_up(self.slot, ending or "The run did not finish.")
        result = self.collector.result()
        if result.verdict == "pass":
            return Finding(self.visit, result)
        trouble = next((run.rig_error for run in result.runs if run.rig_error), ending)
        busy = isinstance(error, ProbeBusy) and result.verdict == "error"
        return Finding(self.visit, result, trouble, busy, self.overran)


class Visitors:
    def __init__(self, rules: HouseRules, emit: Listener) -> None:
        self._rules = rules
        self._emit = emit
        self._inbox: queue.Queue[tuple[Worker, Any]] = queue.Queue()
        self._stays: dict[Worker, _Stay] = {}
        self._unmasked: set[str] = set()
        self.may_hold_places = False  # a visit to one ended badly, perhaps without letting go

    def __len__(self) -> int:
        return len(self._stays)

    def send(self, visit: Visit) -> None:
        self._stays[Worker(pay_visit, (visit, self._rules), self._inbox)] = _Stay(visit, self._rules)
        self._emit(SlotActivity(visit.slot.name, visit.title, "waiting" if visit.patience_s else "starting"))

    def listen(self, wait_s: float) -> Finding | None:
        """Takes one message. Deadlines are judged once none is left, so a slow parent fails nobody."""
        if self._inbox.empty() and (finding := self._enforce_deadlines()):
            return finding
        try:
            worker, message = self._inbox.get(timeout=wait_s)
        except queue.Empty:
            return None
        if worker not in self._stays:
            return None
        if isinstance(message, Ended):
            return self._end(worker, message.error)
        self._note(self._stays[worker], message)
        return None

    def recall(self, reason: str) -> Iterator[Finding]:
        """Stops every process, and gives what each had found by then."""
        self._stop(dict.fromkeys(self._stays, reason))
        while self._stays:
            if finding := self.listen(0.1):
                yield finding

    def _note(self, stay: _Stay, message: Any) -> None:
        slot = stay.visit.slot
        if isinstance(message, Arrived):
            stay.arrive(message)
        elif isinstance(message, Activity):
            self._emit(SlotActivity(slot.name, stay.visit.title, message.text, message.done, message.total))
            if message.slot.virtual and not slot.virtual and slot.name not in self._unmasked:
                self._unmasked.add(slot.name)
                self._emit(Notice(f"Slot {slot.name} holds a virtual board, so its cycles are modelled."))
        else:
            stay.collector.add(message)

    def _end(self, worker: Worker, error: BaseException | None) -> Finding:
        stay = self._stays.pop(worker)
        if not stay.stopped_for:
            worker.stop()
        if stay.visit.slot.place and (error or stay.stopped_for):
            self.may_hold_places = True
        return stay.finding(error)

    def _enforce_deadlines(self) -> Finding | None:
        now, late = time.monotonic(), {}
        for worker, stay in self._stays.items():
            if stay.stopped_for:
                if now > stay.due:  # stuck in the kernel, where no signal reaches it
                    return self._end(worker, None)
            elif now > stay.due and stay.arrived:
                stay.overran = True
                late[worker] = (
                    f"It was not done by its deadline of {stay.visit.deadline_s:g} s.\n"
                    "If the job is just long, raise its `deadline`."
                )
            elif now > stay.due or (stay.arrived and now > worker.heard_at + SILENCE_S):
                late[worker] = "The probe, or the way to it, hung.\nReplug it."
        self._stop(late)
        return None

    def _stop(self, reasons: dict[Worker, str]) -> None:
        for worker in reasons:
            worker.ask_to_stop()
        for worker in reasons:
            worker.stop()
        for worker, reason in reasons.items():
            self._stays[worker].stopped_for = reason
            self._stays[worker].due = time.monotonic() + _LAST_WORDS_S
