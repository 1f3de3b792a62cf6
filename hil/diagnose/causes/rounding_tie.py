"""The desktop's dense layer, which is float64, and Q31 arithmetic differ on an exact half."""

import numpy as np

from hil.diagnose.arithmetic import compute, is_replayable
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import first_changed, replay_proof


def prove(evidence: Evidence) -> Finding | None:
    if evidence.board_matches_reference or evidence.reference.scheme != "desktop":
        return None
    if evidence.layers:
        mismatch = evidence.first_mismatch
        if mismatch is None or mismatch.op.name != "FULLY_CONNECTED" or not is_replayable(mismatch.op):
            return None
        op, replayed, actual = (
            mismatch.op,
            compute(mismatch.op, mismatch.inputs, "single"),
            mismatch.actual,
        )
    else:
        changed = first_changed(evidence, "single-in-dense")
        if changed is None:
            return None
        op, actual = changed, evidence.actual
        replayed = evidence.reference.network.outputs(evidence.inputs, "single-in-dense")
    if not np.array_equal(replayed, actual):
        return None
    cure = "avoid scales that are powers of two"
    if evidence.model.tflite and evidence.spec.reference != "tflm":
        cure = f"record with --reference tflm, whose dense layer is Q31 too, or {cure}"
    return Finding(
        "A sum is an exact half. The desktop's dense layer rounds it away from zero in float64, and "
        "Q31 rounds it up. No switch of CMSIS-NN matches that.",
        replay_proof(actual, "the board's layer" if evidence.layers else "the board's outputs"),
        cure,
        op.index,
    )


CAUSE = Cause("rounding-tie", 50, prove)
