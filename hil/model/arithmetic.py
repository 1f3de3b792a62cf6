"""TFLite's quantization arithmetic. A step that is float32 there is float32 here: bits depend on it."""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hil.model.graph import CHANNEL_AXIS, Operator, Tensor
from hil.model.levels import to_levels

Integers = NDArray[np.int64]

# Whose reference kernels to follow where they differ. "desktop" is LiteRT, and "tensorflow" the older copy of
# it in tensorflow-cpu.
Reference = Literal["desktop", "tensorflow", "tflm"]

INT8_MIN, INT8_MAX = -128, 127

ACTIVATION_BOUNDS = {
    "NONE": (-math.inf, math.inf),
    "RELU": (0.0, math.inf),
    "RELU6": (0.0, 6.0),
    "RELU_N1_TO_1": (-1.0, 1.0),
    "RELU_0_TO_1": (0.0, 1.0),
}


def round_away(real: ArrayLike) -> NDArray[np.float64]:
    """C's round(): to the nearest whole number, with ties away from zero."""
    fraction, whole = np.modf(np.asarray(real, np.float64))
    return np.asarray(whole + np.trunc(2 * fraction))


def saturate(levels: ArrayLike, low: int = INT8_MIN, high: int = INT8_MAX) -> NDArray[np.int8]:
    return np.asarray(np.clip(np.asarray(levels), low, high), np.int8)


def quantize_multiplier(real: float) -> tuple[int, int]:
    """A Q31 multiplier and a left shift whose product is nearest to `real`."""
    fraction, shift = math.frexp(real)
    multiplier = int(round_away(fraction * 2**31))
    if multiplier == 2**31:
        multiplier, shift = 2**30, shift + 1
    return (multiplier, shift) if shift >= -31 else (0, 0)


def quantize_multipliers(reals: Iterable[float]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    pairs = np.array([quantize_multiplier(real) for real in reals], np.int32)
    return pairs[:, 0], pairs[:, 1]


def real_multipliers(op: Operator) -> NDArray[np.float64]:
    """For each output channel of an operator with weights, what turns its accumulator into output levels."""
    source, weights = op.source, op.inputs[1]
    products = source.scale * np.array(weights.scales)
    return np.broadcast_to(products / op.output.scale, weights.shape[CHANNEL_AXIS[op.name]])


def scale_ratio(reference: Reference, output: Tensor, *factors: float) -> float:
    """The multiplier of MUL and the ReLUs. TensorFlow works it out in float32, the others in float64."""
    real = np.float32 if reference == "tensorflow" else np.float64
    return float(np.prod(np.array(factors, real)) / real(output.scale))


def activation_range(activation: str, output: Tensor) -> tuple[int, int]:
    """The levels to which an activation clamps its output."""
    steps = np.array(ACTIVATION_BOUNDS[activation], np.float32) / np.float32(output.scale)
    low, high = to_levels(round_away(np.nan_to_num(steps)) + output.zero_point, output.dtype)
    return int(low), int(high)


def fused_range(op: Operator) -> tuple[int, int]:
    return activation_range(op.options.get("fused_activation_function", "NONE"), op.output)


def doubling_high_multiply(a: ArrayLike, b: ArrayLike) -> Integers:
    """The Q31 product, with ties upward."""
    return np.asarray(
        np.minimum((np.asarray(a, np.int64) * np.asarray(b, np.int64) + 2**30) >> 31, 2**31 - 1)
    )


def rounding_shift(value: ArrayLike, right: ArrayLike) -> Integers:
    """Division by a power of two, with ties away from zero."""
    value, right = np.asarray(value, np.int64), np.asarray(right, np.int64)
    return np.asarray(np.sign(value) * ((np.abs(value) + ((1 << right) >> 1)) >> right))


def round_twice(value: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Integers:
    """Rescales as TFLM does, and CMSIS-NN by default."""
    shift = np.asarray(shift, np.int64)
    widened = (np.asarray(value, np.int64) << np.maximum(shift, 0)).astype(np.int32)
    return rounding_shift(doubling_high_multiply(widened, multiplier), np.maximum(-shift, 0))


def round_once(value: ArrayLike, multiplier: ArrayLike, shift: ArrayLike) -> Integers:
    """Rescales as CMSIS-NN does under CMSIS_NN_USE_SINGLE_ROUNDING: ties go upward."""
    product = np.asarray(value, np.int64) * np.asarray(multiplier, np.int64)
    return np.asarray(((product >> (30 - np.asarray(shift, np.int64))) + 1) >> 1)
