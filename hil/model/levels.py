"""The types in which a tensor holds its quantized values, which are called levels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Levels = NDArray[np.signedinteger[Any]]

# Operators compute on the first two. int32 is only for a model's inputs and outputs.
COMPUTED_TYPES = ("int8", "int16")
LEVEL_TYPES = (*COMPUTED_TYPES, "int32")


def level_range(dtype: DTypeLike) -> tuple[int, int]:
    limits = np.iinfo(np.dtype(dtype).name)
    return int(limits.min), int(limits.max)


def to_levels(values: ArrayLike, dtype: DTypeLike) -> Levels:
    """Whole numbers, clamped to the type."""
    return np.asarray(np.clip(np.asarray(values), *level_range(dtype)), dtype)


def at_the_ends(levels: Levels) -> NDArray[np.bool_]:
    """Which values are the least or the greatest of their type, and so may have saturated."""
    low, high = level_range(levels.dtype)
    return np.asarray((levels == low) | (levels == high))


def are_levels(windows: NDArray[Any]) -> bool:
    """Whether windows are quantized already. Otherwise they are real values."""
    return windows.dtype.kind == "i"


def c_type(dtype: DTypeLike) -> str:
    name = np.dtype(dtype).name
    return {"float32": "float", "float64": "double"}.get(name, f"{name}_t")
