"""The steps and the checks of a write that are the same in every database."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import polars as pl
from adbc_driver_manager import AdbcStatement

from circlenet.engines.base import QueryResult
from circlenet.errors import CircleNetError, DataError, UsageError
from circlenet.inputs.discovery.policy_names import match_exclusion_table
from circlenet.inputs.formats.databases.registry import get_registry
from circlenet.inputs.formats.databases.session import DRIVER_ERRORS, Session
from circlenet.inputs.formats.databases.table import DatabaseTable, quote_identifier
from circlenet.inputs.formats.registry import open_table_sources
from circlenet.inputs.formats.table_names import find_tables
from circlenet.inputs.model.series import coalesce_blocks
from circlenet.messages import format_count
from circlenet.tables.context import QueryContext

# Each batch is one statement, between which a signal can stop the write.
_BATCH_ROWS = 1 << 18
# The driver encodes a whole chunk before it sends any of it. One this small fits in the socket's
# buffer, so the server inserts it while the driver encodes the next.
_CHUNK_ROWS = 1 << 10


class ExistingTable(NamedTuple):
    # What the relation is, such as "table" or "view".
    kind: str
    column_names: Sequence[str]
    # Comparable with the results of `TableWriter._identify_inputs`.
    identities: Collection[Hashable]


class TableWriter(Session):
    """Deletes a table's rows and inserts a result's, in one transaction.

    The table is neither dropped nor truncated. So its indexes, grants and views remain, and other
    sessions read the old rows until the commit.
    """

    # The table as messages name it.
    _label: str
    _table_name: str

    def replace_rows(
        self,
        result: QueryResult,
        context: QueryContext,
        given_tables: Collection[str],
        allows_empty: bool,
    ) -> None:
        """`given_tables` are the network's tables that options name, so are not found by name."""
        input_tables = list(_list_input_tables(context, self._is_possible_source))
        input_identities = self._identify_inputs(input_tables)
        get_registry(context.reader.temporary_storage).end_reads()
        blocks = result.iterate_blocks()
        first_block = next(blocks)
        batches = coalesce_blocks(filter(len, chain([first_block], blocks)), _BATCH_ROWS)
        first_batch = next(batches, first_block)
        if first_batch.is_empty() and not allows_empty:
            raise DataError(
                f"The result has no rows, so {self._label} was left as it is. To empty it, give"
                " --allow-empty"
            )
        batches = self._prepare_batches(filter(len, chain([first_batch], batches)))
        row_count = 0
        try:
            self._open()
            if existing := self._find_table():
                self._validate_table(existing, first_batch.columns, input_identities)
                self._delete_rows()
            else:
                if self._is_input_database(input_identities):
                    self._validate_new_name(context, given_tables)
                self._create_table(first_batch.schema)
            for batch in batches:
                self._insert_rows(batch)
                row_count += len(batch)
            self._execute("commit")
        except DRIVER_ERRORS as error:
            cause = self._describe_error(str(error))
            raise CircleNetError(f"{self._label} cannot be written: {cause}.") from None
        finally:
            self._disconnect()
        context.messages.log_info(f"Wrote {format_count(row_count, 'row')} to {self._label}.")

    @abstractmethod
    def _is_possible_source(self, source: Any) -> bool:
        """Whether the path or URL `source` could be the database to write to."""

    @abstractmethod
    def _identify_inputs(self, tables: Sequence[DatabaseTable]) -> set[Hashable]:
        """The identity of each relation that is among `tables`, or that one of them reads."""

    @abstractmethod
    def _is_input_database(self, input_identities: Collection[Hashable]) -> bool: ...

    @abstractmethod
    def _find_table(self) -> ExistingTable | None: ...

    @abstractmethod
    def _delete_rows(self) -> None: ...

    @abstractmethod
    def _create_table(self, schema: pl.Schema) -> None: ...

    @abstractmethod
    def _insert_rows(self, rows: pl.DataFrame) -> None: ...

    def _prepare_batches(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Called before the transaction begins."""
        return batches

    def _execute_with_rows(self, rows: Any, sql: str | None = None, **options: str) -> None:
        """Execute `sql` for each row of the Arrow table `rows`, or without `sql` ingest them."""
        with AdbcStatement(self._connection) as statement:
            statement.set_options(**options)
            if sql:
                statement.set_sql_query(sql)
            statement.bind_stream(rows.to_reader(_CHUNK_ROWS).__arrow_c_stream__())
            statement.execute_update()

    def _validate_table(
        self, table: ExistingTable, column_names: list[str], input_identities: set[Hashable]
    ) -> None:
        if not input_identities.isdisjoint(table.identities):
            raise self._build_refusal("it is an input")
        if table.kind != "table":
            raise self._build_refusal(f"it is not a table, but of the kind {table.kind}")
        if set(table.column_names) != set(column_names):
            raise self._build_refusal(
                f"its columns are {', '.join(table.column_names)}, and those of the result are"
                f" {', '.join(column_names)}"
            )

    def _validate_new_name(self, context: QueryContext, given_tables: Collection[str]) -> None:
        """Refuse a name under which the next command would read the result as an input."""
        used_names = (name for table in context.tables.values() for name in table.snapshot.names)
        entry_names = {*context.ignored_entries, *used_names, self._table_name}
        for table, names in find_tables(entry_names).items():
            if self._table_name in names and table not in given_tables:
                raise self._build_refusal(f"by its name, it would be read as the {table} table")
        if match_exclusion_table(self._table_name):
            raise self._build_refusal("by its name, it would be read as pairs not to suggest")

    def _build_refusal(self, reason: str) -> UsageError:
        return UsageError(f"Cannot write {self._label}: {reason}. Give --table another name.")


def format_column_definitions(column_types: dict[str, str]) -> str:
    return ", ".join(f"{quote_identifier(name)} {kind}" for name, kind in column_types.items())


def _list_input_tables(
    context: QueryContext, is_possible_source: Callable[[Any], bool]
) -> Iterator[DatabaseTable]:
    """The database tables of the network and of its policy, even those that were not read."""
    for table in context.tables.values():
        for source in table.snapshot.sources:
            if isinstance(source, DatabaseTable):
                if is_possible_source(source.database.source):
                    yield source
            elif is_possible_source(source):  # a whole database, as in --follows app.db
                # If that fails, the table is unclear, or the server is down, and was not read.
                with suppress(DataError):
                    storage = context.reader.temporary_storage
                    yield from open_table_sources(table.name, [source], "utf-8", storage)
