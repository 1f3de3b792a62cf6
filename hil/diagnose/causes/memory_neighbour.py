"""A layer writes over a tensor that is still needed. That stays inside the arena, so no guard sees it."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing


def prove(evidence: Evidence) -> Finding | None:
    if not evidence.layers or evidence.board_matches_reference:
        return None
    if mismatch := evidence.first_mismatch:
        row, last = differing(mismatch.actual, mismatch.expected)[0], mismatch.position
        needed = [tensor for tensor in mismatch.op.inputs if tensor.in_arena]
        role = f"an input of layer {mismatch.op.index}, whose output is the first to differ"
    else:  # every layer's output was right when it was written
        row, last = 0, len(evidence.layers) - 1
        needed, role = list(evidence.reference.network.graph.outputs), "an output of the model"
    window = evidence.inputs[evidence.traced[row]]
    for tensor in needed:
        location, right = evidence.tensor_offsets[tensor.index], evidence.expected_trace[tensor.index][row]
        during = range(location.written_at + 1, last + 1)
        seen = evidence.stepping_at(evidence.traced[row]).watch(
            evidence.model.name, window, location.offset, tensor.nbytes, during
        )
        for position, values in zip(during, seen, strict=True):
            if len(changed := np.flatnonzero(values != right.view(np.int8))):
                layer = evidence.layers[position]
                span = f"bytes {changed[0]} to {changed[-1]}" if len(changed) > 1 else f"byte {changed[0]}"
                return Finding(
                    f"Layer {layer.operator} writes over tensor {tensor.index}, {role}.",
                    f"its {tensor.nbytes:,} bytes are right before the layer, and differ at {span} after it",
                    "check the bounds of its loops and of its scratch, and never write to an input",
                    layer.operator,
                )
    return None


CAUSE = Cause("memory", 85, prove)
