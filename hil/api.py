"""The Python API: a whole run, or a flashed board to send your own windows to."""

import contextlib
import inspect
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil import pipeline
from hil.errors import FirmwareError, InputError
from hil.link.batch import Windows, form_of
from hil.model.levels import Levels
from hil.option import options_of
from hil.probe.connection import connect
from hil.runner.plan import Plan, make_plan, windows_to_check
from hil.runner.results import CycleSource, Result, Run, cycle_source
from hil.runtime.session import Checks, Session
from hil.spec import LinkName, RunSpec
from hil.suite.suite import SuiteModel

__all__ = ["FlashedBoard", "Inference", "Result", "Run", "open_board", "run"]

StrPath = str | os.PathLike[str]

_NOT_FOR_ONE_BOARD = ("boards", "links", "every", "reproducer")


def run(what: StrPath | None = None, **options: Any) -> Result:
    """Runs a suite. Does what `hil run` does, and takes its options as keywords.

    A mismatch, and trouble on a board, are in the result. Trouble before any board is touched raises.
    """
    spec = RunSpec.parse(what, options)
    suite, selection = pipeline.prepare(spec)
    return pipeline.run_suite(suite, selection.slots, spec)


@dataclass(frozen=True, eq=False)
class Inference:
    """What the board returned, with one row per window."""

    outputs: Levels
    classes: NDArray[np.int32]
    cycles: NDArray[np.uint32] | None  # None if the counter is dead, or the virtual core has no timing model
    cycles_source: CycleSource


class FlashedBoard:
    """A board that holds a suite's models. open_board makes one."""

    def __init__(self, plan: Plan, session: Session, link: LinkName, checks: Checks) -> None:
        self.name = plan.slot.board.name
        self.virtual = session.device.slot.virtual
        self.models = tuple(dict.fromkeys(case.model.name for case in plan.cases))
        self._plan = plan
        self._session = session
        self._link = link
        self._checks = checks

    @property
    def notes(self) -> tuple[str, ...]:
        """What `hil run` would print under its table, such as where the board's old firmware was saved."""
        planned = (note.text for note in self._plan.notes)
        return (*planned, *self._checks.warnings, *self._session.warnings(), *self._session.device.notes)

    def stored(self, model: str | None = None) -> tuple[NDArray[Any], Levels]:
        """The suite's windows, as floats where the board takes those, and the outputs that they must give."""
        chosen = self._model(model)
        cases = [case for case in self._plan.cases if case.model is chosen]
        return max(cases, key=lambda case: case.form == "float").windows, chosen.outputs

    def infer(self, windows: ArrayLike, model: str | None = None) -> Inference:
        """Runs one window or many. An integer array is already quantized; the board quantizes a float one.

        A model's state carries on from the call before, until `reset`.
        """
        chosen = self._model(model)
        rows = self._rows(windows, chosen).copy()  # they may be replayed after the caller has changed them
        violation = self._checks.violations.get(chosen.name) or self._checks.never_called
        if violation and not violation.stopped:  # a stop shows again if these windows cause it
            raise FirmwareError(violation.text)
        batches = list(self._session.stream(chosen.name, rows, self._link, keep_state=True))
        if any(batch.overwriting_window is not None for batch in batches):
            raise FirmwareError("A kernel wrote outside the arena.", "`hil run` names the layer.")
        if any(batch.steps is not None and (batch.steps != batch.outputs).any() for batch in batches):
            raise FirmwareError(
                "An output is on no level of the model's, or was never written.", "`hil run` shows it."
            )
        cycles = [batch.cycles for batch in batches if batch.cycles is not None]
        counted = len(cycles) == len(batches) and chosen.name not in self._checks.counter_disturbed
        return Inference(
            outputs=np.concatenate([batch.outputs for batch in batches]),
            classes=np.concatenate([batch.classes for batch in batches]),
            cycles=np.concatenate(cycles) if counted else None,
            cycles_source=cycle_source(self._session.device.slot),
        )

    def reset(self) -> None:
        """Restarts the firmware before the next window, which resets each model's state."""
        self._session.restart()
        self._session.reset_state()

    def _model(self, name: str | None) -> SuiteModel:
        chosen = {case.model for case in self._plan.cases if name in (None, case.model.name)}
        if len(chosen) != 1:
            raise InputError(
                f"The board holds these models: {', '.join(self.models)}.", "Name one with model=."
            )
        return chosen.pop()

    def _rows(self, windows: ArrayLike, model: SuiteModel) -> Windows:
        array, size = np.asarray(windows), model.input_size
        dtype = model.graph.input_dtype if model.graph else "int8"
        if array.dtype != dtype and array.dtype.kind != "f":
            raise InputError(
                f"Windows of type {array.dtype} could be quantized or real values.",
                f"Pass an {dtype} array if they are quantized, and a float one if not.",
            )
        if size not in np.cumprod(array.shape[::-1]) or not array.size:
            raise InputError(
                f"Model {model.name} takes windows of {size} values, not an array of {array.shape}."
            )
        form = form_of(array)
        if obstacle := self._plan.runtime.why_not(model.name, form):
            raise InputError(f"Model {model.name} cannot take {form} windows on {self.name}: {obstacle}.")
        return array.reshape(-1, size)


@contextlib.contextmanager
def open_board(
    what: StrPath | None = None,
    *,
    board: str | None = None,
    link: LinkName = "memory",
    wait_s: float = 0,
    folder: StrPath = "",
    **options: Any,
) -> Iterator[FlashedBoard]:
    """Builds WHAT, flashes it, and holds the probe until the block ends. Takes the keywords of `run`.

    It waits `wait_s` for a busy probe. Relative paths start from `folder`.
    """
    for name in _NOT_FOR_ONE_BOARD:
        if name in options:
            raise TypeError(f"open_board opens one board over one link, so it has no keyword {name!r}.")
    spec = RunSpec.parse(what, {"boards": board, "links": link, **options}, Path(folder))
    suite, selection = pipeline.prepare(spec)
    plan = make_plan(suite, selection.slots[0], spec)
    with connect(plan.slot, wait_s) as device, contextlib.ExitStack() as loaded:
        try:
            session = loaded.enter_context(plan.runtime.load(device, spec.baud))
            checks = session.check(windows_to_check(plan.cases))
            session.conditions(link)
        except Exception as error:
            for text in device.notes:  # the firmware may already have been saved and replaced
                error.add_note(text)
            raise
        yield FlashedBoard(plan, session, link, checks)


def _show_options(function: Callable[..., Any], leave_out: tuple[str, ...] = ()) -> None:
    """Lets help() and editors list each keyword in place of **options."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=option.default)
        for name, option in options_of(RunSpec).items()
        if name not in leave_out
    ]
    function.__signature__ = signature.replace(parameters=[*own, *keywords])  # type: ignore[attr-defined]


_show_options(run)
_show_options(open_board, _NOT_FOR_ONE_BOARD)
