"""Binding each --where to a column of each part, to compare as text, numbers or times."""

import unicodedata
from collections.abc import Sequence
from dataclasses import replace

from circlenet.errors import DataError
from circlenet.inputs.detection.roles import find_column, format_columns
from circlenet.inputs.detection.time_encodings import detect_time_encodings
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.model.ambiguity import DetectionError, format_ambiguity
from circlenet.inputs.model.dates import is_date
from circlenet.inputs.model.read_options import Condition, ReadOptions
from circlenet.inputs.model.schema import IdOperand, Predicate, SourceSchema, StatusColumn
from circlenet.inputs.model.sources import INFINITE_DATES
from circlenet.inputs.model.times import TimeEncoding, is_number
from circlenet.inputs.model.vendor_conventions import is_mysql_zero_date
from circlenet.inputs.model.vocabulary import is_id_name

_MAX_INTEGER_DIGITS = 38


def resolve_column(schema: SourceSchema, column: str) -> int | None:
    """The index of `column`, which is a name, a 1-based number or, failing those, a role."""
    names = schema.columns.names
    # The column of an implied role has no position in the source.
    implied_count = len(schema.columns.implied_roles) if column.isdecimal() else 0
    index = find_column(names[: len(names) - implied_count], column)
    if index is None and names:
        return schema.columns.roles.get(column)
    return index


def bind_conditions(parts: Sequence[Part], options: ReadOptions) -> list[Part]:
    """Add the conditions in `options.where` to each part's row filter, as predicates."""
    predicates_by_part: list[list[Predicate]] = [[] for _ in parts]
    for condition in options.where:
        indexes = _resolve_condition_columns(parts, condition)
        text = _replace_infinity(condition.value, parts, indexes)
        encodings = _detect_comparison_encodings(text, parts, indexes, options)
        bindings = zip(parts, predicates_by_part, indexes, encodings, strict=True)
        for part, predicates, index, encoding in bindings:
            if index is None:
                continue
            is_id = not encoding and _compares_ids(part.schema, index, condition)
            value = IdOperand(text) if is_id else _parse_value(text, encoding)
            _add_predicate(predicates, Predicate(index, condition.operator, (value,), encoding))
    return [
        replace(part, schema=_apply_predicates(part.schema, predicates))
        for part, predicates in zip(parts, predicates_by_part, strict=True)
    ]


def _resolve_condition_columns(parts: Sequence[Part], condition: Condition) -> list[int | None]:
    """For each part, the index of the column that `condition` tests, or None if it does not apply.

    Only the parts of an event log may lack the column. A link or a page that a condition could not
    test might be one that the user meant to leave out.
    """
    has_column = [resolve_column(part.schema, condition.column) is not None for part in parts]
    is_required = not (parts[0].schema.table_schema.is_event_log and any(has_column))
    return [
        _require_column(part, condition) if is_found or is_required else None
        for part, is_found in zip(parts, has_column, strict=True)
    ]


def _require_column(part: Part, condition: Condition) -> int | None:
    """The index of the column that `condition` tests, or None if `part` is empty."""
    schema = part.schema
    if schema.form == "empty":
        return None
    index = resolve_column(schema, condition.column)
    if index is not None and not _has_type(schema, index, "List", "Binary"):
        return index
    hint = (
        f"Its columns are: {format_columns(schema)}"
        if schema.columns.names
        else "It holds only lists"
    )
    raise DataError(f"{part.name} has no column {condition.column} for --where. {hint}.")


def _has_type(schema: SourceSchema, index: int, *type_prefixes: str) -> bool:
    return bool(schema.columns.types) and schema.columns.types[index].startswith(type_prefixes)


def _replace_infinity(text: str, parts: Sequence[Part], indexes: Sequence[int | None]) -> str:
    """Against a column of a date type, `infinity` means the sentinel date that it is read as."""
    is_date_column = all(
        index is None or _has_type(part.schema, index, "Date")
        for part, index in zip(parts, indexes, strict=True)
    )
    return INFINITE_DATES.get(text.lower(), text) if is_date_column else text


def _detect_comparison_encodings(
    text: str, parts: Sequence[Part], indexes: Sequence[int | None], options: ReadOptions
) -> Sequence[TimeEncoding | None]:
    """For each part, the column's time encoding if `text` is compared as a time, or else None."""
    if not is_date(text) or is_mysql_zero_date(text):
        return [None] * len(parts)
    try:
        return detect_time_encodings(parts, indexes, options)
    except DetectionError as error:
        raise DataError(format_ambiguity(parts[0].name, error.ambiguity, ())) from None


def _compares_ids(schema: SourceSchema, index: int, condition: Condition) -> bool:
    """Whether `condition` looks for an id: a person's, or digits in a column such as org_id."""
    if condition.operator not in ("=", "!=") or not condition.value:
        return False
    if role := schema.find_id_role(index):
        return role != schema.columns.list_role
    return condition.value.isdecimal() and is_id_name(schema.columns.names[index])


def _parse_value(text: str, encoding: TimeEncoding | None) -> str | float:
    if encoding:
        return encoding.parse_option("--where", text)
    if text.lower() in ("true", "false"):
        return int(text.lower() == "true")
    if not is_number(text):
        return unicodedata.normalize("NFC", text.lower())
    # An integer that may exceed 128 bits is an id, and is compared as text.
    if text.removeprefix("-").isdecimal():
        return int(text) if len(text) <= _MAX_INTEGER_DIGITS else text
    return float(text)


def _add_predicate(predicates: list[Predicate], predicate: Predicate) -> None:
    """Append `predicate`, or merge it: a repeated = on one column matches any of the values."""
    for index, existing in enumerate(predicates):
        is_same_column = existing.column_index == predicate.column_index
        if is_same_column and existing.operator == predicate.operator == "=":
            predicates[index] = existing._replace(
                values=existing.values + predicate.values,
                time_encoding=existing.time_encoding or predicate.time_encoding,
            )
            return
    predicates.append(predicate)


def _apply_predicates(schema: SourceSchema, predicates: list[Predicate]) -> SourceSchema:
    """Set the predicates. A column that one of them tests is no longer a status column."""
    tested_indexes = {predicate.column_index for predicate in predicates}
    status_columns = schema.row_filter.status_columns
    return schema.with_row_filter(
        predicates=tuple(predicates),
        status_columns=tuple(
            column for column in status_columns if column.column_index not in tested_indexes
        ),
        restriction_columns=_extend_restrictions(schema, predicates),
    )


def _extend_restrictions(
    schema: SourceSchema, predicates: list[Predicate]
) -> tuple[StatusColumn, ...]:
    """Add the columns that --where tests, since their blocked rows may lie past the sample."""
    if not schema.table_schema.is_link_table:
        return ()
    tested_indexes = {predicate.column_index for predicate in predicates}
    columns = [
        column
        for column in schema.row_filter.status_columns
        if column in schema.row_filter.restriction_columns or column.column_index in tested_indexes
    ]
    assigned_indexes = {
        *schema.columns.roles.values(),
        *(column.column_index for column in columns),
    }
    text_indexes = {
        predicate.column_index
        for predicate in predicates
        if any(value and isinstance(value, str) for value in predicate.values)
    }
    columns += [StatusColumn(index, "words") for index in sorted(text_indexes - assigned_indexes)]
    return tuple(columns)
