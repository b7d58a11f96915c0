"""Reading a file from start to end, for formats that cannot be split into blocks of rows."""

from collections.abc import Iterator
from contextlib import contextmanager

from circlenet.errors import CircleNetError, DataError
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing import streams
from circlenet.paths import StoragePath

MAX_DOCUMENT_BYTES = 1 << 30
# These guard against decompression bombs. Data may expand to this many bytes or by this ratio,
# whichever is larger.
MIN_EXPANSION_LIMIT = 256 << 20
MAX_EXPANSION_RATIO = 100


def require_bounded_expansion(name: object, stored_bytes: int, expanded_bytes: int) -> None:
    if expanded_bytes > max(MIN_EXPANSION_LIMIT, MAX_EXPANSION_RATIO * stored_bytes):
        raise DataError(
            f"{name} expands to more than {MAX_EXPANSION_RATIO} times its size and"
            f" {MIN_EXPANSION_LIMIT >> 20} MB, which is past the limit. If you trust it, unpack it"
            " and give what it holds."
        )


def read_document_chunks(
    path: StoragePath, chunk_bytes: int, encoding: str = "utf-8"
) -> Iterator[bytes]:
    """The file's content, decompressed and transcoded to UTF-8."""
    stored_bytes = path.get_size()
    expanded_bytes = 0
    schema = SourceSchema("", "delimited").with_encoding(charset=encoding)
    with path.open() as file, streams.open_text(file, str(path), schema) as stream:
        while chunk := stream.read(chunk_bytes):
            expanded_bytes += len(chunk)
            require_bounded_expansion(path, stored_bytes, expanded_bytes)
            yield chunk


def read_document_bytes(path: StoragePath, encoding: str = "utf-8") -> bytes:
    chunks = []
    stored_bytes = path.get_size()
    expanded_bytes = 0
    for chunk in read_document_chunks(path, streams.BLOCK_BYTES, encoding):
        chunks.append(chunk)
        expanded_bytes += len(chunk)
        if max(expanded_bytes, stored_bytes) > MAX_DOCUMENT_BYTES:
            raise DataError(
                f"{path} is past the limit of {MAX_DOCUMENT_BYTES >> 30} GB for a format that"
                " cannot be streamed. Save its rows as CSV, JSON Lines or Parquet."
            )
    return b"".join(chunks)


def read_document_text(path: StoragePath, encoding: str) -> str:
    try:
        return read_document_bytes(path, encoding).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        if error.object.startswith(streams.UTF16_BOMS):
            raise DataError(f"{path} is UTF-16 text, so give --encoding utf-16") from None
        line_number = error.object.count(b"\n", 0, error.start) + 1
        problem = streams.format_utf8_error()
        raise DataError(f"{path}, line {line_number}: the file {problem}") from None


@contextmanager
def translate_format_errors(format_name: str, source_name: object) -> Iterator[None]:
    """Translate any exception from a library to DataError, since the types differ by library."""
    try:
        yield
    except CircleNetError, MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise DataError(
            f"{source_name} cannot be read as {format_name} ({cause}). Get a new copy, or save it"
            " as CSV."
        ) from None
