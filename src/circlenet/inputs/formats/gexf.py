"""GEXF files, of any version."""

import polars as pl

from circlenet.inputs.formats.graph_tables import (
    DIRECTION,
    END_TIME,
    ENDPOINTS,
    KIND,
    build_graph_tables,
    inherit_end_times,
)
from circlenet.inputs.formats.xml_graphs import (
    ATTRIBUTE_PREFIX,
    GRAPH_INDEX,
    Declaration,
    Record,
    RecordTable,
    XmlGraphReader,
)
from circlenet.inputs.model.sources import ContainerContents
from circlenet.paths import StoragePath

# The record key of the end times of an element's spells, each followed by a semicolon.
_SPELL_ENDS = "spell ends"
_TIME_FIELDS = ("start", "end", "endopen", "intervals", _SPELL_ENDS)
# The end time of an interval that does not end.
_NO_END = r"(?i)^(\+?inf(inity)?)?$"


def open_gexf(path: StoragePath) -> ContainerContents:
    reader = _GexfReader(path)
    reader.parse_file()
    times = (pl.col.start, pl.col.end, _build_end_time())
    direction = pl.col.type.str.to_lowercase().replace("mutual", "undirected").alias(DIRECTION)
    edges = reader.edges.build_frame(
        *map(pl.col, ENDPOINTS),
        direction,
        optional=(pl.col.kind.alias(KIND), pl.col.label, pl.col.weight, *times),
    )
    nodes = reader.nodes.build_frame(pl.col.id, optional=(pl.col.label, pl.col.pid, *times))
    return build_graph_tables(path, "GEXF", inherit_end_times(edges, nodes), nodes)


def _build_end_time() -> pl.Expr:
    """The latest end of an element's intervals, or null if one of them does not end."""
    # Version 1.3 may list them in one XML attribute: <[2019, 2020]; [2022, Infinity]>
    interval_ends = pl.col.intervals.str.extract_all(r",[^\])]*").list.eval(
        pl.element().str.strip_chars(", \"'")
    )
    end = pl.element().str.strip_chars()
    sorted_ends = end.sort_by(end.str.contains(_NO_END), end.cast(pl.Float64, strict=False), end)
    spell_ends = pl.col(_SPELL_ENDS).str.strip_suffix(";").str.split(";")
    latest_ends = (ends.list.eval(sorted_ends).list.last() for ends in (spell_ends, interval_ends))
    end_time = pl.coalesce(*latest_ends, "end", "endopen")
    return pl.when(~end_time.str.contains(_NO_END)).then(end_time).alias(END_TIME)


class _GexfReader(XmlGraphReader):
    format_name = "GEXF"

    def __init__(self, path: StoragePath) -> None:
        nodes = RecordTable("id", "label", "pid", GRAPH_INDEX, *_TIME_FIELDS)
        edges = RecordTable(*ENDPOINTS, "type", "kind", "label", "weight", *_TIME_FIELDS)
        super().__init__(path, nodes, edges)
        # The record of each open node, edge or attribute declaration.
        self._open_records: list[Record] = [{}]
        self._default_direction = "undirected"
        # The table to which the attribute declarations that follow apply.
        self._declaring_table = nodes

    def start_element(self, name: str, record: Record) -> None:
        tag = name.rpartition(":")[2] if ":" in name else name
        if tag == "edge":
            record["type"] = record.get("type") or self._default_direction
            self._open_records.append(record)
        elif tag == "attvalue":
            # Version 1.0 has `id` for `for`. Of a value that changes over time, the last is kept.
            attribute_id = record.get("for") or record.get("id", "")
            owner = self._open_records[-1]
            is_weight = attribute_id == "weight" and "source" in owner
            key = "weight" if is_weight else ATTRIBUTE_PREFIX + attribute_id
            owner[key] = record.get("value", "")
        elif tag in ("node", "attribute"):
            self._open_records.append(record)
        elif tag in ("spell", "slice"):
            owner = self._open_records[-1]
            end = record.get("end") or record.get("endopen", "")
            owner[_SPELL_ENDS] = f"{owner.get(_SPELL_ENDS, '')}{end};"
        elif tag == "default":
            self.start_text()
        elif tag == "attributes":
            self._declaring_table = self.edges if record.get("class") == "edge" else self.nodes
        elif tag == "graph":
            self.graph_count += 1
            self._default_direction = record.get("defaultedgetype") or "undirected"

    def end_element(self, name: str) -> None:
        tag = name.rpartition(":")[2] if ":" in name else name
        if tag == "edge":
            self.edges.pending_records.append(self._open_records.pop())
        elif tag == "node":
            record = self._open_records.pop()
            record[GRAPH_INDEX] = str(self.graph_count)
            self.nodes.pending_records.append(record)
        elif tag == "default":
            self._open_records[-1]["default"] = self.finish_text()
        elif tag == "attribute":
            record = self._open_records.pop()
            attribute_id = record.get("id", "")
            self._declaring_table.declarations[ATTRIBUTE_PREFIX + attribute_id] = Declaration(
                record.get("title", attribute_id), record.get("type"), record.get("default")
            )
