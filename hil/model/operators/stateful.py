"""Operators that keep state from one window to the next: variables, SVDF and the fused LSTM."""

import math

import numpy as np

from hil.model.graph import Operator, Shape, Tensor
from hil.model.levels import COMPUTED_TYPES, level_range
from hil.model.operators import weighted
from hil.model.operators.strided import copy_whole
from hil.model.operators.unit import (
    Array,
    Call,
    KernelTarget,
    Scratch,
    Struct,
    Unit,
    Value,
    context,
    dims,
    require,
    require_levels,
    require_operands,
    rescale_struct,
    rescaling,
    same_shape,
    typed,
    wide_rescaling,
)

LSTM = "UNIDIRECTIONAL_SEQUENCE_LSTM"

# The LSTM's operands: the input; four gates' input weights, hidden weights and biases; the two states.
_PLAIN_LSTM_OPERANDS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 14, 15, 18, 19)
_GATE_SCALE = 2.0**-12  # of a gate before its activation
_ACTIVATED_SCALE = 2.0**-15
_SVDF_WITH_CONTEXT = "arm_svdf_s8_get_buffer_size"  # came with a first argument of arm_svdf_s8, in 5.0.0


def _copy_variable(op: Operator, target: KernelTarget) -> list[Call]:
    """The reader has made the variable the input of READ_VARIABLE, and the output of ASSIGN_VARIABLE."""
    require_levels(op.source, (op.output.dtype,))
    return [copy_whole(op.source, op.output)]


def _assigned_shape(op: Operator) -> Shape:
    require(op.source.shape == op.output.shape, "it changes the shape of its variable")
    return op.output.shape


def _matrix(tensor: Tensor, shape: Shape, dtype: str = "int8") -> Array:
    require_levels(tensor, (dtype,))
    require(tensor.data is not None and tensor.zero_point == 0, "its weights are not symmetric constants")
    require(tensor.shape == shape, "its operands' shapes do not fit together")
    return Array(tensor.values, "HIL_WEIGHTS")


def _require_state(tensor: Tensor, size: int, types: tuple[str, ...]) -> None:
    require_levels(tensor, types)
    require(
        tensor.is_state and tensor.size == size,
        f"tensor {tensor.index} must be a variable of {size:,} values",
    )


def _svdf_shape(op: Operator) -> Shape:
    (batches, _), (filters, _) = op.source.shape, op.inputs[1].shape
    rank = op.options["rank"]
    require(rank > 0 and filters % rank == 0, "its rank does not divide its filters")
    return batches, filters // rank


def _svdf(op: Operator, target: KernelTarget) -> list[Call]:
    """The references ignore the fused activation of an integer SVDF: its output's range does that work."""
    source, features, times, *bias, state = op.inputs
    (batches, inputs), (filters, memory), units = source.shape, times.shape, op.output.shape[1]
    require_operands(op, source)
    _require_state(state, batches * filters * memory, COMPUTED_TYPES)
    biases = weighted.checked_bias(bias[0], ("int32",)) if bias else np.zeros(units, np.int32)
    to_state = rescaling(source.scale * features.scale / state.scale)
    to_output = rescaling(state.scale * times.scale / op.output.scale)
    layer: dict[str, Value] = {
        "batches": batches,
        "inputs": inputs,
        "units": units,
        "rank": op.options["rank"],
        "memory": memory,
        "input_offset": -source.zero_point,
        "state_zero_point": state.zero_point,
        "output_offset": op.output.zero_point,
        "feature_weights": _matrix(features, (filters, inputs)),
        "time_weights": _matrix(times, (filters, memory), state.dtype),
        "bias": Array(biases.reshape(units), "HIL_QUANTIZATION"),
        "feature": to_state,
        "output": to_output,
    }
    # CMSIS-NN's kernel is built on the dense one, which rounds once for the other references.
    if target.reference == "tflm" and state.zero_point == 0:
        scales = rescale_struct(to_state), rescale_struct(to_output)
        return [_cmsis_nn_svdf(op, layer, scales, target)]
    operands: dict[str, Value] = {"input": source, "state": state, "output": op.output}
    function = "hil_svdf" if state.dtype == "int8" else "hil_svdf_state_s16"
    return [Call(function, {"layer": Struct("hil_svdf_t", layer), **operands})]


def _cmsis_nn_svdf(
    op: Operator, layer: dict[str, Value], scales: tuple[Struct, Struct], target: KernelTarget
) -> Call:
    source, _, times, *_, state = op.inputs
    (batches, inputs), (filters, memory), units = source.shape, times.shape, op.output.shape[1]
    filter_sums = Scratch(4 * batches * filters)
    unit_sums = Scratch(4 * batches * units, filter_sums.size)
    params: dict[str, Value] = {
        "rank": layer["rank"],
        "input_offset": source.zero_point,  # this one kernel takes it without the minus sign
        "output_offset": op.output.zero_point,
        "input_activation": level_range(state.dtype),
        "output_activation": level_range(op.output.dtype),
    }
    arguments: dict[str, Value] = {
        "filter_sums": Struct("cmsis_nn_context", {"buf": filter_sums, "size": filter_sums.size}),
        "unit_sums": Struct("cmsis_nn_context", {"buf": unit_sums, "size": unit_sums.size}),
        "params": Struct("cmsis_nn_svdf_params", params),
        "feature_quantization": scales[0],
        "output_quantization": scales[1],
        "input_dims": dims(batches, inputs, 1, 1),
        "input": source,
        "state_dims": dims(batches, filters * memory, 1, 1),
        "state": state,
        "feature_dims": dims(filters, inputs, 1, 1),
        "feature_weights": layer["feature_weights"],
        "time_dims": dims(filters, memory, 1, 1),
        "time_weights": layer["time_weights"],
        "bias_dims": dims(units, 1, 1, 1),
        "bias": layer["bias"],
        "output_dims": dims(batches, units, 1, 1),
        "output": op.output,
    }
    if state.dtype == "int16":
        return Call("arm_svdf_state_s16_s8", arguments)
    first = {"context": context()} if _SVDF_WITH_CONTEXT in target.functions else {}
    return Call("arm_svdf_s8", {**first, **arguments})


def _lstm_shape(op: Operator) -> Shape:
    require(
        op.options.get("operands") == _PLAIN_LSTM_OPERANDS,
        "it has peepholes, a projection, layer normalization or coupled gates, which TFLM lacks too",
    )
    first, second, _ = op.source.shape
    return first, second, op.inputs[1].shape[0]


def _lstm(op: Operator, target: KernelTarget) -> list[Call]:
    source, hidden, cell = op.source, op.inputs[13], op.inputs[14]
    time_major = bool(op.options.get("time_major"))
    batches, steps = source.shape[1::-1] if time_major else source.shape[:2]
    inputs, units = source.shape[2], op.output.shape[2]
    require(op.options.get("fused_activation_function") == "TANH", "its activation is not tanh")
    require_operands(op, source, hidden)
    _require_state(hidden, batches * units, (source.dtype,))
    _require_state(cell, batches * units, ("int16",))
    is_int8 = source.dtype == "int8"

    def term(values: Tensor, weights: Tensor, depth: int) -> dict[str, Value]:
        matrix, real = _matrix(weights, (units, depth)), values.scale * weights.scale / _GATE_SCALE
        return {"weights": matrix, "rescale": rescaling(real) if is_int8 else wide_rescaling(real)}

    def gate(from_input: Tensor, from_hidden: Tensor, bias: Tensor) -> dict[str, Value]:
        biases = weighted.checked_bias(bias, ("int32",) if is_int8 else ("int64",)).reshape(units)
        return {
            "input": term(source, from_input, inputs),
            "hidden": term(hidden, from_hidden, units),
            "bias": weighted.bias_fields(biases),
        }

    layer: dict[str, Value] = {
        "batches": batches,
        "steps": steps,
        "inputs": inputs,
        "units": units,
        "time_major": int(time_major),
        "input_offset": -source.zero_point,
        "hidden_zero_point": hidden.zero_point,
        "gates": tuple(map(gate, op.inputs[1:5], op.inputs[5:9], op.inputs[9:13])),
        "kept": rescaling(_ACTIVATED_SCALE),
        "added": rescaling(_ACTIVATED_SCALE**2 / cell.scale),
        "cell_range": _cell_range(cell, op.options.get("cell_clip", 0.0)),
        "cell_scale": _to_sigmoid_units(cell),
        "output": rescaling(_ACTIVATED_SCALE**2 / hidden.scale),
    }
    operands: dict[str, Value] = {"input": source, "hidden": hidden, "cell": cell, "output": op.output}
    return [Call(typed("hil_lstm", source), {"layer": Struct("hil_lstm_t", layer), **operands})]


def _cell_range(cell: Tensor, clip: float) -> tuple[int, int]:
    low, high = level_range(cell.dtype)
    if not clip > 0:
        return low, high
    limit = int(min(clip / cell.scale, high))
    return -limit, limit


def _to_sigmoid_units(cell: Tensor) -> tuple[int, int]:
    """As a hil_sigmoid_scale_t. The reference takes the cell's scale for the nearest power of two."""
    shift = round(math.log2(cell.scale / _GATE_SCALE))
    require(-30 <= shift <= 14, "its cell's scale is out of range")
    return 3 << max(shift, 0), max(-shift, 0)


UNITS = {
    "READ_VARIABLE": Unit(same_shape, _copy_variable, COMPUTED_TYPES),
    "ASSIGN_VARIABLE": Unit(_assigned_shape, _copy_variable, COMPUTED_TYPES),
    "SVDF": Unit(_svdf_shape, _svdf),
    LSTM: Unit(_lstm_shape, _lstm, COMPUTED_TYPES),
}
