"""The user's code declares uint8_t, and keeps the model's int8 bytes in it as they are."""

from dataclasses import replace

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.runtime.encoding import UINT8
from hil.runtime.user_elf import UserElf


def prove(evidence: Evidence) -> Finding | None:
    runtime = evidence.runtime
    if not isinstance(runtime, UserElf) or evidence.spec.forms or runtime.call.form != "int8":
        return None
    if UINT8 not in (runtime.call.window.dtype, runtime.call.outputs.dtype):
        return None
    rows = evidence.suspects
    again = evidence.experiments.rebuilt(
        evidence.model.name, evidence.sent[rows], replace(evidence.spec, forms=("int8",))
    )
    if not np.array_equal(again.outputs, evidence.stored[rows]):
        return None
    return Finding(
        "The function declares uint8_t, but does not convert between that and the model's int8.",
        f"given the int8 bytes as they are, it is exact in the {len(rows)} windows tried",
        "if its data really are uint8, as from a camera, subtract 128 from inputs and add it to outputs. "
        "If uint8_t only means bytes, pass --input int8",
    )


CAUSE = Cause("input-layout", 35, prove)
