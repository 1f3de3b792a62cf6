"""Operators that change only the shape, and so cost nothing."""

import numpy as np

from hil.model.graph import Operator, Shape
from hil.model.levels import LEVEL_TYPES
from hil.model.operators.strided import layout
from hil.model.operators.unit import Call, KernelTarget, Unit, integers, require_levels


def _reshaped(op: Operator) -> Shape:
    if len(op.inputs) > 1 and len(op.inputs[1].shape) == 1:
        shape: list[int] | None = integers(op.inputs[1])
    else:
        shape = op.options.get("new_shape")
    return layout(op.inputs[0]).reshape(op.output.shape if shape is None else shape).shape


def _squeezed(op: Operator) -> Shape:
    axes = op.options.get("squeeze_dims")
    return layout(op.inputs[0]).squeeze(tuple(axes) if axes is not None and len(axes) else None).shape


def _expanded(op: Operator) -> Shape:
    (axis,) = integers(op.inputs[1])
    return np.expand_dims(layout(op.inputs[0]), axis).shape


def _free(op: Operator, target: KernelTarget) -> list[Call]:
    require_levels(op.inputs[0], (op.output.dtype,))
    return []


UNITS = {
    "RESHAPE": Unit(_reshaped, _free, LEVEL_TYPES),
    "SQUEEZE": Unit(_squeezed, _free, LEVEL_TYPES),
    "EXPAND_DIMS": Unit(_expanded, _free, LEVEL_TYPES),
}
