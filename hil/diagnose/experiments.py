"""Experiments on the board: repeat windows, read layers, and try another build."""

import contextlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hil.link.batch import Windows
from hil.model.levels import Levels
from hil.probe.connection import Device
from hil.runner.plan import Case, Plan
from hil.runtime import Runtime, build_runtime
from hil.runtime.harness_session import HarnessSession
from hil.runtime.session import DEFAULT_FILL, Session
from hil.spec import RunSpec


@dataclass(frozen=True)
class Response:
    outputs: Levels
    quantized: Levels | None  # the inputs, where the device quantized and echoed them

    def select(self, rows: NDArray[np.intp]) -> "Response":
        return Response(self.outputs[rows], None if self.quantized is None else self.quantized[rows])


@dataclass(frozen=True)
class Trace:
    layers: list[Levels]  # each layer's output, one row per window
    overwriting_layer: int | None  # the first to overwrite a guard, as a position in `layers`


class Experiments:
    """Runs experiments on the image that failed, or on other builds.

    Closing puts that image back on the board.
    """

    def __init__(self, device: Device, plan: Plan) -> None:
        self.plan = plan
        self._device = device
        self._open = contextlib.ExitStack()
        self._holding: tuple[Runtime, Session] | None = None

    def close(self) -> None:
        self.fresh_session()
        self._open.close()

    def fresh_session(self) -> Session:
        """The image under test, from a reset."""
        self._holding = None
        return self._session(self.plan.runtime)

    def repeat(self, model: str, windows: Windows, fill: int = DEFAULT_FILL) -> Response:
        return _response(self._session(self.plan.runtime), model, windows, fill)

    def rebuilt(self, model: str, windows: Windows, spec: RunSpec) -> Response:
        return _response(self.session_with(spec), model, windows, DEFAULT_FILL)

    def session_with(self, spec: RunSpec) -> Session:
        """A session with the code, built again with other options."""
        return self._session(build_runtime(self.plan.suite, self.plan.slot.board, spec))

    def stepping(self) -> HarnessSession:
        session = self._session(self.plan.runtime)
        assert isinstance(session, HarnessSession)
        return session

    def rewind(self, case: Case, window: int) -> None:
        """From a reset, repeats all that the run sent before a window, to restore a kernel's state."""
        session = self.fresh_session()
        at = next((at for at, each in enumerate(self.plan.cases) if each is case), 0)
        for earlier in self.plan.cases[:at]:
            session.outputs(earlier.model.name, earlier.windows)
        if window:
            session.outputs(case.model.name, case.windows[:window])

    def trace(self, model: str, windows: Levels) -> Trace:
        """Reads each layer's output. With state, the windows follow those of the session's `start_after`."""
        traces = [self.stepping().layer_outputs(model, window) for window in windows]
        layers = [np.stack(layer) for layer in zip(*(outputs for outputs, _ in traces), strict=True)]
        return Trace(layers, min((layer for _, layer in traces if layer is not None), default=None))

    def _session(self, runtime: Runtime) -> Session:
        if self._holding is None or self._holding[0] is not runtime:
            self._holding = None
            self._open.close()
            self._holding = runtime, self._open.enter_context(runtime.load(self._device))
        return self._holding[1]


def _response(session: Session, model: str, windows: Windows, fill: int) -> Response:
    batches = list(session.stream(model, windows, fill=fill))
    echoes = [batch.quantized for batch in batches if batch.quantized is not None]
    return Response(
        np.concatenate([batch.outputs for batch in batches]), np.concatenate(echoes) if echoes else None
    )
