"""Sampling a text file's first lines for detection."""

import re
from dataclasses import replace

from circlenet.errors import DataError
from circlenet.inputs.detection.json_keys import find_lines_with_new_keys
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.parsing import streams
from circlenet.inputs.parsing.tuples import are_tuple_lines

# If the first sample does not show which columns are the endpoints, the larger one is tried.
SAMPLE_BYTES = (32 << 10, 4 << 20)
_MIN_SAMPLE_ROWS = 50
JSON_OBJECT_START = rb'(\xef\xbb\xbf)?\s*\{\s*["}]'


def sample_lines(part: Part, byte_count: int) -> tuple[bytes, list[str], SourceSchema]:
    """About `byte_count` bytes, their lines, and the schema with how the lines are written.

    For JSON Lines, the sample also has a later line for each key that the first lines lack.
    """
    head, schema = _read_head(part, part.schema, byte_count)
    if b"\r" in head.rstrip() and b"\n" not in head.rstrip():
        head, schema = _read_head(part, schema.with_encoding(has_cr_line_endings=True), byte_count)
    text = _decode_head(head, part.name, schema.table)
    lines = text.removesuffix("\n").split("\n")
    if len(head) >= byte_count and re.match(JSON_OBJECT_START, head):
        lines += find_lines_with_new_keys(replace(part, schema=schema), lines)
    if re.fullmatch(r"Row\(\w+=.*\)\s*", lines[0]):
        raise DataError(
            f"{part.name} holds PySpark's Row objects as text. Save the frame with"
            " write.parquet, or with write.csv and a header."
        )
    return head, lines, schema.with_dialect(has_tuples=are_tuple_lines(lines[:_MIN_SAMPLE_ROWS]))


def _read_head(part: Part, schema: SourceSchema, byte_count: int) -> tuple[bytes, SourceSchema]:
    assert part.path
    with part.path.open() as raw_file, streams.open_text(raw_file, part.name, schema) as stream:
        head = stream.read(byte_count)
        # Long lines, or a long run of comments, must not leave the sample without rows.
        while len(head) < SAMPLE_BYTES[-1] and _count_rows(head) < _MIN_SAMPLE_ROWS:
            if not (chunk := stream.read(byte_count)):
                break
            head += chunk
            byte_count *= 2
        if b"\r" not in head or b"\n" in head:
            head += streams.read_line_remainder(stream, part.name, head)
        is_compressed = stream is not raw_file and not schema.encoding.needs_transcoding
        return head, schema.with_encoding(is_compressed=is_compressed)


def _count_rows(head: bytes) -> int:
    return sum(bool(line.strip(b", ;\t")) and line[:1] != b"#" for line in head.splitlines())


def _decode_head(head: bytes, name: str, table: str) -> str:
    if b"\0" in head:
        raise DataError(
            f"{name} is not a text table: it holds NUL bytes. If it is UTF-16 text, give --encoding"
            f" {table}=utf-16"
        )
    try:
        return head.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = head.count(b"\n", 0, error.start) + 1
        raise DataError(
            f"{name}, line {line_number}: the file {streams.format_utf8_error(table)}"
        ) from None
