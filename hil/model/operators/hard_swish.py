"""HARD_SWISH, x * relu6(x + 3) / 6, which both references compute in 16-bit fixed point."""

from typing import Any

import numpy as np

from hil.model.arithmetic import Integers, Reference, quantize_multiplier, rounding_shift
from hil.model.graph import Operator
from hil.model.operators.table import table_unit
from hil.model.operators.unit import require

Real = np.floating[Any]

_ONE = 2**15
_EXTRA_BITS = 7


def _int16(values: Integers) -> Integers:
    return np.clip(values, -_ONE, _ONE - 1)


def _q15(real: Real) -> tuple[int, int]:
    multiplier, shift = quantize_multiplier(float(real))
    return min((multiplier + _ONE) >> 16, _ONE - 1), shift


def _multiply(values: Integers, multiplier: int) -> Integers:
    return (values * multiplier + _ONE // 2) >> 15


def _gate(fine: Integers, fine_scale: Real) -> Integers:
    """From 0 at x = -3 to 1 at x = 3, in Q15."""
    multiplier, shift = _q15(fine_scale / (3 / _ONE))
    require(shift < 32, "its input scale is out of range")
    # All but one bit of the shift comes first, so that only the last can lose bits by saturating.
    if shift > 0:
        thirds = _int16(_multiply(_int16(fine << (shift - 1)), multiplier) << 1)
    else:
        thirds = rounding_shift(_multiply(fine, multiplier), -shift)
    return (thirds + _ONE) >> 1


def _curve(op: Operator, steps: Integers, reference: Reference) -> Integers:
    real = np.float64 if reference == "tflm" else np.float32
    fine, fine_scale = steps << _EXTRA_BITS, real(op.source.scale) / 2**_EXTRA_BITS
    multiplier, shift = _q15(fine_scale / real(op.output.scale))
    require(shift <= 0, "its output scale is over 128 times finer than its input's")
    product = _gate(fine, fine_scale) * _multiply(fine, multiplier)
    truncated = np.sign(product) * (np.abs(product) >> 15)
    return rounding_shift(truncated, -shift) + op.output.zero_point


UNITS = {"HARD_SWISH": table_unit(_curve)}
