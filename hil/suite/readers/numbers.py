"""The numbers in a file, with what is needed to point at one of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.errors import InputError
from hil.model.graph import Shape, Tensor, shape_text
from hil.suite.limits import check_amount

_EXACT_IN_FLOAT32 = 2**24


@dataclass(frozen=True, eq=False)
class Numbers:
    name: str
    values: NDArray[Any]
    # Only for text, whose values have no type of their own: each row's and column's number in the file.
    rows: Sequence[int] | None = None
    columns: Sequence[int] | None = None
    notes: tuple[str, ...] = ()
    headings: str = ""  # of the columns, as a message lists them

    @property
    def is_text(self) -> bool:
        return self.rows is not None

    def first(self, wrong: NDArray[np.bool_]) -> str:
        """Names the first value that is marked, and its place, as the start of a sentence."""
        index = tuple(map(int, np.unravel_index(wrong.argmax(), self.values.shape)))
        value = self.values[index]
        shown = f"{value:g}" if isinstance(value, np.number) else repr(str(value))
        if self.rows is None or self.columns is None:
            return f"{self.name}, index {list(index)}: {shown}"
        return f"{self.name}, row {self.rows[index[0]]}, column {self.columns[index[1]]}: {shown}"

    def as_levels(self, values: NDArray[Any], dtype: str) -> NDArray[Any]:
        """These values, which are whole and in range, as that type."""
        if values.dtype == np.float32 and (large := np.abs(values) >= _EXACT_IN_FLOAT32).any():
            raise InputError(
                f"{self.first(large)} is too large to be read exactly from text or float32.",
                f"Save the values as an {dtype} array, with np.save.",
            )
        return values.astype(dtype)

    def by_window(self, shape: Shape, what: str) -> NDArray[Any]:
        """One flat row per window, where `shape` is one window's."""
        if self.values.dtype.kind not in "iuf":
            raise InputError(f"{self.name} holds values of type {self.values.dtype}, not numbers.")
        if not fits(self.values.shape, shape):
            found = f"has shape {shape_text(self.values.shape)}"
            if self.is_text:
                found = "has {:,} rows of {:,} columns".format(*self.values.shape)
                found += f" ({self.headings})" if self.headings else ""
            size, axes = math.prod(shape), squeezed(shape)
            laid_out = f" ({shape_text(axes)})" if len(axes) > 1 else ""
            raise InputError(
                f"{self.name} {found}, but the model has {size:,} {what} per window{laid_out}.",
                "Give one window per row, with its values in the model's order and no other columns.",
            )
        rows = self.values.reshape(-1, math.prod(shape))
        check_amount(self.name, windows=len(rows))
        return rows


def window_shape(tensors: Sequence[Tensor]) -> Shape:
    return tensors[0].shape if len(tensors) == 1 else (sum(tensor.size for tensor in tensors),)


def fits(found: Shape, window: Shape) -> bool:
    """Whether only merging or splitting axes makes windows of an array. Channels-first never fits."""
    total, size = math.prod(found), math.prod(window)
    if total == 0 or total % size:
        return False
    ours, theirs = _strides(window), _strides(found)
    return theirs - {total} <= ours or (ours <= theirs and (total > size or len(found) > 2) and size > 1)


def is_whole(values: NDArray[Any], least: int, greatest: int) -> NDArray[np.bool_]:
    in_range = (values >= least) & (values <= greatest)
    return np.asarray(in_range & (np.rint(values) == values) if values.dtype.kind == "f" else in_range)


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def _strides(shape: Shape) -> set[int]:
    return set(accumulate(reversed(squeezed(shape)), mul))
