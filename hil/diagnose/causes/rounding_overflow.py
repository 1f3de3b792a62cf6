"""A known bug of CMSIS-NN up to 7.0.0: single rounding overflows on results of 2^30 or more."""

from hil.diagnose.arithmetic import FaultModel
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import explain

_WHAT = (
    "Single rounding overflows in arm_nn_requantize on a result of 2^30 or more. "
    "This is a known bug of CMSIS-NN up to 7.0.0."
)


def prove(evidence: Evidence) -> Finding | None:
    found = explain(evidence, lambda op: {_WHAT: FaultModel(overflows=True)}, may_be_constant=True)
    cure = "use a CMSIS-NN with Arm's commit ece5a38a, which widens that function's result to 64 bits"
    return Finding(found.words, found.proof, cure, found.layer) if found else None


CAUSE = Cause("kernel", 65, prove)
