"""The user's code declares uint8_t, and means the other of two things by it: levels plus 128, or bytes."""

from dataclasses import replace

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.runtime.user_elf import UserElf


def prove(evidence: Evidence) -> Finding | None:
    runtime, spec, rows = evidence.runtime, evidence.spec, evidence.suspects
    if not (
        isinstance(runtime, UserElf) and runtime.call.has_ambiguous_bytes and runtime.call.form == "int8"
    ):
        return None
    other = replace(spec, forms=() if spec.forms else ("int8",))
    sent, wanted = evidence.rows_to_run(rows)
    again = evidence.experiments.rebuilt(evidence.model.name, evidence.sent[sent], other).select(wanted)
    if not np.array_equal(again.outputs, evidence.stored[rows]):
        return None
    if spec.forms:
        return Finding(
            "The function converts between uint8 and int8, and --input int8 gives it the bytes as they are.",
            f"given each level plus 128, it is exact in the {len(rows)} windows tried",
            "leave --input out",
        )
    return Finding(
        "The function declares uint8_t, but does not convert between that and the model's int8.",
        f"given the int8 bytes as they are, it is exact in the {len(rows)} windows tried",
        "if its data really are uint8, as from a camera, subtract 128 from inputs and add it to outputs. "
        "If uint8_t only means bytes, pass --input int8",
    )


CAUSE = Cause("input-layout", 35, prove)
