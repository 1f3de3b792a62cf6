"""Code that has no layers to read uses a layer's weights or biases in the wrong way."""

from hil.diagnose.arithmetic import WEIGHTED, FaultModel
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import explain
from hil.model.graph import Operator


def _fault_models(op: Operator) -> dict[str, FaultModel]:
    faults = {}
    if op.name in WEIGHTED:
        faults["The biases are missing."] = FaultModel(no_bias=True)
    if op.name == "FULLY_CONNECTED":
        for way, words in (("stored", "have one row per input, as in Keras"), ("read", "are read by column")):
            faults[f"The weights are transposed: they {words}."] = FaultModel(transposed=way)
    return faults


def prove(evidence: Evidence) -> Finding | None:
    # With layers, hil laid out the weights itself, so the kernel is at fault, and that cause names it.
    found = None if evidence.layers else explain(evidence, _fault_models)
    cure = "use the weights and biases as the .tflite file holds them, with one row of weights per output"
    return Finding(found.words, found.proof, cure, found.layer) if found else None


CAUSE = Cause("weights", 82, prove)
