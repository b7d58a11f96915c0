"""A database's table, view or select as a typed source."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from circlenet.errors import DataError
from circlenet.inputs.formats.arrow import to_polars
from circlenet.inputs.formats.databases.registry import Database
from circlenet.inputs.model.sources import (
    SAMPLE_ROWS,
    ForeignKey,
    SourceMetadata,
    UnreadableColumnError,
)


class ColumnSelection(NamedTuple):
    expression: str
    # Why the column cannot be selected, if so. `expression` is then a null of its type.
    problem: str | None = None


@dataclass(eq=False)
class DatabaseTable:
    name: str
    database: Database
    # What follows FROM: its quoted name, or a subquery.
    identifier: str
    list_columns: Callable[[], dict[str, ColumnSelection]]
    # Gives a row for each column of the primary key, in order, and for each single-column foreign
    # key: the column, the referenced table, the referenced column and a sort key. The referenced
    # names are empty for the primary key. A select has no keys.
    keys_query: str | None = None
    # Set by `read_sample`.
    metadata: SourceMetadata = field(default_factory=SourceMetadata)
    # The columns known so far to make `read_blocks` raise: withheld, or with invalid text.
    unreadable_columns: set[str] = field(default_factory=set)

    @property
    def kind(self) -> str:
        return self.database.kind

    @property
    def is_select(self) -> bool:
        return self.keys_query is None

    def read_sample(self) -> tuple[pl.DataFrame, int]:
        """Every column is present, so that detection sees the names of those that are withheld."""
        selections = self.list_columns()
        withheld = tuple(column for column, selection in selections.items() if selection.problem)
        keys = (
            read_rows(self.database, self.keys_query, self.name).rows() if self.keys_query else []
        )
        self.metadata = SourceMetadata(
            withheld_columns=withheld,
            primary_key=tuple(column for column, table, *_ in keys if not table),
            foreign_keys=tuple(ForeignKey(*key[:3]) for key in keys if key[1]),
        )
        self.unreadable_columns.update(withheld)
        query = f"{self._build_select(selections)} limit {SAMPLE_ROWS}"
        return read_rows(self.database, query, self.name), 0

    def read_blocks(self, columns: list[str]) -> Iterator[pl.DataFrame]:
        selections = self.list_columns()
        if missing_columns := set(columns) - selections.keys():
            raise DataError(
                f"{self.name} no longer has a column {min(missing_columns)}. Load it again."
            )
        for column in columns:
            if problem := selections[column].problem:
                raise self._mark_unreadable(column, problem)
        query = self._build_select({column: selections[column] for column in columns})
        for batch in filter(len, self.database.read_batches(query, self.name)):
            if invalid_columns := _find_invalid_text_columns(batch):
                self.unreadable_columns.update(invalid_columns)
                problem = "it holds text that is not UTF-8. Convert that text in the database."
                raise self._mark_unreadable(invalid_columns[0], problem)
            yield to_polars(batch)

    def _mark_unreadable(self, column: str, problem: str) -> UnreadableColumnError:
        """Record that `column` is unreadable, and return the error to raise."""
        self.unreadable_columns.add(column)
        return UnreadableColumnError(f"{self.name}: the column {column} is needed, but {problem}")

    def _build_select(self, selections: dict[str, ColumnSelection]) -> str:
        items = (
            f"{selection.expression} as {quote_identifier(column)}"
            for column, selection in selections.items()
        )
        return f"select {', '.join(items) or 'null'} from {self.identifier}"


def read_rows(database: Database, query: str, source_name: str) -> pl.DataFrame:
    """Read all of a sample or a catalogue, with U+FFFD for bytes that are not UTF-8."""
    rows = pa.concat_tables(database.read_batches(query, source_name))
    for column in _find_invalid_text_columns(rows):
        values = rows[column].cast(pa.binary()).fill_null(b"").to_pylist()
        texts = pa.array([value.decode(errors="replace") for value in values])
        rows = rows.set_column(rows.column_names.index(column), column, texts)
    return to_polars(rows)


def quote_identifier(identifier: str) -> str:
    return '"' + identifier.replace('"', '""') + '"'


def _find_invalid_text_columns(rows: pa.Table) -> list[str]:
    """Neither driver validates text, and Polars panics on invalid UTF-8."""
    invalid_columns = []
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            invalid_columns.append(name)
    return invalid_columns
