"""PostgreSQL. No setting outlives the transaction, since a pooler reuses server connections."""

import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from threading import Condition, get_ident
from typing import Any

import adbc_driver_postgresql
import pyarrow as pa
from adbc_driver_manager import Error

from circlenet.errors import DataError
from circlenet.inputs.formats.databases.postgresql_url import ConnectionSettings, parse_url
from circlenet.inputs.formats.databases.registry import Database, get_registry
from circlenet.inputs.formats.databases.selects import Select, require_distinct_columns
from circlenet.inputs.formats.databases.session import Session
from circlenet.inputs.formats.databases.table import (
    ColumnSelection,
    DatabaseTable,
    quote_identifier,
    read_rows,
)
from circlenet.inputs.formats.databases.transaction import Transaction, split_into_tables
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.inputs.model.sources import INFINITE_DATES, ContainerContents
from circlenet.paths import DatabaseUrl

_TABLES_QUERY = """
    select n.nspname::text as schema, c.relname::text as name, pg_table_is_visible(c.oid)
    from pg_class c join pg_namespace n on n.oid = c.relnamespace
    where c.relkind in ('r', 'v', 'm', 'p', 'f') and not c.relispartition
      and n.nspname <> 'information_schema' and n.nspname !~ '^pg_'
    order by 2, 1"""
# Each column's type is resolved through domains, and through an array to its elements.
_COLUMNS_QUERY = """
    with recursive resolved(attnum, attname, is_granted, type_id, is_array) as (
      select *, false from ({attributes}) attributes
      union all
      select attnum, attname, is_granted, coalesce(nullif(typbasetype, 0), typelem),
        is_array or typbasetype = 0
      from resolved join pg_type t on t.oid = type_id where typbasetype <> 0 or typcategory = 'A')
    select attname::text, type_id::regtype::text, is_array, is_granted, current_user::text
    from resolved join pg_type t on t.oid = type_id
    where typbasetype = 0 and typcategory <> 'A' order by attnum"""
_TABLE_ATTRIBUTES = """
    select attnum, attname, has_column_privilege(attrelid, attnum, 'select'), atttypid
    from pg_attribute where attrelid = {table}::regclass and attnum > 0 and not attisdropped"""
# One row of nulls with a select's column names and types, for which the select is not executed.
_NULL_ROW = "(select) one left join (select * from {subquery} limit 0) fields on true"
_SELECT_NAMES_QUERY = """
    select json_object_keys(to_json(null_row.*)) from (select fields.* from {null_row}) null_row"""
_SELECT_ATTRIBUTES = """
    select types.attnum, types.attname, true, types.type_id
    from {null_row}, unnest(array[{names}], array[{types}])
      with ordinality types(attname, type_id, attnum)"""
# Unlike information_schema, pg_constraint shows the keys of tables that the role does not own.
# A foreign key to a partitioned table is repeated for each partition.
_KEYS_QUERY = """
    select distinct a.attname::text as name,
      case when contype = 'p' then '' when pg_table_is_visible(parent.oid) then relname::text
        else nspname || '.' || relname end as parent,
      coalesce(parent_column.attname::text, '') as parent_column,
      array_position(conkey, a.attnum) as position
    from pg_constraint join pg_attribute a on a.attrelid = conrelid and a.attnum = any(conkey)
      left join pg_class parent on parent.oid = confrelid
      left join pg_namespace n on n.oid = parent.relnamespace
      left join pg_attribute parent_column
        on parent_column.attrelid = confrelid and parent_column.attnum = confkey[1]
    where conrelid = {table}::regclass
      and (contype = 'p' or contype = 'f' and cardinality(conkey) = 1 and not relispartition)
    order by 4, 1, 2, 3"""
# A table that is truncated or rewritten after a snapshot was taken looks empty in that snapshot.
# pg_class is read in the snapshot, whereas pg_relation_filenode gives the current file.
_REWRITTEN_TABLES_QUERY = """
    select relname::text from pg_locks join pg_class c on c.oid = relation
    where pid = pg_backend_pid() and relkind = 'r'
      and relfilenode not in (0, pg_relation_filenode(c.oid))"""
_LOCAL_SETTINGS = """
    select set_config('row_security', 'off', true),
      case when current_setting('server_encoding') <> 'SQL_ASCII'
        then set_config('client_encoding', 'UTF8', true) end"""

# The types that are fetched without a cast. Any other but a date or a timestamp is cast to text.
_ARROW_TYPES = ("smallint", "integer", "bigint", "real", "double precision", "boolean")
_TIME_TYPES = ("date", "timestamp without time zone", "timestamp with time zone")
# How long a scan waits for another thread's COPY to advance, before it buffers the rest of that.
_STALL_TIMEOUT_SECONDS = 5.0


@dataclass(eq=False)
class _CopyStream:
    """The result of a COPY, which occupies the connection until its last batch is read."""

    batches: Generator[pa.Table]
    thread_id: int = field(default_factory=get_ident)
    # What has been read from the connection, but not yet by the scan. A failure comes last.
    buffer: deque[pa.Table | Exception] = field(default_factory=deque)
    batch_count: int = 0
    is_abandoned: bool = False


class PostgresqlSession(Session):
    def __init__(self, settings: ConnectionSettings) -> None:
        super().__init__()
        self._settings = settings

    def _connect(self) -> Any:
        # Only built-in types are fetched, so the server's list of types is not needed.
        options = {"adbc.postgresql.type_resolver_mode": "builtin"}
        return adbc_driver_postgresql.connect(self._settings.uri, options)

    def _apply_local_settings(self) -> None:
        self._execute(_LOCAL_SETTINGS)
        if self._settings.schema:
            self._execute(f"set local search_path = {quote_identifier(self._settings.schema)}")

    def _describe_error(self, message: str) -> str:
        for secret in self._settings.secrets:
            message = message.replace(secret, "***")
        # The driver's prefix, and sometimes the entire statement, precede the server's message.
        cause = super()._describe_error(re.sub(r"(?s)^.*?\bERROR:  ", "", message))
        if "row-level security" in cause:
            return (
                f"{cause}, so rows could be missing. Connect as a role that has BYPASSRLS, or for"
                " a view, give it such an owner"
            )
        return cause


class _PostgresqlTransaction(PostgresqlSession, Transaction):
    """Scans run serially, since COPY is much faster than cursors, which could interleave.

    The driver prepares only unnamed statements, which a pooler allows inside a transaction.
    """

    def __init__(self, settings: ConnectionSettings) -> None:
        super().__init__(settings)
        self._active_stream: _CopyStream | None = None
        self._stream_ended = Condition(self._lock)

    def _begin(self) -> None:
        self._execute("begin isolation level repeatable read, read only")
        self._apply_local_settings()
        self._resources.callback(self._end_active_stream)

    def _scan(self, query: str) -> Iterator[pa.Table]:
        self._wait_for_connection()
        stream = self._active_stream = _CopyStream(self._run_copy(query))
        try:
            while True:
                if stream is self._active_stream:
                    self._buffer_next_batch(stream)
                if not stream.buffer:
                    return
                if isinstance(item := stream.buffer.popleft(), Exception):
                    raise item
                yield item
        finally:
            with self._lock:  # not held if the scan was abandoned
                stream.is_abandoned = True
                self._stream_ended.notify_all()

    def _wait_for_connection(self) -> None:
        while stream := self._active_stream:
            batch_count = stream.batch_count
            if not stream.is_abandoned and stream.thread_id != get_ident():
                was_notified = self._stream_ended.wait(_STALL_TIMEOUT_SECONDS)
                if was_notified or stream.batch_count > batch_count:
                    continue
            while stream is self._active_stream and not self._is_closed:
                self._buffer_next_batch(stream)
                if stream.is_abandoned:
                    stream.buffer.clear()
            self._require_open()
        self._require_open()

    def _buffer_next_batch(self, stream: _CopyStream) -> None:
        try:
            stream.buffer.append(next(stream.batches))
            stream.batch_count += 1
        except StopIteration:
            self._end_active_stream()
        except Exception as error:
            stream.buffer.append(error)
            self._end_active_stream()
        except BaseException:
            stream.buffer.append(OSError("the read was interrupted"))
            self._end_active_stream()
            raise

    def _end_active_stream(self) -> None:
        stream, self._active_stream = self._active_stream, None
        self._stream_ended.notify_all()
        if stream:
            stream.batches.close()

    def _run_copy(self, query: str) -> Generator[pa.Table]:
        # A failed statement would otherwise abort the transaction, which other scans share.
        self._execute("savepoint scan")
        try:
            with self._open_reader(query) as reader:
                yield from split_into_tables(reader)
            rewritten = self._fetch_all(_REWRITTEN_TABLES_QUERY)[0]
        except BaseException as error:
            with suppress(Error):
                if not isinstance(error, Exception):  # or libpq would first read all the rows
                    self._connection.cancel()
                self._execute("rollback to savepoint scan")
            raise
        self._execute("release savepoint scan")
        if rewritten:
            raise DataError(
                f"The table {rewritten[0]} was truncated or rewritten while the database was"
                " being read. Try again."
            )


def open_postgresql(source: DatabaseUrl, storage: TemporaryStorage) -> ContainerContents:
    settings = parse_url(source.url)
    create_transaction = partial(_PostgresqlTransaction, settings)
    database = get_registry(storage).register(
        source, "PostgreSQL", create_transaction, _open_select
    )
    catalog = read_rows(database, _TABLES_QUERY, database.name)
    if settings.schema and settings.schema not in catalog["schema"]:
        raise DataError(f"{source} has no tables in the schema {settings.schema}.")
    tables = {}
    for schema, name, is_on_search_path in catalog.rows():
        label = name if is_on_search_path else f"{schema}.{name}"
        source_name = f"{source}, table {label}"
        identifier = f"{quote_identifier(schema)}.{quote_identifier(name)}"
        attributes = _TABLE_ATTRIBUTES.format(table=quote_literal(identifier))
        list_columns = partial(_list_columns, database, identifier, attributes, source_name)
        keys_query = _KEYS_QUERY.format(table=quote_literal(identifier))
        tables[label] = DatabaseTable(source_name, database, identifier, list_columns, keys_query)
    return ContainerContents(tables)


def quote_literal(text: str) -> str:
    return "E'" + text.replace("\\", "\\\\").replace("'", "''") + "'"


def _open_select(database: Database, select: Select) -> DatabaseTable:
    source_name = select.format_name(database.name)
    null_row = _NULL_ROW.format(subquery=select.subquery)

    def list_columns() -> dict[str, ColumnSelection]:
        names_query = _SELECT_NAMES_QUERY.format(null_row=null_row)
        names = read_rows(database, names_query, source_name).to_series()
        require_distinct_columns(names, source_name)
        attributes = _SELECT_ATTRIBUTES.format(
            null_row=null_row,
            names=", ".join(map(quote_literal, names)),
            types=", ".join(f"pg_typeof(fields.{quote_identifier(name)})::oid" for name in names),
        )
        return _list_columns(database, select.subquery, attributes, source_name)

    return DatabaseTable(source_name, database, select.subquery, list_columns)


def _list_columns(
    database: Database, identifier: str, attributes: str, source_name: str
) -> dict[str, ColumnSelection]:
    """`attributes` is a query for each column's number, name, SELECT privilege and type."""
    columns = read_rows(database, _COLUMNS_QUERY.format(attributes=attributes), source_name)
    selections = {}
    for name, type_name, is_array, is_granted, role in columns.rows():
        column = quote_identifier(name)
        if not is_granted:
            is_typed = not is_array and type_name in (*_ARROW_TYPES, *_TIME_TYPES)
            selections[name] = ColumnSelection(
                f"null::{type_name if is_typed else 'text'}",
                f"the role {role} may not read it. Have its owner run:"
                f" GRANT SELECT ({column}) ON {identifier} TO {quote_identifier(role)};",
            )
        elif is_array:
            element = _build_expression("element", type_name)
            elements = (
                f"select {element} from (select unnest({column})) elements(element)"
                " where element is not null"
            )
            selections[name] = ColumnSelection(
                f"case when {column} is not null then array({elements})::text end"
            )
        else:
            selections[name] = ColumnSelection(_build_expression(column, type_name))
    return selections


def _build_expression(column: str, type_name: str) -> str:
    if type_name in _ARROW_TYPES:
        return column
    if type_name in _TIME_TYPES:
        # The offset is ignored for the types that have no time zone.
        low, high = (f"'{INFINITE_DATES[name]} 00:00+00'" for name in ("-infinity", "infinity"))
        return (
            f"case when {column} >= '10000-01-01 00:00+00' then {high}"
            f" when {column} < '0001-01-01 00:00+00' then {low} else {column} end"
        )
    if type_name == "numeric":  # 2 and 2.0 are equal, but are written differently
        return (
            f"case when scale({column}) > 0 then rtrim(rtrim({column}::text, '0'), '.')"
            f" else {column}::text end"
        )
    return f"{column}::text"
