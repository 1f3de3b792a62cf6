"""The same window gives different outputs."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing

_REPEATS = 3
_TRACES_A_BOARD_WINDOW = 2


def prove(evidence: Evidence) -> Finding | None:
    if evidence.has_state:  # then a window should give other outputs when it comes again
        return None
    # Each window repeated, and then all in turn, which catches state that is left by the window before.
    rows = np.concatenate([evidence.suspects.repeat(_REPEATS - 1), evidence.suspects])
    again = evidence.repeat(rows).outputs
    changed = differing(again, evidence.actual[rows])
    if not len(changed):
        return None
    row = rows[changed[0]]
    at = int(np.argmax(again[changed[0]] != evidence.actual[row]))
    cure = "look for a static or uninitialized variable in the kernels"
    if slower := evidence.untried_options().get("clock"):
        cure += f". If {slower} cures it, suspect the board's supply"
    return Finding(
        "The same window gives different outputs.",
        f"output {at} of window {evidence.numbers[row]} was {evidence.actual[row, at]} in the run, and "
        f"{again[changed[0], at]} when it was sent again",
        cure,
        _first_layer_caught(evidence),
    )


def _first_layer_caught(evidence: Evidence) -> int | None:
    """Finds the first unstable layer.

    An intermittent fault may miss any one trace, or hit only a later layer.
    """
    if not evidence.layers:
        return None
    windows = evidence.inputs[evidence.traced]
    more = (
        evidence.experiments.trace(evidence.model.name, windows)
        for _ in range(_TRACES_A_BOARD_WINDOW * evidence.board_windows)
    )
    caught: list[int] = []
    for trace in more:
        if mismatch := evidence.first_mismatch_in(trace):
            caught.append(mismatch.op.index)
        if len(caught) == _REPEATS or evidence.layers[0].operator in caught:
            break
    return min(caught) if caught else _layer_after_rewinding(evidence)


def _layer_after_rewinding(evidence: Evidence) -> int | None:
    """Finds the layer by repeating the run from a reset, where a rare but not random fault comes again."""
    first = evidence.traced[:1]
    evidence.experiments.rewind(evidence.case, int(evidence.numbers[first[0]]))
    mismatch = evidence.first_mismatch_in(
        evidence.experiments.trace(evidence.model.name, evidence.inputs[first])
    )
    return mismatch.op.index if mismatch else None


CAUSE = Cause("unstable", 20, prove)
