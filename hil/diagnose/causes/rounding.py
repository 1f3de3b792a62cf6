"""The kernels round once and the reference twice, or the reverse."""

from dataclasses import replace

import numpy as np

from hil.diagnose.arithmetic import Scheme, compute, is_replayable, rounding_of
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import first_changed, replay_proof
from hil.model.graph import Operator
from hil.runtime.harness import rounding_for
from hil.spec import RoundingChoice

_SCHEMES: tuple[Scheme, ...] = ("double", "single-in-dense", "single")


def prove(evidence: Evidence) -> Finding | None:
    if evidence.board_matches_reference:
        return None
    found = _by_layer(evidence) if evidence.layers else _by_outputs(evidence)
    if found is None:
        return None
    op, proof = found
    twice = rounding_of(op, evidence.reference.scheme) != "double"
    board, reference = ("twice", "once") if twice else ("once", "twice")
    what = f"The board rounds {board} when it rescales, and the reference rounds {reference}."
    if switch := _switch(evidence):
        cure = f"pass --rounding {switch}"
    else:
        cure = (
            f"build the kernel {'with' if twice else 'without'} CMSIS_NN_USE_SINGLE_ROUNDING and "
            "rescale through arm_nn_requantize"
        )
        other = "litert" if evidence.reference.scheme == "double" else "tflm"
        if evidence.model.tflite and evidence.spec.reference != other:
            cure += f", or record with --reference {other}"
    return Finding(what, proof, cure, op.index)


def _switch(evidence: Evidence) -> RoundingChoice | None:
    """The --rounding that follows the reference, if this build did not."""
    suite, scheme = evidence.experiments.plan.suite, evidence.reference.scheme
    wanted = "single-in-dense" if scheme == "desktop" or (scheme == "single" and evidence.header) else scheme
    if evidence.image is None or evidence.image.rounding == wanted:
        return None
    choice: RoundingChoice = "double" if wanted == "double" else "single"
    choice = "match" if rounding_for(suite.reference.interpreter, "match") == wanted else choice
    return None if choice == evidence.spec.rounding else choice


def _by_layer(evidence: Evidence) -> tuple[Operator, str] | None:
    mismatch = evidence.first_mismatch
    if mismatch is None:
        return None
    if is_replayable(mismatch.op):
        twice = rounding_of(mismatch.op, evidence.reference.scheme) == "double"
        for rounding in ("single", "float64") if twice else ("double",):
            if np.array_equal(compute(mismatch.op, mismatch.inputs, rounding), mismatch.actual):
                return mismatch.op, replay_proof(mismatch.actual, "the board's layer")
    elif (switch := _switch(evidence)) and evidence.cured_by(replace(evidence.spec, rounding=switch)):
        return mismatch.op, f"built again with --rounding {switch}, the board is exact"
    return None


def _by_outputs(evidence: Evidence) -> tuple[Operator, str] | None:
    for scheme in _SCHEMES:
        if np.array_equal(evidence.reference.network.outputs(evidence.inputs, scheme), evidence.actual):
            op = first_changed(evidence, scheme)
            return (op, replay_proof(evidence.actual, "the board's outputs")) if op else None
    return None


CAUSE = Cause("rounding", 60, prove)
