"""FULLY_CONNECTED. Only its kernels may live in the files that get the dense rounding flag."""

from hil.model.graph import Operator, Shape
from hil.model.operators import weighted
from hil.model.operators.dense_smlad import smlad_call
from hil.model.operators.unit import Call, KernelTarget, Struct, Unit, Value, dims, require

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
    if target.smlad:
        return [smlad_call(op)]
    function, quantization = _per_tensor(op) if len(op.inputs[1].scales) == 1 else _per_channel(op)
    call = Call(function, _arguments(op, quantization, target.context(op)))
    return [call.asking("arm_fully_connected_s8_get_buffer_size", "filter_dims")]


def _per_tensor(op: Operator) -> tuple[str, Struct]:
    multipliers, shifts = weighted.multipliers_of(op)
    fields = {"multiplier": int(multipliers[0]), "shift": int(shifts[0])}
    return "arm_fully_connected_s8", Struct("cmsis_nn_per_tensor_quant_params", fields)


def _per_channel(op: Operator) -> tuple[str, Struct]:
    return PER_CHANNEL_KERNEL, weighted.per_channel_quantization(op)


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


UNITS = {"FULLY_CONNECTED": Unit(_output_shape, _lower)}
