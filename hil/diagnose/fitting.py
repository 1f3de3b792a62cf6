"""Working out from a layer's bytes which scales it used, where no listed slip gives them."""

import numpy as np

from hil.diagnose.evidence import FirstMismatch
from hil.model import replay
from hil.model.arithmetic import fused_range, real_multipliers

_LEAST_WRONG_BYTES = 16
_HALVINGS = 40


def can_be_fitted(first_mismatch: FirstMismatch) -> bool:
    """Clamped bytes, few bytes and errors of 1 all fit some scale by chance."""
    low, high = fused_range(first_mismatch.op)
    errors = np.abs(first_mismatch.actual.astype(int) - first_mismatch.expected)
    return bool(
        ((errors > 1) & (first_mismatch.actual > low) & (first_mismatch.actual < high)).sum()
        >= _LEAST_WRONG_BYTES
    )


def borrowed_scales(first_mismatch: FirstMismatch, rounding: replay.Rounding) -> dict[int, int] | None:
    """For each wrong channel, another whose scale gives its bytes."""
    sums = replay.accumulate(first_mismatch.op, first_mismatch.inputs[0])
    actual = first_mismatch.actual.reshape(sums.shape)
    wrong = (actual != first_mismatch.expected.reshape(sums.shape)).any(axis=(0, 1))
    lenders = np.full(len(wrong), -1)
    for lender, real in enumerate(real_multipliers(first_mismatch.op)):
        fits = (replay.requantize(first_mismatch.op, sums, rounding, real).reshape(sums.shape) == actual).all(
            axis=(0, 1)
        )
        lenders[fits & (lenders < 0)] = lender
    if (lenders[wrong] < 0).any():
        return None
    return {int(channel): int(lenders[channel]) for channel in np.flatnonzero(wrong)}


def common_scale(first_mismatch: FirstMismatch, rounding: replay.Rounding) -> float | None:
    """One multiplier that gives every channel's bytes. Results grow with it, so it is found by halving."""
    sums, reals = (
        replay.accumulate(first_mismatch.op, first_mismatch.inputs[0]),
        real_multipliers(first_mismatch.op),
    )
    low, high = reals.min() / 2, reals.max() * 2
    for _ in range(_HALVINGS):
        real = (low + high) / 2
        errors = (
            replay.requantize(first_mismatch.op, sums, rounding, real).astype(int) - first_mismatch.actual
        )
        if not errors.any():
            return float(real)
        excess = errors * np.sign(sums).reshape(errors.shape)
        if (excess > 0).any() == (excess < 0).any():
            return None
        low, high = (low, real) if (excess > 0).any() else (real, high)
    return None
