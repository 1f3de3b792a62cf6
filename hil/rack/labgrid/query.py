"""Asking a coordinator for its places from a child process, since labgrid's client can wait for ever."""

import importlib.util
from collections.abc import Callable
from typing import Any

from hil.errors import InputError, RigError
from hil.rack.outcome import Listener, Notice
from hil.rack.rack import LabgridConfig, RackSlot
from hil.runner.supervisor import Ended, Supervisor

_QUERY_S = 60.0


def lab_slots(lab: LabgridConfig, emit: Listener) -> tuple[RackSlot, ...]:
    """Also releases each place that a run of ours held when it died."""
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
