"""Per-channel scales are used as one, or on the wrong axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.diagnose.arithmetic import WEIGHTED, Slip
from hil.diagnose.cause import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import Explanation, explain, replay_proof
from hil.diagnose.fitting import borrowed_scales, can_be_fitted, common_scale
from hil.model.graph import Operator

_PAIRS_SHOWN = 4


def _has_channel_scales(op: Operator) -> bool:
    return op.name in WEIGHTED and len(set(op.inputs[1].scales)) > 1


def _slips(op: Operator) -> dict[str, Slip]:
    if not _has_channel_scales(op):
        return {}
    scales = np.array(op.inputs[1].scales)
    channel = np.arange(len(scales))
    position = np.arange(op.output.size // len(scales))[:, np.newaxis]
    chosen: dict[str, NDArray[Any]] = {
        "The first channel's scale is used for all.": np.array(0),
        "The last channel's scale is used for all.": np.array(-1),
        "The second channel's scale is used for all.": np.array(1),
        "The largest scale is used for all channels.": np.array(scales.argmax()),
        "The smallest scale is used for all channels.": np.array(scales.argmin()),
        "The channels' scales are taken in reverse order.": channel[::-1],
        "Each channel gets the scale of the next.": np.roll(channel, -1),
        "Each channel gets the scale of the one before.": np.roll(channel, 1),
        "Scales are taken by position instead of by channel.": position % len(scales),
        "Scales are applied as if channels came first.": (position * len(scales) + channel) // len(position),
    }
    if op.name != "FULLY_CONNECTED":
        width, depth = op.output.shape[2], op.source.shape[3]
        chosen["Scales are taken by row instead of by channel."] = position // width % len(scales)
        chosen["Scales are taken by column instead of by channel."] = position % width % len(scales)
        chosen["Scales are taken by input channel."] = channel * min(depth, len(scales)) // len(scales)
    slips = {words: Slip(multiplier_of=index, shift_of=index) for words, index in chosen.items()}
    slips["The first channel's multiplier is used for all."] = Slip(multiplier_of=np.array(0))
    slips["The first channel's shift is used for all."] = Slip(shift_of=np.array(0))
    return slips


def _fitted(evidence: Evidence) -> Explanation | None:
    first_mismatch = evidence.first_mismatch
    if (
        first_mismatch is None
        or not _has_channel_scales(first_mismatch.op)
        or not can_be_fitted(first_mismatch)
    ):
        return None
    proof = replay_proof(first_mismatch.actual, "the board's layer")
    for rounding in ("single", "double"):
        if real := common_scale(first_mismatch, rounding):
            return Explanation(
                f"One multiplier, about {real:.4g}, is used for all.", first_mismatch.op.index, proof
            )
        if borrowed := borrowed_scales(first_mismatch, rounding):
            pairs = [f"{channel} that of {lender}" for channel, lender in borrowed.items()]
            listed = ", ".join(pairs[:_PAIRS_SHOWN]) + ".." * (len(pairs) > _PAIRS_SHOWN)
            return Explanation(
                f"Channels get the scales of others: {listed}.", first_mismatch.op.index, proof
            )
    return None


def prove(evidence: Evidence) -> Finding | None:
    found = explain(evidence, _slips) or _fitted(evidence)
    cure = (
        "give each output channel its own multiplier and shift, or convert the model with one scale a tensor"
    )
    return Finding(found.words, found.proof, cure, found.layer) if found else None


CAUSE = Cause("channel-scale", 80, prove)
