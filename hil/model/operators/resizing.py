"""RESIZE_NEAREST_NEIGHBOR, which is a view of its input, and RESIZE_BILINEAR."""

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Operator, Shape
from hil.model.operators.strided import View, view_unit
from hil.model.operators.unit import (
    Array,
    Call,
    KernelTarget,
    Struct,
    Unit,
    Value,
    integers,
    require,
    require_operands,
)

_ONE = 1024  # a position is in fixed point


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


def _taps(op: Operator, axis: int, stride: int) -> NDArray[np.int64]:
    """For each output along the axis: the offsets of its two neighbours, and the weight of the second."""
    old, new = op.source.shape[axis], op.output.shape[axis]
    span, steps = (old - 1, new - 1) if op.options.get("align_corners") and new > 1 else (old, new)
    step = (_ONE * span + steps // 2) // steps
    positions = np.arange(new, dtype=np.int64) * step
    if op.options.get("half_pixel_centers"):
        positions += step // 2 - _ONE // 2
    low, high = np.maximum(positions // _ONE, 0), np.minimum(-(-positions // _ONE), old - 1)
    require(low.max() < old, "it enlarges so much that the references read past the end of their input")
    return np.stack([low * stride, high * stride, positions - _ONE * low], axis=1)


def _bilinear(op: Operator, target: KernelTarget) -> list[Call]:
    require_operands(op, op.source)
    require(
        not (op.options.get("align_corners") and op.options.get("half_pixel_centers")),
        "it has both align_corners and half_pixel_centers",
    )
    batches, height, width, channels = op.source.shape
    rows, image = _taps(op, 1, width * channels), height * width * channels
    rows = np.concatenate([rows + batch * np.array([image, image, 0]) for batch in range(batches)])
    fields: dict[str, Value] = {
        "rows": len(rows),
        "columns": op.output.shape[2],
        "channels": channels,
        "row_taps": Array(rows.astype(np.int32), "HIL_QUANTIZATION"),
        "column_taps": Array(_taps(op, 2, channels).astype(np.int32), "HIL_QUANTIZATION"),
    }
    resize = Struct("hil_resize_t", fields)
    return [Call("hil_resize_bilinear", {"resize": resize, "input": op.source, "output": op.output})]


UNITS = {
    "RESIZE_NEAREST_NEIGHBOR": view_unit(_enlarge, _resized_shape),
    "RESIZE_BILINEAR": Unit(_resized_shape, _bilinear),
}
