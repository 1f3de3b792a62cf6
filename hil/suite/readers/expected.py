"""The outputs that a user stored, as the int8 values that the board must return."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.arithmetic import INT8_MAX, INT8_MIN
from hil.model.graph import Graph, Shape
from hil.model.quantize import scales_and_zero_points
from hil.suite.readers.binary import kind_of, read_tensors
from hil.suite.readers.numbers import Numbers, fits, is_whole
from hil.suite.readers.table import read_table
from hil.suite.readers.uint8 import UINT8_RANGE, is_uint8, to_core
from hil.suite.readers.windows import Read

_NAMES = ("outputs", "output", "expected", "out", "y_pred", "predictions", "logits")
_PRINTING_ERROR_STEPS = 0.15  # lets a softmax's levels, 1/256 apart, be printed with three decimals
_STORAGE_ERROR_STEPS = 0.01


def read_expected(path: Path, shape: Shape, count: int, graph: Graph | None) -> Read:
    """`shape` is one window's outputs, and `count` the number of windows."""
    size = math.prod(shape)
    match kind_of(path):
        case "text":
            numbers = read_table(path, shape, count)
        case "raw":
            numbers = _read_raw(path, count, size, graph)
        case "numpy":
            tensors = graph.outer_outputs if graph else ()
            numbers = read_tensors(
                path, tensors, "outputs", _NAMES, lambda a: a.size == count * size and fits(a.shape, shape)
            )
    values = numbers.by_window(shape, "outputs")
    if len(values) != count:
        raise InputError(
            f"{numbers.name} has outputs for {len(values):,} windows, but there are {count:,}.",
            f"Give all {size:,} output values of every window. Classes go in --labels.",
        )
    outputs, notes = _interpret(numbers, values, graph)
    return np.ascontiguousarray(outputs), numbers.notes + notes


def _interpret(numbers: Numbers, values: NDArray[Any], graph: Graph | None) -> Read:
    """Where two readings fit, the type of the model's own output wins: it is what an interpreter gives."""
    if values.dtype == np.int8:
        return values, ()
    if graph and is_uint8(graph.outer_outputs) and is_whole(values, *UINT8_RANGE).all():
        note = f"{numbers.name}: took the values for the model's uint8 output."
        return to_core(numbers.name, values, graph.outer_outputs, graph.outputs), (note,)

    stray = ~is_whole(values, INT8_MIN, INT8_MAX)
    if graph and values.dtype.kind == "f":
        levels, off_level = _nearest_levels(values, graph, numbers.is_text)
        gives_floats = any(tensor.dtype == "float32" for tensor in graph.outer_outputs)
        if not off_level.any() and (stray.any() or gives_floats):
            return levels.astype(np.int8), (f"{numbers.name}: took the values for dequantized outputs.",)
        if (np.rint(values) != values).mean() > 0.1 or off_level.sum() < stray.sum():
            raise InputError(
                f"{numbers.first(off_level)} is not one of the 256 values that this output can take.",
                "Store the outputs of the int8 model, not of the float one, and with all their digits.",
            )
    if stray.any():
        raise InputError(f"{numbers.first(stray)} is not an int8 value, a whole number from -128 to 127.")
    return values.astype(np.int8), ()


def _nearest_levels(
    values: NDArray[Any], graph: Graph, printed: bool
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    scales, zero_points = scales_and_zero_points(graph.outputs)
    with np.errstate(all="ignore"):
        steps = values / scales + zero_points
        levels = np.clip(np.rint(steps), INT8_MIN, INT8_MAX)
        return levels, ~(
            np.abs(steps - levels) <= (_PRINTING_ERROR_STEPS if printed else _STORAGE_ERROR_STEPS)
        )


def _read_raw(path: Path, count: int, size: int, graph: Graph | None) -> Numbers:
    """The number of windows is known, so the file's size gives its type."""
    byte = "u1" if graph and is_uint8(graph.outer_outputs) else "i1"
    found = path.stat().st_size
    dtype = {count * size: byte, 4 * count * size: "<f4"}.get(found)
    if dtype is None:
        raise InputError(
            f"{path} has {found:,} bytes, but the outputs of {count:,} windows take "
            f"{count * size:,} as bytes or {4 * count * size:,} as float32."
        )
    return Numbers(str(path), np.fromfile(path, dtype).reshape(count, size))
