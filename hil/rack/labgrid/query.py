"""Asking a coordinator for its places from a child process, since labgrid's client can wait for ever."""

import importlib.util
import queue
from collections.abc import Callable
from typing import Any

from hil.errors import InputError, RigError
from hil.rack.events import Listener, Notice
from hil.rack.rack import Lab, RackSlot
from hil.runner.process import Ended, Worker

_SURVEY_S = 60.0


def lab_slots(lab: Lab, emit: Listener) -> tuple[RackSlot, ...]:
    """Also releases each place that a run of ours held when it died."""
    if not importlib.util.find_spec("labgrid"):
        raise InputError(
            "The rack file has a [labgrid] table, but labgrid is not installed.",
            "pip install 'labgrid>=26,<27'  (hil's `labgrid` extra)",
        )
    inbox: queue.Queue[tuple[Worker, Any]] = queue.Queue()
    worker = Worker(_survey, lab, inbox)
    try:
        _, answer = inbox.get(timeout=_SURVEY_S)
    except queue.Empty:
        raise RigError(f"The coordinator at {lab.coordinator} did not answer in {_SURVEY_S:g} s.") from None
    finally:
        worker.stop()
    if isinstance(answer, Ended):
        assert answer.error
        raise answer.error
    slots, reclaimed = answer
    for name in reclaimed:
        emit(Notice(f"Released place {name}, which a killed process of this rack had left held."))
    return tuple(slots)


def _survey(lab: Lab, emit: Callable[[Any], None]) -> None:
    from hil.rack.labgrid.places import survey

    emit(survey(lab))
