"""What a board's process does: connect, load each image, stream its cases, and make a Run of each."""

import contextlib
import logging
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from hil.errors import RigError
from hil.link.watch import CoreStopped
from hil.probe.connection import Device, connect
from hil.probe.slots import Slot
from hil.runner.compare import Comparison
from hil.runner.events import Activity, Collector, Listener, Note, Skipped, StageTime
from hil.runner.plan import Case, Plan, windows_to_check
from hil.runner.results import Cycles, Diagnosis, Run
from hil.runner.supervisor import Ended, Supervisor
from hil.runtime.checks import COUNTER_DISTURBED
from hil.runtime.session import Checks, Conditions, LayerCycles, Session, Traffic
from hil.suite.lint import weaknesses

W = TypeVar("W")

_log = logging.getLogger(__name__)


class CaseRun:
    """One case while it runs. `result` is the only place that makes a Run."""

    def __init__(self, plan: Plan, case: Case) -> None:
        self.plan, self.case = plan, case
        self.diagnosis: Diagnosis | None = None
        self.reproducing_windows: tuple[int, ...] = ()
        self.rig_error: str | None = None
        self.checks = Checks()  # of the whole image; `run_checks` sets them
        self.warnings: list[str] = []  # the session's
        self._comparison = Comparison(case.model)
        self._conditions: Conditions | None = None
        self._stopped_window: int | None = None
        self._layers: tuple[LayerCycles, ...] = ()
        self._traffic = Traffic()
        self._seconds = 0.0

    def stream(
        self,
        session: Session,
        on_batch: Callable[[Comparison], None] = lambda comparison: None,
        earlier_retries: int = 0,
    ) -> None:
        """Sends the windows. Trouble of either kind ends up in the result, beside the windows that were done.

        All of the session's retries beyond `earlier_retries` count for this run, those of flashing too.
        """
        started, before = time.monotonic(), None
        violation = self.checks.violations.get(self.case.model.name)
        try:
            self._conditions = session.conditions(self.case.link)
            before = session.traffic()
            windows = self.case.windows[: 0 if violation and violation.derails else None]
            for batch in session.stream(self.case.model.name, windows, self.case.link):
                self._comparison.add(batch)
                on_batch(self._comparison)
            if self._comparison.has_failed and (damage := session.image_damage()):
                self.diagnosis = Diagnosis("memory", None, damage)
        except CoreStopped as stop:
            text = f"In window {stop.window}: {stop}" if self._conditions else str(stop)
            self.diagnosis = Diagnosis(stop.kind, None, text)
            self._stopped_window = stop.window
        except RigError as error:
            self.rig_error = str(error)
        if self._conditions:
            self._conditions = session.conditions_after(self._conditions)
            self.warnings = list(session.warnings())
        self._diagnose_checks_and_classes()
        after = session.traffic()
        before = before or after
        self._traffic = Traffic(
            probe_round_trips=after.probe_round_trips - before.probe_round_trips,
            wire_bytes=after.wire_bytes - before.wire_bytes,
            payload_bytes=sum(batch.payload_bytes for batch in self._comparison.batches),
            retries=after.retries - earlier_retries,
        )
        self._seconds = time.monotonic() - started

    def _diagnose_checks_and_classes(self) -> None:
        """Sets the diagnosis from the checks and the classes.

        A failed check comes first: it causes the rest.
        """
        violation = self.checks.violations.get(self.case.model.name)
        has_failed = self.diagnosis or self._comparison.has_failed
        if violation and violation.stopped and has_failed:
            return
        if not violation and not has_failed:
            self.diagnosis = self._comparison.class_diagnosis()
            violation = None if self.diagnosis else self.checks.never_called
        if violation:
            self.diagnosis = Diagnosis(violation.cause, violation.layer, violation.text)
            self._stopped_window = violation.window if violation.stopped else None

    @property
    def suspect_windows(self) -> list[int]:
        """The windows that a check or a wrong class points at."""
        violations = self.checks.violations.get(self.case.model.name), self.checks.never_called
        wrong_classes = self._comparison.wrong_classes
        return [*(each.window for each in violations if each), *(window for window, _ in wrong_classes)]

    @property
    def counter_disturbed(self) -> bool:
        in_batches = any(batch.counter_disturbed for batch in self._comparison.batches)
        return in_batches or self.case.model.name in self.checks.counter_disturbed

    def time_layers(self, session: Session) -> None:
        whole, quantize = self._cycles("cycles"), self._cycles("quantize_cycles")
        if whole is None or self._comparison.done < self.case.model.count:
            return
        try:
            self._layers = session.time_layers(
                self.case.model, self.case.windows, whole.median, quantize.median if quantize else None
            )
        except CoreStopped as stop:
            self.diagnosis = Diagnosis(stop.kind, None, f"While its layers were timed: {stop}")
        except RigError as error:
            self.rig_error = str(error)

    def result(self) -> Run:
        """The run so far. It is not a pass before its last window is done."""
        case, comparison = self.case, self._comparison
        outputs = comparison.column("outputs")
        return Run(
            slot=self.plan.slot,
            link=case.link,
            input=case.form,
            model=case.model.name,
            build=self.plan.runtime.image,
            windows=case.model.count,
            outputs=np.empty((0, 0), np.int8) if outputs is None else outputs,
            wrong_windows=tuple(comparison.wrong_windows),
            mismatches=tuple(comparison.mismatches),
            difference=comparison.difference(),
            same_class=comparison.same_class,
            correct=comparison.correct,
            confusion=comparison.confusion(),
            recall=comparison.recall(),
            overwriting_window=comparison.overwriting_window,
            stopped_window=self._stopped_window,
            reproducing_windows=self.reproducing_windows,
            conditions=self._conditions,
            cycles=self._cycles("cycles"),
            quantize_cycles=self._cycles("quantize_cycles"),
            instructions=self._instructions(),
            layers=self._layers,
            stack_used=comparison.batches[-1].stack_used if comparison.batches else None,
            traffic=self._traffic,
            seconds=self._seconds,
            diagnosis=self.diagnosis,
            rig_error=self.rig_error,
            model_sha256=case.model_sha256,
            windows_sha256=case.windows_sha256,
            variant=self.plan.variant,
        )

    def _instructions(self) -> int | None:
        counts = self._comparison.column("instructions")
        return None if counts is None or self.counter_disturbed else statistics.median_low(map(int, counts))

    def _cycles(self, column: str) -> Cycles | None:
        counts = self._comparison.column(column)
        return None if counts is None or self.counter_disturbed else Cycles.of(counts, self.plan.slot)


# Sets the diagnosis of each failed run, and yields the run when that is done.
Explain = Callable[[Device, Sequence[CaseRun]], Iterator[CaseRun]]


def blank_runs(plan: Plan) -> list[Run]:
    return [CaseRun(plan, case).result() for case in plan.cases]


def run_checks(
    session: Session, runs: Sequence[CaseRun], on_batch: Callable[[], None] = lambda: None
) -> Checks:
    """Checks an image once for all its runs."""
    checks = session.check(windows_to_check(run.case for run in runs), on_batch)
    for run in runs:
        run.checks = checks
    return checks


def run_boards(
    work: Callable[[W, Listener], None],
    plans: Mapping[Slot, W],
    collector: Collector[Any],
    listener: Listener,
) -> None:
    """Calls work(plan, emit) for every board at once, each in a process of its own."""
    with Supervisor[Slot]() as supervisor:
        for slot, plan in plans.items():
            supervisor.start(slot, work, plan)
        for slot, message in supervisor:
            if isinstance(message, Ended):
                if message.error:
                    collector.end(slot, message.error)
                message = Activity(slot, "done", 1, 1)
            collector.add(message)
            listener(message)


@contextlib.contextmanager
def connected(slot: Slot, emit: Listener, wait_s: float = 0) -> Iterator[Device]:
    """Connects, and at the end emits the device's notes, such as where its firmware was saved."""
    emit(Activity(slot, "connecting"))
    started = time.monotonic()
    with connect(slot, wait_s) as device:
        emit(StageTime("connect", time.monotonic() - started))
        try:
            yield device
        finally:
            for text in device.notes:
                emit(Note(text))


def execute_plans(plans: Sequence[Plan], emit: Listener, explain: Explain | None = None) -> None:
    """Runs one board's plans under one lock, and emits each Run. Raises RigError if the rest cannot run."""
    with connected(plans[0].slot, emit) as device:
        plans = [replace(plan, slot=device.slot) for plan in plans]
        if device.slot.served_virtual:  # so that even a run that never starts is called virtual
            for run in (run for plan in plans for run in blank_runs(plan)):
                emit(run)
        for plan in plans:
            failed = _execute_plan(plan, device, emit, device.retries if plan is not plans[0] else 0)
            if failed and explain:
                emit(Activity(plan.slot, "finding the cause"))
                for explained in explain(device, failed):
                    emit(explained.result())


def _execute_plan(plan: Plan, device: Device, emit: Listener, retries: int) -> list[CaseRun]:
    """Returns the runs that failed."""
    runs = _possible_runs(plan, device, emit)
    emit(Activity(plan.slot, "flashing"))
    started = time.monotonic()
    failed = []
    with plan.runtime.load(device, plan.spec.baud) as session:
        emit(StageTime("flash", time.monotonic() - started))
        broken_links: dict[str, str] = {}
        try:
            checks = run_checks(session, runs, lambda: emit(Activity(plan.slot, "checking")))
        except RigError as error:  # without the checks, no link can give a pass
            broken_links = {run.case.link: str(error) for run in runs}
        else:
            for text in checks.warnings:
                emit(Note(text, warning=True))
        for run in runs:
            run.rig_error = broken_links.get(run.case.link)
            if not run.rig_error:
                run.stream(session, _progress(run, runs, emit), retries)
                retries = session.traffic().retries
                if plan.spec.profile:
                    run.time_layers(session)
            if run.rig_error:
                broken_links[run.case.link] = run.rig_error
            result = run.result()
            _log.info("%s: %s, %d of %d exact", result.title, result.verdict, result.exact, result.windows)
            emit(result)
            for text in _warnings(result, run):
                emit(Note(text, warning=True))
            if result.verdict == "fail":
                failed.append(run)
    return failed


def _possible_runs(plan: Plan, device: Device, emit: Listener) -> list[CaseRun]:
    runs = [CaseRun(plan, case) for case in plan.cases]
    over_uart = [run for run in runs if run.case.link == "uart"]
    if not over_uart or (port := device.serial_port()).url:
        return runs
    if plan.spec.links:
        raise RigError(port.reason, "Name a serial port with --port, or pass --link memory.")
    for run in over_uart:
        emit(Skipped(run.result().key))
    emit(Note(f"{plan.slot.board.name} is tested over debug memory only. {port.reason}"))
    return [run for run in runs if run not in over_uart]


def _progress(run: CaseRun, runs: Sequence[CaseRun], emit: Listener) -> Callable[[Comparison], None]:
    """Shows that a run starts, and returns what to call after each of its batches."""
    counts = [each.case.model.count for each in runs]
    earlier = sum(counts[: runs.index(run)])
    text = f"model {run.case.model.name}, {run.case.form} over {run.case.link}"
    failure_sent = False

    def on_batch(comparison: Comparison) -> None:
        nonlocal failure_sent
        if comparison.has_failed and not failure_sent:  # send it now, in case the process is stopped
            failure_sent = True
            emit(run.result())
        emit(Activity(run.plan.slot, text, earlier + comparison.done, sum(counts)))

    emit(Activity(run.plan.slot, text, earlier, sum(counts)))
    return on_batch


def _warnings(run: Run, case_run: CaseRun) -> Iterator[str]:
    if run.verdict == "pass":
        yield from weaknesses(case_run.case.model)
    yield from case_run.warnings
    # Where hil's own image would use SysTick, the user's may own it. The session then says so.
    has_counter = run.slot.board.chip.core.has_cycle_counter or case_run.plan.runtime.built_image
    if case_run.counter_disturbed:
        yield f"The code of model {run.model} {COUNTER_DISTURBED}"
    elif run.done and run.cycles is None and run.slot.counts_cycles and has_counter:
        yield f"The cycle counter of {run.board} does not advance, so there are no cycle counts."
    sets_clock = run.conditions and run.conditions.stack_bytes and run.slot.board.starts_external_clock
    if run.conditions and sets_clock and not run.conditions.external_clock:
        yield (
            f"The external clock of {run.board} did not start, so it ran on its internal one, "
            f"at {run.conditions.clock_hz / 1e6:g} MHz."
        )
