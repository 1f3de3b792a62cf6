"""One model, in one input form, over one link."""

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hil.errors import RigError
from hil.link.watch import CoreStopped
from hil.runner.compare import Tally
from hil.runner.plan import Case, Plan
from hil.runner.results import Diagnosis, LayerCycles, Run, Traffic
from hil.runner.session import HarnessSession, Session
from hil.runner.users_calls import timed_calls

_PROFILE_WINDOWS = 1000
_MOST_CALL_CYCLES = 12  # a call, or two flash lines fetched at 5 wait states


def run_case(
    session: Session,
    plan: Plan,
    case: Case,
    progress: Callable[[int], None] = lambda done: None,
    failing: Callable[[Run], None] = lambda run: None,
) -> Run:
    """Trouble of either kind ends up in the Run, beside the windows that were done.

    `failing` gets the run so far at its first mismatch, which must outlive a process that is stopped.
    """
    run, tally = plan.blank_run(case), Tally(case.model)
    started, before = time.monotonic(), None
    try:
        progress(0)
        run = replace(run, conditions=session.conditions(case.link))
        before = session.traffic()
        for batch in session.stream(case.model.name, case.windows, case.link):
            was_sound = tally.is_sound
            tally.add(batch)
            if was_sound and not tally.is_sound:
                failing(tally.into(run))
            progress(tally.done)
    except CoreStopped as stop:
        diagnosis = Diagnosis(stop.kind, None, f"In window {stop.window}: {stop}")
        run = replace(run, diagnosis=diagnosis, stopped_window=stop.window)
    except RigError as error:
        run = replace(run, rig_error=str(error))
    after = session.traffic()
    before = before or after
    traffic = Traffic(
        probe_round_trips=after.probe_round_trips - before.probe_round_trips,
        wire_bytes=after.wire_bytes - before.wire_bytes,
        payload_bytes=tally.payload_bytes,
        retries=after.retries - before.retries,
    )
    return replace(tally.into(run), traffic=traffic, seconds=time.monotonic() - started)


def profiled(session: Session, case: Case, run: Run) -> Run:
    """The run with its layers' cycles. It keeps its verdict if they cannot be had, unless that was a pass."""
    if run.cycles is None or run.done < run.windows:
        return run
    try:
        return replace(run, layers=_profile(session, case, run))
    except CoreStopped as stop:
        return replace(run, diagnosis=Diagnosis(stop.kind, None, f"While its layers were timed: {stop}"))
    except RigError as error:
        return replace(run, rig_error=str(error))


def _profile(session: Session, case: Case, run: Run) -> tuple[LayerCycles, ...]:
    windows = case.model.int8_windows
    if not isinstance(session, HarnessSession) or run.cycles is None:
        return ()
    if case.model.graph is None or windows is None:
        return timed_calls(session, case.model.name, case.windows, run.cycles.median)
    cycles = session.layer_cycles(case.model.name, windows[:_PROFILE_WINDOWS])
    inference = run.cycles.median - (run.quantize_cycles.median if run.quantize_cycles else 0)
    medians = _with_calls(np.median(cycles, axis=0), inference)
    layers = session.firmware.models[case.model.name].layers
    weights = {
        op.index: sum(tensor.data.nbytes for tensor in op.inputs if tensor.data is not None)
        for op in case.model.graph.operators
    }
    rows = [
        LayerCycles(
            layer.op,
            layer.operator,
            layer.kernel,
            layer.macs,
            int(median),
            weights[layer.operator],
            layer.size,
        )
        for layer, median in zip(layers, medians, strict=True)
    ]
    if run.quantize_cycles:
        rows.insert(0, LayerCycles("QUANTIZE_INPUT", None, "float32", 0, run.quantize_cycles.median))
    return tuple(rows)


def _with_calls(alone: NDArray[np.float64], inference: int) -> NDArray[np.float64]:
    """Within an inference a layer is called from other code than when it is timed alone, which costs a few
    cycles more or less. Each layer takes an equal share of those. A larger difference is left to show."""
    share = (inference - alone.sum()) / max(len(alone), 1)
    return np.asarray(alone + np.trunc(np.clip(share, -_MOST_CALL_CYCLES, _MOST_CALL_CYCLES)))
