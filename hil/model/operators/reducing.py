"""MEAN, SUM, REDUCE_MAX and REDUCE_MIN, along any axes."""

import math

from numpy.lib.array_utils import normalize_axis_tuple

from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.strided import layout, strided_loop
from hil.model.operators.unit import (
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    integers,
    require_operands,
    rescaling,
    typed,
)


def _axes(op: Operator) -> set[int]:
    return set(normalize_axis_tuple(integers(op.inputs[1]), len(op.source.shape), allow_duplicate=True))


def _output_shape(op: Operator) -> Shape:
    axes, sizes = _axes(op), enumerate(op.source.shape)
    if op.options.get("keep_dims"):
        return tuple(1 if axis in axes else size for axis, size in sizes)
    return tuple(size for axis, size in sizes if axis not in axes)


def _operands(op: Operator) -> dict[str, Value]:
    require_operands(op, op.source)
    source, axes = layout(op.source), _axes(op)
    kept = tuple(1 if axis in axes else size for axis, size in enumerate(source.shape))
    reduced = tuple(size if axis in axes else 1 for axis, size in enumerate(source.shape))
    return {
        "kept": strided_loop(kept, source.strides, source.strides),
        "reduced": strided_loop(reduced, source.strides, source.strides),
        "input": op.source,
        "output": op.output,
    }


def _sum(op: Operator, target: KernelTarget) -> list[Call]:
    operands = _operands(op)
    count = math.prod(op.source.shape[axis] for axis in _axes(op))
    multiplier, shift = rescaling(op.source.scale / op.output.scale)
    if op.name == "MEAN":  # the division goes into the multiplier, keeping as many bits as fit
        headroom = min(count.bit_length() - 1, 31 + shift)
        multiplier, shift = (multiplier << headroom) // count, shift - headroom
    fields: dict[str, Value] = {
        "bias": -op.source.zero_point * count,
        "rescale": {"multiplier": multiplier, "shift": shift},
        "output_offset": op.output.zero_point,
    }
    return [
        Call(typed("hil_reduce_sum", op.output), {"params": Struct("hil_sum_params_t", fields), **operands})
    ]


def _extreme(op: Operator, target: KernelTarget) -> list[Call]:
    return [Call(typed(f"hil_{op.name.lower()}", op.output), _operands(op))]


UNITS = {
    "MEAN": Unit(_output_shape, _sum, COMPUTED_TYPES),
    "SUM": Unit(_output_shape, _sum, COMPUTED_TYPES),
    "REDUCE_MAX": Unit(_output_shape, _extreme, COMPUTED_TYPES),
    "REDUCE_MIN": Unit(_output_shape, _extreme, COMPUTED_TYPES),
}
