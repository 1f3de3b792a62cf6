"""What dense layers and convolutions share: weights, a bias, and one multiplier per channel."""

import numpy as np
from numpy.typing import NDArray

from hil.model.arithmetic import fused_range, quantize_multipliers, real_multipliers
from hil.model.graph import CHANNEL_AXIS, Operator
from hil.model.operators.unit import Array, Struct, Value, require, require_int8


def weights_of(op: Operator) -> Array:
    weights = op.inputs[1]
    require_int8(op.source)
    require(weights.data is not None, "its weights are computed, not constant")
    require(weights.dtype == "int8", f"its weights are {weights.dtype}, not int8")
    require(weights.scales and not any(weights.zero_points), "its weights are not symmetric (zero point 0)")
    require(
        len(weights.scales) == 1 or weights.quantized_dimension == CHANNEL_AXIS[op.name],
        "its weights' scales do not run along the output channels",
    )
    return Array(weights.values, "HIL_WEIGHTS")


def bias_values(op: Operator) -> NDArray[np.int32]:
    """Zeros where there is no bias: some kernels read through a null pointer, and address 0 is readable."""
    channels = op.inputs[1].shape[CHANNEL_AXIS[op.name]]
    given = op.inputs[3 if op.name == "TRANSPOSE_CONV" else 2 :]
    if not given:
        return np.zeros(channels, np.int32)
    require(
        given[0].dtype == "int32" and given[0].data is not None, "its bias is not a constant int32 tensor"
    )
    return given[0].values.reshape(channels)


def bias_of(op: Operator) -> Array:
    return Array(bias_values(op), "HIL_QUANTIZATION")


def multipliers_of(op: Operator) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    multipliers, shifts = quantize_multipliers(real_multipliers(op))
    require(shifts.max() <= 30, "its scales are so far apart that rescaling overflows")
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
