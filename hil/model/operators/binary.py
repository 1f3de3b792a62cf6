"""Operators on two tensors, value by value. Either may be a constant, and either may be broadcast."""

import numpy as np

from hil.model.arithmetic import fused_range, scale_ratio
from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.strided import layout, strided_loop
from hil.model.operators.unit import (
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    require,
    require_operands,
    rescaling,
    suffix,
    typed,
)

_LEFT_SHIFTS = {"int8": 20, "int16": 15}

Rescale = tuple[int, int]  # a multiplier and a shift


def _output_shape(op: Operator) -> Shape:
    first, second = op.inputs
    require_operands(op, first, second)
    return np.broadcast_shapes(first.shape, second.shape)


def _is_broadcast(op: Operator) -> bool:
    return any(tensor.size != op.output.size for tensor in op.inputs)


def _operands(op: Operator) -> dict[str, Value]:
    first, second = (np.broadcast_to(layout(tensor), op.output.shape) for tensor in op.inputs)
    return {
        "loop": strided_loop(op.output.shape, first.strides, second.strides),
        "first": op.inputs[0],
        "second": op.inputs[1],
        "output": op.output,
    }


def _own_kernel(function: str, op: Operator, **scaling: int | Rescale) -> list[Call]:
    """CMSIS-NN has no broadcasting, and no kernel at all for most of these."""
    fields: dict[str, Value] = {
        "first_offset": -op.inputs[0].zero_point,
        "second_offset": -op.inputs[1].zero_point,
        "output_offset": op.output.zero_point,
        **scaling,
        "activation": fused_range(op),
    }
    return [
        Call(typed(function, op.output), {"params": Struct("hil_binary_params_t", fields), **_operands(op)})
    ]


def _cmsis_tail(op: Operator, rescale: Rescale) -> dict[str, Value]:
    names = ("output", "output_offset", "multiplier", "shift", "min", "max", "size")
    return dict(
        zip(names, (op.output, op.output.zero_point, *rescale, *fused_range(op), op.output.size), strict=True)
    )


def _common_scaling(op: Operator) -> tuple[int, Rescale, Rescale, Rescale]:
    """Both inputs are widened and brought to twice the larger scale; the result goes to the output's."""
    left_shift, power = (7, 2) if op.name == "SQUARED_DIFFERENCE" else (_LEFT_SHIFTS[op.output.dtype], 1)
    common = 2 * max(tensor.scale for tensor in op.inputs)
    first, second = (rescaling(tensor.scale / common) for tensor in op.inputs)
    result = rescaling(common**power / (2 ** (left_shift * power) * op.output.scale))
    require(result[1] <= 0 or power == 2, "its output scale is too fine for its inputs'")
    return left_shift, first, second, result


def common_scale_call(op: Operator) -> Call:
    left_shift, first, second, result = _common_scaling(op)
    function = f"hil_{op.name.lower()}"
    return _own_kernel(function, op, left_shift=left_shift, first=first, second=second, result=result)[0]


def _to_common_scale(op: Operator, target: KernelTarget) -> list[Call]:
    if op.name != "ADD" or _is_broadcast(op):
        return [common_scale_call(op)]
    left_shift, first, second, result = _common_scaling(op)
    arguments: dict[str, Value] = {"first": op.inputs[0], "second": op.inputs[1]}
    for name, tensor, rescale in zip(("first", "second"), op.inputs, (first, second), strict=True):
        arguments |= {
            f"{name}_offset": -tensor.zero_point,
            f"{name}_multiplier": rescale[0],
            f"{name}_shift": rescale[1],
        }
    arguments |= {"left_shift": left_shift} | _cmsis_tail(op, result)
    return [Call(f"arm_elementwise_add_{suffix(op.output)}", arguments)]


def _multiply(op: Operator, target: KernelTarget) -> list[Call]:
    first, second = op.inputs
    result = rescaling(scale_ratio(target.reference, op.output, first.scale, second.scale))
    if _is_broadcast(op):
        return _own_kernel("hil_mul", op, result=result)
    arguments: dict[str, Value] = {
        "first": first,
        "second": second,
        "first_offset": -first.zero_point,
        "second_offset": -second.zero_point,
    }
    return [Call(f"arm_elementwise_mul_{suffix(op.output)}", arguments | _cmsis_tail(op, result))]


def _prelu(op: Operator, target: KernelTarget) -> list[Call]:
    source, slope = op.inputs
    positive = rescaling(scale_ratio(target.reference, op.output, source.scale))
    negative = rescaling(scale_ratio(target.reference, op.output, source.scale, slope.scale))
    return _own_kernel("hil_prelu", op, first=positive, result=negative)


UNITS = {
    "ADD": Unit(_output_shape, _to_common_scale, COMPUTED_TYPES),
    "SUB": Unit(_output_shape, _to_common_scale, COMPUTED_TYPES),
    "SQUARED_DIFFERENCE": Unit(_output_shape, _to_common_scale),
    "MUL": Unit(_output_shape, _multiply, COMPUTED_TYPES),
    "PRELU": Unit(_output_shape, _prelu),
    "MAXIMUM": Unit(_output_shape, lambda op, target: _own_kernel("hil_maximum", op), COMPUTED_TYPES),
    "MINIMUM": Unit(_output_shape, lambda op, target: _own_kernel("hil_minimum", op), COMPUTED_TYPES),
}
