"""The output depends on what was in memory beforehand."""

from collections.abc import Callable

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, FirstMismatch, differing
from hil.errors import FirmwareError, InputError
from hil.model.levels import Levels
from hil.runtime.session import DEFAULT_FILL
from hil.toolchain.cmsis_nn import PINNED_VERSION

_OTHER_FILLS = (0x00, 0x7F)


def prove(evidence: Evidence) -> Finding | None:
    if evidence.board_matches_reference:
        return None
    if mismatch := evidence.first_mismatch:
        subject, where = "The layer's output", "the arena, apart from the layer's inputs,"
        fill = _fill_that_matters(lambda fill: _alone(evidence, mismatch, fill))
    else:
        subject, where = "The output", "the arena" if evidence.layers else "the output buffer"
        fill = _fill_that_matters(lambda fill: evidence.repeat(evidence.suspects, fill=fill).outputs)
    if fill is None:
        return None
    what = f"{subject} depends on what was in memory beforehand."
    proof = f"filling {where} with 0x{fill:02X} instead of 0x{DEFAULT_FILL:02X} changes it, and it repeats"
    cure = "look for outputs never written, scratch not cleared, or reads past a tensor"
    if _tree_is_at_fault(evidence):
        return Finding(
            f"This CMSIS-NN tree is wrong. {what}",
            f"{proof}. Built again on CMSIS-NN {PINNED_VERSION}, the board is exact",
            f"compare the tree with Arm's release, and {cure}",
            evidence.first_wrong_layer,
            "kernel",
        )
    return Finding(what, proof, cure, evidence.first_wrong_layer)


def _tree_is_at_fault(evidence: Evidence) -> bool:
    pinned = evidence.with_pinned_tree()
    try:
        return pinned is not None and evidence.cured_by(pinned)
    except (FirmwareError, InputError):  # that build does not link or run, so it shows nothing
        return False


def _alone(evidence: Evidence, mismatch: FirstMismatch, fill: int) -> Levels:
    """Runs the layer alone. Within a whole inference, the layers before it overwrite the fill."""
    row = differing(mismatch.actual, mismatch.expected)[0]
    offsets = (
        evidence.tensor_offsets[tensor.index].offset for tensor in mismatch.op.inputs if tensor.in_arena
    )
    operands = {offset: values[row] for offset, values in zip(offsets, mismatch.inputs, strict=True)}
    session = evidence.stepping_at(evidence.traced[row])
    return session.layer_alone(evidence.model.name, mismatch.position, operands, fill)


def _fill_that_matters(output: Callable[[int], Levels]) -> int | None:
    """Finds a fill that changes the output.

    Each output must repeat, or code that keeps state would seem to read the fill.
    """
    usual = output(DEFAULT_FILL)
    for fill in _OTHER_FILLS:
        other = output(fill)
        if not np.array_equal(other, usual):
            repeats = np.array_equal(output(fill), other) and np.array_equal(output(DEFAULT_FILL), usual)
            return fill if repeats else None
    return None


CAUSE = Cause("memory", 30, prove)
