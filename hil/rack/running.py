"""A rack run from start to finish."""

import importlib.util
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hil.errors import InputError, RigError
from hil.rack import health
from hil.rack.attempt import RackSettings
from hil.rack.history.night import Night
from hil.rack.outcome import JobOutcome, Listener, Notice, RackOutcome
from hil.rack.rack import Job, LabgridConfig, Rack, RackSlot
from hil.rack.scheduler import RackScheduler
from hil.rack.slot_state import SlotState
from hil.rack.tasks import Task, build_tasks, check_plan
from hil.rack.worker_pool import AttemptResult, WorkerPool
from hil.runner.supervisor import Ended, Supervisor

INTERRUPTED = "The run was interrupted."
_TICK_S = 0.25


@dataclass(frozen=True)
class Prepared:
    """A rack whose slots are known and whose images are built."""

    rack: Rack
    tasks: tuple[Task, ...]
    unbuilt: tuple[JobOutcome, ...]
    lab_trouble: str | None  # why labgrid gave no slots

    def error(self, outcomes: Iterable[JobOutcome]) -> str | None:
        """The labgrid error, if a job needed its places. A job for every kind of board always might."""
        missed = any(not job.boards for job in self.rack.jobs) or any(not each.slot for each in outcomes)
        return self.lab_trouble if missed else None


def prepare(rack: Rack, emit: Listener) -> Prepared:
    """Finds the labgrid places and builds the images. It touches no board."""
    lab_trouble = None
    if rack.lab:
        try:
            rack = _with_places(rack, emit)
        except RigError as error:
            lab_trouble = str(error)
            emit(Notice(lab_trouble, warning=True))
    tasks, unbuilt = build_tasks(rack, emit)
    return Prepared(rack, tuple(tasks), tuple(unbuilt), lab_trouble)


def _with_places(rack: Rack, emit: Listener) -> Rack:
    assert rack.lab
    places = lab_slots(rack.lab, emit)
    if not places:
        raise RigError(
            f"The coordinator at {rack.lab.coordinator} has no place with a known board and the rack's tags.",
            "Tag one: labgrid-client -p PLACE set-tags board=nucleo-f103rb",
        )
    taken = {slot.name for slot in rack.slots}
    named = (replace(slot, name=f"labgrid:{slot.name}") if slot.name in taken else slot for slot in places)
    return replace(rack, slots=(*rack.slots, *named))


def run_rack(
    prepared: Prepared,
    night: Night,
    emit: Listener,
    *,
    parallel: int,
    hardware: bool,
    must_stop: Callable[[], bool],
) -> RackOutcome:
    """Runs the jobs, and stores each in the history as it ends. No process is left, whatever is raised."""
    rack = prepared.rack
    records = health.register(rack.path, rack.slots, forget_others=not prepared.lab_trouble)
    states = [SlotState(slot, records[slot.probe], emit) for slot in rack.slots]

    def has_silicon(job: Job, kind: str) -> bool:
        return any(slot.board.name == kind and job.suits(slot) and not slot.virtual for slot in rack.slots)

    def why_unchecked(task: Task, ended: AttemptResult) -> str | None:
        outcome = JobOutcome(task.job.name, task.kind, ended.attempt.slot.name, ended.result)
        return night.why_unchecked(outcome, task.job.gates, has_silicon=has_silicon(task.job, task.kind))

    scheduler = RackScheduler(
        prepared.tasks, states, partial(check_plan, rack), why_unchecked, rack.busy_timeout_s, emit
    )
    pool = WorkerPool(RackSettings(rack.path.parent, rack.power_timeout_s, hardware), emit)
    jobs = {job.name: job for job in rack.jobs}
    finished: list[JobOutcome] = []

    def keep(outcomes: Iterable[JobOutcome]) -> None:
        for outcome in outcomes:
            job = jobs[outcome.job]
            finished.append(night.add(outcome, job.gates, has_silicon=has_silicon(job, outcome.board)))
            emit(finished[-1])

    for state in states:
        state.show()
    try:
        keep(prepared.unbuilt)
        while not scheduler.is_done and not must_stop():
            while len(pool) < parallel and (attempt := scheduler.next_attempt(time.monotonic())):
                pool.send(attempt)
            keep(scheduler.outcomes())
            if not scheduler.is_done and (ended := pool.listen(_TICK_S)):
                scheduler.conclude(ended, time.monotonic())
    finally:
        cut_short = list(pool.stop_all(INTERRUPTED))
        if rack.lab and pool.may_hold_places:
            _release_places(rack.lab, emit)
    error = prepared.error(finished) if scheduler.is_done else INTERRUPTED
    keep(scheduler.abandon(cut_short, INTERRUPTED))
    in_order = sorted(finished, key=lambda outcome: (list(jobs).index(outcome.job), outcome.board))
    slots = tuple(state.health() for state in states)
    warnings = [*rack.warnings, *filter(None, [prepared.lab_trouble])]
    warnings += [
        f"Slot {slot.name} is in quarantine: {slot.reason}" for slot in slots if slot.state == "quarantined"
    ]
    outcome = RackOutcome(tuple(in_order), slots, error, tuple(warnings))
    night.finish(outcome)
    return outcome


def _release_places(lab: LabgridConfig, emit: Listener) -> None:
    try:
        lab_slots(lab, emit)
    except RigError as error:
        emit(Notice(f"{error.cause} The next run releases any place that is still held.", warning=True))


_QUERY_S = 60.0


def lab_slots(lab: LabgridConfig, emit: Listener) -> tuple[RackSlot, ...]:
    """Asks the coordinator for its places, and releases each one that a run of ours held when it died.

    It uses a child process, since labgrid's client can wait for ever.
    """
    if not importlib.util.find_spec("labgrid"):
        raise InputError(
            "The rack file has a [labgrid] table, but labgrid is not installed.",
            "pip install 'labgrid>=26,<27'  (hil's `labgrid` extra)",
        )
    with Supervisor[str]() as supervisor:
        supervisor.start("query", _discover, lab)
        no_answer = RigError(f"The coordinator at {lab.coordinator} did not answer in {_QUERY_S:g} s.")
        supervisor.set_deadline("query", _QUERY_S, no_answer)
        _, answer = next(iter(supervisor))
    if isinstance(answer, Ended):
        assert answer.error
        raise answer.error
    slots, reclaimed = answer
    for name in reclaimed:
        emit(Notice(f"Released place {name}, which a killed process of this rack had left held."))
    return tuple(slots)


def _discover(lab: LabgridConfig, emit: Callable[[Any], None]) -> None:
    from hil.rack.labgrid.places import discover

    emit(discover(lab))
