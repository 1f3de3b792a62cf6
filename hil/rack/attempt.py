"""One stay on one slot, in a process of its own: take the slot, apply a remedy, run a plan, let go."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hil.probe.locks import probe_lock
from hil.probe.slots import Slot
from hil.rack import recovery
from hil.rack.rack import RackSlot
from hil.runner.board_run import run_on_board
from hil.runner.events import Activity, Event
from hil.runner.plan import Plan

# Every visit connects afresh, in a new process, so reconnecting takes nothing more.
Remedy = Literal["reconnect", "reset", "power cycle"]


@dataclass(frozen=True, eq=False)
class Visit:
    slot: RackSlot
    title: str
    plan: Plan
    remedy: Remedy | None
    deadline_s: float  # counts from Arrived
    patience_s: float  # with a slot that somebody else holds


@dataclass(frozen=True)
class HouseRules:
    """What is the same for every visit of a run."""

    folder: Path
    power_timeout_s: float
    hardware: bool


@dataclass(frozen=True)
class Arrived:
    """The slot is ours and the remedy is done."""

    slot: Slot


def pay_visit(order: tuple[Visit, HouseRules], emit: Callable[[Event | Arrived], None]) -> None:
    """Raises ProbeBusy if somebody else has the slot. The remedy never hits a board that they are using."""
    visit, rules = order
    with _holding(visit, rules) as (slot, cycle_power):
        if visit.remedy:
            emit(Activity(slot, visit.remedy))
        if visit.remedy == "reset":
            recovery.pulse_reset(slot.probe_id)
        elif visit.remedy == "power cycle":
            cycle_power()
            recovery.await_probe(slot.probe_id, rules.power_timeout_s)
        slot = replace(slot, silicon_only=rules.hardware)
        emit(Arrived(slot))
        run_on_board(replace(visit.plan, slot=slot), emit)


@contextlib.contextmanager
def _holding(visit: Visit, rules: HouseRules) -> Iterator[tuple[Slot, Callable[[], None]]]:
    """Gives the board, and the way to cycle its power."""
    slot = visit.slot
    with probe_lock(slot.probe, wait_s=visit.patience_s, board=slot.board.name):
        if slot.place:
            from hil.rack.labgrid.places import holding_place

            with holding_place(slot.place, slot.board, visit.patience_s) as held:
                yield held
        else:
            yield (
                slot.device_slot,
                lambda: recovery.run_power(slot.power, rules.folder, rules.power_timeout_s),
            )
