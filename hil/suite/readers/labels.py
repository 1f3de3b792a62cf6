"""True classes: numbers from 0, one-hot rows, or names."""

import contextlib
import unicodedata
from itertools import islice
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.model.graph import shape_text
from hil.suite.readers.binary import kind_of, read_numpy
from hil.suite.readers.cells import (
    LABEL_COLUMNS,
    SAMPLE_ROWS,
    Row,
    column_name,
    find_delimiter,
    is_index,
    is_text,
    number_in,
    read_rows,
)
from hil.suite.readers.numbers import Numbers, is_whole, squeezed
from hil.suite.readers.table import read_table
from hil.suite.readers.windows import Read

_NAMES = (*LABEL_COLUMNS, "y", "test_y")
_MAX_NAME = 200


def read_labels(path: Path, count: int, classes: int) -> Read:
    """One class, from 0, for each of `count` windows."""
    match kind_of(path):
        case "text":
            numbers = _read_text(path, count, classes)
        case "raw":
            numbers = _read_raw(path, count)
        case "numpy":
            numbers = read_numpy(path, _NAMES, lambda a: a.size == count or a.shape == (count, classes))
    values = numbers.values
    if values.shape == (count, classes) and values.dtype.kind in "biuf":
        return _from_one_hot(numbers), numbers.notes
    if values.size != count or len(squeezed(values.shape)) > 1:
        raise InputError(
            f"{numbers.name} has {shape_text(squeezed(values.shape) or (1,))} labels for {count:,} windows.",
            f"Give one label per window, or one-hot rows of {classes}.",
        )
    if values.dtype.kind in "US":
        return _from_names(numbers, classes)
    if (wrong := ~is_whole(values, 0, classes - 1)).any():
        raise InputError(
            f"{numbers.first(wrong)} is not a class of this model, which has 0 to {classes - 1}."
        )
    return values.astype(np.int32).ravel(), numbers.notes


def _from_one_hot(numbers: Numbers) -> np.ndarray:
    values = numbers.values
    wrong = ~is_whole(values, 0, 1)
    if not wrong.any():
        wrong = np.broadcast_to(values.sum(axis=1, keepdims=True) != 1, values.shape)
    if wrong.any():
        raise InputError(f"{numbers.first(wrong)} is in a row that is not one-hot: one 1, and 0 elsewhere.")
    return np.asarray(values.argmax(axis=1), np.int32)


def _from_names(numbers: Numbers, classes: int) -> Read:
    """Numbers the classes in the sorted order of their names, as Keras and scikit-learn do."""
    values = numbers.values
    texts = np.strings.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values
    names, labels = np.unique(texts.ravel(), return_inverse=True)
    cure = "Give every class one name, or give the classes' numbers."
    if len(names) > classes:
        rarest = labels == np.bincount(labels).argmin()
        raise InputError(
            f"{numbers.first(rarest)} is the rarest of {len(names)} names for {classes} classes.",
            cure,
        )
    if len(names) < classes:
        raise InputError(
            f"{numbers.name} names {len(names)} of {classes} classes, so their order is ambiguous.", cure
        )
    order = ", ".join(f"{number} is {str(name)!r}" for number, name in enumerate(names))
    note = f"{numbers.name}: numbered the classes in sorted order ({order}). For another order, give numbers."
    return labels.astype(np.int32), (note,)


def _read_raw(path: Path, count: int) -> Numbers:
    found = path.stat().st_size
    dtype = {count: "u1", 2 * count: "<i2", 4 * count: "<i4", 8 * count: "<i8"}.get(found)
    if dtype is None:
        raise InputError(
            f"{path} has {found:,} bytes, which is not 1, 2, 4 or 8 for each of {count:,} windows."
        )
    return Numbers(str(path), np.fromfile(path, dtype))


def _read_text(path: Path, count: int, classes: int) -> Numbers:
    delimiter = find_delimiter(path)
    start = list(islice(read_rows(path, delimiter), SAMPLE_ROWS))
    if not start:
        raise InputError(f"{path} holds no labels.")
    last = start[-1]
    if named := _named_column(start):
        return _column(path, delimiter, *named)
    is_one_row = len(last.cells) == count and sum(len(row.cells) == count for row in start) <= 2
    if is_one_row and count > 2:
        return _labels_in(path, [last.cells], [last.number], list(range(1, count + 1)))
    if len(last.cells) > 1:
        return _unnamed_columns(path, delimiter, start, count, classes)
    return _without_titles(path, delimiter, start, count, 0)


def _unnamed_columns(path: Path, delimiter: str, start: list[Row], count: int, classes: int) -> Numbers:
    """A column of numbers, one-hot rows, or else the only column of text."""
    width, below_titles = len(start[-1].cells), start[len(start) // 2 :]
    texts = [column for column in range(width) if is_text(below_titles, column)]
    shape = (classes if width >= classes else 1,)
    if len(texts) != 1:
        return read_table(path, shape, count)
    with contextlib.suppress(InputError):
        if width == 2 and not any(is_index(start[skip:], 1 - texts[0]) for skip in (0, 1)):
            numbers = _without_titles(path, delimiter, start, count, 1 - texts[0])
        else:
            numbers = read_table(path, shape, count)
        if numbers.values.dtype.kind == "f" and is_whole(numbers.values, 0, classes - 1).all():
            return numbers
    return _without_titles(path, delimiter, start, count, texts[0])


def _named_column(start: list[Row]) -> tuple[int, int] | None:
    """The rows to skip and the column to read, where a heading says that it holds labels."""
    rows = [[column_name(cell) for cell in row.cells] for row in start]
    for name in _NAMES:
        # A name that repeats is a class, as in y and n.
        found = [position for position, row in enumerate(rows) if name in row and len(row) >= len(rows[-1])]
        if len(found) == 1:
            return found[0] + 1, rows[found[0]].index(name)
    return None


def _without_titles(path: Path, delimiter: str, start: list[Row], count: int, column: int) -> Numbers:
    """Removes a heading above names.

    It is recognized by the number of windows, and by appearing only once.
    """
    cells = ["".join(row.cells[column : column + 1]).strip() for row in read_rows(path, delimiter)]
    spare = len(cells) - count
    below = set(cells[max(spare, 0) :])
    is_pandas_header = spare == 1 and cells[0] == "0"
    if is_pandas_header and number_in(cells[-1]) is None:
        return _column(path, delimiter, 1, column)
    if is_pandas_header:
        raise InputError(
            f"{path} has {len(cells):,} labels for {count:,} windows.",
            f"If the 0 in row {start[0].number} is the column's name, change it to `label`.",
        )
    are_titles = spare > 0 and all(number_in(cell) is None and cell not in below for cell in cells[:spare])
    return _column(path, delimiter, spare if are_titles else 0, column)


def _column(path: Path, delimiter: str, skip: int, column: int) -> Numbers:
    cells, rows = [], []
    for row in islice(read_rows(path, delimiter), skip, None):
        cells.append(row.cells[column : column + 1] or [""])
        rows.append(row.number)
    return _labels_in(path, cells, rows, [column + 1])


def _labels_in(path: Path, cells: list[list[str]], rows: list[int], columns: list[int]) -> Numbers:
    """Numbers if most cells are, and else names."""
    texts = np.array(
        [[unicodedata.normalize("NFC", cell.strip()[:_MAX_NAME]) for cell in row] for row in cells], str
    ).reshape(-1, len(columns))
    names = Numbers(str(path), texts, rows, columns)
    values = np.array([number_in(text) for text in texts.ravel().tolist()], float).reshape(texts.shape)
    unread = np.isnan(values)
    if not unread.any():
        return Numbers(str(path), values, rows, columns)
    for wrong, cause in (
        (texts == "", "is an empty cell"),
        (unread & (unread.mean() <= 0.5), "is not a number, as most labels are"),
        (np.strings.find(texts, "\ufffd") >= 0, "is not UTF-8 text"),
    ):
        if wrong.any():
            raise InputError(f"{names.first(wrong)} {cause}.")
    return names
