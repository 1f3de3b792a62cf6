"""Smooth functions. The desktop computes LOGISTIC and TANH in float32, and TFLM in fixed point."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model import fixed_point
from hil.model.arithmetic import (
    INT8_MAX,
    INT8_MIN,
    Integers,
    Reference,
    quantize_multiplier,
    round_away,
    round_twice,
    rounding_shift,
)
from hil.model.graph import Operator
from hil.model.operators.table import table_unit
from hil.model.operators.unit import Call, KernelTarget, Struct, Value, require, rescaling

Floats = NDArray[np.float32]

_RSQRT_BITS = 20
_POWER_OF_TWO_TOLERANCE = 1e-3  # in the exponent


def _libm(function: Callable[[Any], Any], real: NDArray[Any]) -> Floats:
    """Rounded from float64, since numpy's own float32 functions vary with the processor."""
    return np.asarray(function(real.astype(np.float64))).astype(np.float32)


def _in_float(op: Operator, steps: Integers, function: Callable[[Floats], Any]) -> NDArray[np.float64]:
    real = np.float32(op.source.scale) * steps.astype(np.float32)
    levels = np.nan_to_num(function(real) * (1 / np.float32(op.output.scale)))
    return round_away(levels) + op.output.zero_point


def _in_fixed_point(
    op: Operator, steps: Integers, function: Callable[[Integers], Integers], bits: int
) -> Integers:
    """`function` takes Q4.27 to Q0.31, of which the output keeps the top `bits`."""
    multiplier, shift = quantize_multiplier(op.source.scale * 2**27)
    require(0 <= shift < 63, "its input scale is out of range")
    radius = fixed_point.input_radius(4, shift)
    levels = rounding_shift(function(round_twice(steps, multiplier, shift)), 31 - bits) + op.output.zero_point
    return np.select([steps <= -radius, steps >= radius], [INT8_MIN, INT8_MAX], levels)


def _logistic(op: Operator, steps: Integers, reference: Reference) -> NDArray[Any]:
    if reference == "tflm":
        return _in_fixed_point(op, steps, fixed_point.logistic, 8)
    return _in_float(op, steps, lambda x: 1 / (1 + _libm(np.exp, -x)))


def _tanh(op: Operator, steps: Integers, reference: Reference) -> NDArray[Any]:
    if reference == "tflm":
        return _in_fixed_point(op, steps, fixed_point.tanh, 7)
    return _in_float(op, steps, lambda x: _libm(np.tanh, x))


def _interpolated(op: Operator, target: KernelTarget) -> Call:
    """LOGISTIC and TANH of int16, for firmware/kernels/sigmoid.h."""
    require(
        abs(math.log2(op.output.scale) + 15) < _POWER_OF_TWO_TOLERANCE, "its output must have scale 1/32768"
    )
    exponent = math.log2(op.source.scale) + 12
    whole_exponents = (0, 1) if op.name == "TANH" else (0,)
    if any(abs(exponent - whole) < _POWER_OF_TWO_TOLERANCE for whole in whole_exponents):
        multiplier, right_shift = 3.0 * 2 ** round(exponent), 0
    else:
        multiplier, right_shift = op.source.scale * 4096 * 3, 0
        while multiplier <= 32767 / 2 and right_shift <= 30:
            multiplier, right_shift = 2 * multiplier, right_shift + 1
    require(multiplier < 2**16 and right_shift <= 30, "its input scale is out of range")
    fields = {"multiplier": int(multiplier), "right_shift": right_shift}
    arguments: dict[str, Value] = {
        "scale": Struct("hil_sigmoid_scale_t", fields),
        "input": op.source,
        "output": op.output,
        "size": op.output.size,
    }
    return Call(f"hil_{op.name.lower()}_s16", arguments)


def _gelu(op: Operator, steps: Integers, reference: Reference) -> NDArray[Any]:
    def exact(x: Floats) -> Any:
        return 0.5 * x * _libm(np.vectorize(math.erfc), x * -math.sqrt(0.5))

    def approximate(x: Floats) -> Any:
        return 0.5 * x * (1 + _libm(np.tanh, math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))

    return _in_float(op, steps, approximate if op.options.get("approximate") else exact)


def _rsqrt(op: Operator, steps: Integers, reference: Reference) -> Integers:
    """An interpreter refuses negative values; here they give what zero gives."""
    real = np.float32 if reference == "tensorflow" else np.float64
    multiplier, shift = rescaling(1 / float(np.sqrt(real(op.source.scale)) * real(op.output.scale)))
    roots = [fixed_point.inverse_square_root(max(int(step), 1), _RSQRT_BITS) for step in steps]
    return np.where(
        steps > 0, round_twice(roots, multiplier, shift - _RSQRT_BITS) + op.output.zero_point, INT8_MAX
    )


UNITS = {
    "LOGISTIC": table_unit(_logistic, _interpolated),
    "TANH": table_unit(_tanh, _interpolated),
    "GELU": table_unit(_gelu),
    "RSQRT": table_unit(_rsqrt),
}
