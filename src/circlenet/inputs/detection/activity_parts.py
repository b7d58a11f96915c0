"""Completing the parts of an activity table, each of which has found its own roles.

A part that lacks the page or the action gets a constant column for that role, so that the parser
and --where treat all parts alike.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.detection.evidence import Column, find_kind_column
from circlenet.inputs.detection.roles import NO_COLUMN, find_column, format_columns
from circlenet.inputs.detection.time_encodings import read_column_blocks
from circlenet.inputs.formats.directories import has_only_part_files
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.model.ambiguity import Ambiguity, Resolution, format_ambiguity
from circlenet.inputs.model.read_options import ReadOptions
from circlenet.inputs.model.schema import StatusColumn
from circlenet.inputs.model.vocabulary import PERSON_KIND, match_endpoint_name

_QUERY_ACTION = "select"
# File names that are only a number, a date or a hash, as DuckDB, Arrow and Firehose write them.
_GENERATED_STEM = r"(data)?[-_T\d]+|[-_\da-f]{16,}"
# A date or a sequence number after a name, as in likes_2024-01-31.
_NUMERIC_SUFFIX = r"(?<=[^-_ \d])[-_ \d]*\d$"


def complete_activity_parts(parts: Sequence[Part], options: ReadOptions) -> list[Part]:
    """Add a blank page, and the part's name as the action, to the parts that lack those roles."""
    parts = [_find_late_person_targets(part) for part in parts]
    nonempty_parts = [part for part in parts if part.schema.form != "empty"]
    _validate_explicit_columns(nonempty_parts, options)
    page_part = next((part for part in parts if "page" in part.schema.columns.roles), None)
    # If all parts would have the same action, it does not distinguish any rows.
    needs_actions = options.columns.get("action") != NO_COLUMN and (
        any("action" in part.schema.columns.roles for part in parts)
        or len(set(map(get_part_action, nonempty_parts))) > 1
    )

    def complete_part(part: Part) -> Part:
        columns = part.schema.columns
        if page_part and "page" not in columns.roles:
            part = _add_blank_page(part, page_part, options)
        if needs_actions and "action" not in (*columns.roles, *columns.ambiguities):
            part = part.add_implied_role("action", get_part_action(part))
        return part

    return [part if part.schema.form == "empty" else complete_part(part) for part in parts]


def get_part_action(part: Part) -> str:
    """The action of a part that has no action column: the name of its table, sheet or file."""
    if match := re.fullmatch(r"(?s).*, (?:table|sheet) (.+)", part.name):
        return match[1]
    if hasattr(part.source, "database"):
        return _QUERY_ACTION
    if part.schema.unit == "item" and (match := re.fullmatch(r".*\.\w+, ([^/]+)", part.name)):
        return match[1]  # the key of an array in a JSON document
    return get_file_action(part.name)


def get_file_action(path: str) -> str:
    """A file's name without extensions or a trailing number, or its directory's for a part file."""
    *directories, file_name = path.rstrip("/").split("/")
    name = file_name.partition(".")[0]
    is_partitioned = bool(directories) and "=" in directories[-1]
    if is_partitioned or _is_generated_name(file_name):
        named_directories = (name for name in directories[::-1] if not _is_generated_name(name))
        name = next(named_directories, name).partition(".")[0] or name
    return re.sub(_NUMERIC_SUFFIX, "", name)


def _is_generated_name(name: str) -> bool:
    stem = name.partition(".")[0]
    return has_only_part_files({name: None}) or re.fullmatch(_GENERATED_STEM, stem) is not None


def _validate_explicit_columns(parts: Sequence[Part], options: ReadOptions) -> None:
    """Raise for a column of --columns that no part has. A part that lacks one detects the role."""
    for role, column in options.columns.items():
        is_found = any(find_column(part.schema.columns.names, column) is not None for part in parts)
        is_disabled = column == NO_COLUMN and role in ("action", "time")
        if parts and not (is_found or is_disabled):
            schema = parts[0].schema
            reason = f"there is no column {column!r} for {schema.table}.{role}"
            ambiguity = Ambiguity(reason, hint=f"Its columns are: {format_columns(schema)}.")
            raise DataError(format_ambiguity(parts[0].name, ambiguity, schema.preview))


def _find_late_person_targets(part: Part) -> Part:
    """Make a column such as target_id the page, if its target_type is a person after the sample."""
    schema = part.schema
    roles = schema.columns.roles
    if schema.row_filter.status_columns or not schema.dialect.has_header:
        return part
    columns = [Column(index, name, []) for index, name in enumerate(schema.columns.names)]
    for column in columns:
        match = match_endpoint_name(column.name or "", schema.table)
        is_target = column.index == roles["page"] if "page" in roles else match and match.side == 1
        if not (is_target and (kind_column := find_kind_column(column, columns))):
            continue
        if part.sample.dtypes[kind_column.index] in (pl.String, pl.Categorical, pl.Enum) and any(
            kinds.str.contains(PERSON_KIND).any()
            for kinds in read_column_blocks(part, kind_column.index)
        ):
            schema = schema.with_columns(roles=roles | {"page": column.index})
            status_columns = (StatusColumn(kind_column.index, "kind"),)
            return replace(part, schema=schema.with_row_filter(status_columns=status_columns))
    return part


def _add_blank_page(part: Part, page_part: Part, options: ReadOptions) -> Part:
    """Give `part` a blank page, unless one of its columns may be the page.

    --columns resolves that ambiguity either way: it names that column, or the page column of
    `page_part`, which `part` lacks.
    """
    ambiguity = part.schema.columns.ambiguities.get("page")
    if ambiguity is None or "page" in options.columns:
        return part.add_implied_role("page", None)
    columns = page_part.schema.columns
    page_name = columns.names[columns.roles["page"]]
    if page_name.isdecimal() or find_column(part.schema.columns.names, page_name) is not None:
        return part
    resolution = Resolution("its rows are not visits", ("--columns", f"activity.page={page_name}"))
    ambiguities = part.schema.columns.ambiguities | {
        "page": ambiguity._replace(resolutions=(*ambiguity.resolutions, resolution))
    }
    return replace(part, schema=part.schema.with_columns(ambiguities=ambiguities))
