"""Writing a table of a SQLite file. Times are ISO 8601 text, and lists are JSON arrays."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import suppress
from tempfile import TemporaryFile
from typing import Any
from urllib.parse import quote

import adbc_driver_sqlite
import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.databases.sqlite import SET_BUSY_TIMEOUT, quote_literal
from circlenet.inputs.formats.databases.table import DatabaseTable, quote_identifier, read_rows
from circlenet.outputs.databases.writer import ExistingTable, TableWriter, format_column_definitions
from circlenet.outputs.formats import ISO_8601
from circlenet.paths import LocalPath

_KIND_QUERY = """
    select type, name from pragma_table_list
    where schema = 'main' and name = {table} collate nocase"""
_COLUMNS_QUERY = "select name from pragma_table_xinfo({table})"
_ROOT_PAGES_QUERY = "select rootpage, tbl_name from sqlite_master where rootpage > 0"


class SqliteWriter(TableWriter):
    def __init__(self, file: LocalPath, table_name: str) -> None:
        super().__init__()
        self._file = file
        self._table_name = table_name
        self._identifier = quote_identifier(table_name)
        self._label = f"{file}, table {table_name}"

    def _connect(self) -> Any:
        self._file.parent.make_directory()
        return adbc_driver_sqlite.connect(f"file:{quote(bytes(self._file.resolve().path))}")

    def _begin(self) -> None:
        self._execute(SET_BUSY_TIMEOUT)
        # Deleting the old rows must not cascade to another table.
        self._execute("pragma foreign_keys = off")
        self._execute("begin immediate")

    def _is_possible_source(self, source: Any) -> bool:
        return isinstance(source, LocalPath) and source.identity == self._file.identity

    def _identify_inputs(self, tables: Sequence[DatabaseTable]) -> set[Hashable]:
        """The names, in lower case, of the tables whose b-trees the compiled statements open."""
        names: set[Hashable] = set()
        for table in tables:
            table_names = dict(read_rows(table.database, _ROOT_PAGES_QUERY, table.name).rows())
            with suppress(DataError):  # what does not compile reads no table
                query = f"explain select * from {table.identifier}"
                program = read_rows(table.database, query, table.name)
                cursors = program.filter(pl.col.opcode.is_in(["OpenRead", "ReopenIdx"]))
                names.update(table_names.get(page, "").lower() for page in cursors["p2"])
        return names

    def _is_input_database(self, input_identities: Collection[Hashable]) -> bool:
        return bool(input_identities)

    def _prepare_batches(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Compute every row first, since SQLite blocks all other writers during the transaction."""
        spool = self._resources.enter_context(TemporaryFile())  # noqa: SIM115
        sizes = [
            spool.write(_to_storage_classes(rows).write_ipc(None).getbuffer()) for rows in batches
        ]
        spool.seek(0)
        return (pl.read_ipc(spool.read(size)) for size in sizes)

    def _find_table(self) -> ExistingTable | None:
        literal = quote_literal(self._table_name)
        if not (relations := self._fetch_all(_KIND_QUERY.format(table=literal)).to_pylist()):
            return None
        column_names = self._fetch_all(_COLUMNS_QUERY.format(table=literal))[0].to_pylist()
        return ExistingTable(relations[0]["type"], column_names, [relations[0]["name"].lower()])

    def _delete_rows(self) -> None:
        self._execute(f"delete from {self._identifier}")

    def _create_table(self, schema: pl.Schema) -> None:
        column_types = {name: _get_column_type(dtype) for name, dtype in schema.items()}
        self._execute(f"create table {self._identifier}({format_column_definitions(column_types)})")

    def _insert_rows(self, rows: pl.DataFrame) -> None:
        # OR ABORT overrides a constraint's ON CONFLICT IGNORE or REPLACE, which would lose rows.
        self._execute_with_rows(
            rows.to_arrow(compat_level=pl.CompatLevel.oldest()),
            f"insert or abort into {self._identifier}"
            f"({', '.join(map(quote_identifier, rows.columns))})"
            f" values ({', '.join('?' * rows.width)})",
        )


def _get_column_type(dtype: pl.DataType) -> str:
    if dtype.is_integer() or dtype == pl.Boolean:
        return "integer"
    return "real" if dtype.is_float() else "text"


def _to_storage_classes(rows: pl.DataFrame) -> pl.DataFrame:
    def convert_column(column: pl.Series) -> pl.Series:
        if column.dtype.is_temporal():
            return column.dt.strftime(ISO_8601)
        if column.dtype.is_nested():
            # Polars encodes only structs as JSON, so the list is cut out of {"v":[...]}.
            objects = column.to_frame("v").to_struct(column.name).struct.json_encode()
            return objects.str.strip_prefix('{"v":').str.strip_suffix("}").replace("null", None)
        dtypes = {"integer": pl.Int64, "real": pl.Float64, "text": pl.String}
        return column.cast(dtypes[_get_column_type(column.dtype)])

    return pl.DataFrame(map(convert_column, rows))
