"""SQLite, in either journal mode, and in a directory that may be read-only."""

import os
import re
import shutil
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from threading import Timer
from typing import Any
from urllib.parse import quote
lazy import fcntl  # not available on Windows

import adbc_driver_sqlite
import pyarrow as pa

from circlenet.errors import DataError
from circlenet.inputs.formats.databases.registry import Database, get_registry
from circlenet.inputs.formats.databases.selects import Select, require_distinct_columns
from circlenet.inputs.formats.databases.table import (
    ColumnSelection,
    DatabaseTable,
    quote_identifier,
    read_rows,
)
from circlenet.inputs.formats.databases.transaction import Transaction, split_into_tables
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.inputs.model.sources import ContainerContents
from circlenet.paths import FileStat, LocalPath, StoragePath

_TABLES_QUERY = """
    select name from sqlite_master
    where type in ('table', 'view') and name not like 'sqlite!_%' escape '!' order by name"""
_COLUMNS_QUERY = "select name from pragma_table_xinfo({table}) where hidden <> 1 order by cid"
# A foreign key spells its parent's names in any case, and may omit the column, which is then the
# parent's primary key. A key whose parent does not exist is dropped.
_KEYS_QUERY = """
    select name, '' as parent, '' as parent_column, pk from pragma_table_info({table}) where pk > 0
    union
    select key."from", parent.name, parent_column.name, 0
    from (select * from pragma_foreign_key_list({table}) group by id having count(*) = 1) key
      join sqlite_master parent
        on parent.type = 'table' and parent.name = key."table" collate nocase
      join pragma_table_xinfo(parent.name) parent_column on iif(
        key."to" is null,
        parent_column.pk = 1 and (select max(pk) from pragma_table_info(parent.name)) = 1,
        parent_column.name = key."to" collate nocase)
    order by 4, 1, 2, 3"""
# SQLite types each cell, but the driver infers a column's type from the first batch. So every
# column is read as text. A real that equals an integer is written as that integer.
_AS_TEXT = """
    case typeof({0}) when 'integer' then cast({0} as text) when 'text' then {0}
      when 'null' then '' when 'blob' then lower(hex({0}))
      else cast(iif({0} = round({0}) and abs({0}) < 1 << 53, cast({0} as integer), {0}) as text)
    end"""
SET_BUSY_TIMEOUT = "pragma busy_timeout = 10000"
_BATCH_ROWS = 1 << 18
# Without WAL, a reader blocks all writers. So its lock is released after this long without a scan.
IDLE_LOCK_SECONDS = 1.0
# From SQLite's file format: the header's read version, and the bytes that a reader locks.
_READ_VERSION_OFFSET = 19
_WAL_READ_VERSION = b"\x02"
_SHARED_LOCK_OFFSET = (1 << 30) + 2
_SHARED_LOCK_LENGTH = 510


class _SqliteTransaction(Transaction):
    def __init__(self, file: LocalPath, storage: TemporaryStorage) -> None:
        super().__init__()
        self._file = file
        self._storage = storage
        self._is_wal = False
        # Set if the file is read without locks, and so must not change.
        self._expected_stat: FileStat | None = None
        self._data_version: int | None = None
        # Holds the read lock. It is None while that is released.
        self._read_lock: ExitStack | None = None
        self._open_scans: set[ExitStack] = set()
        self._idle_timer: Timer | None = None

    def _connect(self) -> Any:
        file = self._file
        options = "mode=ro"
        with file.open() as stream:
            self._is_wal = stream.read(100)[_READ_VERSION_OFFSET:][:1] == _WAL_READ_VERSION
        log, index = (file.parent / f"{file.path.name}-{suffix}" for suffix in ("wal", "shm"))
        # SQLite needs both files in WAL mode, and cannot create them in a read-only directory.
        can_create = os.access(file.parent.path, os.W_OK)
        if self._is_wal and not can_create and not (log.exists() and index.exists()):
            file_stat = file.stat()
            if log.exists() and log.get_size():
                file = self._copy_with_log(log)
            else:
                self._expected_stat = file_stat
                options = "mode=ro&immutable=1"
        return adbc_driver_sqlite.connect(f"file:{quote(bytes(file.path))}?{options}")

    def _copy_with_log(self, log: LocalPath) -> LocalPath:
        originals = (self._file, log)
        file_stats = [original.stat() for original in originals]
        with self._storage.allocate_path(str(self._file)) as directory:
            directory.make_directory()
            self._resources.callback(directory.remove)
            for original in originals:
                with original.open() as source, (directory / original.path.name).create() as copy:
                    shutil.copyfileobj(source, copy)
        if file_stats != [original.stat() for original in originals]:
            raise self._create_changed_error()
        return directory / self._file.path.name

    def _begin(self) -> None:
        self._execute(SET_BUSY_TIMEOUT)
        self._resources.callback(self._end_scans)
        self._acquire_read_lock()

    def _scan(self, query: str) -> Iterator[pa.Table]:
        if self._idle_timer:
            self._idle_timer.cancel()
        scan = ExitStack()
        self._open_scans.add(scan)
        try:
            if self._read_lock is None:
                self._acquire_read_lock()
            options = {"adbc.sqlite.query.batch_rows": str(_BATCH_ROWS)}
            yield from split_into_tables(scan.enter_context(self._open_reader(query, **options)))
            if self._expected_stat not in (None, self._file.stat()):
                raise self._create_changed_error()
        finally:
            with self._lock:  # not held if the scan was abandoned
                scan.close()
                self._open_scans.discard(scan)
                if not (self._is_wal or self._open_scans or self._is_closed):
                    self._idle_timer = Timer(IDLE_LOCK_SECONDS, self._release_if_idle)
                    self._idle_timer.daemon = True
                    self._idle_timer.start()

    def _acquire_read_lock(self) -> None:
        """Begin the transaction, or resume it if nothing has been committed since."""
        with ExitStack() as read_lock:
            self._execute("begin")
            read_lock.callback(self._execute, "rollback")
            version = self._fetch_all("pragma data_version")[0][0].as_py()
            if self._data_version not in (None, version):
                raise self._create_changed_error()
            self._duplicate_file_lock(read_lock)
            self._data_version = version
            self._read_lock = read_lock.pop_all()

    def _duplicate_file_lock(self, read_lock: ExitStack) -> None:
        """Repeat SQLite's shared lock as an open file description lock.

        A process loses its POSIX locks on a file when it closes any descriptor of that file, as
        format detection does. A writer could then overwrite the pages of the snapshot.
        """
        if sys.platform == "linux" and self._expected_stat is None:
            region = (fcntl.F_RDLCK, os.SEEK_SET, _SHARED_LOCK_OFFSET, _SHARED_LOCK_LENGTH, 0)
            stream = read_lock.enter_context(self._file.open())
            fcntl.fcntl(stream, fcntl.F_OFD_SETLK, struct.pack("hhqqi0q", *region))

    def _release_if_idle(self) -> None:
        with self._lock:
            if not self._open_scans and (read_lock := self._read_lock):
                self._read_lock = None
                read_lock.close()

    def _end_scans(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        while self._open_scans:
            self._open_scans.pop().close()
        self._release_if_idle()

    def _create_changed_error(self) -> DataError:
        hint = "give a copy" if self._is_wal else "set its journal_mode to WAL"
        return DataError(f"{self._file} changed while it was being read. Try again, or {hint}.")


def open_sqlite(path: StoragePath, storage: TemporaryStorage) -> ContainerContents:
    if not isinstance(path, LocalPath):
        raise DataError(f"{path} is a SQLite file, which must be on this machine. Copy it here.")
    create_transaction = partial(_SqliteTransaction, path.resolve(), storage)
    database = get_registry(storage).register(path, "SQLite", create_transaction, _open_select)
    tables = {}
    for (name,) in read_rows(database, _TABLES_QUERY, database.name).rows():
        source_name = f"{path}, table {name}"
        literal = quote_literal(name)
        list_columns = partial(_list_columns, database, literal, source_name)
        tables[name] = DatabaseTable(
            source_name,
            database,
            quote_identifier(name),
            list_columns,
            _KEYS_QUERY.format(table=literal),
        )
    return ContainerContents(tables)


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _open_select(database: Database, select: Select) -> DatabaseTable:
    source_name = select.format_name(database.name)

    def list_columns() -> dict[str, ColumnSelection]:
        names = read_rows(database, f"select * from {select.subquery} limit 0", source_name).columns
        # SQLite renames a second column id to id:1.
        require_distinct_columns((re.sub(r":\d+$", "", name) for name in names), source_name)
        return {name: ColumnSelection(_AS_TEXT.format(quote_identifier(name))) for name in names}

    return DatabaseTable(source_name, database, select.subquery, list_columns)


def _list_columns(database: Database, literal: str, source_name: str) -> dict[str, ColumnSelection]:
    query = _COLUMNS_QUERY.format(table=literal)
    invalid_name = ColumnSelection("''", "its name is not UTF-8. Rename it in the database.")
    return {
        name: ColumnSelection(_AS_TEXT.format(quote_identifier(name)))
        if "\N{REPLACEMENT CHARACTER}" not in name
        else invalid_name
        for (name,) in read_rows(database, query, source_name).rows()
    }
