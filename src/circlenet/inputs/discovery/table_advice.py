"""The advice when a table is missing: what DATA holds, and which table looks most like links."""

from collections.abc import Collection, Mapping
from itertools import islice, permutations
from typing import Any, NamedTuple, cast

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.detection.detect import detect_part
from circlenet.inputs.detection.roles import format_columns
from circlenet.inputs.discovery.policy_names import match_exclusion_table
from circlenet.inputs.formats.directories import has_only_part_files, list_entries, list_files
from circlenet.inputs.formats.parts import Part
from circlenet.inputs.formats.registry import is_container, open_table_sources
from circlenet.inputs.formats.table_names import HIDDEN_SHEET_SUFFIX
from circlenet.inputs.formats.temporary import TemporaryStorage
from circlenet.inputs.model.ambiguity import Ambiguity, Resolution, format_ambiguity
from circlenet.inputs.model.read_options import ReadOptions
from circlenet.inputs.model.table_schemas import LINK_TABLES
from circlenet.paths import is_storage_path
lazy from circlenet.inputs.formats.databases.table import DatabaseTable, quote_identifier

_MAX_SAMPLED_ENTRIES = 200
_MAX_LISTED_ENTRIES = 30
# An archive or a JSON document is read whole, which an error must not wait for.
_MAX_CONTAINER_BYTES = 32 << 20


class _LinkScore(NamedTuple):
    """The evidence that a table holds links, in order of priority."""

    is_visible: bool
    is_declared: bool
    shares_ids: bool
    # Messages and visits repeat their pairs, and links do not.
    distinct_fraction: float
    # The fraction of the ids that both endpoints have.
    overlap: float


def format_table_advice(
    problem: str,
    missing_tables: Collection[str],
    entries: Mapping[str, Any],
    argument_prefix: str,
    storage: TemporaryStorage,
) -> str:
    """`problem`, an entry to try as a missing link table, and the entries with their columns."""
    names = islice(entries, _MAX_SAMPLED_ENTRIES)
    parts = {name: part for name in names if (part := _detect_entry(entries[name], storage))}
    scores = {name: score for name in parts if (score := _score_links(name, parts[name]))}
    resolutions: list[Resolution] = []
    if table := next((table for table in missing_tables if table in LINK_TABLES), None):
        best_name = max(scores, key=scores.__getitem__, default=None)
        if not (best_name and scores[best_name].is_declared):
            resolutions = _propose_joins(table, parts)
        if best_name and not resolutions:
            options = (f"--{table}", argument_prefix + best_name)
            resolutions = [Resolution(f"{best_name} holds {table}", options)]
    lines = ["DATA holds:" if entries else "DATA holds nothing."]
    for name in islice(entries, _MAX_LISTED_ENTRIES):
        has_columns = name in parts and parts[name].schema.columns.names
        lines.append(
            f"  {name}: {format_columns(parts[name].schema)}" if has_columns else f"  {name}"
        )
    if len(entries) > _MAX_LISTED_ENTRIES:
        lines.append(f"  and {len(entries) - _MAX_LISTED_ENTRIES:,} more")
    return format_ambiguity("DATA", Ambiguity(problem, tuple(resolutions), "\n".join(lines)), ())


def _propose_joins(table: str, parts: Mapping[str, Part]) -> list[Resolution]:
    """Selects for links between a person and another's record, as in Django's profile.followers."""
    keys = {name: part.schema.metadata.foreign_keys for name, part in parts.items()}
    joins = (
        (name, record_key, person_key, owner_keys[0])
        for name in keys
        if _has_link_word(name) and len(keys[name]) == 2 and not parts[name].sample.is_empty()
        for record_key, person_key in permutations(keys[name])
        if len(owner_keys := keys.get(record_key.referenced_table, ())) == 1
        and owner_keys[0].referenced_table == person_key.referenced_table
        and record_key.referenced_table != person_key.referenced_table
    )
    if not (join := next(joins, None)):
        return []
    name, record_key, person_key, owner_key = join
    links, records = (
        cast("DatabaseTable", parts[entry].source).identifier
        for entry in (name, record_key.referenced_table)
    )
    record_id, reference = map(quote_identifier, (record_key.referenced_column, record_key.column))
    source = f"{links} l join {records} r on r.{record_id} = l.{reference}"
    pair = (f"r.{quote_identifier(owner_key.column)}", f"l.{quote_identifier(person_key.column)}")
    readings = {"whom people follow": pair, "people's followers": pair[::-1]}
    resolutions = []
    for content, (first, second) in (readings if table == "follows" else {"friends": pair}).items():
        select = f"select {first} as source, {second} as target from {source}"
        options = ("--pages", person_key.referenced_table, f"--{table}", select)
        resolutions.append(Resolution(f"{name} lists {content}", options))
    return resolutions


def _has_link_word(text: str) -> bool:
    return "follow" in text.lower() or "friend" in text.lower()


def _detect_entry(entry: Any, storage: TemporaryStorage) -> Part | None:
    """The entry's first part as a table of links, which needs no direction. None if unreadable."""
    try:
        if is_storage_path(entry) and entry.is_directory():
            if not has_only_part_files(list_entries(entry)):
                return None
        elif (
            is_storage_path(entry)
            and is_container(entry)
            and entry.get_size() > _MAX_CONTAINER_BYTES
        ):
            return None
        sources = open_table_sources("friends", list_files([entry])[:1], "utf-8", storage)
        return detect_part("friends", sources[0], ReadOptions()) if sources else None
    except DataError, OSError:
        return None


def _score_links(name: str, part: Part) -> _LinkScore | None:
    """None if the table has no links, or is named for blocks."""
    columns = part.schema.columns
    exclusion = match_exclusion_table(name)
    if not {"a", "b"} <= columns.roles.keys() or (exclusion and not exclusion.is_request_table):
        return None
    is_visible = not name.endswith(HIDDEN_SHEET_SUFFIX)
    if part.schema.has_lists:
        return _LinkScore(is_visible, True, True, 1, 1)
    if part.sample.is_empty():
        return None
    indexes = [columns.roles["a"], columns.roles["b"]]
    pairs = part.sample[:, indexes].cast(pl.String)
    first_ids, second_ids = map(set, pairs)
    text = " ".join([name, *(columns.names[index] for index in indexes)])
    return _LinkScore(
        is_visible,
        _has_link_word(text),
        bool(first_ids & second_ids),
        round(pairs.n_unique() / len(pairs), 1),
        len(first_ids & second_ids) / len(first_ids | second_ids),
    )
