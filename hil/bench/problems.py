"""Seeded data for a shape, random and extreme, with the outputs that a right kernel gives for it."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.bench.one_operator import Constants, add_model, one_operator_model, pool_model
from hil.bench.options import DenseRounding
from hil.bench.shapes import Family, Shape, macs_of
from hil.model.arithmetic import INT8_MAX, INT8_MIN
from hil.model.graph import Operator
from hil.model.reader import read_graph
from hil.suite.interpreters import run_interpreter

# Small shapes get more random inputs.
_RANDOM_MACS = 30_000
_FEWEST_RANDOM, _MOST_RANDOM = 3, 30
# A wrong rounding shows in one output of thousands, so the host searches for inputs that show it.
_SEARCH_MACS = 20_000_000
_MOST_SEARCHED, _MOST_TELLING = 2000, 2
_EXTREMES = {
    "all -128": (INT8_MIN,),
    "all 127": (INT8_MAX,),
    "127 and -128 in turn": (INT8_MAX, INT8_MIN),
    "-128 and 127 in turn": (INT8_MIN, INT8_MAX),
}
_EXTREME_WEIGHTS = ((127,), (-127,), (127, -127))  # the format rules out -128
_POOLS = {"average-pool": "AVERAGE_POOL_2D", "max-pool": "MAX_POOL_2D"}
_RMS_LEVEL = 74  # of uniform int8 values
_OUTPUT_RMS, _OUTPUT_PEAK = 45, 95  # in levels


@dataclass(frozen=True, eq=False)
class Problem:
    """A row of `inputs` and of `expected` for each call. The random ones come first."""

    shape: Shape
    inputs: NDArray[Any]
    expected: NDArray[Any]
    op: Operator | None = None  # the layer, whose constants the kernel needs
    otherwise_rounded: NDArray[np.int8] | None = None  # what the other rounding gives

    @property
    def macs(self) -> int:
        return self.op.macs if self.op else macs_of(self.shape)

    @property
    def random_count(self) -> int:
        return len(self.inputs) - (len(_EXTREMES) if self.shape else 0)

    def describe_input(self, row: int) -> str:
        extreme = row - self.random_count
        return f"extreme input ({list(_EXTREMES)[extreme]})" if extreme >= 0 else f"random input {row}"


def custom_problem() -> Problem:
    """Returns the problem of a bench_ function, whose set-up code provides its own data."""
    return Problem((), np.zeros((_FEWEST_RANDOM, 1), np.int8), np.zeros((_FEWEST_RANDOM, 0), np.int8))


@functools.cache
def int8_problem(family: Family, shape: Shape, rounding: DenseRounding) -> Problem:
    if family == "dot":
        return _dot_problem(shape)
    if family == "dense":
        return _dense_problem(shape, rounding)
    if family == "add":
        return _interpreted(shape, add_model(*shape), _inputs(shape, 2 * shape[0], _random_count(shape)))
    height, width, channels, kernel, *filters = shape
    image, stride = (1, height, width, channels), 1 if family in ("conv", "depthwise") else 2
    inputs = _inputs(shape, math.prod(image), _random_count(shape))
    if family in _POOLS:
        return _interpreted(shape, pool_model(_POOLS[family], image, kernel, stride), inputs)
    if family == "conv":
        name, weights = "CONV_2D", (*filters, kernel, kernel, channels)
    else:
        name, weights = "DEPTHWISE_CONV_2D", (channels, kernel, kernel, 1)
    return _interpreted(shape, one_operator_model(name, image, _constants(shape, weights), stride), inputs)


@functools.cache
def float_problem(shape: Shape, rounding: DenseRounding) -> Problem:
    """The int8 layer in real numbers, summed in the order of the kernel and rounded at every step."""
    layer = int8_problem("dense", shape, rounding)
    assert layer.op
    inputs = layer.inputs * np.float32(layer.op.source.scale)
    weights, bias = real_constants(layer.op)
    sums = np.tile(bias, (len(inputs), 1))
    for values, factors in zip(inputs.T, weights.T, strict=True):
        sums += np.outer(values, factors)
    return Problem(shape, inputs, sums, layer.op)


def real_constants(op: Operator) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    weights, bias = ((tensor.values.T * tensor.scales).T.astype(np.float32) for tensor in op.inputs[1:])
    return weights, bias


def _dot_problem(shape: Shape) -> Problem:
    """The second vector begins on a word too. What lies between them is not zero, so that a kernel that
    reads too far is wrong."""
    (length,) = shape
    second = length + -length % 4
    inputs = _inputs(shape, 2 * second, _random_count(shape))
    a, b = (inputs[:, start : start + length].astype(np.int64) for start in (0, second))
    return Problem(shape, inputs, (a * b).sum(axis=1, keepdims=True).astype(np.int32))


def _dense_problem(shape: Shape, rounding: DenseRounding) -> Problem:
    """LiteRT's dense layer rounds once. The same layer as a 1x1 convolution rounds twice, as TFLM does."""
    depth, units = shape
    constants = _constants(shape, (units, depth))
    count = _random_count(shape)
    inputs = _inputs(shape, depth, count + min(_SEARCH_MACS // macs_of(shape), _MOST_SEARCHED))
    layer = _interpreted(shape, one_operator_model("FULLY_CONNECTED", (1, depth), constants), inputs)
    filters = replace(constants, weights=constants.weights.reshape(units, 1, 1, depth))
    as_convolution = one_operator_model("CONV_2D", (1, 1, 1, depth), filters)
    once, twice = layer.expected, _interpreted(shape, as_convolution, inputs).expected
    telling = count + np.flatnonzero((once != twice)[count : -len(_EXTREMES)].any(axis=1))[:_MOST_TELLING]
    rows = [*range(count), *telling, *range(-len(_EXTREMES), 0)]
    chosen, other = (once, twice) if rounding == "single" else (twice, once)
    return Problem(shape, inputs[rows], chosen[rows], layer.op, other[rows])


def _interpreted(shape: Shape, tflite: bytes, inputs: NDArray[np.int8]) -> Problem:
    (op,) = read_graph(tflite, f"The layer {list(shape)}").operators
    return Problem(shape, inputs, run_interpreter(tflite, inputs, "litert"), op)


def _random_count(shape: Shape) -> int:
    return min(max(_RANDOM_MACS // macs_of(shape), _FEWEST_RANDOM), _MOST_RANDOM)


def _inputs(shape: Shape, size: int, count: int) -> NDArray[np.int8]:
    random = np.random.default_rng(shape).integers(INT8_MIN, INT8_MAX + 1, (count, size), np.int8)
    return np.vstack(
        [random, *(np.resize(np.array(pattern, np.int8), size) for pattern in _EXTREMES.values())]
    )


def _constants(shape: Shape, weights_shape: Shape) -> Constants:
    """Up to half of the channels have extreme weights. Each channel's scale keeps its outputs off the bounds,
    where a wrong sum would not show."""
    random = np.random.default_rng([*shape, 1])
    channels, depth = weights_shape[0], math.prod(weights_shape[1:])
    input_zero_point, output_zero_point = (int(random.integers(3, 25)) * sign for sign in (-1, 1))
    weights = random.integers(-INT8_MAX, INT8_MAX + 1, (channels, depth))
    sums_a_level = np.maximum(np.linalg.norm(weights, axis=1), 1) * _RMS_LEVEL / _OUTPUT_RMS
    for channel, pattern in zip(range(1, channels, 2), _EXTREME_WEIGHTS, strict=False):
        weights[channel] = np.resize(pattern, depth)
        sums_a_level[channel] = depth * INT8_MAX * (INT8_MAX - input_zero_point) / _OUTPUT_PEAK
    return Constants(
        weights=weights.reshape(weights_shape).astype(np.int8),
        bias=(random.uniform(-15, 15, channels) * sums_a_level).astype(np.int32),
        multipliers=random.uniform(0.8, 1, channels) / sums_a_level,
        input_zero_point=input_zero_point,
        output_zero_point=output_zero_point,
    )
