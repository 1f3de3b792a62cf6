"""An offset is missing, or has the wrong sign."""

import numpy as np

from hil.diagnose.arithmetic import WEIGHTED, FaultModel, is_replayable
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import Explanation, explain, is_varied
from hil.model.graph import Operator

_WAYS = {"is missing": 0, "has the wrong sign": -1, "is added twice": 2}


def _fault_models(op: Operator) -> dict[str, FaultModel]:
    faults = {}
    for way, sign in _WAYS.items():
        faults[f"The input offset {way}."] = FaultModel(input_signs=(sign, sign))
        if op.name not in WEIGHTED:
            faults[f"The offset of the first input {way}."] = FaultModel(input_signs=(sign, 1))
            faults[f"The offset of the second input {way}."] = FaultModel(input_signs=(1, sign))
        for follows, also in ((False, ""), (True, ", in the ReLU's floor too")):
            faults[f"The output offset {way}{also}."] = FaultModel(output_sign=sign, relu_follows=follows)
            faults[f"Each of the two offsets {way}{also}."] = FaultModel((sign, sign), sign, follows)
    if op.name in WEIGHTED:
        for sign, also in ((1, ""), (-1, ", and reversed")):
            words = f"The input offset is taken from the output's zero point{also}."
            faults[words] = FaultModel((sign, sign), input_zero_point=op.output.zero_point)
    if op.name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
        zero_point = op.source.zero_point
        faults["The border is padded with 0 instead of the input's zero point."] = FaultModel(padding=0)
        faults["The border is padded with minus the input's zero point."] = FaultModel(padding=-zero_point)
        for way, sign in _WAYS.items():
            faults[f"The input offset {way}, after padding."] = FaultModel((sign, sign), padding=zero_point)
    return faults


def _shifted_output(evidence: Evidence) -> Explanation | None:
    """Tests a shifted output, for operators that are not replayed, such as softmax.

    Clamped values are ignored.
    """
    mismatch = evidence.first_mismatch
    if mismatch is None or is_replayable(mismatch.op) or mismatch.op.output.dtype != "int8":
        return None
    free = (mismatch.expected > -128) & (mismatch.expected < 127)
    actual = mismatch.actual[free]
    if not free.any() or not is_varied(actual) or not mismatch.op.output.zero_point:
        return None
    for way, sign in _WAYS.items():
        shifted = mismatch.expected[free].astype(int) + (sign - 1) * mismatch.op.output.zero_point
        if any(np.array_equal(each, actual) for each in (shifted.clip(-128, 127), shifted.astype(np.int8))):
            proof = (
                f"that shift of the reference's output gives all {actual.size:,} bytes that it does not clamp"
            )
            return Explanation(f"The output offset {way}.", mismatch.op.index, proof)
    return None


def prove(evidence: Evidence) -> Finding | None:
    found = explain(evidence, _fault_models) or _shifted_output(evidence)
    cure = (
        "the input offset is minus the input's zero point, and the output offset is the output's zero point"
    )
    return Finding(found.words, found.proof, cure, found.layer) if found else None


CAUSE = Cause("zero-point", 70, prove)
