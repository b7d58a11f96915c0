"""Rewriting a JSON array as JSON Lines, without parsing its items.

Only quotes and brackets are tracked, to find the commas between the items. The parser of JSON Lines
then validates each item.
"""

import codecs
from collections.abc import Iterable, Iterator

import numpy as np

# The arrays that are derived from a chunk of this size fit in the CPU cache.
CHUNK_BYTES = 1 << 18

_QUOTE, _COMMA, _LINE_FEED, _CARRIAGE_RETURN, _SPACE = b'",\n\r '
_OPENING_BRACE, _CLOSING_BRACE, _CLOSING_BRACKET = b"{}]"
# Setting this bit turns each square bracket into the brace of the same direction.
_BRACE_BIT = 0x20
_WHITESPACE = b" \t\r\n"


class MalformedArrayError(ValueError):
    """The text is not one array with balanced quotes and brackets."""


def split_array_items(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the text of `chunks`, which is one array, with each item on a line of its own."""
    chunks = iter(chunks)
    chunk = next(chunks, b"").removeprefix(codecs.BOM_UTF8).lstrip(_WHITESPACE)
    if not chunk.startswith(b"["):
        raise MalformedArrayError
    splitter = _ItemSplitter()
    yield splitter.split_chunk(chunk[1:])
    yield from map(splitter.split_chunk, chunks)
    if not splitter.is_closed:
        raise MalformedArrayError


class _ItemSplitter:
    """The state between chunks, starting after the array's opening bracket."""

    def __init__(self) -> None:
        self.is_closed = False
        self._depth = 0
        self._is_in_string = False
        # A backslash at the end of the previous chunk, which escapes the first byte of this one.
        self._pending_escape = b""

    def split_chunk(self, chunk: bytes) -> bytes:
        if self.is_closed or not chunk:
            if chunk.strip(_WHITESPACE):
                raise MalformedArrayError
            return b""
        data = np.frombuffer(self._mask_escapes(chunk), np.uint8)
        is_in_string = np.logical_xor.accumulate(data == _QUOTE) ^ self._is_in_string
        self._is_in_string = bool(is_in_string[-1])
        braces = data | _BRACE_BIT
        is_opening, is_closing = braces == _OPENING_BRACE, braces == _CLOSING_BRACE
        is_line_break = (data == _LINE_FEED) | (data == _CARRIAGE_RETURN)
        is_structural = is_opening | is_closing | is_line_break | (data == _COMMA)
        offsets = np.flatnonzero(is_structural & ~is_in_string)
        if not len(offsets):
            return chunk
        depth_changes = is_opening[offsets].view(np.int8) - is_closing[offsets].view(np.int8)
        depths = self._depth + np.cumsum(depth_changes, dtype=np.int32)
        self._depth = int(depths[-1])

        lines = np.frombuffer(chunk, np.uint8).copy()
        lines[offsets[is_line_break[offsets]]] = _SPACE
        lines[offsets[(data[offsets] == _COMMA) & (depths == 0)]] = _LINE_FEED
        if depths.min() >= 0:
            return lines.tobytes()
        end_offset = offsets[np.argmax(depths < 0)]
        if data[end_offset] != _CLOSING_BRACKET or chunk[end_offset + 1 :].strip(_WHITESPACE):
            raise MalformedArrayError
        self.is_closed = True
        return lines[:end_offset].tobytes() + b"\n"

    def _mask_escapes(self, chunk: bytes) -> bytes:
        """Replace each escaped quote or backslash by two other bytes."""
        text = self._pending_escape + chunk
        if b"\\" in text:
            text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._pending_escape = b"\\" if text.endswith(b"\\") else b""
        return text[-len(chunk) :]
