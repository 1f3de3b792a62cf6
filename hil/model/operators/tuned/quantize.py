"""The gains of hil_tuned_quantize.

Its estimate is within the margin of the float32 formula's value, wherever that is in range. In units of 2^-12
of a level: the product is cut short by less than 1, the mantissa's rounding adds 0.5 at most and the offset's
0.5, and the formula's four roundings come to 0.25.
"""

import numpy as np
from numpy.typing import NDArray

from hil.model.quantize import InputQuantizer

_FRACTION_BITS = 12
_MARGIN = 4
# A float is its bits under a leading one times 2^(exponent - 158).
_EXPONENT_BIAS = 127 + 31
_FARTHEST_OFFSET = 2**17  # levels; the estimate then fits 32 bits
_WIDEST_DIVISOR = 2.0**30  # and its inverse is the narrowest. Between them no step of the formula overflows


def gains_of(quantizer: InputQuantizer, values: slice) -> NDArray[np.int32] | None:
    """One row for each of these values of a window, until the rows repeat. None for extreme constants."""
    scale = quantizer.scale[values].astype(np.float64)
    mean = 0.0 if quantizer.mean is None else quantizer.mean[values]
    deviation = np.ones_like(scale) if quantizer.deviation is None else quantizer.deviation[values]
    divisors = np.array([scale, deviation], np.float64)
    if not ((divisors >= 1 / _WIDEST_DIVISOR) & (divisors <= _WIDEST_DIVISOR)).all():
        return None
    gain = 1 / (scale * deviation)
    offset = quantizer.zero_point[values] + 0.5 - mean * gain
    if not (np.abs(offset) < _FARTHEST_OFFSET).all():
        return None
    fraction, exponent = np.frexp(gain)
    columns = [
        np.minimum(np.rint(fraction * 2**32), 2**32 - 1),
        _EXPONENT_BIAS - _FRACTION_BITS - exponent,
        np.rint(offset * 2**_FRACTION_BITS) + _MARGIN,
    ]
    return _one_period(np.stack(columns, axis=1).astype(np.int64).astype(np.int32))


def _one_period(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    """An image is usually normalized by channel, and many inputs not at all."""
    periods = (period for period in range(1, len(rows) + 1) if len(rows) % period == 0)
    return next(rows[:period] for period in periods if (rows[period:] == rows[:-period]).all())
