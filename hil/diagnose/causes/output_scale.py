"""The user's code returns real values that are not on the levels of the model's outputs."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence

_FIT_STEPS = 0.01
_LEAST_LEVELS = 3  # a line goes through any two


def prove(evidence: Evidence) -> Finding | None:
    mismatches, graph = evidence.run.mismatches, evidence.model.graph
    expected = np.array([each.expected for each in mismatches], float).ravel()
    actual = np.array([each.actual for each in mismatches], float).ravel()
    between = np.flatnonzero(np.isfinite(actual) & (actual != np.rint(actual)))
    if graph is None or not len(between):
        return None
    output, (row, position) = graph.outputs[0], divmod(int(between[0]), graph.output_size)
    what = "The function's outputs are not on the levels of the model's outputs."
    proof = f"output {position} of window {mismatches[row].window} stands for level {actual[between[0]]:g}"
    if np.isfinite(actual).all() and len(set(expected)) >= _LEAST_LEVELS and len(graph.outputs) == 1:
        slope, shift = np.polyfit(expected, actual, 1)
        if slope > 0 and np.abs(slope * expected + shift - actual).max() < _FIT_STEPS:
            zero_point = (output.zero_point - shift) / slope
            proof += f". The right levels give them with scale {slope * output.scale:.6g} "
            proof += f"and zero point {zero_point:.2f}"
    cure = (
        f"return (level - {output.zero_point}) * {output.scale:.9g}f, with all its digits. "
        "If the code does more after the model, test a function that does not, or use --read"
    )
    return Finding(what, proof, cure.replace("- -", "+ "))


CAUSE = Cause("output-scale", 15, prove)
