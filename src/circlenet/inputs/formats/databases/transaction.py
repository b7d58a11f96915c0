"""One connection with one read-only transaction, shared by the threads that read its tables."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from threading import RLock

import pyarrow as pa

from circlenet.errors import DataError
from circlenet.inputs.formats.databases.session import DRIVER_ERRORS, Session


class Transaction(Session):
    """Connects on first use.

    The lock is held for one batch and never across a `yield`, so that an abandoned scan cannot
    keep it.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lock = RLock()
        self._is_closed = False

    def read_batches(self, query: str, source_name: str) -> Iterator[pa.Table]:
        """Yield the query's rows in at least one batch. Errors are reported for `source_name`."""
        batches = self._scan(query)
        while True:
            try:
                with self._lock:
                    self._require_open()
                    if self._connection is None:
                        self._open()
                    batch = next(batches, None)
            except DRIVER_ERRORS as error:
                cause = self._describe_error(str(error))
                raise DataError(f"{source_name} cannot be read: {cause}.") from None
            if batch is None:
                return
            yield batch

    def close(self) -> None:
        """Roll back and disconnect. A scan that is still in progress raises on its next batch."""
        self._is_closed = True
        if self._lock.acquire(blocking=False):
            self._lock.release()
        elif (connection := self._connection) is not None:
            with suppress(*DRIVER_ERRORS):
                connection.cancel()
        with self._lock:
            self._disconnect()

    @abstractmethod
    def _scan(self, query: str) -> Iterator[pa.Table]:
        """Yield the query's batches. Each is requested with the lock held."""

    def _require_open(self) -> None:
        if self._is_closed:
            raise ConnectionAbortedError("the query has ended")


def split_into_tables(reader: pa.RecordBatchReader) -> Iterator[pa.Table]:
    """Yield each batch as a table, or one empty table if there are no rows."""
    is_empty = True
    for batch in filter(len, reader):
        is_empty = False
        yield pa.Table.from_batches([batch])
    if is_empty:
        yield reader.schema.empty_table()
