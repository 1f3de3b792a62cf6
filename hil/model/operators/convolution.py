"""CONV_2D, DEPTHWISE_CONV_2D and TRANSPOSE_CONV.

The first two go through CMSIS-NN's wrappers, as in TFLM, so that a user can replace a function at any level.
The choice that a wrapper makes is repeated here, since it decides the scratch memory.
"""

import math

from hil.model.graph import Operator, Shape
from hil.model.operators import weighted
from hil.model.operators.unit import Call, KernelTarget, Struct, Unit, Value, context, dims, integers, require
from hil.model.operators.window import Window

_GROUPED_KERNEL = "arm_nn_mat_mult_kernel_row_offset_s8_s16"  # a tree that has it convolves in groups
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
    if groups > 1 and _GROUPED_KERNEL not in target.functions:
        return [Call("hil_convolve_grouped", _arguments(op, window, context()))]
    if groups == 1 and window.kernel == window.dilation == (1, 1):
        worker = "arm_convolve_1x1_s8_fast" if window.stride == (1, 1) else "arm_convolve_1x1_s8"
        scratch = 0
    else:  # two columns of int16, with or without DSP
        worker, scratch = "arm_convolve_s8", 4 * (column + -column % 4)
    return [_wrapper("arm_convolve_wrapper_s8", _arguments(op, window, target.context(op, scratch)), worker)]


def _depthwise_shape(op: Operator) -> Shape:
    return op.inputs[0].shape[0], *window_of(op).output, op.inputs[1].shape[3]


def _depthwise(op: Operator, target: KernelTarget) -> list[Call]:
    window, (batch, *_, channels) = window_of(op), op.inputs[0].shape
    multiplier, rest = divmod(op.output.shape[3], channels)
    require(not rest and op.inputs[1].shape[0] == 1, "its channels do not fit its weights")
    worker, scratch = "arm_depthwise_conv_s8", 0
    if multiplier == batch == 1 and window.dilation == (1, 1):
        if window.kernel == (3, 3):
            worker = "arm_depthwise_conv_3x3_s8"
        elif target.dsp:  # one window of int16
            worker, scratch = "arm_depthwise_conv_s8_opt", 2 * channels * math.prod(window.kernel)
    arguments = _arguments(op, window, target.context(op, scratch), ch_mult=multiplier)
    return [_wrapper("arm_depthwise_conv_wrapper_s8", arguments, worker)]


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
    "CONV_2D": Unit(_convolved_shape, _convolve),
    "DEPTHWISE_CONV_2D": Unit(_depthwise_shape, _depthwise),
    "TRANSPOSE_CONV": Unit(lambda op: tuple(integers(op.inputs[0])), _transposed),
}
