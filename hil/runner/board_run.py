"""One board from start to finish: connect, flash, stream, compare."""

import time
from dataclasses import replace

from hil.errors import RigError
from hil.probe.connection import Device, connect
from hil.runner.case_run import profiled, run_case
from hil.runner.events import Activity, Listener, Note, Skipped, StageTime
from hil.runner.flashed import flashed
from hil.runner.plan import Case, Plan
from hil.runner.results import Run
from hil.runner.session import Session
from hil.suite.lint import weaknesses


def run_on_board(plan: Plan, emit: Listener) -> None:
    """Tells each Run as it ends. Raises RigError for trouble that leaves the other runs undone."""
    emit(Activity(plan.slot, "connecting"))
    started = time.monotonic()
    with connect(plan.slot) as device:
        emit(StageTime("connect", time.monotonic() - started))
        if device.slot.served_virtual:
            plan = replace(plan, slot=device.slot)
            for case in plan.cases:
                emit(plan.blank_run(case))  # so that even a run that never starts is called virtual
        try:
            _BoardRun(plan, device, emit).run_all()
        finally:
            for text in device.notes:
                emit(Note(text))


class _BoardRun:
    def __init__(self, plan: Plan, device: Device, emit: Listener) -> None:
        self._plan = plan
        self._device = device
        self._emit = emit
        self._cases = self._possible_cases()
        self._windows_done = 0
        self._retries_told = 0
        self._judged: set[str] = set()

    def run_all(self) -> None:
        self._emit(Activity(self._plan.slot, "flashing"))
        started = time.monotonic()
        failed = []
        with flashed(self._device, self._plan.firmware, self._plan.options.baud) as session:
            self._emit(StageTime("flash", time.monotonic() - started))
            broken: dict[str, str] = {}
            for case in self._cases:
                if case.link in broken:
                    run = replace(self._plan.blank_run(case), rig_error=broken[case.link])
                else:
                    run = self._run_case(session, case)
                if run.rig_error:
                    broken[case.link] = run.rig_error
                if run.verdict == "fail":
                    failed.append((case, run))
                self._emit(run)
        if failed and self._plan.options.diagnose:
            self._explain(failed)

    def _possible_cases(self) -> tuple[Case, ...]:
        cases, slot = self._plan.cases, self._plan.slot
        if all(case.link != "uart" for case in cases):
            return cases
        port = self._device.serial_port()
        if port.url is None and self._plan.options.links:
            raise RigError(port.reason, "Name a serial port with --port, or pass --link memory.")
        if port.url is None:
            self._emit(Skipped(slot, "uart"))
            self._emit(Note(f"{slot.board.name} is tested over debug memory only. {port.reason}"))
        return tuple(case for case in cases if port.url or case.link != "uart")

    def _run_case(self, session: Session, case: Case) -> Run:
        run = run_case(session, self._plan, case, lambda done: self._show(case, done), self._emit)
        self._windows_done += case.model.count
        # Retries while flashing or shaking hands go to the next run, so that none goes uncounted.
        total = session.traffic().retries
        run = replace(run, traffic=replace(run.traffic, retries=total - self._retries_told))
        self._retries_told = total
        if run.verdict == "pass":
            for text in weaknesses(case.model) if case.model.name not in self._judged else ():
                self._emit(Note(text, warning=True))
            self._judged.add(case.model.name)
        return profiled(session, case, run) if self._plan.options.profile else run

    def _explain(self, failed: list[tuple[Case, Run]]) -> None:
        from hil.diagnose.explaining import explained  # loads an interpreter, which a pass never needs

        self._emit(Activity(self._plan.slot, "finding the cause"))
        for run in explained(self._device, self._plan, failed):
            self._emit(run)

    def _show(self, case: Case, done: int) -> None:
        total = sum(each.model.count for each in self._cases)
        text = f"model {case.model.name}, {case.form} over {case.link}"
        self._emit(Activity(self._plan.slot, text, self._windows_done + done, total))
