"""One attempt on one slot, in its own process: lock the slot, apply a remedy, run a plan, unlock."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from hil.pipeline import run_on_board
from hil.probe.locks import probe_lock
from hil.probe.slots import Slot
from hil.rack import recovery
from hil.rack.rack import RackSlot
from hil.runner.events import Activity, Event
from hil.runner.plan import Plan

# Every attempt makes a new connection in a new process, so "reconnect" needs no extra step.
Remedy = Literal["reconnect", "reset", "power cycle"]


@dataclass(frozen=True, eq=False)
class Attempt:
    slot: RackSlot
    title: str
    plan: Plan
    remedy: Remedy | None
    deadline_s: float  # counts from SlotAcquired
    lock_timeout_s: float  # how long to wait for a slot that somebody else holds


@dataclass(frozen=True)
class RackSettings:
    """The settings that every attempt of a night shares."""

    folder: Path
    power_timeout_s: float
    hardware: bool


@dataclass(frozen=True)
class SlotAcquired:
    """The event that the slot is locked and the remedy is done."""

    slot: Slot


def run_attempt(order: tuple[Attempt, RackSettings], emit: Callable[[Event | SlotAcquired], None]) -> None:
    """Runs the plan on the slot. Raises ProbeBusy, before any remedy, if somebody else holds the slot."""
    attempt, settings = order
    with _holding(attempt, settings) as (slot, cycle_power):
        if attempt.remedy:
            emit(Activity(slot, attempt.remedy))
        if attempt.remedy == "reset":
            recovery.pulse_reset(slot.probe_id)
        elif attempt.remedy == "power cycle":
            cycle_power()
            recovery.await_probe(slot.probe_id, settings.power_timeout_s)
        slot = replace(slot, silicon_only=settings.hardware).running_from(attempt.plan.slot.board.code_in)
        emit(SlotAcquired(slot))
        run_on_board([replace(attempt.plan, slot=slot)], emit)


@contextlib.contextmanager
def _holding(attempt: Attempt, settings: RackSettings) -> Iterator[tuple[Slot, Callable[[], None]]]:
    """Acquires the slot. Yields the board, and a function that cycles its power."""
    slot = attempt.slot
    with probe_lock(slot.probe, wait_s=attempt.lock_timeout_s, board=slot.board.name):
        if slot.place:
            from hil.rack.labgrid.places import holding_place

            with holding_place(slot.place, slot.board, attempt.lock_timeout_s) as held:
                yield held
        else:
            yield (
                slot.device_slot,
                lambda: recovery.run_power(slot.power, settings.folder, settings.power_timeout_s),
            )
