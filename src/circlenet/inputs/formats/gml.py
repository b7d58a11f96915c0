"""GML files: nested lists of keys and values, which Polars tokenizes.

NetworkX's reader rejects keys such as `_pos`, a second graph and parallel edges, and loses the
direction that Gephi gives to each edge of a mixed graph.
"""

import html
import re
from typing import NoReturn

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.formats.documents import read_document_text
from circlenet.inputs.formats.graph_tables import (
    DIRECTION,
    ENDPOINTS,
    append_attributes,
    build_graph_tables,
    require_attribute_limit,
    require_disjoint_graphs,
)
from circlenet.inputs.model.sources import ContainerContents
from circlenet.paths import StoragePath

# A string, a comment, a word, or a single character such as a bracket or an unmatched quote.
_TOKEN = r'"[^"]*"|#[^\n]*|[^\s\[\]"]+|\S'
_CHARACTER_REFERENCE = r"&#?\w+;"
_DIRECTIONS = {"1": "directed", "true": "directed", "0": "undirected", "false": "undirected"}


def open_gml(path: StoragePath, encoding: str) -> ContainerContents:
    pairs = _parse_pairs(path, read_document_text(path, encoding))
    graphs = pairs.filter("is_list", key="graph")["index"]
    graph_pairs = pairs.filter(pl.col.parent.is_in(graphs.implode()))
    nodes = _build_records(path, pairs, graph_pairs.filter("is_list", key="node"), "id")
    edge_lists = graph_pairs.filter("is_list", key="edge")
    edges = _build_records(path, pairs, edge_lists, *ENDPOINTS, "directed")

    graph_flags = graph_pairs.filter(key="directed").unique("parent", keep="last")
    default_flags = edge_lists["parent"].replace_strict(
        graph_flags["parent"], graph_flags["value"], default="0", return_dtype=pl.String
    )
    directions = edges["directed"].fill_null(default_flags).str.to_lowercase().replace(_DIRECTIONS)
    attributes = ((column.name, column) for column in edges.drop(*ENDPOINTS, "directed"))
    edges = append_attributes(edges.select(*ENDPOINTS, directions.alias(DIRECTION)), attributes)

    if len(graphs) > 1:
        node_graphs = graph_pairs.filter("is_list", key="node")["parent"]
        require_disjoint_graphs(path, nodes["id"], node_graphs)
    _require_declared_nodes(path, edges, nodes["id"])
    # In GML an id only numbers a node, and its label names it.
    if "label" in nodes.columns:
        labels = nodes["label"].str.strip_chars().replace("", None)
        if labels.drop_nulls().n_unique() == len(nodes):
            has_id = nodes["id"].is_not_null()  # a node without edges needs none
            old_ids, new_ids = nodes["id"].filter(has_id), labels.filter(has_id)
            edges = edges.with_columns(pl.col(*ENDPOINTS).replace(old_ids, new_ids))
            nodes = nodes.with_columns(id=labels)
    return build_graph_tables(path, "GML", edges, nodes)


def _parse_pairs(path: StoragePath, text: str) -> pl.DataFrame:
    """Each key with its value, its index, and as `parent` the index of the enclosing list."""
    tokens = pl.Series("token", [text]).str.extract_all(_TOKEN).explode().to_frame()
    tokens = tokens.filter(~pl.col.token.str.starts_with("#"))
    is_opening, is_closing = pl.col.token == "[", pl.col.token == "]"
    depth = (is_opening.cast(pl.Int32) - is_closing.cast(pl.Int32)).cum_sum()
    tokens = tokens.with_columns(depth=depth)
    if tokens["depth"][-1] or (tokens["depth"] < 0).any():
        _reject_syntax(path, "its brackets are not balanced")
    # Without the closing brackets, keys and values alternate.
    tokens = tokens.filter(~is_closing)
    keys, values = tokens.gather_every(2), tokens.gather_every(2, offset=1)
    pairs = pl.DataFrame(
        {
            "key": keys["token"],
            "value": values["token"].extend_constant(None, len(keys) - len(values)),
            "depth": keys["depth"],
        }
    ).with_row_index()
    is_invalid = pl.col.key.str.contains(r'^["\[\d.+-]') | (pl.col.value.fill_null('"') == '"')
    if not (invalid_pairs := pairs.filter(is_invalid)).is_empty():
        index, key, *_ = invalid_pairs.row(0)
        preceding_key = pairs["key"][max(index - 1, 0)]
        _reject_syntax(
            path, f"expected a key and a value at {key[:30]}, after {preceding_key[:30]}"
        )
    pairs = pairs.with_columns(is_list=pl.col.value == "[")
    lists = pairs.filter("is_list").select(parent="index", depth=pl.col.depth + 1)
    pairs = pairs.join_asof(
        lists, left_on="index", right_on="parent", by="depth", check_sortedness=False
    )
    return pairs.drop("depth")


def _build_records(
    path: StoragePath, pairs: pl.DataFrame, lists: pl.DataFrame, *required_keys: str
) -> pl.DataFrame:
    """A row for each of `lists`, with a column for each key that has a scalar value in one."""
    fields = pairs.filter(~pl.col.is_list, pl.col.parent.is_in(lists["index"].implode()))
    keys = dict.fromkeys([*required_keys, *fields["key"].unique(maintain_order=True)])
    require_attribute_limit(path, len(keys))
    fields = fields.select(
        "key",
        row_index=lists["index"].search_sorted(fields["parent"]),
        value=_decode_values(fields["value"]),
    )
    columns = {key: pl.Series(key, dtype=pl.String).clear(len(lists)) for key in keys}
    for (key,), group in fields.partition_by("key", as_dict=True).items():
        group = group.filter(pl.col.row_index.is_last_distinct())
        columns[key] = columns[key].scatter(group["row_index"], group["value"])
    return pl.DataFrame(columns)


def _decode_values(values: pl.Series) -> pl.Series:
    """Remove the quotes of strings, and expand their character references, such as &#233;."""
    values = values.replace(["NaN", "NAN"], [None, None]).str.strip_chars('"')
    escaped_values = values.filter(values.str.contains(_CHARACTER_REFERENCE)).unique()
    decoded_values = {
        value: re.sub(_CHARACTER_REFERENCE, lambda match: html.unescape(match[0]), value)
        for value in escaped_values
    }
    return values.replace(decoded_values) if decoded_values else values


def _require_declared_nodes(path: StoragePath, edges: pl.DataFrame, ids: pl.Series) -> None:
    if not (repeated_ids := ids.filter(ids.is_duplicated()).drop_nulls()).is_empty():
        _reject_syntax(path, f"two nodes have the id {repeated_ids[0][:30]}")
    for name in ENDPOINTS:
        unknown_ids = edges[name].filter(~edges[name].is_in(ids.implode()))
        if not unknown_ids.is_empty():
            _reject_syntax(path, f"an edge has the {name} {unknown_ids[0][:30]}, which is no node")


def _reject_syntax(path: StoragePath, cause: str) -> NoReturn:
    raise DataError(f"{path} cannot be read as GML ({cause}). Get a new copy, or save it as CSV.")
