"""A table of numbers as spreadsheets, NumPy and pandas save it, read row by row in little memory."""

import math
import re
from array import array
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from hil.errors import InputError
from hil.model.graph import Shape
from hil.suite.limits import check_amount
from hil.suite.readers.cells import (
    Row,
    find_delimiter,
    number_in,
    peek,
    read_rows,
)
from hil.suite.readers.layout import Layout, find_layout, without_numbered_header
from hil.suite.readers.numbers import Numbers

_COULD_BE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")


def read_table(path: Path, shape: Shape, count: int | None = None) -> Numbers:
    """`shape` is one window's, and `count` the number of windows if that is known."""
    delimiter = find_delimiter(path)
    sample, rows = peek(read_rows(path, delimiter))
    layout = find_layout(path, sample, shape)
    numbers = _read_numbers(path, islice(rows, layout.start, None), layout, delimiter)
    return numbers if layout.headings else without_numbered_header(numbers, math.prod(shape), count)


def _read_numbers(path: Path, rows: Iterator[Row], layout: Layout, delimiter: str) -> Numbers:
    columns, width = layout.columns, layout.width
    values, row_numbers = array("f"), array("L")
    marks = _DecimalMarks(path, columns)
    for row in rows:
        cells = row.cells
        if len(cells) > width or len(cells) <= columns[-1]:
            raise InputError(
                f"{path}, row {row.number}, column {min(len(cells), width) + 1}: "
                f"the row has {len(cells):,} values, and the others have {width:,}."
            )
        if len(columns) < width:
            cells = [cells[column] for column in columns]
        text = "".join(cells)
        marks.see(row.number, cells, text)
        try:
            if "_" in text:  # float() would read 1_0 as ten
                raise ValueError(text)
            values.fromlist(
                [float(c.replace(",", ".")) for c in cells] if "," in text else [*map(float, cells)]
            )
        except ValueError:
            values.fromlist([_number(path, row, column) for column in columns])
        row_numbers.append(row.number)
        check_amount(path, values=len(values))
    marks.check(delimiter)
    table = np.frombuffer(values, np.float32).reshape(-1, len(columns))
    places = [column + 1 for column in columns]
    numbers = Numbers(str(path), table, row_numbers, places, layout.notes, layout.headings)
    if not np.isfinite(table).all():
        raise InputError(f"{numbers.first(~np.isfinite(table))} is not a finite float32 number.")
    return numbers


def _number(path: Path, row: Row, column: int) -> float:
    cell = row.cells[column].strip()
    if (value := number_in(cell)) is not None:
        return value
    cause = f"{cell[:40]!r} is not a number" if cell else "the cell is empty"
    raise InputError(
        f"{path}, row {row.number}, column {column + 1}: {cause}.",
        "Below the header every cell must be a plain number, with no unit and no thousands separator.",
    )


class _DecimalMarks:
    """1,234 and 1.234 can each mean a thousand or one.

    Other cells must show which, or the file is refused.
    """

    def __init__(self, path: Path, columns: list[int]) -> None:
        self._path, self._columns = path, columns
        self._first: dict[str, str] = {}  # by mark: the first cell that has it, and its place
        self._settled = False

    def see(self, row: int, cells: list[str], text: str) -> None:
        for mark in ".,":
            if mark not in text or (self._settled and mark in self._first):
                continue
            for column, cell in zip(self._columns, cells, strict=True):
                if mark in cell:
                    self._first.setdefault(mark, f"row {row}, column {column + 1}: {cell.strip()[:40]!r}")
                    self._settled |= not _COULD_BE_THOUSANDS.fullmatch(cell)

    def check(self, delimiter: str) -> None:
        cure = "Save the numbers with one kind of decimal mark and no thousands separators."
        if len(self._first) > 1:
            point, comma = self._first["."], self._first[","]
            raise InputError(f"{self._path}, {comma} has a comma, but {point} has a point.", cure)
        unusual = "." if delimiter == ";" else ","
        if unusual in self._first and not self._settled:
            raise InputError(
                f"{self._path}, {self._first[unusual]} may have a decimal mark or a thousands separator.",
                "Save the numbers without thousands separators, or with more than three decimals.",
            )
