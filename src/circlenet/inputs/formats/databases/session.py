"""One ADBC connection, and the transaction that is open on it."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
from adbc_driver_manager import AdbcConnection, AdbcStatement, Error

DRIVER_ERRORS = (Error, pa.ArrowException, OSError)


class Session(ABC):
    def __init__(self) -> None:
        self._resources = ExitStack()
        self._connection: Any = None

    @abstractmethod
    def _connect(self) -> Any:
        """Return an `AdbcDatabase`."""

    @abstractmethod
    def _begin(self) -> None: ...

    def _describe_error(self, message: str) -> str:
        return re.sub(r"^[A-Z_]+: (\[\w+\] )?", "", message).partition("\n")[0].rstrip(". ")

    def _open(self) -> None:
        try:
            database = self._resources.enter_context(self._connect())
            self._connection = self._resources.enter_context(AdbcConnection(database))
            # A pooler discards a server connection whose client disconnects in a transaction.
            self._resources.callback(self._execute, "rollback")
            self._begin()
        except BaseException:
            self._disconnect()
            raise

    def _disconnect(self) -> None:
        with suppress(*DRIVER_ERRORS):  # the server may have closed the connection already
            self._resources.close()
        self._connection = None

    def _execute(self, sql: str) -> None:
        with AdbcStatement(self._connection) as statement:
            statement.set_sql_query(sql)
            statement.execute_update()

    @contextmanager
    def _open_reader(self, sql: str, **options: str) -> Iterator[pa.RecordBatchReader]:
        with AdbcStatement(self._connection) as statement:
            statement.set_options(**options)
            statement.set_sql_query(sql)
            with pa.RecordBatchReader.from_stream(statement.execute_query()[0]) as reader:
                yield reader

    def _fetch_all(self, sql: str) -> pa.Table:
        with self._open_reader(sql) as reader:
            return reader.read_all()
