"""The links of a table as evidence about other tables. They are read in this process."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.signature import is_saved_graph_source
from circlenet.inputs.model.table_schemas import LINK_TABLES, TABLE_SCHEMAS
from circlenet.inputs.parsing.parse import parse_block
from circlenet.tables.detected_table import DetectedTable
from circlenet.tables.reader import TableReader
from circlenet.tables.resolution import NamedTable

_SAMPLE_BYTES = 1 << 17
_SAMPLE_ROWS = 2000
# Past this many links, the comparison would delay the error that it tries to avoid.
_MAX_COMPARED_LINKS = 5_000_000


def find_referring_table(
    reader: TableReader, tables: Mapping[str, NamedTable], subject: str | None
) -> DetectedTable | None:
    """The first table that has people's ids: `subject`, a link table, or else the activity."""
    for name in sorted((*LINK_TABLES, "activity"), key=lambda name: name != subject):
        if name not in tables or is_saved_graph_source(tables[name].snapshot.sources):
            continue
        try:
            table = reader.detect_table(tables[name])
        except DataError:  # reported by a query that needs this table
            continue
        if table.nonempty_parts and len(_list_id_roles(table)) >= (1 if name == "activity" else 2):
            return table
    return None


def list_id_column_names(table: DetectedTable) -> list[str]:
    columns = table.schema.columns
    return [columns.names[columns.roles[role]] for role in _list_id_roles(table) if columns.names]


def sample_ids(table: DetectedTable) -> list[str]:
    """The distinct ids of the first rows of `table`."""
    part, roles = table.nonempty_parts[0], _list_id_roles(table)
    # The id scan would import Numba for these few rows.
    schema = replace(part.schema, uses_id_scan=False)
    for block in part.read_blocks(roles):
        end = block.find(b"\n", _SAMPLE_BYTES) + 1 if isinstance(block, bytes) else _SAMPLE_ROWS
        rows = parse_block(block[: end or None], schema, roles).rows
        return pl.concat(rows.select(roles).cast(pl.String)).drop_nulls().unique().to_list()
    return []


def _list_id_roles(table: DetectedTable) -> tuple[str, ...]:
    return table.table_schema.select_id_roles(table.schema.columns.roles)


def compute_link_digest(reader: TableReader, table: NamedTable) -> tuple[int, int] | None:
    """The count and the checksum of the distinct links. None if they cannot all be compared."""
    hashes = [pl.Series(dtype=pl.UInt64)]
    try:
        for block_hashes in _hash_links(reader, table):
            hashes.append(block_hashes)
            if sum(map(len, hashes)) > _MAX_COMPARED_LINKS:
                return None
    except DataError:
        return None
    distinct_hashes = pl.concat(hashes).unique()
    return len(distinct_hashes), int(distinct_hashes.sum())


def _hash_links(reader: TableReader, table: NamedTable) -> Iterator[pl.Series]:
    roles = TABLE_SCHEMAS[table.name].id_roles
    first, second = map(pl.col, roles)
    detected = reader.detect_table(table)
    detected.require_roles(roles)
    for part in detected.parts:
        for block in part.read_blocks(roles):
            rows, stats = parse_block(block, part.schema, roles)
            if stats.bad_rows.count or stats.undecodable.count:
                raise DataError(f"{part.name} has bad rows.")
            # An empty list is parsed as a link to its owner.
            yield rows.select(roles).cast(pl.String).filter(first != second).hash_rows()
