"""Writing a table of a PostgreSQL database, by binary COPY."""

from collections.abc import Collection, Hashable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl
import pyarrow as pa

from circlenet.errors import DataError
from circlenet.inputs.formats.databases.postgresql import PostgresqlSession, quote_literal
from circlenet.inputs.formats.databases.postgresql_url import parse_url
from circlenet.inputs.formats.databases.table import DatabaseTable, quote_identifier, read_rows
from circlenet.outputs.databases.writer import ExistingTable, TableWriter, format_column_definitions
from circlenet.paths import DatabaseUrl

# One database has many URLs, which differ in role, host or pooler, and its replicas have more.
# All of them give the same name and OID for the database, and for each relation.
_DATABASE_IDENTITY = (
    "(select format('%s %s', datname, oid) from pg_database where datname = current_database())"
)
_IDENTITIES_QUERY = f"""
    select {_DATABASE_IDENTITY} as database, format('%s %s', relname, oid) as relation
    from pg_class where oid in ({{relations}})"""
# A statement locks every relation that it refers to, also through views, until the commit.
_LOCKED_RELATIONS = "select relation from pg_locks where pid = pg_backend_pid()"
# DELETE also removes the rows of partitions and of inheriting tables.
_DESCENDANTS = """
    with recursive tree(id) as (
      select {table}::oid union select inhrelid from pg_inherits join tree on inhparent = id)
    select id from tree"""
_RELATION_QUERY = """
    select c.oid::int8, relkind::text, nspname::text, relname::text
    from pg_class c join pg_namespace n on n.oid = relnamespace
    where c.oid = to_regclass({table})"""
# The types have no length, since an explicit cast to varchar(n) truncates without an error.
_COLUMN_TYPES_QUERY = """
    select attname::text, format_type(coalesce(nullif(typbasetype, 0), t.oid), -1)
    from pg_attribute join pg_type t on t.oid = atttypid
    where attrelid = {table} and attnum > 0 and not attisdropped order by attnum"""
_CASCADING_TABLES_QUERY = """
    select conrelid::regclass::text from pg_constraint
    where confrelid in ({relations}) and confdeltype not in ('a', 'r')"""
_RELATION_KINDS = {
    "r": "table",
    "p": "table",
    "v": "view",
    "m": "materialized view",
    "f": "foreign table",
    "S": "sequence",
    "c": "composite type",
    "i": "index",
    "I": "index",
}
_INTEGER_TYPES = {"smallint": pa.int16(), "integer": pa.int32(), "bigint": pa.int64()}
_FLOAT_TYPES = {"real": pa.float32(), "double precision": pa.float64()}
# The types of the columns that CircleNet creates, each with the dtype that has its binary format.
_COPY_DTYPES = {
    "bigint": pl.Int64,
    "double precision": pl.Float64,
    "timestamp with time zone": pl.Datetime("us", "UTC"),
    "boolean": pl.Boolean,
    "text": pl.String,
}
_UUID_PATTERN = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_STAGING_TABLE = "circlenet_rows"


class PostgresqlWriter(PostgresqlSession, TableWriter):
    def __init__(self, database: DatabaseUrl, table_name: str) -> None:
        super().__init__(parse_url(database.url))
        self._label = f"{database}, table {table_name}"
        *schema, self._table_name = table_name.split(".", 1)
        self._identifier = ".".join(map(quote_identifier, [*schema, self._table_name]))
        # These are set by `_find_table`.
        self._oid = 0
        self._ingest_options: dict[str, str] = {}
        self._column_types: dict[str, str] = {}

    def _begin(self) -> None:
        # After waiting for another writer's lock, DELETE must see the rows that it committed.
        self._execute("begin isolation level read committed")
        self._apply_local_settings()
        self._execute("set local time zone 'UTC'")

    def _is_possible_source(self, source: Any) -> bool:
        return isinstance(source, DatabaseUrl)

    def _identify_inputs(self, tables: Sequence[DatabaseTable]) -> set[Hashable]:
        identities: set[Hashable] = set()
        for table in tables:
            # The role may lack the privilege for a table that this query did not need.
            with suppress(DataError):
                read_rows(table.database, f"select 1 from {table.identifier} limit 0", table.name)
            relations = _LOCKED_RELATIONS
            if not table.is_select:
                relations += f" union select to_regclass({quote_literal(table.identifier)})"
            query = _IDENTITIES_QUERY.format(relations=relations)
            identities.update(read_rows(table.database, query, table.name).rows())
        return identities

    def _is_input_database(self, input_identities: Collection[Any]) -> bool:
        ((identity,),) = self._fetch_rows(f"select {_DATABASE_IDENTITY}")
        return any(database == identity for database, _ in input_identities)

    def _find_table(self) -> ExistingTable | None:
        query = _RELATION_QUERY.format(table=quote_literal(self._identifier))
        if not (relations := self._fetch_rows(query)):
            return None
        self._oid, kind, schema, name = relations[0]
        self._ingest_options = {
            "adbc.ingest.target_db_schema": schema,
            "adbc.ingest.target_table": name,
        }
        self._column_types = dict(self._fetch_rows(_COLUMN_TYPES_QUERY.format(table=self._oid)))
        descendants = _DESCENDANTS.format(table=self._oid)
        identities = self._fetch_rows(_IDENTITIES_QUERY.format(relations=descendants))
        return ExistingTable(_RELATION_KINDS.get(kind, kind), list(self._column_types), identities)

    def _delete_rows(self) -> None:
        # This mode blocks other writers, whose rows would be mixed with these, but no reader.
        self._execute(f"lock table {self._identifier} in share row exclusive mode")
        query = _CASCADING_TABLES_QUERY.format(relations=_DESCENDANTS.format(table=self._oid))
        if tables := self._fetch_rows(query):
            raise self._build_refusal(f"deleting its rows would change {tables[0][0]} too")
        self._execute(f"delete from {self._identifier}")

    def _create_table(self, schema: pl.Schema) -> None:
        self._execute(f"create table {self._identifier}({_format_columns(schema)})")
        self._find_table()

    def _insert_rows(self, rows: pl.DataFrame) -> None:
        """Binary COPY converts nothing. What cannot be cast here is cast by the server."""
        arrays = {
            column.name: _cast_column(column, self._column_types[column.name]) for column in rows
        }
        if all(array is not None for array in arrays.values()):
            self._ingest_rows(arrays, self._ingest_options)
            return
        self._execute(f"create temporary table {_STAGING_TABLE}({_format_columns(rows.schema)})")
        self._ingest_rows(
            {column.name: _cast_column(column, _get_column_type(column.dtype)) for column in rows},
            {"adbc.ingest.target_table": _STAGING_TABLE, "adbc.ingest.temporary": "true"},
        )
        casts = (_build_cast(name, self._column_types[name]) for name in rows.columns)
        self._execute(
            f"insert into {self._identifier}({', '.join(map(quote_identifier, rows.columns))})"
            f" select {', '.join(casts)} from pg_temp.{_STAGING_TABLE}"
        )
        self._execute(f"drop table pg_temp.{_STAGING_TABLE}")

    def _ingest_rows(self, arrays: dict[str, Any], options: dict[str, str]) -> None:
        options = options | {"adbc.ingest.mode": "adbc.ingest.mode.append"}
        self._execute_with_rows(pa.table(arrays), None, **options)

    def _fetch_rows(self, query: str) -> list[Any]:
        columns = (column.to_pylist() for column in self._fetch_all(query).columns)
        return list(zip(*columns, strict=True))


def _get_column_type(dtype: Any) -> str:
    if isinstance(dtype, pl.List):
        return f"{_get_column_type(dtype.inner)}[]"
    if dtype.is_numeric():
        return "bigint" if dtype.is_integer() else "double precision"
    if dtype.is_temporal():
        return "timestamp with time zone"
    return "boolean" if dtype == pl.Boolean else "text"


def _format_columns(schema: pl.Schema) -> str:
    return format_column_definitions({name: _get_column_type(schema[name]) for name in schema})


def _cast_column(column: pl.Series, column_type: str) -> Any:
    """An Arrow array whose binary COPY format is that of `column_type`, or None if unknown."""
    own_type = _get_column_type(column.dtype)
    if own_type == "bigint" and column_type in _INTEGER_TYPES:
        return column.to_arrow().cast(_INTEGER_TYPES[column_type])  # this raises on overflow
    if column.dtype.is_numeric() and column_type in _FLOAT_TYPES:
        return column.cast(pl.Float64).to_arrow().cast(_FLOAT_TYPES[column_type])
    if column.dtype == pl.String and column_type == "uuid":
        if not column.str.contains(_UUID_PATTERN).all():
            return None
        column = column.str.replace_all("-", "", literal=True).str.decode("hex")
    elif own_type == column_type or (own_type, column_type) == ("text", "character varying"):
        column = column.cast(_get_copy_dtype(column.dtype))
    else:
        return None
    return column.to_arrow(compat_level=pl.CompatLevel.oldest())


def _get_copy_dtype(dtype: Any) -> Any:
    if isinstance(dtype, pl.List):
        return pl.List(_get_copy_dtype(dtype.inner))
    return _COPY_DTYPES[_get_column_type(dtype)]


def _build_cast(name: str, column_type: str) -> str:
    """A cast through text fails for a value such as 0.5, which a cast to integer would round."""
    column = quote_identifier(name)
    value = f"to_json({column})" if column_type in ("json", "jsonb") else column
    return f"{value}::text::{column_type}"
