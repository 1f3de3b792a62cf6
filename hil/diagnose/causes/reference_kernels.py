"""The stored outputs came from faster kernels than the reference ones."""

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.suite.interpreters import Engine, run_interpreter

_FASTER: dict[Engine, str] = {
    "litert-xnnpack": "XNNPACK, which Interpreter(...) uses by default",
    "litert-optimized": "the desktop's optimized kernels",
}


def prove(evidence: Evidence) -> Finding | None:
    tflite = evidence.model.tflite
    if tflite is None or not evidence.board_matches_reference:
        return None
    for engine, words in _FASTER.items():
        if np.array_equal(run_interpreter(tflite, evidence.inputs, engine), evidence.stored):
            return Finding(
                f"The stored outputs came from {words}.",
                f"in all {len(evidence.stored)} windows tried, that gives the stored outputs, and the board "
                f"gives those of {evidence.reference.name}",
                "record them with `hil record`, or in your own script pass "
                "experimental_op_resolver_type=OpResolverType.BUILTIN_REF",
            )
    return None


CAUSE = Cause("reference-kernels", 40, prove)
