"""A user's windows. The hard part is whether they are real values or already quantized."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Graph, Shape
from hil.model.levels import level_range
from hil.suite.limits import check_amount
from hil.suite.readers.binary import kind_of, read_tensors
from hil.suite.readers.numbers import Numbers, fits, is_whole
from hil.suite.readers.table import read_table
from hil.suite.readers.uint8 import UINT8_RANGE, is_uint8, to_core

Read = tuple[NDArray[Any], tuple[str, ...]]  # the values, one row per window, and notes for the user

_NAMES = ("inputs", "input", "windows", "x", "x_test", "test_x", "data", "features", "images", "samples")
_SAY_WHICH = "Pass --input int8 if they are already quantized, or --input float if they are real values."
_STRAY_SHARE = 0.1  # so few values that are not int8 look like mistakes in a quantized file


def read_windows(path: Path, shape: Shape, forms: Sequence[str], graph: Graph | None = None) -> Read:
    """Levels if they are quantized, and float32 if they are real. `forms` are the --input values."""
    said = forms[0] if len(set(forms)) == 1 else None
    match kind_of(path):
        case "text":
            numbers = read_table(path, shape)
        case "raw":
            numbers = _read_raw(path, math.prod(shape), said, graph)
        case "numpy":
            tensors = graph.outer_inputs if graph else ()
            numbers = read_tensors(path, tensors, "inputs", _NAMES, lambda array: fits(array.shape, shape))
    windows, notes = _interpret(numbers, numbers.by_window(shape, "inputs"), said, graph)
    return np.ascontiguousarray(windows), numbers.notes + notes


def _interpret(numbers: Numbers, values: NDArray[Any], said: str | None, graph: Graph | None) -> Read:
    dtype = graph.input_dtype if graph else "int8"
    low, high = level_range(dtype)
    if values.dtype == dtype and (dtype == "int8" or said != "float"):
        return values, ()
    if said == "float" or (values.dtype.kind == "f" and not numbers.is_text):
        return _real(numbers, values)
    if graph and is_uint8(graph.outer_inputs) and is_whole(values, *UINT8_RANGE).all():
        if values.dtype != np.uint8 and said is None:
            raise InputError(f"{numbers.name} holds only whole numbers from 0 to 255.", _SAY_WHICH)
        note = f"{numbers.name}: read the values as the model's uint8 input."
        return to_core(numbers.name, values, graph.outer_inputs, graph.inputs), (note,)

    stray = ~is_whole(values, low, high)
    if not stray.any():
        if said is None:
            raise InputError(f"{numbers.name} holds only whole numbers from {low} to {high}.", _SAY_WHICH)
        return numbers.as_levels(values, dtype), ()
    all_whole = values.dtype.kind != "f" or bool((np.rint(values) == values).all())
    if (all_whole and said == "int8") or stray.sum() <= _STRAY_SHARE * np.count_nonzero(values):
        raise InputError(
            f"{numbers.first(stray)} is not an {dtype} value, a whole number from {low} to {high}.",
            "Correct it if the windows are quantized. If they are real values, pass --input float.",
        )
    note = f"{numbers.name}: read the whole numbers as real values, since many are outside {dtype}."
    return values.astype(np.float32, copy=False), (note,) if all_whole else ()


def _real(numbers: Numbers, values: NDArray[Any]) -> Read:
    with np.errstate(over="ignore"):
        real = values.astype(np.float32, copy=False)
    odd = ~np.isfinite(real)
    if not odd.any():
        return real, ()
    return real, (f"{numbers.first(odd)} is not finite ({odd.sum():,} such in all); they saturate.",)


def _read_raw(path: Path, size: int, said: str | None, graph: Graph | None) -> Numbers:
    dtype = np.dtype(graph.input_dtype if graph else "int8")
    data = np.fromfile(path, np.uint8)
    floats = data[: data.size // 4 * 4].view("<f4")
    could_be_floats = data.size % (4 * size) == 0
    if data.size % (size * dtype.itemsize) or (said == "float" and not could_be_floats):
        raise InputError(
            f"{path} has {data.size:,} bytes, which is not a whole number of windows: "
            f"one takes {size * dtype.itemsize:,} bytes as {dtype} and {4 * size:,} as float32."
        )
    if said is None and (could_be_floats or _look_real(floats)):
        raise InputError(f"{path} is raw, and its bytes may be {dtype} or float32 values.", _SAY_WHICH)
    if said == "float":
        doubt = f"{path} was read as float32, but many values are very unlikely. Is it {dtype} or float64?"
        return Numbers(str(path), floats, notes=() if _look_real(floats) or not floats.any() else (doubt,))
    check_amount(path, values=data.size)
    doubt = f"{path} was read as {dtype}, but its bytes look like float32. If they are, pass --input float."
    levels = data if graph and is_uint8(graph.outer_inputs) else data.view(dtype)
    return Numbers(str(path), levels, notes=(doubt,) if _look_real(floats) else ())


def _look_real(floats: NDArray[np.float32]) -> bool:
    """Other bytes, read as floats, have exponents all over the range."""
    with np.errstate(invalid="ignore"):
        sample = np.abs(floats[:4096])
        sample = sample[sample != 0]
        return len(sample) >= 4 and bool(((sample > 1e-12) & (sample < 1e9)).mean() > 0.95)
