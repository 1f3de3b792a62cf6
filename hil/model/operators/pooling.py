"""MAX_POOL_2D and AVERAGE_POOL_2D. Neither rescales."""

from dataclasses import replace

from hil.model.arithmetic import fused_range
from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.unit import (
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    context,
    dims,
    require_operands,
    suffix,
)
from hil.model.operators.window import Window


def pooling_window(op: Operator) -> Window:
    return Window.of(op, op.source.shape, (op.options["filter_height"], op.options["filter_width"]))


def _output_shape(op: Operator) -> Shape:
    return op.source.shape[0], *pooling_window(op).output, op.source.shape[3]


def _call(function: str, op: Operator, scratch: Struct) -> Call:
    require_operands(op, op.source)
    window, (low, high) = pooling_window(op), fused_range(op)
    fields = window.fields("stride", "padding") | {"activation": {"min": low, "max": high}}
    arguments: dict[str, Value] = {
        "context": scratch,
        "params": Struct("cmsis_nn_pool_params", fields),
        "input_dims": dims(*op.source.shape),
        "input": op.source,
        "filter_dims": dims(1, window.kernel[0], window.kernel[1], 1),
        "output_dims": dims(*op.output.shape),
        "output": op.output,
    }
    return Call(function, arguments)


def _maximum(op: Operator, target: KernelTarget) -> list[Call]:
    return [_call(f"arm_max_pool_{suffix(op.output)}", op, context())]


def _average(op: Operator, target: KernelTarget) -> list[Call]:
    int32_sums = 4 * op.source.shape[3]
    call = _call(f"arm_avgpool_{suffix(op.output)}", op, target.context(op, int32_sums if target.dsp else 0))
    sizes = {"width": op.output.shape[2], "channels": op.source.shape[3]}
    return [replace(call, scratch_query=Call(f"{call.function}_get_buffer_size", sizes))]


UNITS = {
    "MAX_POOL_2D": Unit(_output_shape, _maximum, COMPUTED_TYPES),
    "AVERAGE_POOL_2D": Unit(_output_shape, _average, COMPUTED_TYPES),
}
