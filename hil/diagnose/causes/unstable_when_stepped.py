"""A window repeats while it is run the same way, and changes when the layers are run one at a time."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing


def prove(evidence: Evidence) -> Finding | None:
    if evidence.has_state or not evidence.layers or evidence.board_matches_reference or evidence.misquantized:
        return None
    tensor_offsets = [
        evidence.tensor_offsets[tensor.index] for tensor in evidence.reference.network.graph.outputs
    ]
    stepped = np.hstack([evidence.trace.layers[location.written_at] for location in tensor_offsets])
    changed = differing(stepped, evidence.actual[evidence.traced])
    if not len(changed):
        return None
    window = evidence.numbers[evidence.traced[changed[0]]]
    return Finding(
        "The same window gives different outputs.",
        f"window {window} gives other outputs layer by layer than in one call",
        "look for an uninitialized or static variable in the kernels, or for a read of a timer",
        evidence.first_mismatch.op.index if evidence.first_mismatch else None,
    )


CAUSE = Cause("unstable", 88, prove)
