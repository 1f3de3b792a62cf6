"""Building everything that the jobs need, once, before any board is touched."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache

from hil.errors import InputError, RigError
from hil.probe.slots import Slot
from hil.rack.outcome import Building, JobOutcome, Listener
from hil.rack.rack import Job, Rack, RackSlot, SuiteChoice
from hil.rack.rackfile.validation import problems_error
from hil.runner.options import RunOptions
from hil.runner.plan import Plan, make_plan
from hil.runner.results import Result
from hil.spec import BuildOptions
from hil.suite.opening import BUILT_IN, open_suite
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
    """What can run, and the errors of what the toolchain could not build. A user's mistake raises."""

    @cache
    def suite_of(choice: SuiteChoice) -> Suite:
        return open_suite(**asdict(choice))

    @cache
    def plan_of(choice: SuiteChoice, slot: Slot, options: RunOptions) -> Plan:
        return make_plan(suite_of(choice), slot, options)

    tasks, unbuilt, problems = [], [], []
    for job in rack.jobs:
        try:
            suite = suite_of(job.suite)
        except InputError as error:
            problems.append(f"job {job.name}, suite: {error}")
            continue
        for board in job.boards or dict.fromkeys(slot.board for slot in rack.slots):
            emit(Building(job.name, board.name))
            try:
                tasks.append(Task(job, plan_of(job.suite, _any_slot(rack.slots, board), job.options)))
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
    """A short run of the built-in suite. Its firmware is known to be good, so it tests the slot."""
    jobs = [job for job in rack.jobs if not job.boards or slot.board in job.boards] or rack.jobs
    needs_uart = any(job.options.links != ("memory",) for job in jobs)
    tools = jobs[0].options.build  # these are known to be on this machine
    options = RunOptions(
        links=() if needs_uart else ("memory",),
        forms=("int8",),
        build=BuildOptions(toolchain=tools.toolchain, cmsis_nn=tools.cmsis_nn),
        baud=jobs[0].options.baud,
    )
    return make_plan(open_suite(BUILT_IN, windows=CHECK_WINDOWS), slot.device_slot, options)


def _any_slot(slots: Sequence[RackSlot], board: Board) -> Slot:
    return next((slot.device_slot for slot in slots if slot.board.name == board.name), Slot(board, ""))
