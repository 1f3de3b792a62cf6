"""A model's state does not last from one window to the next."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing
from hil.diagnose.fault_models import is_varied
from hil.model.graph import Operator
from hil.model.levels import Levels
from hil.model.operators.stateful import LSTM

_MOST_WINDOWS = 16  # each takes an interpreter of its own
_CURE = (
    "keep the interpreter and its state from one call to the next: do not make it again, reset it, or "
    "clear its arena"
)
_LSTM_CURE = (
    ". Under TFLM, CMSIS-NN's LSTM kernel starts from zero each time: build TFLM's reference kernel instead"
)


def prove(evidence: Evidence) -> Finding | None:
    if not evidence.has_state:
        return None
    if evidence.board_matches_reference:
        return _in_stored_outputs(evidence)
    return _in_one_layer(evidence) if evidence.layers else _in_board_outputs(evidence)


def _in_stored_outputs(evidence: Evidence) -> Finding | None:
    if not (count := _windows_as_if_alone(evidence, evidence.stored)):
        return None
    return Finding(
        "The stored outputs were made with the state dropped between windows. The board keeps it.",
        f"a new interpreter for each window gives the stored outputs, in all {count} windows tried",
        "record with one interpreter, and do not reset it between windows; `hil record` does that",
    )


def _in_board_outputs(evidence: Evidence) -> Finding | None:
    if not (count := _windows_as_if_alone(evidence, evidence.actual)):
        return None
    graph = evidence.reference.network.graph
    first = _first_to_need_state(evidence)
    return Finding(
        "The code drops the model's state between calls, so each window runs as if it were the first.",
        f"a new interpreter for each window gives the board's outputs, in all {count} windows tried",
        _CURE + _LSTM_CURE if any(op.name == LSTM for op in graph.operators) else _CURE,
        first.index if first else None,
    )


def _in_one_layer(evidence: Evidence) -> Finding | None:
    """Tests the state of one SVDF or LSTM layer, whose kernel keeps it. Other layers may keep theirs."""
    mismatch, interpreter = evidence.first_mismatch, evidence.reference.interpreter
    if mismatch is None or interpreter is None or mismatch.op.name not in ("SVDF", LSTM):
        return None
    network = evidence.reference.network
    for row, actual in enumerate(mismatch.actual):
        operands = [values[row : row + 1] for values in mismatch.inputs]
        if not np.array_equal(network.run_alone(mismatch.op, operands, interpreter[1])[0], actual):
            return None
    if not is_varied(mismatch.actual):
        return None
    return Finding(
        f"Layer {mismatch.op.index} drops its state between calls, so it runs each window as the first.",
        f"reset before each window, that layer gives the board's {mismatch.actual.nbytes:,} bytes",
        f"make {mismatch.layer.kernel} read the state that it is given and write it back, and never clear it",
        mismatch.op.index,
    )


def _windows_as_if_alone(evidence: Evidence, seen: Levels) -> int:
    """How many windows were tried, if each has the outputs that it would have as the first. Otherwise 0."""
    wrong = differing(seen, evidence.expected)
    if not len(wrong):
        return 0
    rows = np.arange(wrong[0], len(seen))[:_MOST_WINDOWS]
    for row in rows:
        if not np.array_equal(evidence.reference.outputs(evidence.inputs[row : row + 1])[0], seen[row]):
            return 0
    # A constant proves nothing: a model may give one without its state, and so does code that never runs it.
    return len(rows) if is_varied(seen) else 0


def _first_to_need_state(evidence: Evidence) -> Operator | None:
    """The first operator whose output changes when the first wrong window is run alone."""
    row = evidence.traced[0]
    alone, right = evidence.reference.trace(evidence.inputs[row : row + 1]), evidence.expected_trace
    traced = (op for op in evidence.reference.network.graph.operators if op.output.index in alone)
    return next((op for op in traced if (alone[op.output.index] != right[op.output.index][0]).any()), None)


CAUSE = Cause("state-dropped", 22, prove)
