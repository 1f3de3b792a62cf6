"""The operators with weights, replayed on the host, so that a diagnosis can try one wrong step at a time.

accumulators = accumulate(op, windows, input_offset=0)      # what if the offset were forgotten?
outputs = requantize(op, accumulators, "double")
"""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.model.arithmetic import (
    Integers,
    fused_range,
    quantize_multipliers,
    real_multipliers,
    round_away,
    round_once,
    round_twice,
    saturate,
)
from hil.model.graph import CHANNEL_AXIS, Graph, Operator
from hil.model.operators.convolution import window_of
from hil.model.operators.weighted import bias_values

REPLAYABLE = ("FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D")

# "float64" is the desktop's dense layer. It differs from "single" on negative exact halves.
Rounding = Literal["single", "double", "float64"]


def accumulate(op: Operator, inputs: ArrayLike, input_offset: int | None = None) -> Integers:
    """The sums with their bias, as [windows, positions, channels], from the input tensor of each window.

    `input_offset` is added to every input value. The right one is minus the input's zero point.
    """
    if op.name not in REPLAYABLE:
        raise ValueError(f"{op.name} cannot be replayed")
    offset = -op.source.zero_point if input_offset is None else input_offset
    steps = np.asarray(inputs, np.int64).reshape(-1, op.source.size) + offset
    weights = op.inputs[1].values.astype(np.int64)
    if op.name == "FULLY_CONNECTED":
        sums = steps.reshape(-1, weights.shape[1]) @ weights.T
    else:
        sums = _convolve(op, steps.reshape(-1, *op.source.shape[1:]), weights)
    channels = op.output.shape[-1]
    return np.asarray(sums.reshape(len(steps), op.output.size // channels, channels) + bias_values(op))


def requantize(
    op: Operator, accumulators: Integers, rounding: Rounding, multipliers: ArrayLike | None = None
) -> NDArray[np.int8]:
    """The output tensor of each window, flat. `multipliers` are real numbers: one, or one per channel."""
    reals = (
        real_multipliers(op) if multipliers is None else np.atleast_1d(np.asarray(multipliers, np.float64))
    )
    if rounding == "float64":
        steps = round_away(accumulators * reals).astype(np.int64)
    else:
        steps = (round_once if rounding == "single" else round_twice)(
            accumulators, *quantize_multipliers(reals)
        )
    return saturate(steps + op.output.zero_point, *fused_range(op)).reshape(len(steps), op.output.size)


def has_exact_halves(op: Operator) -> bool:
    """Whether a dense layer's result can fall exactly between two levels, as with power-of-two scales.

    The desktop rounds a negative half down and CMSIS-NN's single rounding rounds it up, so no build is exact.
    """
    if op.name != "FULLY_CONNECTED":
        return False
    ratios = (real.as_integer_ratio() for real in real_multipliers(op).tolist())
    reach = op.output.zero_point - fused_range(op)[0]  # how many levels below zero the output can go
    return any(denominator > 1 and numerator < 2 * reach for numerator, denominator in ratios)


def may_overflow(graph: Graph) -> bool:
    """Whether an input can take a result to 2^30 levels, where CMSIS-NN's single rounding overflows.

    A dead ReLU does it: no calibration window reaches its output, so the converter gives it a tiny scale.
    """
    for op in (op for op in graph.operators if op.name in CHANNEL_AXIS and op.output.dtype == "int8"):
        filters = np.moveaxis(op.inputs[1].values.astype(np.int16), CHANNEL_AXIS[op.name], 0)
        sums = 255.0 * np.abs(filters).reshape(len(filters), -1).sum(axis=1) + np.abs(1.0 * bias_values(op))
        if (sums * real_multipliers(op) >= 2**30 - 1).any():
            return True
    return False


def _convolve(op: Operator, images: Integers, weights: Integers) -> Integers:
    """A depthwise convolution is a grouped one with a group for each input channel."""
    if op.name == "DEPTHWISE_CONV_2D":
        weights = weights.transpose(3, 1, 2, 0)
    window, (filters, _, _, depth) = window_of(op), weights.shape
    groups = images.shape[3] // depth
    # One row and column of zeros stand for all that lies outside the image.
    padded = np.pad(images, ((0, 0), (0, 1), (0, 1), (0, 0)))
    sums = np.zeros((len(images), *window.output, groups, filters // groups), np.int64)

    def under(axis: int, tap: int) -> Integers:
        at = (
            np.arange(window.output[axis]) * window.stride[axis]
            - window.padding[axis]
            + tap * window.dilation[axis]
        )
        return np.where((at >= 0) & (at < images.shape[1 + axis]), at, -1)

    for y, x in np.ndindex(*window.kernel):
        pixels = padded[:, under(0, y)[:, None], under(1, x)].reshape(*sums.shape[:-1], depth)
        sums += np.einsum("nyxgd,gfd->nyxgf", pixels, weights[:, y, x].reshape(groups, -1, depth))
    return sums
