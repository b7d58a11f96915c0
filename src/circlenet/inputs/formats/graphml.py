"""GraphML files, with the conventions of yEd, Gephi, Neo4j and TinkerPop."""

import polars as pl

from circlenet.inputs.formats.graph_tables import DIRECTION, ENDPOINTS, KIND, build_graph_tables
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

_DIRECTIONS = {"true": "directed", "1": "directed", "false": "undirected", "0": "undirected"}
_YED_LABEL_TAGS = ("NodeLabel", "EdgeLabel")
_TINKERPOP_KIND = "labelE"


def open_graphml(path: StoragePath) -> ContainerContents:
    reader = _GraphmlReader(path)
    reader.parse_file()
    direction = pl.col.directed.str.to_lowercase().replace(_DIRECTIONS).alias(DIRECTION)
    # Neo4j and Gephi write an edge's kind as the XML attribute `label`.
    edges = reader.edges.build_frame(
        *map(pl.col, ENDPOINTS), direction, optional=(pl.col.label.alias(KIND),)
    )
    if _TINKERPOP_KIND in edges.columns and KIND not in edges.columns:
        edges = edges.with_columns(pl.col(_TINKERPOP_KIND).alias(KIND))
    return build_graph_tables(path, "GraphML", edges, reader.nodes.build_frame(pl.col.id))


class _GraphmlReader(XmlGraphReader):
    format_name = "GraphML"

    def __init__(self, path: StoragePath) -> None:
        nodes = RecordTable("id", GRAPH_INDEX)
        super().__init__(path, nodes, RecordTable(*ENDPOINTS, "directed", "label"))
        # The record of each open element, and the default direction of each open graph.
        self._open_records: list[Record] = [{}]
        self._default_directions = ["undirected"]
        # The depth within a <data> or <default> element, whose content may be any XML.
        self._value_depth = 0
        self._is_text_value = True

    def start_element(self, name: str, record: Record) -> None:
        tag = name.rpartition(":")[2] if ":" in name else name
        if self._value_depth:
            self._value_depth += 1
            self._is_text_value = False
            if tag in _YED_LABEL_TAGS:
                self.start_text()
            return
        self._open_records.append(record)
        if tag == "edge":
            record.setdefault("directed", self._default_directions[-1])
        elif tag in ("data", "default"):
            self._value_depth = 1
            self._is_text_value = True
            self.start_text()
        elif tag == "graph":
            self.graph_count += len(self._default_directions) == 1
            self._default_directions.append(record.get("edgedefault", self._default_directions[-1]))
        elif tag == "hyperedge":
            self.reject_element(
                "a hyperedge may join any number of nodes, and a link joins two. Replace it with"
                " an edge for each pair"
            )
        elif tag == "locator":
            self.reject_element(
                "a locator refers to a graph in another file, which is not read. Save the whole"
                " graph in one file"
            )

    def end_element(self, name: str) -> None:
        tag = name.rpartition(":")[2] if ":" in name else name
        if self._value_depth > 1:
            self._value_depth -= 1
            if tag in _YED_LABEL_TAGS and (label := self.finish_text().strip()):
                self._open_records[-2].setdefault(f"{ATTRIBUTE_PREFIX}label", label)
            return
        record = self._open_records.pop()
        if tag == "edge":
            self.edges.pending_records.append(record)
        elif self._value_depth:
            self._value_depth = 0
            text = self.finish_text()
            if self._is_text_value:
                key = ATTRIBUTE_PREFIX + record.get("key", "") if tag == "data" else tag
                self._open_records[-1][key] = text
        elif tag == "node":
            record[GRAPH_INDEX] = str(self.graph_count)
            self.nodes.pending_records.append(record)
        elif tag == "graph":
            self._default_directions.pop()
        elif tag == "key":
            self._declare_attribute(record)

    def _declare_attribute(self, record: Record) -> None:
        key_id = record.get("id", "")
        name = record.get("attr.name", key_id)
        declaration = Declaration(name, record.get("attr.type"), record.get("default"))
        for scope, table in (("node", self.nodes), ("edge", self.edges)):
            if record.get("for", "all") in (scope, "all"):
                table.declarations[ATTRIBUTE_PREFIX + key_id] = declaration
