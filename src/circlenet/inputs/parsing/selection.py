"""Filtering rows by --where, and counting the values of status columns."""

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import compress
from typing import Any

import polars as pl

from circlenet.inputs.model.schema import IdOperand, Predicate, SourceSchema
from circlenet.inputs.model.series import mask_values, replace_columns
from circlenet.inputs.model.statuses import (
    StatusCounts,
    count_statuses,
    find_restricted_rows,
    parse_numbers,
)
from circlenet.inputs.model.vocabulary import PERSON_KIND
from circlenet.inputs.parsing.stats import BadRows, ParsedBlock
from circlenet.inputs.parsing.values import (
    IS_SELECTED,
    LINE,
    add_line_numbers,
    clean_ids,
    normalize_unicode,
    parse_ids,
    parse_labels,
    parse_source_ids,
)

# "!=" is evaluated as "=", and negated after all the predicate's values are compared.
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq, "!=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt,
    ">=": operator.ge,
}  # fmt: skip
# A column has low cardinality if its first rows have at most this many distinct values.
CARDINALITY_SAMPLE_ROWS = 1000
MAX_LOW_CARDINALITY = 100
# Up to this many distinct values, one comparison for each is faster than hashing every row.
_MAX_COMPARED_VALUES = 8


def get_positional_name(index: int) -> str:
    """The name of a column that is read without a role."""
    return f"index:{index}"


def apply_predicates(fields: ParsedBlock, schema: SourceSchema) -> ParsedBlock:
    """Apply --where, and count the values of the status columns."""
    rows, stats = _filter_rows(fields, schema) if schema.row_filter.predicates else fields
    status_columns = schema.row_filter.status_columns
    if schema.table_schema.is_event_log and status_columns and "page" in rows.columns:
        # An action on a post or a tag counts for its actor, but is not a visit.
        target_kinds = rows[get_positional_name(status_columns[0].column_index)].cast(pl.String)
        is_person = target_kinds.str.contains(PERSON_KIND).fill_null(False)
        rows = replace_columns(rows, mask_values(rows["page"], is_person))
    selected_rows = _drop_isolated_nodes(rows, schema)
    if status_columns and IS_SELECTED in rows.columns:
        selected_rows = rows.filter(IS_SELECTED)
    status_counts: StatusCounts = {
        (schema.columns.names[index], kind): count_statuses(
            selected_rows[get_positional_name(index)], kind
        )
        for index, kind in status_columns
    }
    return ParsedBlock(rows, replace(stats, status_counts=status_counts))


def select_restricted_rows(rows: pl.DataFrame, schema: SourceSchema) -> pl.DataFrame:
    """The links that are pending, blocked, rejected or negative, whether or not --where passes."""
    rows = _drop_isolated_nodes(rows, schema)
    all_false = pl.repeat(False, len(rows), eager=True)
    is_restricted = all_false
    is_between_people = ~all_false
    for index, kind in schema.row_filter.restriction_columns:
        values = rows[get_positional_name(index)]
        if kind == "kind":
            is_between_people &= values.cast(pl.String).str.contains(PERSON_KIND).fill_null(True)
            continue
        failures = (
            ~_evaluate_by_distinct_value(values, predicate, schema).fill_null(False)
            for predicate in schema.row_filter.predicates
            if predicate.column_index == index
        )
        is_rejected = reduce(operator.or_, failures, all_false)
        mask = find_restricted_rows(values, schema.columns.names[index], kind, is_rejected)
        if mask is not None:
            is_restricted = is_restricted | mask
    return rows.filter(is_restricted & is_between_people)


def _drop_isolated_nodes(rows: pl.DataFrame, schema: SourceSchema) -> pl.DataFrame:
    """A row that stands for a node without edges has blank attributes, which are no status."""
    if not schema.metadata.has_isolated_nodes:
        return rows
    return rows.drop_nulls(schema.table_schema.id_roles[1])


def _filter_rows(fields: ParsedBlock, schema: SourceSchema) -> ParsedBlock:
    """Drop the rows that fail a predicate. A row that cannot be compared is a bad row.

    Pages are marked in IS_SELECTED instead, since the links of those that fail must be dropped too.
    """
    rows, stats = fields
    masks = [
        _evaluate_by_distinct_value(
            rows[get_positional_name(predicate.column_index)], predicate, schema
        )
        for predicate in schema.row_filter.predicates
    ]
    is_selected = reduce(operator.and_, masks)
    if schema.metadata.has_isolated_nodes:
        is_selected |= rows[schema.table_schema.id_roles[1]].is_null()
    if is_selected.has_nulls():
        incomparable_rows = _collect_incomparable_rows(rows, is_selected, masks, schema)
        stats = replace(stats, bad_rows=stats.bad_rows + incomparable_rows)
        rows = add_line_numbers(rows).filter(is_selected.is_not_null())
        is_selected = is_selected.drop_nulls()
    stats = replace(stats, filtered_count=len(is_selected) - int(is_selected.sum()))
    if schema.table_schema.is_page_table:
        rows = rows.with_columns(is_selected.alias(IS_SELECTED))
    elif stats.filtered_count:
        rows = add_line_numbers(rows).filter(is_selected)
    return ParsedBlock(rows, stats)


def _evaluate_by_distinct_value(
    values: pl.Series, predicate: Predicate, schema: SourceSchema
) -> pl.Series:
    """As `_evaluate_predicate`, but once for each distinct value of low-cardinality text."""
    if isinstance(values.dtype, pl.Enum) and not values.has_nulls():
        return _evaluate_predicate(values.dtype.categories, predicate, schema).gather(
            values.to_physical()
        )
    if values.dtype != pl.String:
        return _evaluate_predicate(values, predicate, schema)
    sampled_values = values.head(CARDINALITY_SAMPLE_ROWS).unique()
    if len(sampled_values) > MAX_LOW_CARDINALITY:
        return _evaluate_predicate(values, predicate, schema)
    if 0 < len(sampled_values) <= _MAX_COMPARED_VALUES:
        results = _evaluate_predicate(sampled_values, predicate, schema)
        if not results.has_nulls():
            masks = [values.eq_missing(value) for value in sampled_values]
            if sum(mask.sum() for mask in masks) == len(values):  # the sample has every value
                passing_masks = compress(masks, results)
                all_false = pl.repeat(False, len(values), eager=True)
                return reduce(operator.or_, passing_masks, all_false)
    distinct_values = values.unique()
    results = _evaluate_predicate(distinct_values, predicate, schema)
    if results.has_nulls():
        return _evaluate_predicate(values, predicate, schema)
    return values.is_in(distinct_values.filter(results).implode(), nulls_equal=True)


def _evaluate_predicate(values: pl.Series, predicate: Predicate, schema: SourceSchema) -> pl.Series:
    """Whether each value passes, or null if it cannot be ordered, as for text against a number."""
    compare = _OPERATORS[predicate.operator]
    time_encoding = predicate.time_encoding
    masks = []
    for operand in predicate.values:
        if isinstance(operand, IdOperand):
            masks.append(_match_id(values, operand, predicate.column_index, schema))
            continue
        if isinstance(operand, str):
            texts = normalize_unicode(parse_labels(values).str.to_lowercase())
            masks.append(compare(texts, operand).fill_null(False) if operand else texts.is_null())
            continue
        numbers = time_encoding.parse(values) if time_encoding else parse_numbers(values)
        if isinstance(operand, int) and abs(operand) >= 2**53 and not time_encoding:
            # Floats are inexact here, so they decide only for the values that are not integers.
            integers = _strip_zero_fraction(parse_labels(values)).cast(pl.Int128, strict=False)
            comparison = pl.coalesce(
                compare(pl.lit(integers), pl.lit(operand, pl.Int128)),
                compare(pl.lit(numbers), float(operand)),
            )
        else:
            comparison = compare(pl.lit(numbers), operand)
        mask = pl.select(comparison).to_series()
        if mask.has_nulls():
            if compare is operator.eq:
                mask = mask.fill_null(False)
            else:  # a blank fails every ordering comparison, but is not a bad row
                mask &= parse_labels(values).is_not_null()
        masks.append(mask)
    is_match = reduce(operator.or_, masks)
    return ~is_match if predicate.operator == "!=" else is_match


def _match_id(values: pl.Series, operand: IdOperand, index: int, schema: SourceSchema) -> pl.Series:
    """Whether each of `values`, which are the column at `index`, is the id `operand`."""
    if role := schema.find_id_role(index):
        ids = parse_source_ids(values.alias(role), schema).cast(pl.String)
    else:
        ids = _strip_zero_fraction(parse_ids(values).cast(pl.String))
    return (ids == clean_ids(pl.Series([operand.text]), schema)).fill_null(False)


def _strip_zero_fraction(texts: pl.Series) -> pl.Series:
    return texts.str.replace(r"\.0+$", "")


def _collect_incomparable_rows(
    rows: pl.DataFrame, is_selected: pl.Series, masks: list[pl.Series], schema: SourceSchema
) -> BadRows:
    """The rows where `is_selected` is null. `masks` has the result of each predicate."""
    row_indexes = is_selected.is_null().arg_true()

    def format_error(index: int) -> str:
        row_index = row_indexes[index]
        predicate = next(
            predicate
            for predicate, mask in zip(schema.row_filter.predicates, masks, strict=True)
            if mask[row_index] is None
        )
        column_name = schema.columns.names[predicate.column_index]
        value = rows[get_positional_name(predicate.column_index)][row_index]
        expected_type = "time" if predicate.time_encoding else "number"
        return f"{column_name} is {str(value)[:60]!r}, and --where needs a {expected_type}"

    return BadRows.from_lines(add_line_numbers(rows)[LINE].gather(row_indexes), format_error)
