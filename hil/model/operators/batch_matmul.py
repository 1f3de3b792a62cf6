"""BATCH_MATMUL: products of two stacks of matrices. Either may be transposed, constant or broadcast."""

import math

import numpy as np

from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES, level_range
from hil.model.operators.strided import View, layout, strided_loop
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
    require_operands,
    rescale_struct,
    rescaling,
    suffix,
    typed,
    wide_rescaling,
)


def _rows_of_both(op: Operator) -> tuple[View, View]:
    """Both operands with the axis that is summed last."""
    first, second = map(layout, op.inputs)
    return (
        first.swapaxes(-1, -2) if op.options.get("adj_x") else first,
        second if op.options.get("adj_y") else second.swapaxes(-1, -2),
    )


def _output_shape(op: Operator) -> Shape:
    require_operands(op, *op.inputs)
    first, second = _rows_of_both(op)
    require(first.shape[-1] == second.shape[-1], "its operands' shapes do not fit together")
    return *np.broadcast_shapes(first.shape[:-2], second.shape[:-2]), first.shape[-2], second.shape[-2]


def _rescale(op: Operator) -> tuple[int, int]:
    first, second = op.inputs
    real = first.scale * second.scale / op.output.scale
    return rescaling(real) if op.output.dtype == "int8" else wide_rescaling(real)


def _lower(op: Operator, target: KernelTarget) -> list[Call]:
    first, second = _rows_of_both(op)
    function = f"arm_batch_matmul_{suffix(op.output)}"
    # CMSIS-NN's kernel is built on the dense one, which rounds once for the other references.
    if function in target.functions and target.reference == "tflm" and first.shape[:-2] == second.shape[:-2]:
        return _cmsis_nn_calls(function, op)
    return [_own_call(op)]


def _own_call(op: Operator) -> Call:
    first, second = _rows_of_both(op)
    shape = (*op.output.shape, first.shape[-1])
    *first_steps, first_along = np.broadcast_to(first[..., :, None, :], shape).strides
    *second_steps, second_along = np.broadcast_to(second[..., None, :, :], shape).strides
    fields: dict[str, Value] = {
        "depth": (shape[-1], first_along, second_along),
        "first_offset": -op.inputs[0].zero_point,
        "second_offset": -op.inputs[1].zero_point,
        "output_offset": op.output.zero_point,
        "rescale": _rescale(op),
    }
    arguments: dict[str, Value] = {
        "params": Struct("hil_matmul_params_t", fields),
        "loop": strided_loop(op.output.shape, tuple(first_steps), tuple(second_steps)),
        "first": op.inputs[0],
        "second": op.inputs[1],
        "output": op.output,
    }
    return Call(typed("hil_batch_matmul", op.output), arguments)


def _cmsis_nn_calls(function: str, op: Operator) -> list[Call]:
    """The kernel sums along rows, so an operand that is summed along columns is transposed first."""
    calls, operands, used = [], list[Value](), 0
    views = _rows_of_both(op)
    for tensor, view in zip(op.inputs, views, strict=True):
        if view.flags.c_contiguous:
            operands.append(tensor)
        elif tensor.data is not None:
            operands.append(Array(np.ascontiguousarray(tensor.values.swapaxes(-1, -2)), "HIL_WEIGHTS"))
        else:
            operands.append(Scratch(tensor.nbytes, used))
            used += tensor.nbytes + -tensor.nbytes % 4
            loop = strided_loop(view.shape, view.strides, np.empty(view.shape, np.int8).strides)
            calls.append(
                Call(typed("hil_copy", tensor), {"loop": loop, "input": tensor, "output": operands[-1]})
            )
    low, high = level_range(op.output.dtype)
    offsets: dict[str, Value] = {
        "input_offset": -op.inputs[0].zero_point,
        "filter_offset": -op.inputs[1].zero_point,
        "output_offset": op.output.zero_point,
        "activation": {"min": low, "max": high},
    }
    matrices = math.prod(op.output.shape[:-2])
    arguments: dict[str, Value] = {
        "context": context(),
        "params": Struct("cmsis_nn_bmm_params", {"fc_params": offsets}),
        "quantization": rescale_struct(_rescale(op)),
        "first_dims": dims(1, matrices, *views[0].shape[-2:]),
        "first": operands[0],
        "second_dims": dims(1, matrices, *views[1].shape[-2:]),
        "second": operands[1],
        "output_dims": dims(1, matrices, *op.output.shape[-2:]),
        "output": op.output,
    }
    return [*calls, Call(function, arguments)]


UNITS = {"BATCH_MATMUL": Unit(_output_shape, _lower, COMPUTED_TYPES)}
