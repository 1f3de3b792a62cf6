"""FULLY_CONNECTED. Only its kernels may live in the files that get the dense rounding flag."""

import numpy as np

from hil.model.arithmetic import real_multipliers
from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators import weighted
from hil.model.operators.dense_smlad import smlad_call
from hil.model.operators.unit import (
    Array,
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    dims,
    require,
    rescale_struct,
    suffix,
)

PER_CHANNEL_KERNEL = "arm_fully_connected_per_channel_s8"


def _output_shape(op: Operator) -> Shape:
    source, (units, depth) = op.inputs[0], op.inputs[1].shape
    keep_axes = op.options.get("keep_num_dims", False)
    require(
        source.shape[-1] == depth if keep_axes else source.size % depth == 0,
        "its input does not fit its weights",
    )
    return (*source.shape[:-1], units) if keep_axes else (source.size // depth, units)


def _lower(op: Operator, target: KernelTarget) -> list[Call]:
    """The one place that chooses a dense kernel."""
    require(op.options.get("weights_format", 0) == 0, "its weights are shuffled")
    is_per_tensor = len(op.inputs[1].scales) == 1
    is_desktop = target.reference != "tflm"
    if op.output.dtype == "int16" and (is_desktop or not (is_per_tensor and weighted.has_wide_sums(op))):
        return [_own_int16_kernel(op, in_float64=is_desktop)]
    if op.output.dtype == "int8" and target.smlad:
        return [smlad_call(op)]
    per_tensor_kernel = f"arm_fully_connected_{suffix(op.output)}"
    if is_per_tensor:
        multipliers, shifts = weighted.multipliers_of(op)
        function, quantization = per_tensor_kernel, rescale_struct((int(multipliers[0]), int(shifts[0])))
    else:
        function, quantization = PER_CHANNEL_KERNEL, weighted.per_channel_quantization(op)
    call = Call(function, _arguments(op, quantization, target.context(op)))
    return [call.asking(f"{function}_get_buffer_size", "filter_dims")]


def _own_int16_kernel(op: Operator, *, in_float64: bool) -> Call:
    """CMSIS-NN's takes only one scale and only an int64 bias, and does not round as the desktop does."""
    units, depth = op.inputs[1].shape
    fields: dict[str, Value] = {
        "rows": op.source.size // depth,
        "inputs": depth,
        "outputs": units,
        "weights": weighted.weights_of(op),
        "bias": weighted.bias_fields(weighted.bias_values(op)),
        "activation": weighted.offsets_and_range(op)["activation"],
    }
    if in_float64:
        fields["scales"] = Array(np.ascontiguousarray(real_multipliers(op)), "HIL_QUANTIZATION")
    else:
        fields["quantization"] = weighted.per_channel_quantization(op).fields
    function = "hil_dense_s16_float64" if in_float64 else "hil_dense_s16"
    return Call(
        function, {"layer": Struct("hil_dense_s16_t", fields), "input": op.source, "output": op.output}
    )


def _arguments(op: Operator, quantization: Struct, scratch: Struct) -> dict[str, Value]:
    units, depth = op.inputs[1].shape
    rows = op.inputs[0].size // depth
    return {
        "context": scratch,
        "params": Struct("cmsis_nn_fc_params", weighted.offsets_and_range(op)),
        "quantization": quantization,
        "input_dims": dims(rows, 1, 1, depth),
        "input": op.inputs[0],
        "filter_dims": dims(depth, 1, 1, units),
        "weights": weighted.weights_of(op),
        "bias_dims": dims(1, 1, 1, units),
        "bias": weighted.bias_of(op),
        "output_dims": dims(rows, 1, 1, units),
        "output": op.output,
    }


UNITS = {"FULLY_CONNECTED": Unit(_output_shape, _lower, COMPUTED_TYPES)}
