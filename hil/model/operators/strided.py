"""Loops over two tensors at once, for firmware/kernels/strided_loop.h. numpy's views work out the steps."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.model.graph import Operator, Shape, Tensor
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators.unit import (
    Call,
    KernelTarget,
    Part,
    Struct,
    Unit,
    Value,
    require,
    require_levels,
    typed,
)

View = NDArray[np.int8]

_MAX_AXES = 6


def layout(tensor: Tensor) -> View:
    """An array of the tensor's shape to take views of. Its strides count values, whatever their type."""
    return np.empty(tensor.shape, np.int8)


def strided_loop(shape: Shape, first_steps: Shape, second_steps: Shape) -> Struct:
    axes: list[tuple[int, int, int]] = []  # innermost first, with neighbours merged where they are contiguous
    for count, first, second in reversed(list(zip(shape, first_steps, second_steps, strict=True))):
        if axes and (first, second) == (axes[-1][0] * axes[-1][1], axes[-1][0] * axes[-1][2]):
            axes[-1] = (axes[-1][0] * count, *axes[-1][1:])
        elif count > 1:
            axes.append((count, first, second))
    require(len(axes) <= _MAX_AXES, f"it works along more than {_MAX_AXES} axes")
    row, *outer = axes or [(1, 1, 1)]
    fields: dict[str, Value] = {"rows": math.prod(axis[0] for axis in outer), "row": row}
    return Struct("hil_loop_t", fields | ({"outer": tuple(outer)} if outer else {}))


def copy(source: Tensor, read: View, destination: Tensor, written: View) -> Call:
    """Copies a view of one tensor's layout to a view, of the same shape, of another's."""
    require_levels(source, (destination.dtype,))
    require(read.shape == written.shape, "its operands' shapes do not fit together")
    arguments: dict[str, Value] = {
        "loop": strided_loop(read.shape, read.strides, written.strides),
        "input": Part(source, _start(read)),
        "output": Part(destination, _start(written)),
    }
    return Call(typed("hil_copy", destination), arguments)


def view_unit(
    view: Callable[[Operator, View], View], shape: Callable[[Operator], Shape] | None = None
) -> Unit:
    """An operator whose output is a view of its input, written out in order."""

    def read(op: Operator) -> View:
        return view(op, layout(op.source))

    def lower(op: Operator, target: KernelTarget) -> list[Call]:
        source = read(op)
        return [copy(op.source, source, op.output, layout(op.output).reshape(source.shape))]

    return Unit(shape or (lambda op: read(op).shape), lower, COMPUTED_TYPES)


def fill(tensor: Tensor, level: int) -> Call:
    function = "memset" if tensor.dtype == "int8" else "hil_fill_s16"
    return Call(function, {"output": tensor, "level": level, "size": tensor.size})


def copy_whole(source: Tensor, destination: Tensor) -> Call:
    return Call("memcpy", {"output": destination, "input": source, "size": destination.nbytes})


def _start(view: View) -> int:
    whole: Any = view if view.base is None else view.base
    return int(view.ctypes.data - whole.ctypes.data)
