"""The output channels of a layer with weights, as the assembly kernels compute them.

They keep 256 times each sum, and rescale it as (sum * multiplier >> 32) + addend >> shift. Nested floor
divisions are one floor division, so the addend can hold both rounding terms and the zero point.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import Integers, fused_range, round_once, round_twice
from hil.model.graph import CHANNEL_AXIS, Operator
from hil.model.operators import weighted
from hil.model.operators.unit import Array, KernelTarget, Value

SUM_SCALE = 256
_EXTRA_BITS = 7  # by which the product's upper word is finer than the reference's first rounding
_SIGN_SHIFT = 8  # drops the correction of a negative tie, and keeps the -1 of a negative product
_INT32_LIMIT = 2**31


@dataclass(frozen=True)
class Pairs:
    """Channels two by two. Every array is indexed by group and then by pair."""

    channels: Integers  # the indices of A and B
    words: Integers  # for each step, 256 a + b in each half
    bias: Integers  # of 256 A + B, and of B
    rescaling: Integers  # of A and B, with the channel's index above the shift's low byte


@dataclass(frozen=True)
class Channels:
    """One row or entry for each channel. One whose output is constant has no weights and no multiplier."""

    weights: Integers
    bias: Integers  # with the input's zero point folded in
    rescaling: Integers  # the multiplier, the addend and the shift
    varies: NDArray[np.bool_]
    negative_ties: bool
    activation: tuple[int, int]

    @classmethod
    def of(cls, op: Operator, target: KernelTarget) -> Self | None:
        """None if some input can take a sum or its rescaling out of the kernels' range."""
        weights = np.moveaxis(op.inputs[1].values.astype(np.int64), CHANNEL_AXIS[op.name], 0)
        weights = weights.reshape(len(weights), -1)
        bias = weighted.bias_values(op) - op.source.zero_point * weights.sum(axis=1)
        multiplier, left = (values.astype(np.int64) for values in weighted.multipliers_of(op))
        sums = _extreme_sums(weights, bias)
        if _reference_overflows(sums, multiplier, left):
            return None
        rounds_once, zero_point, activation = target.rounds_once(op), op.output.zero_point, fused_range(op)

        def levels(sums: Integers) -> Integers:
            rescaled = (round_once if rounds_once else round_twice)(sums, multiplier, left)
            return np.asarray(np.clip(rescaled + zero_point, *activation))

        lowest, highest = levels(sums)
        varies, rounds_twice, shift = lowest != highest, (left < 0) & (not rounds_once), _EXTRA_BITS - left
        if (shift[varies] < 1).any():
            return None
        addend = (zero_point << shift) + (1 << shift >> 1) + (rounds_twice << (_EXTRA_BITS - 1))
        rescaling = np.stack([multiplier, addend, shift], axis=1)

        # Training leaves some channels with a huge bias and a tiny scale. With two levels, a sign is enough.
        two_levels = highest - lowest == 1
        threshold = np.where(two_levels, _least_sum_for(highest, levels, sums), 0)
        rescaling[two_levels] = [1, 0, _SIGN_SHIFT]
        rescaling[two_levels, 1] = highest[two_levels] << _SIGN_SHIFT
        rescaling[~varies] = 0
        rescaling[~varies, 1] = lowest[~varies]
        sums, bias = (sums - threshold) * varies, (bias - threshold) * varies

        # The kernels correct negative ties in all of a layer's channels or in none.
        rounded = varies & ~two_levels
        negative_ties = bool((rounded & rounds_twice & (lowest < zero_point)).any())
        if negative_ties and (rounded & ~rounds_twice & (sums[0] < 0)).any():
            return None
        if _kernel_overflows(sums, rescaling):
            return None
        return cls(weights * varies[:, None], bias, rescaling, varies, negative_ties, activation)

    @property
    def computed(self) -> Integers:
        """The indices of the channels that a kernel has to compute; at least one."""
        return np.flatnonzero(self.varies) if self.varies.any() else np.zeros(1, np.int64)

    def pairs(self, steps: Integers, pairs_in_group: int) -> Pairs | None:
        """Packs the computed channels. A row of `steps` names two inputs; -1 is none.

        None if a pair of weights does not fit 16 bits. That takes a -128, which the format rules out.
        """
        indices = self.computed
        indices = np.pad(indices, (0, -len(indices) % (2 * pairs_in_group)), "edge")
        indices = indices.reshape(-1, pairs_in_group, 2)
        weights = np.pad(self.weights, ((0, 0), (0, 1)))[indices][..., steps]
        both = SUM_SCALE * weights[:, :, 0] + weights[:, :, 1]  # by group, pair, step and half
        if both.min() < np.iinfo(np.int16).min:
            return None
        bias, rescaling = self.bias[indices], self.rescaling[indices]
        bias[..., 0] = SUM_SCALE * bias[..., 0] + bias[..., 1]
        rescaling[..., 2] |= indices << 8
        return Pairs(indices, both[..., 1] << 16 | both[..., 0] & 0xFFFF, bias, rescaling)

    def filters(self, *parts: Integers) -> dict[str, Value]:
        """A hil_filters_t without its count of steps. Each group has its share of every part, in turn."""
        packed = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1).astype(np.int32)
        constant = np.where(self.varies, 0, self.rescaling[:, 1]).astype(np.int8)
        return {
            "packed": Array(packed, "HIL_WEIGHTS"),
            "packed_bytes": packed.nbytes,
            "channels": len(self.varies),
            "negative_ties": int(self.negative_ties),
            "constant_outputs": None if self.varies.all() else Array(constant, "HIL_QUANTIZATION"),
            "activation": self.activation,
        }


def _extreme_sums(weights: Integers, bias: Integers) -> Integers:
    """Two rows: the least and the greatest sum of each channel, over all inputs."""
    products = np.stack([-128 * weights, 127 * weights])
    return np.asarray(bias + np.stack([products.min(axis=0), products.max(axis=0)]).sum(axis=2))


def _reference_overflows(sums: Integers, multiplier: Integers, left: Integers) -> bool:
    """Whether a step of either rounding can leave 32 bits."""
    if (np.abs(sums) >= _INT32_LIMIT >> np.maximum(left, 0)).any():
        return True
    return bool((np.abs(sums * multiplier) >> (30 - left) >= _INT32_LIMIT - 1).any())


def _kernel_overflows(sums: Integers, rescaling: Integers) -> bool:
    if (np.abs(sums * SUM_SCALE) >= _INT32_LIMIT).any():
        return True
    before_shift = (sums * SUM_SCALE * rescaling[:, 0] >> 32) + rescaling[:, 1]
    return bool((np.abs(before_shift) >= _INT32_LIMIT - (1 << _EXTRA_BITS)).any())


def _least_sum_for(level: Integers, levels: Callable[[Integers], Integers], sums: Integers) -> Integers:
    """By bisection, for each channel whose least sum gives less than `level` and whose greatest does not."""
    below, reached = sums
    while (reached - below > 1).any():
        middle = (below + reached) // 2
        enough = levels(middle) >= level
        below, reached = np.where(enough, below, middle), np.where(enough, middle, reached)
    return np.asarray(reached)
