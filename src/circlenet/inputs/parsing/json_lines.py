"""JSON Lines: sampling it for detection, and splitting its blocks into fields."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.model.schema import MAX_COLUMNS, SourceSchema, format_width_error
from circlenet.inputs.model.series import select_by_path
from circlenet.inputs.parsing.lists import unwrap_member_objects
from circlenet.inputs.parsing.polars_reader import count_lines
from circlenet.inputs.parsing.row_by_row import TEXT, split_bad_rows, split_lines
from circlenet.inputs.parsing.stats import ParsedBlock, ParseStats
from circlenet.inputs.parsing.values import LINE

# The keys that lead to a value through nested objects.
type KeyPath = tuple[str, ...]

_MAX_DEPTH = 10
_MAX_SAMPLED_LIST_LENGTH = 100
# Half of an escaped surrogate pair, as left when text is truncated in the middle of an emoji.
_LONE_SURROGATE = re.compile(
    rb"\\u(?=[dD][89abAB]..(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u)[dD][c-fC-F])"
)


def sample_json_lines(lines: list[str], name: str) -> tuple[pl.DataFrame, list[KeyPath]]:
    """Parse `lines` into columns of text or of lists. Also returns each column's key path."""
    records = []
    for line in lines:
        try:
            text = _escape_lone_surrogates(line.encode())
            record = json.loads(text, parse_int=str, parse_float=str)
            if isinstance(record, dict):
                records.append(dict(_flatten_record(record, ())))
        except ValueError, RecursionError:
            continue  # the parser reports this line later
    if not records:
        raise DataError(f"{name}, line 1: it is not a JSON object. Save it as JSON Lines.")
    paths = dict.fromkeys(path for record in records for path in record)
    # A nested object that is null in some rows must not become a column beside its own fields.
    parent_paths = {path[:depth] for path in paths for depth in range(1, len(path))}
    leaf_paths = [path for path in paths if path not in parent_paths]
    if len(leaf_paths) > MAX_COLUMNS:
        raise DataError(f"{name}: {format_width_error(len(leaf_paths))}")
    columns = [
        _build_sample_column(str(index), [record.get(path) for record in records])
        for index, path in enumerate(leaf_paths)
    ]
    return pl.DataFrame(columns), leaf_paths


def _flatten_record(record: dict[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key, value in record.items():
        if isinstance(value, dict) and len(path) < _MAX_DEPTH:
            yield from _flatten_record(value, (*path, key))
        else:
            yield (*path, key), str(value).lower() if isinstance(value, bool) else value


def _build_sample_column(name: str, values: list[Any]) -> pl.Series:
    """A column of text or of lists of text. Any other values give a Binary column of nulls."""
    value_types = set(map(type, values))
    if value_types <= {str, type(None)}:
        return pl.Series(name, values, pl.String)
    lists = [
        value[:_MAX_SAMPLED_LIST_LENGTH] if isinstance(value, list) else None for value in values
    ]
    member_types = {type(member) for members in lists for member in members or ()}
    if dict not in value_types and member_types <= {str, type(None)}:
        return pl.Series(name, lists, pl.List(pl.String))
    if dict not in value_types and member_types <= {str, dict}:
        # Polars' reader gives such a member as its JSON text too.
        texts = [
            members and [json.dumps(m) if isinstance(m, dict) else m for m in members]
            for members in lists
        ]
        ids = unwrap_member_objects(pl.Series(name, texts, pl.List(pl.String)))
        if not ids.list.eval(pl.element().is_null()).list.any().any():
            return ids
    return pl.Series(name, [None] * len(values), pl.Binary)


def read_json_lines(
    block: bytes, schema: SourceSchema, column_indexes: dict[str, int]
) -> ParsedBlock:
    """Read the columns of `column_indexes`. A line that is not a JSON object is a bad row."""
    stats = ParseStats(line_count=count_lines(block))
    if not block.isascii():
        # Validate the UTF-8, since Polars checks only the values that it extracts.
        block.decode()
    block = _escape_lone_surrogates(block)
    paths = schema.columns.paths
    # The role whose cells are JSON arrays, rather than text with a separator.
    array_role = schema.columns.list_role if schema.columns.member_separator is None else None

    def read_fields(text: bytes, is_lenient: bool = False) -> pl.DataFrame:
        dtypes = {
            paths[index]: pl.List(pl.String)
            if role == array_role and not is_lenient
            else pl.String()
            for role, index in column_indexes.items()
        }
        rows = pl.read_ndjson(
            b" " + text, schema=_build_nested_schema(dtypes), ignore_errors=is_lenient
        )
        return select_by_path(rows, paths, column_indexes)

    with suppress(pl.exceptions.PolarsError):
        fields = read_fields(block)
        if len(fields) == stats.line_count:
            return ParsedBlock(fields, stats)
    lines = split_lines(block).filter(TEXT.str.strip_chars() != "")
    is_object = TEXT.str.json_path_match("$").str.starts_with("{").fill_null(False)
    # The reader rejects integers of more than 128 bits.
    has_oversized_integer = TEXT.str.contains(r"[:,\[]\s*-?\d{39}")
    error_message = pl.when(~is_object | has_oversized_integer).then(
        pl.lit("the line cannot be read as a JSON object")
    )
    lines, bad_rows = split_bad_rows(lines, error_message)
    text = ("{}\n" + lines.select(TEXT.str.join("\n")).item()).encode()
    try:
        fields = read_fields(text)
    except pl.exceptions.PolarsError:
        # Some rows have a scalar where a record or a list is expected. Read lists as text instead.
        fields = read_fields(text, is_lenient=True)
    return ParsedBlock(fields[1:].with_columns(lines[LINE]), replace(stats, bad_rows=bad_rows))


def _build_nested_schema(dtypes: Mapping[KeyPath, pl.DataType]) -> dict[str, pl.DataType]:
    """The Polars schema of nested structs that has each dtype at its path."""
    nested_schema = {}
    for key in dict.fromkeys(path[0] for path in dtypes):
        children = {path[1:]: dtype for path, dtype in dtypes.items() if path[0] == key}
        is_leaf = () in children
        nested_schema[key] = children[()] if is_leaf else pl.Struct(_build_nested_schema(children))
    return nested_schema


def _escape_lone_surrogates(text: bytes) -> bytes:
    """Make a lone surrogate's escape sequence literal. Polars would fail, or read it as NUL."""
    if b"\\" not in text or not _LONE_SURROGATE.search(text):
        return text
    return _LONE_SURROGATE.sub(rb"\\\\u", text.replace(rb"\\", rb"\u005c"))
