"""A suite on several boards at once, a process each."""

import queue
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from hil.errors import RigError
from hil.probe.slots import Slot
from hil.runner.board_run import run_on_board
from hil.runner.events import Activity, Event, Listener, Note, Skipped, StageTime
from hil.runner.firmware import Firmware
from hil.runner.options import RunOptions
from hil.runner.plan import Plan, make_plans
from hil.runner.process import Ended, Worker
from hil.runner.results import Result, Run
from hil.suite.suite import Suite

# A board reports after every batch, and each of its own waits is shorter than this.
SILENCE_S = 600.0

P = TypeVar("P")


class Collector:
    """Gathers events into a Result. Every planned run is an error until its board says otherwise."""

    def __init__(self, suite: Suite) -> None:
        self._suite = suite
        self._runs: dict[tuple[str, str, str, str], Run] = {}
        self._remarks: list[Note] = []
        self._seconds: dict[str, float] = {}

    def expect(self, plan: Plan) -> None:
        self._remarks += map(Note, plan.notes)
        if isinstance(plan.firmware, Firmware):
            self._remarks += (Note(text, warning=True) for text in plan.firmware.image.warnings)
        for case in plan.cases:
            self.add(plan.blank_run(case))

    def add(self, event: Event) -> None:
        if isinstance(event, Run):
            self._runs[event.key] = event
        elif isinstance(event, Skipped):
            gone = (event.slot, event.link)
            self._runs = {key: run for key, run in self._runs.items() if (run.slot, run.link) != gone}
        elif isinstance(event, Note):
            self._remarks.append(event)
        elif isinstance(event, StageTime):
            self._seconds[event.stage] = max(event.seconds, self._seconds.get(event.stage, 0.0))

    def give_up(self, slot: Slot, reason: str) -> None:
        """Gives the reason to the slot's runs that never ended."""
        for key, run in self._runs.items():
            if run.slot == slot and run.verdict == "error" and not run.rig_error:
                self._runs[key] = replace(run, rig_error=reason)

    def result(self, error: str | None = None) -> Result:
        runs = tuple(self._runs.values())
        notes = [*self._suite.notes, *(remark.text for remark in self._remarks if not remark.warning)]
        warnings = [remark.text for remark in self._remarks if remark.warning]
        for run in runs:
            warnings += _warnings(run)
        return Result(
            suite=self._suite.name,
            reference=str(self._suite.reference),
            runs=runs,
            notes=tuple(dict.fromkeys(notes)),
            warnings=tuple(dict.fromkeys(warnings)),
            seconds=dict(self._seconds),
            error=error,
        )


class Interrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM, with what had been finished."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


def run_suite(
    suite: Suite, slots: Sequence[Slot], options: RunOptions, listener: Listener = lambda event: None
) -> Result:
    """Builds for every board before touching any. Trouble on a board ends up in the result."""
    collector = Collector(suite)

    def emit(event: Event) -> None:
        collector.add(event)
        listener(event)

    started = time.monotonic()
    plans = make_plans(suite, slots, options, emit)
    for plan in plans:
        collector.expect(plan)
    emit(StageTime("build", time.monotonic() - started))

    try:
        supervise(run_on_board, {plan.slot: plan for plan in plans}, emit, collector.give_up)
    except KeyboardInterrupt:
        raise Interrupted(collector.result("Interrupted.")) from None
    return collector.result()


def supervise(
    work: Callable[[P, Callable[[Any], None]], None],
    plans: Mapping[Slot, P],
    emit: Listener,
    give_up: Callable[[Slot, str], None],
) -> None:
    """Does the work for every plan at once, a process each. A board's rig trouble goes to give_up."""
    inbox: queue.Queue[tuple[Worker, Any]] = queue.Queue()
    workers: dict[Worker, Slot] = {}
    try:
        for slot, plan in plans.items():
            workers[Worker(work, plan, inbox)] = slot
        _attend(dict(workers), inbox, give_up, emit)
    finally:
        for worker in workers:
            worker.ask_to_stop()
        for worker in workers:
            worker.stop()


def _attend(
    working: dict[Worker, Slot],
    inbox: "queue.Queue[tuple[Worker, Any]]",
    give_up: Callable[[Slot, str], None],
    emit: Listener,
) -> None:
    while working:
        for silent in [worker for worker in working if time.monotonic() > worker.heard_at + SILENCE_S]:
            give_up(working.pop(silent), f"The probe hung for {SILENCE_S:.0f} s.\nReplug it.")
        try:
            worker, message = inbox.get(timeout=1)
        except queue.Empty:
            continue
        if not isinstance(message, Ended):
            emit(message)
        elif worker in working:
            slot = working.pop(worker)
            if isinstance(message.error, RigError | OSError):
                give_up(slot, str(message.error))
            elif message.error:
                raise message.error
            emit(Activity(slot, "done", 1, 1))


def _warnings(run: Run) -> list[str]:
    board, found = run.slot.board.name, []
    if run.done and run.cycles is None:
        found.append(f"The cycle counter of {board} does not advance, so there are no cycle counts.")
    if run.conditions and run.conditions.stack_bytes and not run.conditions.external_clock:
        found.append(
            f"The external clock of {board} did not start, so it ran on its internal one, "
            f"at {run.conditions.clock_hz / 1e6:g} MHz."
        )
    if run.done and not run.wrong_windows and run.same_class < run.done:
        found.append(
            f"Model {run.model} on {board} returns classes that are not those of its largest outputs."
        )
    return found
