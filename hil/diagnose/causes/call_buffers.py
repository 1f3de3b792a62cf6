"""A call of the dense kernel is laid out so that no kernel could give the right output."""

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.dense_calls import DENSE_KERNEL
from hil.diagnose.evidence import Evidence


def prove(evidence: Evidence) -> Finding | None:
    wrong = evidence.first_wrong_call
    if wrong is None or wrong.call.follows_from_its_arguments():
        return None
    call, layer = wrong.call, wrong.op.index
    if call.writes_over_input:
        what = "an output that overlaps its input"
        cure = f"give the output a buffer of its own, of {len(call.output):,} bytes"
    # A replacement may ignore that argument.
    elif evidence.image and DENSE_KERNEL not in evidence.image.replaced and call.batches < 1:
        what = f"{call.batches} as the batch size, so it writes no output"
        cure = "set n of the input's dimensions to 1"
    else:
        return None
    proof = "the arguments were read at the call, which is the first with a wrong output"
    return Finding(f"The call for layer {layer} gets {what}.", proof, cure, layer)


CAUSE = Cause("arguments", 28, prove)
