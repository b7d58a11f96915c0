"""Identifying the id column of pages: the unique column that has the most ids of the links."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw
import polars as pl

from circlenet.errors import AmbiguousInputError
from circlenet.inputs.detection.roles import build_id_ambiguity, find_column, get_column_role
from circlenet.inputs.formats.parts import Part, get_first_nonempty
from circlenet.inputs.model.ambiguity import format_ambiguity
from circlenet.inputs.model.sources import ForeignKey
from circlenet.inputs.model.vendor_conventions import PANDAS_INDEX_NAMES
from circlenet.inputs.model.vocabulary import is_id_name, is_person_name, normalize_name
from circlenet.inputs.parsing.values import compute_label_keys, get_key_column
from circlenet.messages import MessageLog
from circlenet.tables.detected_table import DetectedTable
from circlenet.tables.link_samples import find_referring_table, list_id_column_names, sample_ids
from circlenet.tables.reader import TableReader
from circlenet.tables.resolution import NamedTable
from circlenet.tables.validation.unknown_ids import build_unmatched_error


class Coverage(NamedTuple):
    """How many of the links' sampled ids each candidate column of a pages table has."""

    # By the column's index.
    match_counts: dict[int, int]
    row_count: int
    sampled_ids: Sequence[str]


def resolve_page_id(
    reader: TableReader, tables: Mapping[str, NamedTable], subject: str | None
) -> NamedTable:
    """The pages table with its id column set. Raises if the links leave that column open.

    If the query's `subject` is the pages, a column that is named as the id needs no links.
    """
    pages = tables["pages"]
    part = get_first_nonempty(reader.detect_table(pages).parts)
    columns = part.schema.columns
    is_settled = "id" in pages.options.columns or (subject == "pages" and "id" in columns.roles)
    if is_settled or not part.schema.dialect.has_header or part.schema.metadata.has_endpoints:
        return pages
    if not (links := find_referring_table(reader, tables, subject)):
        return pages
    key = find_foreign_key(links)
    if key and [key.referenced_table] == list(pages.snapshot.names):
        return _set_id_column(pages, key.referenced_column)
    default_index = columns.roles.get("id")
    plausible_indexes = _list_plausible_columns(part, links)
    if plausible_indexes == [default_index] or part.sample.is_empty():
        return pages

    counts, row_count, ids = measure_coverage(reader, pages, links)
    # A few numbers among text, such as the username 7, may match by chance.
    counts = {
        index: count
        for index, count in counts.items()
        if count and (index in plausible_indexes or 2 * count >= len(ids))
    }
    if not counts:
        # `validate_known_ids` judges a plausible id by all the links, and not by a sample.
        if not ids or default_index in plausible_indexes:
            return pages
        raise build_unmatched_error(part, links.name, ids, row_count)
    best_indexes = _select_best_columns(part, counts, len(ids))
    arguments = [_get_candidates(part)[index] for index in best_indexes]
    if len(arguments) > 1:
        ambiguity = build_id_ambiguity(part.schema.table_schema, arguments)
        raise AmbiguousInputError(format_ambiguity(part.name, ambiguity, part.schema.preview))
    return pages if best_indexes == [default_index] else _set_id_column(pages, arguments[0])


def find_foreign_key(links: DetectedTable) -> ForeignKey | None:
    """The foreign key of an endpoint, which declares the table of people and its id."""
    names = list_id_column_names(links)
    return next((key for key in links.schema.metadata.foreign_keys if key.column in names), None)


def measure_coverage(reader: TableReader, pages: NamedTable, links: DetectedTable) -> Coverage:
    def measure_uncached() -> Coverage:
        part = get_first_nonempty(reader.detect_table(pages).parts)
        candidates = _get_candidates(part)
        ids = sample_ids(links)
        has_default = "id" in part.schema.columns.roles
        if not candidates:
            return Coverage({}, part.estimated_rows, ids)
        first_candidate = next(iter(candidates.values()))
        table = reader.detect_table(
            pages if has_default else _set_id_column(pages, first_candidate)
        )
        roles = {index: get_column_role(part.schema.columns.names, index) for index in candidates}
        parsed = reader.parse_table(table, ["id"], False, MessageLog(), list(roles.values()))
        label_keys = compute_label_keys(ids)
        totals = reader.engine.collect_totals(
            parsed.rows.select(
                nw.col(get_key_column(role))
                .is_in(label_keys)
                .cast(nw.Int64)
                .sum()
                .alias(str(index))
                for index, role in roles.items()
                if role in parsed.rows.collect_schema()  # unreadable columns were not parsed
            )
        )
        counts = {int(index): count for index, count in totals.items()}
        return Coverage(counts, parsed.stats.row_count, ids)

    key = ("coverage", pages.snapshot, links)
    return reader.cache.get_or_compute(key, [pages.snapshot, links.snapshot], measure_uncached)


def _get_candidates(pages: Part) -> dict[int, str]:
    """By index, each column that could be the id, as --columns takes it."""
    columns = pages.schema.columns
    if not columns.id_candidates and "id" in columns.roles:
        return {columns.roles["id"]: str(columns.roles["id"] + 1)}
    return {find_column(columns.names, name) or 0: name for name in columns.id_candidates}


def _list_plausible_columns(pages: Part, links: DetectedTable) -> list[int]:
    """The candidates, less those that hold text if the links hold numbers."""

    def is_numeric(index: int) -> bool:
        values = pages.sample[:, index].cast(pl.String).str.strip_chars()
        return 2 * values.cast(pl.Float64, strict=False).count() > len(values)

    has_numeric_ids = links.schema.columns.has_numeric_ids
    return [index for index in _get_candidates(pages) if not has_numeric_ids or is_numeric(index)]


def _select_best_columns(pages: Part, counts: Mapping[int, int], id_count: int) -> list[int]:
    """The columns with the most matches. A name breaks a tie, unless the other is a person's id."""
    names = pages.schema.columns.names
    default_index = pages.schema.columns.roles.get("id", -1)
    best = [index for index, count in counts.items() if count == max(counts.values())]
    # A frame's index has every small number, even those of deleted people.
    is_frame_index = normalize_name(names[best[0]]) in (*PANDAS_INDEX_NAMES, "index")
    if default_index in best:
        rivals = (i for i in best if is_id_name(names[i]) and is_person_name(names[i]))
        best = list(dict.fromkeys([default_index, *rivals]))
    elif is_frame_index and 2 * counts.get(default_index, 0) > id_count:
        best = [default_index, *best]
    first, *others = (pages.sample[:, index].cast(pl.String) for index in best)
    return best[:1] if all(first.equals(other) for other in others) else best


def _set_id_column(pages: NamedTable, column: str) -> NamedTable:
    options = replace(pages.options, columns=pages.options.columns | {"id": column})
    return replace(pages, options=options)
