"""Per-channel scales are used as one, or on the wrong axis."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.diagnose.arithmetic import WEIGHTED, FaultModel, is_replayable
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, FirstMismatch
from hil.diagnose.fault_models import Explanation, explain, replay_proof
from hil.model import replay
from hil.model.arithmetic import fused_range, real_multipliers
from hil.model.graph import Operator

_LEAST_WRONG_BYTES = 16
_HALVINGS = 40


def _can_be_fitted(mismatch: FirstMismatch) -> bool:
    """Whether a fit would prove anything.

    Clamped bytes, few bytes and errors of 1 fit some scale by chance.
    """
    low, high = fused_range(mismatch.op)
    errors = np.abs(mismatch.actual.astype(int) - mismatch.expected)
    return bool(
        ((errors > 1) & (mismatch.actual > low) & (mismatch.actual < high)).sum() >= _LEAST_WRONG_BYTES
    )


def _swapped_scales(mismatch: FirstMismatch, rounding: replay.Rounding) -> dict[int, int] | None:
    """For each wrong channel, another whose scale gives its bytes."""
    sums = replay.accumulate(mismatch.op, mismatch.inputs[0])
    actual = mismatch.actual.reshape(sums.shape)
    wrong = (actual != mismatch.expected.reshape(sums.shape)).any(axis=(0, 1))
    sources = np.full(len(wrong), -1)
    for source, real in enumerate(real_multipliers(mismatch.op)):
        fits = (replay.requantize(mismatch.op, sums, rounding, real).reshape(sums.shape) == actual).all(
            axis=(0, 1)
        )
        sources[fits & (sources < 0)] = source
    if (sources[wrong] < 0).any():
        return None
    return {int(channel): int(sources[channel]) for channel in np.flatnonzero(wrong)}


def _common_scale(mismatch: FirstMismatch, rounding: replay.Rounding) -> float | None:
    """One multiplier that gives every channel's bytes. Results grow with it, so it is found by bisection."""
    sums, reals = (
        replay.accumulate(mismatch.op, mismatch.inputs[0]),
        real_multipliers(mismatch.op),
    )
    low, high = reals.min() / 2, reals.max() * 2
    for _ in range(_HALVINGS):
        real = (low + high) / 2
        errors = replay.requantize(mismatch.op, sums, rounding, real).astype(int) - mismatch.actual
        if not errors.any():
            return float(real)
        excess = errors * np.sign(sums).reshape(errors.shape)
        if (excess > 0).any() == (excess < 0).any():
            return None
        low, high = (low, real) if (excess > 0).any() else (real, high)
    return None


_PAIRS_SHOWN = 4


def _has_channel_scales(op: Operator) -> bool:
    return op.name in WEIGHTED and is_replayable(op) and len(set(op.inputs[1].scales)) > 1


def _fault_models(op: Operator) -> dict[str, FaultModel]:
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
    faults = {words: FaultModel(multiplier_of=index, shift_of=index) for words, index in chosen.items()}
    faults["The first channel's multiplier is used for all."] = FaultModel(multiplier_of=np.array(0))
    faults["The first channel's shift is used for all."] = FaultModel(shift_of=np.array(0))
    return faults


def _fitted(evidence: Evidence) -> Explanation | None:
    mismatch = evidence.first_mismatch
    if mismatch is None or not _has_channel_scales(mismatch.op) or not _can_be_fitted(mismatch):
        return None
    proof = replay_proof(mismatch.actual, "the board's layer")
    for rounding in ("single", "double"):
        if real := _common_scale(mismatch, rounding):
            return Explanation(
                f"One multiplier, about {real:.4g}, is used for all.", mismatch.op.index, proof
            )
        if swapped := _swapped_scales(mismatch, rounding):
            pairs = [f"{channel} that of {source}" for channel, source in swapped.items()]
            listed = ", ".join(pairs[:_PAIRS_SHOWN]) + (".." if len(pairs) > _PAIRS_SHOWN else "")
            return Explanation(f"Channels get the scales of others: {listed}.", mismatch.op.index, proof)
    return None


def prove(evidence: Evidence) -> Finding | None:
    found = explain(evidence, _fault_models) or _fitted(evidence)
    cure = "give each output channel its own multiplier and shift, or convert with one scale per tensor"
    return Finding(found.words, found.proof, cure, found.layer) if found else None


CAUSE = Cause("channel-scale", 80, prove)
