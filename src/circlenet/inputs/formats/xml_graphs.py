"""Streaming an XML graph file through expat, which is faster than ElementTree or lxml here.

Elements are matched by local name, since writers disagree on the namespaces. Each node or edge
element becomes one record, at any depth, so none can be lost.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, NoReturn
from xml.parsers import expat

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.documents import read_document_chunks, translate_format_errors
from circlenet.inputs.formats.frames import format_floats
from circlenet.inputs.formats.graph_tables import (
    append_attributes,
    require_attribute_limit,
    require_disjoint_graphs,
)
from circlenet.paths import StoragePath

# An element's XML attributes, and the values that its child elements add.
type Record = dict[str, str]

# These record keys cannot collide with XML attributes, whose names have no spaces.
ATTRIBUTE_PREFIX = "attribute "
GRAPH_INDEX = "graph index"
# Records are converted to columns after each chunk, since a dict takes far more memory than a row.
_CHUNK_BYTES = 1 << 20
_HEXADECIMAL_FLOAT = r"^-?0x[0-9a-f]+(\.[0-9a-f]*)?p[-+]\d+$"


class Declaration(NamedTuple):
    """A user-defined attribute of nodes or edges."""

    name: str
    type_name: str | None = None
    default: str | None = None


class RecordTable:
    """The nodes or the edges of a file. `fields` are the record keys that its format defines."""

    def __init__(self, *fields: str) -> None:
        self.pending_records: list[Record] = []
        # By record key.
        self.declarations: dict[str, Declaration] = {}
        self._fields = fields
        self._chunks = [pl.DataFrame(schema=dict.fromkeys(fields, pl.String))]

    def flush_records(self, path: StoragePath) -> None:
        keys = set[str]().union(*self.pending_records)
        keys = {key for key in keys if key in self._fields or key.startswith(ATTRIBUTE_PREFIX)}
        for key in sorted(keys.difference(self._fields, self.declarations)):
            # Neo4j's export uses attributes that it does not declare.
            self.declarations[key] = Declaration(key.removeprefix(ATTRIBUTE_PREFIX))
        require_attribute_limit(path, len(self.declarations))
        if self.pending_records:
            schema = dict.fromkeys(keys | {self._fields[0]}, pl.String)
            self._chunks.append(pl.from_dicts(self.pending_records, schema=schema))
            self.pending_records.clear()

    def build_frame(self, *columns: pl.Expr, optional: tuple[pl.Expr, ...] = ()) -> pl.DataFrame:
        """`columns`, those of `optional` that have a value, and the user-defined attributes."""
        records = self.concatenate_chunks()
        frame = records.select(*columns, *optional)
        optional_columns = frame.get_columns()[len(columns) :]
        frame = frame.drop(column.name for column in optional_columns if not column.count())
        attributes = []
        defaults = []
        for key, (name, type_name, default) in self.declarations.items():
            if key in records.columns:
                attributes.append((name, _normalize_values(records[key], type_name)))
            if default is not None:
                value = _normalize_values(pl.Series([default]), type_name)
                defaults.append((name, value.new_from_index(0, len(records))))
        return append_attributes(frame, attributes + defaults)

    def concatenate_chunks(self) -> pl.DataFrame:
        self._chunks = [pl.concat(self._chunks, how="diagonal")]
        return self._chunks[0]


class XmlGraphReader(ABC):
    """A subclass handles the elements of its format, and appends records to `nodes` and `edges`."""

    format_name: str

    def __init__(self, path: StoragePath, nodes: RecordTable, edges: RecordTable) -> None:
        self.path = path
        self.nodes = nodes
        self.edges = edges
        # The number of top-level graphs so far.
        self.graph_count = 0
        self._text_parts: list[str] = []
        self._parser = expat.ParserCreate()

    @abstractmethod
    def start_element(self, name: str, record: Record) -> None: ...

    @abstractmethod
    def end_element(self, name: str) -> None: ...

    def parse_file(self) -> None:
        parser = self._parser
        parser.StartElementHandler = self.start_element
        parser.EndElementHandler = self.end_element
        parser.EntityDeclHandler = self._reject_entity
        with translate_format_errors(self.format_name, self.path):
            for index, chunk in enumerate(read_document_chunks(self.path, _CHUNK_BYTES)):
                # Templates often put a blank line above the XML declaration, which expat rejects.
                parser.Parse(chunk if index else chunk.lstrip())
                self._flush_records()
            parser.Parse(b"", True)
            self._flush_records()
        if self.graph_count > 1:
            nodes = self.nodes.concatenate_chunks()
            require_disjoint_graphs(self.path, nodes["id"], nodes[GRAPH_INDEX])

    def start_text(self) -> None:
        self._text_parts.clear()
        self._parser.CharacterDataHandler = self._text_parts.append

    def finish_text(self) -> str:
        """The text since `start_text`."""
        self._parser.CharacterDataHandler = None
        return "".join(self._text_parts)

    def reject_element(self, reason: str) -> NoReturn:
        raise DataError(f"{self.path}, line {self._parser.CurrentLineNumber}: {reason}.")

    def _flush_records(self) -> None:
        self.nodes.flush_records(self.path)
        self.edges.flush_records(self.path)

    def _reject_entity(self, *declaration: object) -> NoReturn:
        raise DataError(
            f"{self.path} defines XML entities, which can expand without limit. Save it without"
            " them."
        )


def _normalize_values(values: pl.Series, type_name: str | None) -> pl.Series:
    """Rewrite floats in one form, so that 1.7E9 is an integer and igraph's NaN is null."""
    if type_name not in ("float", "double"):
        return values
    # graph-tool writes floats in hexadecimal.
    hexadecimals = values.filter(values.str.contains(_HEXADECIMAL_FLOAT)).unique()
    values = values.replace({text: str(float.fromhex(text)) for text in hexadecimals})
    numbers = values.str.strip_chars().cast(pl.Float64, strict=False)
    return format_floats(numbers).zip_with(numbers.is_not_null(), values)
