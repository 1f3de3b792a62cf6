"""The outputs that a user stored, as the levels that the board must return."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Graph, Shape
from hil.model.levels import level_range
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
    dtype = graph.output_dtype if graph else "int8"
    low, high = level_range(dtype)
    if values.dtype == dtype:
        return values, ()
    if graph and is_uint8(graph.outer_outputs) and is_whole(values, *UINT8_RANGE).all():
        note = f"{numbers.name}: read the values as the model's uint8 output."
        return to_core(numbers.name, values, graph.outer_outputs, graph.outputs), (note,)

    stray = ~is_whole(values, low, high)
    if graph and values.dtype.kind == "f":
        levels, off_level = _nearest_levels(values, graph, numbers.is_text)
        gives_floats = any(tensor.dtype == "float32" for tensor in graph.outer_outputs)
        if not off_level.any() and (stray.any() or gives_floats):
            return levels.astype(dtype), (f"{numbers.name}: read the values as dequantized outputs.",)
        if (np.rint(values) != values).mean() > 0.1 or off_level.sum() < stray.sum():
            levels_count = high - low + 1
            raise InputError(
                f"{numbers.first(off_level)} is not one of the {levels_count:,} values that this "
                "output can take.",
                "Store the outputs of the quantized model, not of the float one, and with all their digits.",
            )
    if stray.any():
        raise InputError(
            f"{numbers.first(stray)} is not an {dtype} value, a whole number from {low} to {high}."
        )
    return numbers.as_levels(values, dtype), ()


def _nearest_levels(
    values: NDArray[Any], graph: Graph, printed: bool
) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    scales, zero_points = scales_and_zero_points(graph.outputs)
    with np.errstate(all="ignore"):
        steps = values / scales + zero_points
        levels = np.clip(np.rint(steps), *level_range(graph.output_dtype))
        return levels, ~(
            np.abs(steps - levels) <= (_PRINTING_ERROR_STEPS if printed else _STORAGE_ERROR_STEPS)
        )


def _read_raw(path: Path, count: int, size: int, graph: Graph | None) -> Numbers:
    """Reads a raw file. The number of windows is known, so the file's size gives its type."""
    level = np.dtype(graph.output_dtype if graph else "int8")
    if graph and is_uint8(graph.outer_outputs):
        level = np.dtype(np.uint8)
    found = path.stat().st_size
    dtype = {4 * count * size: np.dtype("<f4"), level.itemsize * count * size: level}.get(found)
    if dtype is None:
        raise InputError(
            f"{path} has {found:,} bytes, but the outputs of {count:,} windows take "
            f"{level.itemsize * count * size:,} as {level} or {4 * count * size:,} as float32."
        )
    return Numbers(str(path), np.fromfile(path, dtype).reshape(count, size))
