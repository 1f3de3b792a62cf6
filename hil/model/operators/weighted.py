"""What dense layers and convolutions share: weights, a bias, and one multiplier per channel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import fused_range, quantize_multipliers, real_multipliers
from hil.model.graph import CHANNEL_AXIS, Operator, Tensor
from hil.model.operators.unit import MAX_WIDE_SHIFT, Array, Struct, Value, require, require_operands

_SCHEMA_INT32 = 2


def weights_of(op: Operator) -> Array:
    weights = op.inputs[1]
    require_operands(op, op.source)
    require(weights.data is not None, "its weights are computed, not constant")
    require(weights.dtype == "int8", f"its weights are {weights.dtype}, not int8")
    require(weights.scales and not any(weights.zero_points), "its weights are not symmetric (zero point 0)")
    require(
        len(weights.scales) == 1 or weights.quantized_dimension == CHANNEL_AXIS[op.name],
        "its weights' scales do not run along the output channels",
    )
    return Array(weights.values, "HIL_WEIGHTS")


def bias_values(op: Operator) -> NDArray[Any]:
    """Zeros where there is no bias: some kernels read through a null pointer, and address 0 is readable."""
    channels = op.inputs[1].shape[CHANNEL_AXIS[op.name]]
    given = op.inputs[3 if op.name == "TRANSPOSE_CONV" else 2 :]
    if not given:
        is_narrow = op.output.dtype == "int8" or op.options.get("quantized_bias_type") == _SCHEMA_INT32
        return np.zeros(channels, np.int32 if is_narrow else np.int64)
    return checked_bias(given[0], ("int32",) if op.output.dtype == "int8" else ("int32", "int64")).reshape(
        channels
    )


def checked_bias(bias: Tensor, types: tuple[str, ...]) -> NDArray[Any]:
    require(
        bias.dtype in types and bias.data is not None,
        f"its bias is not a constant {' or '.join(types)} tensor",
    )
    return bias.values


def bias_fields(values: NDArray[Any]) -> dict[str, Value]:
    """As a hil_bias_t."""
    return {"wide" if values.dtype == np.int64 else "narrow": Array(values, "HIL_QUANTIZATION")}


def has_wide_sums(op: Operator) -> bool:
    return bool(bias_values(op).dtype == np.int64)


def bias_of(op: Operator) -> Array:
    return Array(bias_values(op), "HIL_QUANTIZATION")


def multipliers_of(op: Operator) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    multipliers, shifts = quantize_multipliers(real_multipliers(op))
    most = MAX_WIDE_SHIFT if has_wide_sums(op) else 30
    require(shifts.max() <= most, "its scales are so far apart that rescaling overflows")
    return multipliers, shifts


def per_channel_quantization(op: Operator) -> Struct:
    multipliers, shifts = multipliers_of(op)
    return Struct(
        "cmsis_nn_per_channel_quant_params",
        {
            "multiplier": Array(multipliers, "HIL_QUANTIZATION", writable_pointer=True),
            "shift": Array(shifts, "HIL_QUANTIZATION", writable_pointer=True),
        },
    )


def offsets_and_range(op: Operator) -> dict[str, Value]:
    low, high = fused_range(op)
    return {
        "input_offset": -op.source.zero_point,
        "output_offset": op.output.zero_point,
        "activation": {"min": low, "max": high},
    }
