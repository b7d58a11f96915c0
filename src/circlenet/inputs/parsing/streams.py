"""Reading a file as blocks of complete rows in UTF-8, whatever its compression and encoding."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, cast

import polars as pl
lazy from xopen import xopen

from circlenet.errors import CircleNetError, DataError
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing.quotes import Quotes
from circlenet.messages import ProgressCallback

# Large enough to amortize a call to Polars, small enough to stay in the CPU cache.
BLOCK_BYTES = 16 << 20
UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
WHOLE_FILE = range(2**62)
# The limit for a line, and for a quoted field that contains line breaks.
MAX_ROW_BYTES = 64 << 20
LONG_LINE_ERROR = f"a line is longer than the limit of {MAX_ROW_BYTES >> 20} MB. Is this a table?"
_LONG_FIELD_ERROR = (
    f"a quoted field is longer than the limit of {MAX_ROW_BYTES >> 20} MB. If its quotes are plain"
    " text, give --quote none."
)


def format_utf8_error(table: str = "") -> str:
    table_prefix = f"{table}=" if table else ""
    return f"is not UTF-8 text. If Excel on Windows saved it, give --encoding {table_prefix}cp1252"


class _TranscodingReader(io.RawIOBase):
    """Reads a stream in `charset` as UTF-8, with universal newlines."""

    def __init__(self, stream: BinaryIO, charset: str) -> None:
        self._text_stream = io.TextIOWrapper(stream, charset)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        # A character takes at most 4 bytes in UTF-8.
        data = self._text_stream.read(len(buffer) // 4).encode()
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def open_text(raw_stream: BinaryIO, name: str, schema: SourceSchema) -> Iterator[BinaryIO]:
    """Decompress `raw_stream` and transcode it to UTF-8. Read errors are raised as DataError."""
    charset = schema.encoding.charset
    decompress = xopen  # resolved outside the `try`, so that an ImportError is not translated
    try:
        with ExitStack() as stack:
            stream = stack.enter_context(decompress(raw_stream, "rb", threads=0))
            if schema.encoding.needs_transcoding:
                transcoded = io.BufferedReader(_TranscodingReader(stream, charset), 1 << 16)
                stream = cast(BinaryIO, transcoded)
            yield stream
    except UnicodeError:
        raise DataError(f"{name} is not {charset} text. Give the right --encoding.") from None
    except CircleNetError, MemoryError, pl.exceptions.PolarsError:
        raise
    except Exception as error:  # each decompressor has its own exception types
        raise DataError(f"{name} is corrupt or truncated ({error}). Get a new copy.") from None


def read_blocks(
    raw_stream: BinaryIO,
    name: str,
    schema: SourceSchema,
    on_progress: ProgressCallback = lambda amount: None,
    byte_range: range = WHOLE_FILE,
) -> Generator[bytes]:
    """Yield the rows below the header, in blocks that never end within a line or a quoted field.

    For an uncompressed UTF-8 file, `byte_range` selects the lines that start in that byte range.
    """
    with open_text(raw_stream, name, schema) as stream:
        for _ in range(schema.dialect.skip_lines):
            read_line_remainder(stream, name)
        is_file_start = not (schema.dialect.skip_lines or byte_range.start)
        if byte_range.start > raw_stream.tell():
            stream.seek(byte_range.start - 1)
            read_line_remainder(stream, name)
        quotes = Quotes.from_schema(schema)
        # Fields that are parsed as strings take several times the memory of their bytes.
        avoids_strings = schema.uses_id_scan and not schema.has_lists
        block_bytes = BLOCK_BYTES if avoids_strings else BLOCK_BYTES // 4
        stop_offset = byte_range.stop if stream is raw_stream else None
        reported_offset = 0
        has_unclosed_quote = False
        while block := _read_lines(stream, name, block_bytes, stop_offset):
            if is_file_start:
                block = block.removeprefix(codecs.BOM_UTF8)
                is_file_start = False
            if quotes:
                # A quote that is still open at the limit is assumed to be a stray one. If it closes
                # in this block, it was a quoted field that exceeds the limit.
                if has_unclosed_quote and quotes.starts_with_closing_quote(block):
                    raise DataError(f"{name}: {_LONG_FIELD_ERROR}")
                has_unclosed_quote = has_unclosed_quote and not quotes.has_unescaped_quote(block)
                if quotes.ends_in_quoted_field(block, starts_in_quotes=False):
                    remainder, has_unclosed_quote = _read_field_remainder(
                        block, stream, name, quotes, byte_range.stop - raw_stream.tell()
                    )
                    block += remainder
            on_progress(raw_stream.tell() - reported_offset)
            reported_offset = raw_stream.tell()
            yield block


def _read_lines(stream: BinaryIO, name: str, size: int, stop_offset: int | None) -> bytes:
    """Read about `size` bytes of complete lines. `stop_offset` requires a seekable stream."""
    if stop_offset is None:
        text = stream.read(size)
        return text + read_line_remainder(stream, name, text)
    start_offset = stream.tell()
    size = min(size, stop_offset - start_offset - 1)
    if size < 0:
        return b""
    # Finding the end first avoids copying the block to append its last line.
    stream.seek(start_offset + size)
    size += len(read_line_remainder(stream, name))
    stream.seek(start_offset)
    block = stream.read(size)
    if len(block) - 1 - block.rfind(b"\n", 0, -1) > MAX_ROW_BYTES + 1:
        raise DataError(f"{name}: {LONG_LINE_ERROR}")
    return block


def read_line_remainder(stream: BinaryIO, name: str, preceding_text: bytes = b"") -> bytes:
    """Read to the end of the current line. The limit includes its start in `preceding_text`."""
    consumed_bytes = len(preceding_text) - 1 - preceding_text.rfind(b"\n")
    max_bytes = MAX_ROW_BYTES - consumed_bytes
    line = stream.readline(max(max_bytes, 0) + 2)
    if len(line.removesuffix(b"\n")) > max_bytes:
        raise DataError(f"{name}: {LONG_LINE_ERROR}")
    return line


def _read_field_remainder(
    block: bytes, stream: BinaryIO, name: str, quotes: Quotes, max_bytes: int
) -> tuple[bytes, bool]:
    """Read until the last quoted field of `block` closes, or for at most `max_bytes`.

    Returns those lines, and whether the field is still open.
    """
    max_bytes = min(max_bytes, MAX_ROW_BYTES - (len(block) - block.rfind(quotes.quote)))
    remainder = bytearray()
    is_open = True
    while is_open and len(remainder) < max_bytes:
        # The read size grows geometrically. Complete lines past the end of the field are harmless.
        read_size = min(len(remainder) // 8, max_bytes - len(remainder))
        lines = _read_lines(stream, name, read_size, None)
        if not lines:
            break
        remainder += lines
        is_open = quotes.ends_in_quoted_field(lines, starts_in_quotes=True)
    return bytes(remainder), is_open
