"""CONCATENATION and PACK."""

import numpy as np

from hil.model.graph import Operator, Shape
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.strided import View, copy, layout
from hil.model.operators.unit import Call, KernelTarget, Unit, require, require_operands


def _parts(op: Operator) -> list[View]:
    """PACK is a concatenation along a new axis."""
    parts = [layout(tensor) for tensor in op.inputs]
    return [np.expand_dims(part, op.options.get("axis", 0)) for part in parts] if op.name == "PACK" else parts


def _output_shape(op: Operator) -> Shape:
    parts, axis = _parts(op), op.options.get("axis", 0)
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return tuple(shape)


def _lower(op: Operator, target: KernelTarget) -> list[Call]:
    require_operands(op, *op.inputs)
    require(op.options.get("fused_activation_function", "NONE") == "NONE", "it has a fused activation")
    require(
        len({(tensor.scale, tensor.zero_point) for tensor in (*op.inputs, op.output)}) == 1,
        "its inputs and output do not share one scale and zero point",
    )
    parts, axis = _parts(op), op.options.get("axis", 0)
    places = np.split(
        layout(op.output), np.cumsum([part.shape[axis] for part in parts[:-1]], dtype=int), axis
    )
    return [
        copy(source, part, op.output, place)
        for source, part, place in zip(op.inputs, parts, places, strict=True)
    ]


UNITS = {
    "CONCATENATION": Unit(_output_shape, _lower, COMPUTED_TYPES),
    "PACK": Unit(_output_shape, _lower, COMPUTED_TYPES),
}
