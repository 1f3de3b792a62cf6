"""SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION along the last axis, in the references' fixed point."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import quantize_multiplier, round_away
from hil.model.fixed_point import input_radius
from hil.model.graph import Operator
from hil.model.levels import COMPUTED_TYPES, level_range, to_levels
from hil.model.operators.unit import (
    Array,
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    require,
    require_levels,
    require_operands,
    rescaling,
    same_shape,
)

_INTEGER_BITS = 5  # of a value's scaled distance from the largest in its row
_INT16_EXP_RANGE = 10  # int16 SOFTMAX takes exp(x) for x down to minus this
_TABLE_STEPS = 512
_MAX_NORMALIZED = 2**15  # values whose squares are sure to fit a 32-bit sum


def _require_output(op: Operator, levels_per_unit: int, zero_point: int) -> None:
    require(
        op.output.zero_point == zero_point and abs(op.output.scale * levels_per_unit - 1) < 0.001,
        f"its output must have scale 1/{levels_per_unit} and zero point {zero_point}",
    )


def _rows(op: Operator) -> dict[str, Value]:
    size = op.source.shape[-1]
    return {"input": op.source, "rows": op.source.size // size, "row_size": size}


def _to_fixed_point(op: Operator, beta: float) -> tuple[int, int, int]:
    """The multiplier and shift of an int8 distance, and the least distance that they do not overflow."""
    require_levels(op.source, ("int8",))
    real = min(beta * op.source.scale * 2 ** (31 - _INTEGER_BITS), 2**31 - 1)
    require(real > 1, "its beta times its input scale is too small")
    multiplier, shift = quantize_multiplier(real)
    return multiplier, shift, -input_radius(_INTEGER_BITS, shift)


def _softmax(op: Operator, target: KernelTarget) -> list[Call]:
    if op.source.dtype == "int16":
        return [_softmax_of_int16(op)]
    lowest, _ = level_range(op.output.dtype)
    _require_output(op, -2 * lowest, lowest)
    scaling = zip(
        ("multiplier", "shift", "least_difference"), _to_fixed_point(op, op.options["beta"]), strict=True
    )
    function = "arm_softmax_s8" if op.output.dtype == "int8" else "arm_softmax_s8_s16"
    return [Call(function, {**_rows(op), **dict(scaling), "output": op.output})]


def _softmax_of_int16(op: Operator) -> Call:
    require_operands(op, op.source)
    _require_output(op, 2**15, 0)
    multiplier, shift = rescaling(op.source.scale * op.options["beta"] / (_INT16_EXP_RANGE / 65535))
    tables = Struct("cmsis_nn_softmax_lut_s16", _int16_tables())
    scaling: dict[str, Value] = {"multiplier": multiplier, "shift": shift, "tables": tables}
    return Call("arm_softmax_s16", {**_rows(op), **scaling, "output": op.output})


@cache
def _int16_tables() -> dict[str, Value]:
    return {
        "exp_lut": _table(lambda x: np.exp(x.astype(np.float64)).astype(np.float32), -_INT16_EXP_RANGE, 0),
        "one_by_one_lut": _table(lambda x: 1 / (1 + x), 0, 1),
    }


def _table(function: Callable[[NDArray[Any]], Any], low: int, high: int) -> Array:
    """A function in Q0.15, for linear interpolation. As in the references, every step is float32.

    Each entry is moved by half of the error that interpolation makes midway to the next.
    """
    step = np.float32((high - low) / _TABLE_STEPS)
    points = np.float32(low) + np.arange(_TABLE_STEPS + 1, dtype=np.float32) * step
    exact, midway = (function(x) * np.float32(2**15) for x in (points, points[:-1] + step / 2))
    entries = round_away(exact)
    interpolated = round_away((exact[1:] + entries[:-1].astype(np.float32)) / 2)
    entries[:-1] -= round_away((interpolated - round_away(midway)) / 2)
    return Array(to_levels(entries, "int16"), "HIL_QUANTIZATION")


def _log_softmax(op: Operator, target: KernelTarget) -> list[Call]:
    _require_output(op, 16, 127)
    multiplier, shift, least_difference = _to_fixed_point(op, 1.0)
    fields: dict[str, Value] = {
        "to_fixed_point": (multiplier, shift),
        "to_levels": quantize_multiplier(2 ** (31 - shift) / multiplier),
        "least_difference": least_difference,
    }
    params = Struct("hil_log_softmax_params_t", fields)
    return [Call("hil_log_softmax", {"params": params, **_rows(op), "output": op.output})]


def _l2_normalization(op: Operator, target: KernelTarget) -> list[Call]:
    require_operands(op, op.source)
    _require_output(op, 128, 0)
    require(op.options.get("fused_activation_function", "NONE") == "NONE", "it has a fused activation")
    require(op.source.shape[-1] <= _MAX_NORMALIZED, f"its rows have over {_MAX_NORMALIZED:,} values")
    return [Call("hil_l2_normalize", {"offset": -op.source.zero_point, **_rows(op), "output": op.output})]


UNITS = {
    "SOFTMAX": Unit(same_shape, _softmax, COMPUTED_TYPES),
    "LOG_SOFTMAX": Unit(same_shape, _log_softmax),
    "L2_NORMALIZATION": Unit(same_shape, _l2_normalization),
}
