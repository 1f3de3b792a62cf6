"""Operators whose output is their input read in another order: each is a numpy view."""

import math

import numpy as np

from hil.model.graph import Operator, Shape
from hil.model.operators.strided import View, view_unit
from hil.model.operators.unit import integers, require


def _tile(op: Operator, source: View) -> View:
    """Puts an axis of repeats before each axis."""
    counts = [n for pair in zip(integers(op.inputs[1]), source.shape, strict=True) for n in pair]
    return np.broadcast_to(np.expand_dims(source, tuple(range(0, len(counts), 2))), counts)


def _tiled_shape(op: Operator) -> Shape:
    return tuple(map(math.prod, zip(integers(op.inputs[1]), op.inputs[0].shape, strict=True)))


def _resized_shape(op: Operator) -> Shape:
    batch, _, _, channels = op.inputs[0].shape
    height, width = integers(op.inputs[1])
    return batch, height, width, channels


def _enlarge(op: Operator, source: View) -> View:
    batch, height, width, channels = source.shape
    (down, rest_down), (across, rest_across) = map(divmod, integers(op.inputs[1]), (height, width))
    require(
        not (rest_down or rest_across or op.options.get("align_corners")),
        "it does not enlarge by a whole factor",
    )
    # Without half-pixel centres the reference's float32 index can fall just short of a whole number.
    require(
        op.options.get("half_pixel_centers") or down.bit_count() == across.bit_count() == 1,
        "it needs half_pixel_centers unless it enlarges by a power of two",
    )
    return np.broadcast_to(source[:, :, None, :, None], (batch, height, down, width, across, channels))


UNITS = {
    "TRANSPOSE": view_unit(lambda op, source: source.transpose(integers(op.inputs[1]))),
    "REVERSE_V2": view_unit(lambda op, source: np.flip(source, tuple(integers(op.inputs[1])))),
    "BROADCAST_TO": view_unit(lambda op, source: np.broadcast_to(source, integers(op.inputs[1]))),
    "TILE": view_unit(_tile, _tiled_shape),
    "RESIZE_NEAREST_NEIGHBOR": view_unit(_enlarge, _resized_shape),
}
