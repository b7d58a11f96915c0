"""Pajek, Matrix Market and dynamic KONECT files: lines of numbers, with nodes numbered from 1.

Polars splits the lines. NetworkX's Pajek reader supports neither lists nor a mix of arcs and edges,
and SciPy's Matrix Market reader rejects the banner that Network Repository writes.
"""

import re

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.documents import read_document_text
from circlenet.inputs.formats.graph_tables import (
    DIRECTION,
    END_TIME,
    ENDPOINTS,
    KIND,
    build_graph_tables,
    drop_null_columns,
    inherit_end_times,
)
from circlenet.inputs.model.sources import ContainerContents, build_graph_contents
from circlenet.paths import StoragePath

MAX_NODES = 100_000_000
_TOKENS = pl.col("tokens")
_LINE_NUMBER = pl.col("line_number")
_EDGE_KEYWORD = r"\*(arcs|edges)(list)?|\*matrix"
_ATTRIBUTE_KEYWORDS = ("*partition", "*vector", "*permutation", "*cluster", "*hierarchy")
# The number and the name of a relation: *Arcs :2 "blocks"
_RELATION_HEADING = r"\*\w+\s*:\s*(\d+)(.*)"


def open_matrix_market(path: StoragePath, encoding: str) -> ContainerContents:
    text = read_document_text(path, encoding)
    banner = text.partition("\n")[0].lower().split()
    if "coordinate" not in banner:
        raise DataError(f"{path} is a dense matrix. Save it in the coordinate format.")
    lines = _tokenize_lines(text)
    size_tokens = lines.head(1).collect()["tokens"].explode().to_list()
    if len(size_tokens) != 3 or not all(map(str.isdecimal, size_tokens)):
        raise DataError(f"{path} has no line with the matrix's size. Get a new copy.")
    row_count, column_count, entry_count = map(int, size_tokens)
    if row_count != column_count:
        raise DataError(
            f"{path} is a matrix of {row_count:,} by {column_count:,}, so its rows and its columns"
            " are not the same people. Save the links as CSV, with an id for each."
        )
    # Cast before collecting, so that the endpoints are never all in memory as strings.
    endpoints = pl.col(*ENDPOINTS).cast(pl.Int64, strict=False)
    entries = _parse_edge_list(lines).with_columns(endpoints).collect()[1:]
    if entry_count != len(entries):
        raise DataError(
            f"{path} says that it has {entry_count:,} entries, and has {len(entries):,}."
            " Get a new copy."
        )
    edges = _parse_endpoints(path, entries, row_count)
    edges = edges.filter(pl.col.weight != 0)
    nodes = pl.int_range(1, row_count + 1, eager=True).to_frame("id")
    return build_graph_contents(str(path), "Matrix Market", edges, nodes, "general" not in banner)


def open_dynamic_konect(path: StoragePath, encoding: str) -> ContainerContents:
    """Replay a log of additions (+1) and removals (-1), and keep the edges that remain."""
    text = read_document_text(path, encoding)
    is_undirected = "asym" not in text[: text.find("\n")].lower()
    source, target, change, time = (_TOKENS.list.get(index, null_on_oob=True) for index in range(4))
    events = (
        _tokenize_lines(text)
        .select(
            _LINE_NUMBER,
            source=source,
            target=target,
            weight=change.cast(pl.Float64, strict=False),
            time=time,
        )
        .collect()
    )
    timestamp = pl.col.time.cast(pl.Float64, strict=False)
    has_valid_time = timestamp.is_not_null() | pl.col.time.is_null().all()
    invalid_events = events.filter(pl.col.weight.abs().ne_missing(1) | ~has_valid_time)
    if not invalid_events.is_empty():
        raise DataError(
            f"{path}, line {invalid_events['line_number'][0]}: an event of a dynamic network needs"
            " two nodes, then +1 or -1, then a time if other events have one. Fix the line."
        )
    pair = pl.struct(*ENDPOINTS)
    if is_undirected:
        pair = pl.struct(low=pl.min_horizontal(*ENDPOINTS), high=pl.max_horizontal(*ENDPOINTS))
    edges = events.sort(timestamp, _LINE_NUMBER).filter(pair.is_last_distinct(), pl.col.weight > 0)
    edges = drop_null_columns(edges.drop("line_number"), "time")
    nodes = pl.concat(events[ENDPOINTS]).unique(maintain_order=True).to_frame("id")
    return build_graph_contents(str(path), "KONECT", edges, nodes, is_undirected)


def open_pajek(path: StoragePath, encoding: str) -> ContainerContents:
    vertices, *edge_sections = _select_network_sections(path, read_document_text(path, encoding))
    counts = [int(token) for token in vertices["tokens"][0] if token.isdecimal()]
    node_count = counts[0]
    is_two_mode = len(counts) > 1 and 0 < counts[1] < node_count
    edge_frames = [
        _parse_edge_section(path, section, node_count, is_two_mode) for section in edge_sections
    ]
    edges = pl.concat(edge_frames or [_parse_edge_section(path, vertices[:1], node_count, False)])
    edges = _name_relations(edges, edge_sections)

    nodes = pl.int_range(1, node_count + 1, eager=True).to_frame("id")
    labels = _parse_vertices(vertices[1:]).unique("id")
    nodes = nodes.join(labels, on="id", how="left", maintain_order="left")
    names = nodes["label"].replace("", None)
    # As in GML, the labels are the ids if they are unique.
    if not names.has_nulls() and names.n_unique() == node_count:
        edges = edges.with_columns(names.gather(edges[name] - 1).alias(name) for name in ENDPOINTS)
        nodes = nodes.with_columns(id=names)
    nodes = drop_null_columns(nodes, END_TIME)
    edges = inherit_end_times(drop_null_columns(edges, KIND, END_TIME), nodes)
    return build_graph_tables(path, "Pajek", edges, nodes)


def _select_network_sections(path: StoragePath, text: str) -> list[pl.DataFrame]:
    """The lines of *Vertices, and then of each section of edges. Each starts with its keyword."""
    lines = _tokenize_lines(text).collect()
    lines = lines.with_columns(section=pl.col.text.str.starts_with("*").cum_sum())
    lines = lines.filter(pl.col.section > 0)  # free text may precede the first keyword
    sections: list[pl.DataFrame] = []
    # A project file also has node attributes, whose sections have a *Vertices of their own.
    is_in_network = True
    for section in lines.partition_by("section"):
        keyword = _get_keyword(section)
        location = f"{path}, line {section['line_number'][0]}"
        if keyword in ("*network", *_ATTRIBUTE_KEYWORDS):
            is_in_network = keyword == "*network"
        elif not is_in_network and not re.fullmatch(_EDGE_KEYWORD, keyword):
            continue
        elif keyword == "*vertices" and sections:
            raise DataError(
                f"{location}: a second network starts here. Save each network as a Pajek .net file"
                " of its own."
            )
        elif re.match(r"(?i)\*vertices\s+\d+(\s|$)", section["text"][0]) or (
            sections and re.fullmatch(_EDGE_KEYWORD, keyword)
        ):
            sections.append(section)
        else:
            raise DataError(
                f"{location}: {keyword[:30]} is not supported here. Save the network as a Pajek"
                " .net file of *Vertices, and then *Arcs or *Edges."
            )
    if not sections:
        raise DataError(f"{path} has no *Vertices. Get a new copy.")
    return sections


def _get_keyword(section: pl.DataFrame) -> str:
    return section["tokens"][0][0].lower().partition(":")[0]


def _name_relations(edges: pl.DataFrame, sections: list[pl.DataFrame]) -> pl.DataFrame:
    """Replace the number of each relation by its name, which any section may declare."""
    matches = (re.match(_RELATION_HEADING, section["text"][0]) for section in sections)
    names = {match[1]: name for match in matches if match and (name := match[2].strip('" '))}
    return edges.with_columns(pl.col(KIND).replace(names))


def _tokenize_lines(text: str) -> pl.LazyFrame:
    """`line_number`, `text` and `tokens`, for each line that is not blank or a comment.

    It is lazy because the tokens of all lines take many times the memory of the text.
    """
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pl.Series("text", [text]).str.split("\n").explode().to_frame().lazy()
    rows = lines.with_row_index("line_number", offset=1)
    rows = rows.with_columns(pl.col.text.str.strip_chars(" \t\f\v\x1a"))
    rows = rows.filter((pl.col.text != "") & ~pl.col.text.str.starts_with("%"))
    return rows.with_columns(tokens=pl.col.text.str.extract_all(r"\S+"))


def _parse_vertices(lines: pl.DataFrame) -> pl.DataFrame:
    label = pl.col.text.str.extract(r'^\d+\s+("[^"]*"|\S+)').str.strip_chars('" ')
    node_id = _TOKENS.list.first().cast(pl.Int64, strict=False)
    return lines.select(node_id.alias("id"), label.alias("label"), _parse_end_time())


def _parse_end_time() -> pl.Expr:
    """The last time in a line's list of intervals: 9 for [1-3,7-9], and null for [7-*]."""
    unquoted_text = pl.col.text.str.replace_all(r'"[^"]*"', "")
    return unquoted_text.str.extract(r"\s\[(?:[\d\s,-]*[\s,-])?(\d+)\s*\]").alias(END_TIME)


def _parse_edge_section(
    path: StoragePath, section: pl.DataFrame, node_count: int, is_two_mode: bool
) -> pl.DataFrame:
    """Parse a Pajek section of edges. Its KIND column has the numbers of relations."""
    keyword = _get_keyword(section)
    heading = re.match(_RELATION_HEADING, section["text"][0])
    # A line may start with a relation of its own, as in `2: 1 3`.
    relation = pl.col.text.str.extract(r"^(\d+)\s*:")
    lines = section[1:].with_columns(relation.alias(KIND))
    if lines[KIND].count():
        unprefixed_text = pl.col.text.str.replace(r"^\d+\s*:", "")
        lines = lines.with_columns(tokens=unprefixed_text.str.extract_all(r"\S+"))
    if keyword == "*matrix":
        location = f"{path}, line {section['line_number'][0]}"
        if is_two_mode:
            raise DataError(
                f"{location}: the matrix is two-mode, so its rows and its columns are not the same"
                " people. Save the network with *Arcs or *Edges."
            )
        if len(lines) != node_count or (lines["tokens"].list.len() != node_count).any():
            raise DataError(f"{location}: the matrix is not square.")
        edges = _parse_adjacency_matrix(lines)
    elif keyword.endswith("list"):
        edges = _parse_adjacency_lists(lines)
    else:
        edges = _parse_edge_list(lines.lazy()).collect()
    line_attributes = lines.select(
        _LINE_NUMBER,
        pl.col(KIND).fill_null(pl.lit(heading and heading[1], pl.String)),
        _parse_end_time(),
        pl.lit("undirected" if "edges" in keyword else "directed").alias(DIRECTION),
    )
    edges = edges.join(line_attributes, on="line_number", maintain_order="left")
    return _parse_endpoints(path, edges, node_count)


def _parse_edge_list(lines: pl.LazyFrame) -> pl.LazyFrame:
    source, target, weight = (_TOKENS.list.get(index, null_on_oob=True) for index in range(3))
    weight = weight.cast(pl.Float64, strict=False).fill_null(1)
    return lines.select(_LINE_NUMBER, source=source, target=target, weight=weight)


def _parse_adjacency_lists(lines: pl.DataFrame) -> pl.DataFrame:
    lists = lines.select(
        _LINE_NUMBER, source=_TOKENS.list.first(), target=_TOKENS.list.slice(1), weight=1.0
    )
    return lists.filter(pl.col.target.list.len() > 0).explode("target")


def _parse_adjacency_matrix(lines: pl.DataFrame) -> pl.DataFrame:
    node_ids = pl.int_range(1, pl.len() + 1)
    cells = lines.select(_LINE_NUMBER, source=node_ids, target=node_ids.implode(), weight=_TOKENS)
    weight = pl.col.weight.cast(pl.Float64, strict=False)
    cells = cells.explode("target", "weight").with_columns(weight).filter(weight.ne_missing(0))
    # A cell that is not a number gets a null target, which `_parse_endpoints` then reports.
    return cells.with_columns(target=pl.when(weight.is_not_null()).then("target"))


def _parse_endpoints(path: StoragePath, edges: pl.DataFrame, node_count: int) -> pl.DataFrame:
    """Cast the endpoints to integers, and raise unless each is between 1 and `node_count`."""
    if node_count > MAX_NODES:
        raise DataError(f"{path} has {node_count:,} nodes, past the limit of {MAX_NODES:,}.")
    endpoints = pl.col(*ENDPOINTS)
    edges = edges.with_columns(endpoints.cast(pl.Int64, strict=False))
    is_valid = pl.all_horizontal(endpoints.is_between(1, node_count).fill_null(False))
    invalid_edges = edges.filter(~is_valid)
    if not invalid_edges.is_empty():
        raise DataError(
            f"{path}, line {invalid_edges['line_number'][0]}: an edge needs two nodes, numbered"
            f" from 1 to {node_count}. Fix the line."
        )
    return edges.drop("line_number")
