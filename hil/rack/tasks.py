"""Building everything that the jobs need, once, before any board is touched."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache

from hil.errors import InputError, RigError
from hil.probe.slots import Slot
from hil.rack.outcome import Building, JobOutcome, Listener
from hil.rack.rack import Job, Rack, RackSlot
from hil.rack.rackfile.validation import problems_error
from hil.runner.plan import Plan, make_plan
from hil.runner.results import Result
from hil.spec import RunSpec, SuiteOptions
from hil.suite.opening import open_suite
from hil.suite.suite import Suite
from hil.target.board import Board
from hil.toolchain.image import TooLarge

# Enough work for a loose cable or a weak supply to show; a bare connection proves little.
CHECK_WINDOWS = 128


@dataclass(frozen=True, eq=False)
class Task:
    """One job on one kind of board."""

    job: Job
    plan: Plan  # for any slot of the kind

    @property
    def kind(self) -> str:
        return self.plan.slot.board.name

    def fits(self, slot: RackSlot) -> bool:
        return slot.board.name == self.kind and self.job.suits(slot)


def build_tasks(rack: Rack, emit: Listener) -> tuple[list[Task], list[JobOutcome]]:
    """Returns the tasks, and the errors of those that the toolchain could not build. Wrong input raises."""

    @cache
    def open_once(what: str, options: SuiteOptions) -> Suite:
        return open_suite(what, **asdict(options))

    @cache
    def plan_once(suite: Suite, slot: Slot, spec: RunSpec) -> Plan:
        return make_plan(suite, slot, spec)

    tasks, unbuilt, problems = [], [], []
    for job in rack.jobs:
        try:
            suite = open_once(job.spec.what, job.spec.only(SuiteOptions))
        except InputError as error:
            problems.append(f"job {job.name}, suite: {error}")
            continue
        if any(gate.measure == "accuracy" for gate in job.gates) and all(
            model.labels is None for model in suite.models
        ):
            problems.append(f"job {job.name}, gates.accuracy: its suite has no labels. Give it `labels`.")
        for board in job.boards or dict.fromkeys(slot.board for slot in rack.slots):
            emit(Building(job.name, board.name))
            try:
                tasks.append(Task(job, plan_once(suite, _any_slot(rack.slots, board), job.spec)))
            except InputError as error:
                narrow = "\nA job's `boards` chooses where it runs." if isinstance(error, TooLarge) else ""
                problems.append(f"job {job.name}, on {board.name}: {error}{narrow}")
            except RigError as error:
                result = Result(suite.name, str(suite.reference), (), error=str(error))
                unbuilt.append(JobOutcome(job.name, board.name, None, result))
    if problems:
        raise problems_error(rack.path, problems)
    return tasks, unbuilt


def check_plan(rack: Rack, slot: RackSlot) -> Plan:
    """Plans a short run of the built-in suite. Its firmware is known to be good, so it tests the slot."""
    jobs = [job for job in rack.jobs if not job.boards or slot.board in job.boards] or rack.jobs
    needs_uart = any(job.spec.links != ("memory",) for job in jobs)
    keeps_flash = all(job.spec.code_in == "ram" for job in jobs) or any(job.spec.no_flash for job in jobs)
    first = jobs[0].spec  # its tools are known to be on this machine
    spec = RunSpec(
        windows=CHECK_WINDOWS,
        links=() if needs_uart else ("memory",),
        forms=("int8",),
        toolchain=first.toolchain,
        cmsis_nn=first.cmsis_nn,
        baud=first.baud,
        code_in="ram" if keeps_flash else None,
    )
    return make_plan(open_suite(spec.what, windows=spec.windows), slot.device_slot, spec)


def _any_slot(slots: Sequence[RackSlot], board: Board) -> Slot:
    return next((slot.device_slot for slot in slots if slot.board.name == board.name), Slot(board, ""))
