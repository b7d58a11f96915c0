"""Concatenating many small part files, since detecting and parsing each separately is far slower.

Files are concatenated only if they are in one directory, have the same header or none, and start
with rows of the same shape, so that one schema fits them all.
"""

import io
import re
from bisect import bisect_right
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from circlenet.inputs.detection.activity_parts import get_file_action
from circlenet.inputs.detection.headers import count_known_names, split_line
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.model.schema import SourceSchema
from circlenet.inputs.model.table_schemas import TABLE_SCHEMAS
from circlenet.inputs.parsing.quotes import Quotes
from circlenet.inputs.parsing.seekable_reader import SeekableReader
from circlenet.paths import LocalPath

MIN_FILES_TO_CONCATENATE = 32
# A file is concatenated only if it is smaller than this.
_SMALL_FILE_BYTES = 1 << 20
# A group that exceeds this size accepts no more files.
_MAX_GROUP_BYTES = 8 << 20
_DELIMITER = re.compile(rb"([,;\t|\x01])")
_NUMBER = re.compile(rb'\s*"?-?(\d+)(\.\d+)?"?\s*')


@dataclass(frozen=True, eq=False)
class ConcatenatedFiles(LocalPath):
    """Several files read as one, under the name of the first. Only the first header is kept."""

    has_header: bool = False
    files: list[LocalPath] = field(default_factory=list)
    # The offset of each file's segment in the concatenation, and then the total size.
    offsets: list[int] = field(default_factory=lambda: [0])

    def append_file(self, file: LocalPath, content: bytes) -> None:
        self.offsets.append(self.get_size() + len(self._to_segment(len(self.files), content)))
        self.files.append(file)

    def get_size(self) -> int:
        return self.offsets[-1]

    def open(self) -> BinaryIO:
        return io.BufferedReader(_ConcatenatedStream(self))

    def read_segment(self, index: int) -> bytes:
        return self._to_segment(index, self.files[index].read())

    def locate_line(self, line_number: int) -> tuple[str, int]:
        """The file that contains line `line_number`, and the line's number in that file."""
        for index, file in enumerate(self.files):
            line_count = self.read_segment(index).count(b"\n")
            if line_number <= line_count:
                return str(file), line_number + 1 if self._omits_header(index) else line_number
            line_number -= line_count
        return str(self), line_number

    def _omits_header(self, index: int) -> bool:
        return self.has_header and index > 0

    def _to_segment(self, index: int, content: bytes) -> bytes:
        """`content` without a repeated header, and with a final newline."""
        if self._omits_header(index):
            content = content.partition(b"\n")[2]
        return content if content.endswith(b"\n") or not content else content + b"\n"


class _ConcatenatedStream(SeekableReader):
    def __init__(self, group: ConcatenatedFiles) -> None:
        super().__init__(group.get_size())
        self._group = group

    def read_at(self, offset: int, max_bytes: int) -> bytes:
        index = bisect_right(self._group.offsets, offset) - 1
        start = offset - self._group.offsets[index]
        return self._group.read_segment(index)[start : start + max_bytes]


def concatenate_small_files(
    table: str, sources: Sequence[Any], detect_parts: Callable[[Any], list[Part]]
) -> list[Part]:
    """The parts of `table`, with similar small files concatenated.

    `detect_parts` returns the parts of one source.
    """
    # The first row for a page wins, so pages may only be appended to the last group.
    preserves_order = TABLE_SCHEMAS[table].is_page_table
    groups: list[list[Part] | ConcatenatedFiles] = []
    # By group key: the schema that fits such files, and the group to which they are appended.
    schemas: dict[Hashable, SourceSchema] = {}
    open_groups: dict[Hashable, ConcatenatedFiles] = {}
    for source in sources:
        content = _read_small_text_file(source)
        header_key = headerless_key = None
        if content:
            header_key, headerless_key = _compute_group_keys(table, source, content)
        key = header_key if header_key in open_groups else headerless_key
        group = open_groups.get(key)
        if group is None or not _has_same_action(source, group, schemas[key]):
            group = None
            # Detection runs only on the first file with each key.
            parts = detect_parts(source)
            schema = _get_concatenable_schema(source, parts)
            if schema and schema.dialect.has_header:
                key = header_key
            if not schema or key is None or not _can_precede_rows(content, schema):
                groups.append(parts)
                continue
            schemas[key] = schema
        elif not _can_precede_rows(content, schemas[key]):
            groups.append(detect_parts(source))
            continue
        if (
            group is None
            or group.get_size() > _MAX_GROUP_BYTES
            or (preserves_order and group is not groups[-1])
        ):
            has_header = schemas[key].dialect.has_header
            group = ConcatenatedFiles(source.given_path, source.root, source.label, has_header)
            open_groups[key] = group
            groups.append(group)
        group.append_file(source, content)
    return [
        part
        for group in groups
        for part in (group if isinstance(group, list) else detect_parts(group))
    ]


def _read_small_text_file(source: Any) -> bytes:
    """The content of `source` if it is a small file of UTF-8 lines, or else b""."""
    if not isinstance(source, LocalPath) or source.is_directory():
        return b""
    content = source.read() if source.get_size() < _SMALL_FILE_BYTES else b""
    is_utf8 = content.isascii() or content == content.decode(errors="replace").encode()
    return content if is_utf8 and b"\0" not in content and b"\n" in content else b""


def _compute_group_keys(table: str, file: LocalPath, content: bytes) -> tuple[Hashable, Hashable]:
    """The keys that files must share to be concatenated: with a header, and without one.

    The second is None if the first line does not look like data.
    """
    first_line, _, remainder = content[:4096].partition(b"\n")
    second_shape = _compute_line_shape(remainder.partition(b"\n")[0])
    directory = str(file).rpartition("/")[0]
    header_key = (directory, first_line, second_shape)
    if not _is_data_row(table, first_line):
        return header_key, None
    return header_key, (directory, _compute_line_shape(first_line), second_shape)


def _is_data_row(table: str, line: bytes) -> bool:
    if line.startswith((b"#", b"%", b"\xef\xbb\xbf")):
        return False
    if _NUMBER.fullmatch(_DELIMITER.split(line, 1)[0]):
        return True
    return not count_known_names(split_line(line.decode(errors="replace")), table)


def _compute_line_shape(line: bytes) -> tuple[Hashable, ...]:
    """The delimiters of `line`, followed by the class of each field."""
    tokens = _DELIMITER.split(line)
    delimiters = tokens[1::2]
    fields = tokens[::2] if delimiters else line.split()
    return (*delimiters, *map(_classify_field, fields))


def _classify_field(text: bytes) -> tuple[int, bool] | None:
    """For a number, its digit count and whether it has a fraction. For other text, None.

    Only a long number's digit count matters, since it gives the unit of a timestamp.
    """
    match = _NUMBER.fullmatch(text)
    return (max(len(match[1]), 7), bool(match[2])) if match else None


def _get_concatenable_schema(source: Any, parts: list[Part]) -> SourceSchema | None:
    """The schema of `source`, if it is delimited UTF-8 with at most a header above its rows."""
    if len(parts) != 1 or parts[0].path is not source:
        return None
    schema = parts[0].schema
    if schema.form != "delimited":
        return None
    if schema.encoding.is_compressed or schema.encoding.needs_transcoding:
        return None
    header_line_count = 1 if schema.dialect.has_header else 0
    return schema if schema.dialect.skip_lines == header_line_count else None


def _has_same_action(file: LocalPath, group: ConcatenatedFiles, schema: SourceSchema) -> bool:
    """False if the files have no action column, and their names give different actions."""
    if not schema.table_schema.is_event_log or "action" in schema.columns.roles:
        return True
    return get_file_action(str(file)) == get_file_action(str(group))


def _can_precede_rows(content: bytes, schema: SourceSchema) -> bool:
    """False if the file ends in an open quote, or in a row that is valid only at a file's end."""
    quotes = Quotes.from_schema(schema)
    if quotes and quotes.ends_in_quoted_field(content, starts_in_quotes=False):
        return False
    if not schema.table_schema.is_edge_table:
        return True
    last_line = content[-4096:].rstrip(b"\r\n").rpartition(b"\n")[2]
    cells = last_line.split(schema.dialect.separator.encode())
    ids = [cell for index, cell in enumerate(cells) if schema.find_id_role(index)]
    return not ids or any(map(bytes.strip, ids))
