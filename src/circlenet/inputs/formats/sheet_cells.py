"""Writing the cells of a sheet as CSV, and finding those whose true value is not in the file."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import chain, islice
from types import NoneType
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from numpy.typing import NDArray
from python_calamine import CalamineSheet, CellError

from circlenet.errors import DataError
from circlenet.inputs.formats.frames import format_floats
from circlenet.inputs.formats.xlsx_package import format_cell_reference
from circlenet.inputs.model.schema import MAX_COLUMNS
from circlenet.inputs.model.sources import ColumnDefect
from circlenet.inputs.model.vendor_conventions import SPREADSHEET_PRECISION

# Calamine's own limit on the rectangle that encloses a sheet's cells.
MAX_CELLS = 100_000_000
_BATCH_CELLS = 1 << 18
# The text for any error value. The parser reads it as a blank, but not its row as a blank row.
_ERROR_TEXT = "#N/A"
_UNCALCULATED_TEXT = "#UNCALCULATED"


def write_cells(
    name: str, sheet: CalamineSheet, uncalculated_cells: pl.DataFrame, stream: BinaryIO
) -> tuple[ColumnDefect, ...]:
    """Write one line for each row, from the sheet's first row and its first used column."""
    corners = pl.DataFrame(
        list(filter(None, (sheet.start, sheet.end))), uncalculated_cells.schema, orient="row"
    )
    bounds = pl.concat([corners, uncalculated_cells])
    if bounds.is_empty():
        return ()
    last_row, last_column = bounds.max().row(0)
    columns = range(bounds.min().row(0)[1], last_column + 1)
    if len(columns) > MAX_COLUMNS or len(columns) * (last_row + 1) > MAX_CELLS:
        raise build_extent_error(name)

    long_numbers = []
    next_row = 0
    for first_row, values in _read_batches(sheet, last_row + 1, columns, uncalculated_cells):
        stream.write(b"\n" * (first_row - next_row))
        next_row = first_row + len(values)
        texts, numbers = _format_values(values.ravel())
        long_numbers.append(_locate_long_numbers(numbers, first_row, columns))
        rows = texts.reshape(values.shape).arr.to_struct(list(map(str, columns))).struct.unnest()
        stream.write(rows.write_csv(include_header=False).encode())
    return (
        *_describe_uncalculated_cells(uncalculated_cells, columns),
        *_describe_rounded_numbers(pl.concat(long_numbers), columns),
    )


def build_extent_error(name: str) -> DataError:
    return DataError(
        f"{name} spans more than the limit of {MAX_COLUMNS:,} columns or {MAX_CELLS:,} cells. If a"
        " stray cell lies far from the table, delete it: Ctrl+End goes to the last used cell."
    )


def _read_batches(
    sheet: CalamineSheet, row_count: int, columns: range, uncalculated_cells: pl.DataFrame
) -> Iterator[tuple[int, NDArray[Any]]]:
    """The index of each batch's first row, and its values as a matrix of Python objects.

    Empty batches are omitted, except the first, since a stray cell may be far below the table.
    """
    rows = sheet.iter_rows(preserve_errors=True, empty_as_none=True)
    empty_row = [None] * sheet.width
    batch_rows = max(_BATCH_CELLS // len(columns), 1)
    # Calamine omits the uncalculated cells, so its rectangle may be smaller.
    offset = sheet.start[1] - columns.start if sheet.start else 0
    for first_row in range(0, row_count, batch_rows):
        batch = list(islice(rows, batch_rows))
        cells = uncalculated_cells.filter(
            pl.col.row.is_between(first_row, first_row + batch_rows, closed="left")
        )
        if first_row and cells.is_empty() and all(map(empty_row.__eq__, batch)):
            continue
        values = np.full((min(batch_rows, row_count - first_row), len(columns)), None)
        batch_values = np.fromiter(chain.from_iterable(batch), object)
        batch_shape = (len(batch), sheet.width)
        values[: len(batch), offset : offset + sheet.width] = batch_values.reshape(batch_shape)
        values[cells["row"] - first_row, cells["column"] - columns.start] = _UNCALCULATED_TEXT
        yield first_row, values


def _format_values(values: NDArray[Any]) -> tuple[pl.Series, pl.Series]:
    """Each value as text, and as a float if it is a number."""
    texts = pl.Series(dtype=pl.String).clear(len(values))
    numbers = pl.Series(dtype=pl.Float64).clear(len(values))
    value_types = np.fromiter(map(type, values), object, len(values))
    for value_type in set(value_types) - {NoneType}:
        indexes = np.flatnonzero(value_types == value_type)
        group = values[indexes].tolist()
        if value_type is float:
            numbers.scatter(indexes, floats := pl.Series(group, dtype=pl.Float64))
            texts.scatter(indexes, format_floats(floats))
        elif value_type in (date, datetime):  # Calamine gives a date for a time at midnight
            texts.scatter(indexes, pl.Series(group).cast(pl.Datetime).dt.to_string("%F %T%.f"))
        elif value_type is CellError:
            texts.scatter(indexes, _ERROR_TEXT)
        elif value_type in (str, bool):
            texts.scatter(indexes, pl.Series(group).cast(pl.String).replace("", None))
        else:
            texts.scatter(indexes, list(map(str, group)))
    return texts, numbers


def _locate_long_numbers(numbers: pl.Series, first_row: int, columns: range) -> pl.DataFrame:
    """The row and column of each number that has more digits than a spreadsheet keeps."""
    cells = numbers.abs().to_frame("number").with_row_index()
    index = pl.col.index.cast(pl.Int64)
    return cells.filter(pl.col.number >= 10**SPREADSHEET_PRECISION).select(
        "number", row=first_row + index // len(columns), column=columns.start + index % len(columns)
    )


def _describe_rounded_numbers(cells: pl.DataFrame, columns: range) -> Iterator[ColumnDefect]:
    """A float keeps 16 digits up to 2^53, if no spreadsheet has replaced the last one by 0."""
    is_rounded = (pl.col.number >= 2**53) | (pl.col.number % 10 == 0).all().over("column")
    for column, reference in _list_first_cells(cells.filter(is_rounded), columns):
        yield ColumnDefect(
            column,
            f"cell {reference} has an id that is stored as a number, of which a spreadsheet keeps"
            f" only {SPREADSHEET_PRECISION} digits, so different ids may have become equal. Export"
            " the ids again, as text",
            affects_only_ids=True,
        )


def _describe_uncalculated_cells(cells: pl.DataFrame, columns: range) -> Iterator[ColumnDefect]:
    for column, reference in _list_first_cells(cells, columns):
        yield ColumnDefect(
            column,
            f"cell {reference} has a formula whose result is not in the file. Open the workbook in"
            " a spreadsheet program, recalculate it and save it",
        )


def _list_first_cells(cells: pl.DataFrame, columns: range) -> list[tuple[int, str]]:
    """For each column of `cells`: its index within `columns`, and the name of its first cell."""
    first_cells = cells.unique("column", keep="first", maintain_order=True)["row", "column"]
    return [
        (column - columns.start, format_cell_reference(row, column))
        for row, column in first_cells.rows()
    ]
