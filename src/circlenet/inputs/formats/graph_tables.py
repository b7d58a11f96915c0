"""The edges and nodes of a graph file as tables, whatever its format.

What a format declares about an edge goes into a column whose name detection recognises.
"""

from collections.abc import Iterable

import polars as pl

from circlenet.errors import DataError
from circlenet.inputs.model.schema import MAX_COLUMNS, format_width_error
from circlenet.inputs.model.sources import ContainerContents, build_graph_contents
from circlenet.paths import StoragePath

# "directed" or "undirected".
DIRECTION = "direction"
# The kind of relation, such as follows or blocks.
KIND = "kind"
# The time at which an edge or a node ends, or null if it does not.
END_TIME = "valid_to"
ENDPOINTS = ("source", "target")


def build_graph_tables(
    path: StoragePath, format_name: str, edges: pl.DataFrame, nodes: pl.DataFrame
) -> ContainerContents:
    """`edges` has ENDPOINTS and DIRECTION. An endpoint that is not in `nodes` is added to them."""
    _require_valid_edges(path, edges)
    if (node_number := _find_first_number(nodes, _is_blank("id"))) is not None:
        raise DataError(f"{path}: node number {node_number:,} has no id. Give it one.")
    endpoint_ids = pl.concat([edges[name].unique(maintain_order=True) for name in ENDPOINTS])
    nodes = pl.concat([nodes, endpoint_ids.to_frame("id")], how="diagonal")
    nodes = nodes.unique("id", keep="first", maintain_order=True)
    directions = set(edges[DIRECTION].unique())
    # Detection takes the first column of directions, and an attribute could look like one.
    leading_columns = (*ENDPOINTS, DIRECTION) if len(directions) > 1 else ENDPOINTS
    edges = edges.select(*leading_columns, pl.exclude(*ENDPOINTS, DIRECTION))
    is_undirected = directions == {"undirected"}
    return build_graph_contents(str(path), format_name, edges, nodes, is_undirected)


def append_attributes(
    frame: pl.DataFrame, attributes: Iterable[tuple[str, pl.Series]]
) -> pl.DataFrame:
    """Add the named `attributes` as columns. Those that share a name are merged.

    One whose name is already a column of `frame` gets a suffix.
    """
    columns: dict[str, pl.Series] = {}
    for name, values in attributes:
        column_name = f"{name}_attribute" if name in frame.columns else name
        if column_name in columns:
            values = columns[column_name].fill_null(values)
        columns[column_name] = values.alias(column_name)
    return frame.hstack(list(columns.values()))


def inherit_end_times(edges: pl.DataFrame, nodes: pl.DataFrame) -> pl.DataFrame:
    """An edge with no end time of its own ends with one of its nodes."""
    if END_TIME not in nodes.columns:
        return edges
    ids, node_end_times = nodes["id", END_TIME].drop_nulls().unique("id", keep="first")
    end_times = [
        pl.col(name).replace_strict(ids, node_end_times, default=None) for name in ENDPOINTS
    ]
    if END_TIME in edges.columns:
        end_times.insert(0, pl.col(END_TIME))
    return edges.with_columns(pl.coalesce(end_times).alias(END_TIME))


def drop_null_columns(frame: pl.DataFrame, *names: str) -> pl.DataFrame:
    """Drop those of the columns `names` that the file does not use."""
    return frame.drop(name for name in names if frame[name].null_count() == len(frame))


def require_attribute_limit(path: StoragePath, attribute_count: int) -> None:
    if attribute_count > MAX_COLUMNS:
        raise DataError(f"{path}: {format_width_error(attribute_count)}")


def require_disjoint_graphs(path: StoragePath, ids: pl.Series, graph_indexes: pl.Series) -> None:
    """Raise if a node id is in several graphs, which may then be snapshots or unrelated."""
    memberships = pl.DataFrame({"id": ids, "graph": graph_indexes}).unique(maintain_order=True)
    shared_ids = memberships["id"].filter(memberships["id"].is_duplicated())
    if not shared_ids.is_empty():
        raise DataError(
            f"{path} holds {graph_indexes.n_unique():,} graphs, and the node id {shared_ids[0]} is"
            " in more than one. Save each graph as a file of its own."
        )


def _require_valid_edges(path: StoragePath, edges: pl.DataFrame) -> None:
    for name in ENDPOINTS:
        if (edge_number := _find_first_number(edges, _is_blank(name))) is not None:
            raise DataError(f"{path}: edge number {edge_number:,} has no {name}. Give it one.")
    is_unknown = ~pl.col(DIRECTION).is_in(["directed", "undirected"])
    if (edge_number := _find_first_number(edges, is_unknown)) is not None:
        raise DataError(
            f"{path}: edge number {edge_number:,} has the direction"
            f" {edges[DIRECTION][edge_number - 1][:30]!r}. Make it directed or undirected."
        )


def _is_blank(column_name: str) -> pl.Expr:
    return pl.col(column_name).cast(pl.String).fill_null("") == ""


def _find_first_number(frame: pl.DataFrame, condition: pl.Expr) -> int | None:
    """The 1-based number of the first row that satisfies `condition`."""
    return frame.select(condition.arg_true().first() + 1).item()
