"""CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV.

The first two go through CMSIS-NN's wrappers, as in TFLM, so that a user can replace a function at any level.
The choice that a wrapper makes is repeated here, since it decides the scratch memory.
"""

import math

from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators import weighted
from hil.model.operators.unit import Call, KernelTarget, Struct, Unit, Value, context, dims, integers, require
from hil.model.operators.window import Window

_GROUPED_KERNEL = "arm_nn_mat_mult_kernel_row_offset_s8_s16"  # a tree that has it convolves in groups
_BIAS_OF_EITHER_TYPE = "cmsis_nn_bias_data"  # what arm_convolve_wrapper_s16 takes from 6.0.0 on
_FAST_INT16_TERMS = 512  # fewer products than this fit a 32-bit sum
_MAX_COLUMN = 2**16 - 4


def window_of(op: Operator) -> Window:
    return Window.of(op, op.inputs[0].shape, op.inputs[1].shape[1:3])


def _arguments(op: Operator, window: Window, scratch: Struct, **extra: int) -> dict[str, Value]:
    kind = "cmsis_nn_dw_conv_params" if op.name == "DEPTHWISE_CONV_2D" else "cmsis_nn_conv_params"
    source, weights = op.source, weighted.weights_of(op)
    fields = {**weighted.offsets_and_range(op), **window.fields("stride", "padding", "dilation"), **extra}
    return {
        "context": scratch,
        "params": Struct(kind, fields),
        "quantization": weighted.per_channel_quantization(op),
        "input_dims": dims(*source.shape),
        "input": source,
        "filter_dims": dims(*op.inputs[1].shape),
        "weights": weights,
        "bias_dims": dims(1, 1, 1, op.output.shape[3]),
        "bias": weighted.bias_of(op),
        "output_dims": dims(*op.output.shape),
        "output": op.output,
    }


def _wrapper(function: str, arguments: dict[str, Value], worker: str) -> Call:
    call = Call(function, arguments, worker)
    return call.asking(f"{function}_get_buffer_size", "params", "input_dims", "filter_dims", "output_dims")


def _convolved_shape(op: Operator) -> Shape:
    return op.inputs[0].shape[0], *window_of(op).output, op.inputs[1].shape[0]


def _convolve(op: Operator, target: KernelTarget) -> list[Call]:
    window, (filters, *_, depth) = window_of(op), op.inputs[1].shape
    groups, rest = divmod(op.inputs[0].shape[3], depth)
    require(not rest and filters % groups == 0, "its channels do not fit its weights")
    column = math.prod(window.kernel) * depth
    require(max(column, filters) <= _MAX_COLUMN, f"it has over {_MAX_COLUMN:,} filters or weights per filter")
    if op.output.dtype == "int16":
        return [_convolve_int16(op, window, groups, target)]
    if groups > 1 and _GROUPED_KERNEL not in target.functions:
        return [Call("hil_convolve_grouped", _arguments(op, window, context()))]
    if groups == 1 and window.kernel == window.dilation == (1, 1):
        worker = "arm_convolve_1x1_s8_fast" if window.stride == (1, 1) else "arm_convolve_1x1_s8"
        scratch = 0
    else:  # two columns of int16, with or without DSP
        worker, scratch = "arm_convolve_s8", 4 * (column + -column % 4)
    return [_wrapper("arm_convolve_wrapper_s8", _arguments(op, window, target.context(op, scratch)), worker)]


def _convolve_int16(op: Operator, window: Window, groups: int, target: KernelTarget) -> Call:
    takes_either_bias, is_wide = _BIAS_OF_EITHER_TYPE in target.functions, weighted.has_wide_sums(op)
    if groups > 1 or not (is_wide or takes_either_bias):
        bias = Struct("hil_bias_t", weighted.bias_fields(weighted.bias_values(op)))
        return Call("hil_convolve_s16", _arguments(op, window, context()) | {"bias": bias})
    column = math.prod(op.inputs[1].shape[1:])
    worker, scratch = "arm_convolve_s16", 4 * column  # two columns of int16
    if not takes_either_bias:
        if target.dsp and column < _FAST_INT16_TERMS and window.dilation == (1, 1):
            worker = "arm_convolve_fast_s16"
        else:
            scratch = 0
    arguments = _arguments(op, window, target.context(op, scratch))
    if takes_either_bias:
        fields = {"data": arguments["bias"], "is_int32_bias": int(not is_wide)}
        arguments["bias"] = Struct(_BIAS_OF_EITHER_TYPE, fields)
    return _wrapper("arm_convolve_wrapper_s16", arguments, worker)


def _depthwise_shape(op: Operator) -> Shape:
    return op.inputs[0].shape[0], *window_of(op).output, op.inputs[1].shape[3]


def _depthwise(op: Operator, target: KernelTarget) -> list[Call]:
    window, (batch, *_, channels) = window_of(op), op.inputs[0].shape
    multiplier, rest = divmod(op.output.shape[3], channels)
    require(not rest and op.inputs[1].shape[0] == 1, "its channels do not fit its weights")
    if op.output.dtype == "int16":
        return [_depthwise_int16(op, window, multiplier, target)]
    worker, scratch = "arm_depthwise_conv_s8", 0
    if multiplier == batch == 1 and window.dilation == (1, 1):
        if window.kernel == (3, 3):
            worker = "arm_depthwise_conv_3x3_s8"
        elif target.dsp:  # one window of int16
            worker, scratch = "arm_depthwise_conv_s8_opt", 2 * channels * math.prod(window.kernel)
    arguments = _arguments(op, window, target.context(op, scratch), ch_mult=multiplier)
    return [_wrapper("arm_depthwise_conv_wrapper_s8", arguments, worker)]


def _depthwise_int16(op: Operator, window: Window, multiplier: int, target: KernelTarget) -> Call:
    require(
        weighted.has_wide_sums(op),
        "its activations are int16 and its bias is int32, which TFLM and CMSIS-NN misread as int64: "
        "convert it without _experimental_full_integer_quantization_bias_type",
    )
    taps = math.prod(window.kernel)
    worker, scratch = "arm_depthwise_conv_s16", 0
    if target.dsp and multiplier == 1 and window.dilation == (1, 1) and taps < _FAST_INT16_TERMS:
        worker, scratch = "arm_depthwise_conv_fast_s16", 2 * op.source.shape[3] * taps
    arguments = _arguments(op, window, target.context(op, scratch), ch_mult=multiplier)
    return _wrapper("arm_depthwise_conv_wrapper_s16", arguments, worker)


def _transposed(op: Operator, target: KernelTarget) -> list[Call]:
    """Its window is that of the convolution that would lead back from its output."""
    source, weights = op.source, op.inputs[1]
    require(
        (source.shape[0], source.shape[3], weights.shape[0])
        == (op.output.shape[0], weights.shape[3], op.output.shape[3]),
        "its channels do not fit its weights",
    )
    window = Window.of(op, op.output.shape, weights.shape[1:3])
    return [Call("hil_convolve_transposed", _arguments(op, window, context()))]


UNITS = {
    "CONV_2D": Unit(_convolved_shape, _convolve, COMPUTED_TYPES),
    "DEPTHWISE_CONV_2D": Unit(_depthwise_shape, _depthwise, COMPUTED_TYPES),
    "TRANSPOSE_CONV": Unit(lambda op: tuple(integers(op.inputs[0])), _transposed),
}
