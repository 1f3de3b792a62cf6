"""Operators that take a part of a tensor. The reader makes one Operator for each output of a split."""

from types import EllipsisType

import numpy as np

from hil.model.graph import Operator
from hil.model.operators.strided import View, view_unit
from hil.model.operators.unit import integers, require

Index = tuple[int | slice | EllipsisType | None, ...]


def strided_index(op: Operator) -> Index:
    """STRIDED_SLICE is numpy's basic indexing, spelled with masks."""
    require(not op.options.get("offset"), "its ends are offsets")

    def entry(axis: int, begin: int, end: int, stride: int) -> int | slice | EllipsisType | None:
        def masked(name: str) -> bool:
            return bool(op.options.get(f"{name}_mask", 0) >> axis & 1)

        if masked("ellipsis"):
            return ...
        if masked("new_axis"):
            return None
        if masked("shrink_axis"):
            return 0 if masked("begin") else begin
        return slice(None if masked("begin") else begin, None if masked("end") else end, stride)

    bounds = zip(*(integers(tensor) for tensor in op.inputs[1:4]), strict=True)
    return tuple(entry(axis, *three) for axis, three in enumerate(bounds))


def _strided_slice(op: Operator, source: View) -> View:
    index = strided_index(op)
    return source[index if ... in index else (*index, ...)]  # with an ellipsis, even one value is a view


def _slice(op: Operator, source: View) -> View:
    bounds = zip(integers(op.inputs[1]), integers(op.inputs[2]), strict=True)
    return source[tuple(slice(begin, None if size < 0 else begin + size) for begin, size in bounds)]


def _split(op: Operator, source: View) -> View:
    (axis,) = integers(op.inputs[0])
    return np.split(source, op.options["parts"], axis)[int(op.options["part"])]


def _split_by_sizes(op: Operator, source: View) -> View:
    sizes, (axis,) = integers(op.inputs[1]), integers(op.inputs[2])
    rest = source.shape[axis] - sum(size for size in sizes if size > 0)
    ends = np.cumsum([rest if size < 0 else size for size in sizes])
    return np.split(source, ends, axis)[int(op.options["part"])]


def _unpack(op: Operator, source: View) -> View:
    return np.moveaxis(source, op.options.get("axis", 0), 0)[int(op.options["part"]), ...]


UNITS = {
    "STRIDED_SLICE": view_unit(_strided_slice),
    "SLICE": view_unit(_slice),
    "SPLIT": view_unit(_split),
    "SPLIT_V": view_unit(_split_by_sizes),
    "UNPACK": view_unit(_unpack),
}
