"""Where in a table the values are: below its titles and header, and beside its index and labels."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.model.graph import Shape
from hil.suite.readers.cells import LABEL_COLUMNS, Row, column_name, is_index, is_text, number_in
from hil.suite.readers.numbers import Numbers, squeezed

_NEVER_VALUES = ("", "#", "index", "id", *LABEL_COLUMNS)
# These could name a feature too, so they are left out only where the table is too wide.
_MAYBE_NOT_VALUES = ("y", "n", "no", "row", "window", "sample", "name", "file")
_TIME = re.compile(r"(time|timestamp|date|datetime)([ _(\[].*)?")  # with any unit
_MISSING = re.compile(r"n/?a|null|none|#[a-z/0]+[!?]|#n/a", re.IGNORECASE)
_FEWEST_IN_A_SCALE = 8  # fewer evenly spaced numbers than this may well be a window
_NUMBERED_NAME = re.compile(r"(\D*)(\d{1,9})(\D*)")
_FEWEST_IN_AN_INDEX = 3
_NAMES_AT_AN_END = 3


@dataclass(frozen=True)
class Layout:
    start: int  # how many rows come before the values
    width: int
    columns: list[int]  # those with values, from 0
    headings: str  # of those columns, for messages; empty if there is no header
    notes: tuple[str, ...]


def find_layout(path: Path, sample: list[Row], shape: Shape) -> Layout:
    """`sample` is the table's first rows, and `shape` is one window's."""
    size = math.prod(shape)
    start = _first_data_row(path, sample, size)
    data = sample[start:]
    width = _usual_width(data)
    filled = {column for row in data for column, cell in enumerate(row.cells[:width]) if cell.strip()}
    notes = [f"{path}: the numbers begin in row {data[0].number}."] if start > 1 else []
    header = next((row for row in sample[:start] if len(row.cells) == width), None)
    if header is None:
        columns = _without_margins(list(range(min(filled), width)), data, size)
        if left_out := sorted(filled.difference(columns)):
            notes.append(f"{path}: left out column {left_out[0] + 1}, which numbers or names the rows.")
        return Layout(start, width, columns, "", tuple(notes))

    names = [column_name(cell) for cell in header.cells]
    columns = _value_columns(names, data, shape) or sorted(filled)
    _check_order(path, header, columns)
    if left_out := sorted(filled.difference(columns)):
        notes.append(f"{path}: left out the column {_listed(names, left_out)}.")
    if len(columns) > 1:  # a .tflite has no names for its input values to match them with
        notes.append(f"{path}: took the columns in the file's order: {_listed(names, columns)}.")
    return Layout(start, width, columns, _listed(names, columns), tuple(notes))


def _listed(names: list[str], columns: list[int]) -> str:
    """A column that does not belong is usually at one end."""
    shown = [repr(names[column][:40]) for column in columns]
    if len(shown) > 2 * _NAMES_AT_AN_END:
        shown[_NAMES_AT_AN_END:-_NAMES_AT_AN_END] = ["..."]
    return ", ".join(shown)


def _without_margins(columns: list[int], data: list[Row], size: int) -> list[int]:
    """With no header, one column too many may be a count of the rows, or names at either end."""
    if len(columns) != size + 1 or len(data) < _FEWEST_IN_AN_INDEX:
        return columns
    if is_text(data, columns[0]) or is_index(data, columns[0]):
        return columns[1:]
    return columns[:-1] if is_text(data, columns[-1]) else columns


def _value_columns(names: list[str], data: list[Row], shape: Shape) -> list[int]:
    size, channels = math.prod(shape), (1, *squeezed(shape))[-1]
    columns = [column for column, name in enumerate(names) if name not in _NEVER_VALUES]
    # A sensor's log has a row for each moment and a column for each channel.
    row_size = channels if channels < len(columns) < size else size
    if len(columns) > row_size:
        columns = [column for column in columns if not is_text(data, column)]
    if len(columns) > row_size:
        columns = [column for column in columns if not _TIME.fullmatch(names[column])]
    if len(columns) > size:
        columns = [column for column in columns if names[column] not in _MAYBE_NOT_VALUES]
    return columns


def _check_order(path: Path, header: Row, columns: list[int]) -> None:
    """Names such as x0, x1, x2 say what the order should be."""
    parts = [match for column in columns if (match := _NUMBERED_NAME.fullmatch(header.cells[column].strip()))]
    if len(parts) < len(columns) or len({(part[1], part[3]) for part in parts}) > 1:
        return
    for column, (before, name) in zip(columns[1:], pairwise(parts), strict=True):
        if int(name[2]) < int(before[2]):
            raise InputError(
                f"{path}, row {header.number}, column {column + 1}: {name[0]!r} comes after {before[0]!r}.",
                "Put the columns in the model's order. If they are in it, delete this row.",
            )


def _usual_width(rows: list[Row]) -> int:
    widths = [len(row.cells) for row in rows]
    return max(widths, key=lambda width: (widths.count(width), width))


def _first_data_row(path: Path, sample: list[Row], size: int) -> int:
    """Finds the first row of data.

    A row that is mostly numbers is data, so that a typing error cannot turn a window into a title.
    """
    for position, row in enumerate(sample):
        filled = [cell.strip() for cell in row.cells if cell.strip()]
        numeric = sum(number_in(cell) is not None or bool(_MISSING.fullmatch(cell)) for cell in filled)
        is_data = numeric == len(filled) or 2 * numeric >= max(_usual_width(sample[position:]), 3)
        if is_data and not _is_pandas_header(row, sample[position + 1 :], size):
            return position
    found = f" Row {sample[-1].number} begins with {sample[-1].cells[0][:40]!r}." if sample else ""
    raise InputError(
        f"{path} has no row of numbers near its start.{found}",
        "Give one window per row, with commas, semicolons, tabs or spaces between its values.",
    )


def _is_pandas_header(row: Row, below: list[Row], size: int) -> bool:
    """Columns named 0, 1, 2..., beside an unnamed index or a label."""
    names = [column_name(cell) for cell in row.cells]
    numbered = [name for name in names if name not in _NEVER_VALUES]
    if len(numbered) > size > 2:
        numbered = [name for name in numbered if number_in(name) is not None]
    has_margin = all(not other.cells[0].strip() for other in below) and not names[0]
    return len(numbered) < len(names) and numbered == list(map(str, range(len(numbered)))) and not has_margin


def without_numbered_header(numbers: Numbers, size: int, count: int | None) -> Numbers:
    """pandas names columns 0, 1, 2..., and spectra have frequencies for names. Both look like a window."""
    assert numbers.rows is not None
    first, rest = numbers.values[0], numbers.values[1:]
    from_zero = np.array_equal(first, np.arange(len(first)))
    is_scale = len(first) >= _FEWEST_IN_A_SCALE and _rises_evenly(first)
    is_numbering = len(first) > 3 and np.array_equal(np.sort(first), np.arange(len(first)))
    if not len(rest) or not (from_zero or is_scale or is_numbering):
        return numbers
    if count is None and len(first) == size == 1:  # nothing can tell, and many ramps begin at 0
        note = (
            f"{numbers.name}: read the 0 in row {numbers.rows[0]} as a window. "
            "If it is pandas' name for the column, delete it."
        )
        return replace(numbers, notes=(*numbers.notes, note))
    whole_below = bool((np.rint(rest[:100]) == rest[:100]).all())
    if count is not None or len(first) == 1:
        is_header = rest.size == count * size if count else rest.size % size == 0
    elif _rises_evenly(rest[0]) or (whole_below and not from_zero):
        is_header = False
    elif from_zero and is_numbering and not whole_below:
        is_header = True
    else:
        raise InputError(
            f"{numbers.name}, row {numbers.rows[0]}: {first[0]:g}, {first[1]:g}... may be the columns' "
            "names or a window.",
            "Delete the row if it is names. If it is a window, put a row of names above it.",
        )
    if not is_header:
        return numbers
    note = f"{numbers.name}: read row {numbers.rows[0]}, which counts up, as the columns' names."
    return replace(numbers, values=rest, rows=numbers.rows[1:], notes=(*numbers.notes, note))


def _rises_evenly(row: np.ndarray) -> bool:
    steps = np.diff(row)
    return bool(len(steps) and steps[0] > 0 and (steps == steps[0]).all())
