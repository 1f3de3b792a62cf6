"""Operators whose output is their input read in another order: each is a numpy view."""

import math

import numpy as np

from hil.model.graph import Operator, Shape
from hil.model.operators.strided import View, view_unit
from hil.model.operators.unit import integers


def _tile(op: Operator, source: View) -> View:
    """Puts an axis of repeats before each axis."""
    counts = [n for pair in zip(integers(op.inputs[1]), source.shape, strict=True) for n in pair]
    return np.broadcast_to(np.expand_dims(source, tuple(range(0, len(counts), 2))), counts)


def _tiled_shape(op: Operator) -> Shape:
    return tuple(map(math.prod, zip(integers(op.inputs[1]), op.inputs[0].shape, strict=True)))


UNITS = {
    "TRANSPOSE": view_unit(lambda op, source: source.transpose(integers(op.inputs[1]))),
    "REVERSE_V2": view_unit(lambda op, source: np.flip(source, tuple(integers(op.inputs[1])))),
    "BROADCAST_TO": view_unit(lambda op, source: np.broadcast_to(source, integers(op.inputs[1]))),
    "TILE": view_unit(_tile, _tiled_shape),
}
