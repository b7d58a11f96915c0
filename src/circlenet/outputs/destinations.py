"""The result handlers of `-o`: for a file, a directory of parts, or a table of a database."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from circlenet.engines.base import QueryResult
from circlenet.errors import UsageError, require_path, require_text
from circlenet.inputs.discovery.sources import (
    SQLITE_PREFIX,
    is_postgresql_url,
    is_unsupported_database_url,
    locate_path,
)
from circlenet.options import Format
from circlenet.outputs.conflicts import find_input_conflict, require_no_conflict
from circlenet.outputs.staging import stage_output
from circlenet.outputs.writer import infer_format, resolve_format, save_file, save_parts
from circlenet.paths import DatabaseUrl, LocalPath, has_scheme, mask_passwords
from circlenet.tables.context import QueryContext
from circlenet.tables.dataset import Dataset
lazy from circlenet.outputs.databases.postgresql import PostgresqlWriter
lazy from circlenet.outputs.databases.sqlite import SqliteWriter
lazy from circlenet.outputs.databases.writer import TableWriter

type ResultWriter = Callable[[QueryResult, QueryContext], None]

_SQLITE_SUFFIXES = (".db", ".sqlite", ".sqlite3")
_SQLITE_MAGIC = b"SQLite format 3\0"


def resolve_output(output: object) -> str:
    """The path that `-o` names."""
    text = require_path("-o", output)
    return locate_path(output if isinstance(output, str) else text)


def is_database(output: str) -> bool:
    """Whether `output` is a database's URL, or a SQLite file by its first bytes or its name."""
    if has_scheme(output) and not output.startswith("file:"):
        is_url = is_postgresql_url(output) or is_unsupported_database_url(output)
        return is_url or output.startswith(SQLITE_PREFIX)
    file = LocalPath.from_string(locate_path(output))
    if os.path.isfile(file.path) and file.get_size():
        with file.open() as stream:
            return stream.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    return PurePath(output).suffix.lower() in _SQLITE_SUFFIXES and not output.endswith("/")


def resolve_graph_file(output: object) -> str:
    """The file that `index` writes. A project file's output may be meant for other commands."""
    path = resolve_output(output)
    if os.path.isfile(path) and is_database(path):
        raise UsageError(f"{path} is a database. Give -o a file for the friend graph.")
    return path


def create_file_writer(
    dataset: Dataset, output: object, format: Format | None, raw: bool
) -> ResultWriter:
    path = resolve_output(output)
    if is_database(path) and (format is None or has_scheme(path) or os.path.exists(path)):
        raise UsageError(f"{mask_passwords(path)} is a database. Name its table with --table NAME.")
    output_format, target = resolve_format(path, format), dataset.engine.resolve_path(path)
    save_result = save_parts if path.endswith(("/", os.sep)) else partial(save_file, overwrite=True)

    def write_result(result: QueryResult, context: QueryContext) -> None:
        require_no_conflict(target, find_input_conflict(target, dataset.sources))
        with stage_output(context.input_paths, path) as staging:
            save_result(result, staging, target, output_format, raw, context.messages)

    return write_result


def create_table_writer(
    dataset: Dataset, output: object, table: str, allows_empty: bool
) -> ResultWriter:
    require_text("--table", table)
    if not table or "\0" in table:
        raise UsageError(f"--table cannot be {table!r}. Give a table's name.")
    database = _resolve_database(resolve_output(output))

    def write_result(result: QueryResult, context: QueryContext) -> None:
        writer: TableWriter
        if isinstance(database, DatabaseUrl):
            writer = PostgresqlWriter(database, table)
        else:
            require_no_conflict(database, find_input_conflict(database, dataset.sources))
            writer = SqliteWriter(database, table)
        writer.replace_rows(result, context, dataset.sources.entry_names.keys(), allows_empty)

    return write_result


def _resolve_database(path: str) -> DatabaseUrl | LocalPath:
    if is_postgresql_url(path):
        return DatabaseUrl(path)
    if path.startswith("file:") or not (has_scheme(path) or path.endswith(("/", os.sep))):
        file = LocalPath.from_string(path)
        # A new database may have any name but that of another format.
        is_other_format = file.exists() or (file.path.suffix and infer_format(path))
        is_empty_file = os.path.isfile(file.path) and not file.get_size()
        if is_database(path) or is_empty_file or not is_other_format:
            return file
    raise UsageError(
        f"-o cannot be {mask_passwords(path)} with --table. Give a SQLite file on this machine, or"
        " a postgresql:// URL."
    )
