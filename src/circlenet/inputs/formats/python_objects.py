"""Opening in-memory objects as sources: frames, NetworkX graphs, sparse matrices and pairs.

An object's library is identified by its type's module name, so that no library is imported for it.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import narwhals as nw
import polars as pl
lazy import pyarrow as pa

from circlenet.errors import UsageError
from circlenet.inputs.formats.arrow import to_polars
from circlenet.inputs.formats.frames import build_attribute_frame, build_pairs_frame
from circlenet.inputs.formats.spark_frames import SparkSource, is_spark_frame
from circlenet.inputs.model.sources import (
    ContainerContents,
    FrameSource,
    SourceMetadata,
    build_graph_contents,
)
from circlenet.parallel import require_unforked_process


def open_object(value: Any, table: str) -> Any:
    """Open `value` as a typed source, or a graph as ContainerContents with edges and nodes."""
    name = f"the {table} frame"
    if is_spark_frame(value):
        return SparkSource(name, value)
    require_unforked_process()
    packages = {base.__module__.partition(".")[0] for base in type(value).__mro__}
    if "networkx" in packages and hasattr(value, "is_directed"):
        return _from_networkx(value)
    if "scipy" in packages and hasattr(value, "tocoo"):
        return _from_sparse_matrix(value)
    frame = nw.from_native(value, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        if frame.implementation.is_polars():
            return FrameSource(name, "a frame", frame.to_native().clone())
        arrow_table = _from_pandas(value) if frame.implementation.is_pandas() else frame.to_arrow()
        return FrameSource(name, "a frame", to_polars(arrow_table))
    is_edge_view = "networkx" in packages
    if is_edge_view or (isinstance(value, Iterable) and not isinstance(value, bytes | Mapping)):
        metadata = SourceMetadata(has_endpoints=True)
        return FrameSource(f"the {table} pairs", "pairs", build_pairs_frame(value), metadata)
    raise UsageError(
        f"A table cannot be a {type(value).__name__}. Give a path; a pandas, Polars, Arrow or Spark"
        " frame; a NetworkX graph; a SciPy sparse matrix; or pairs of ids."
    )


def _from_networkx(graph: Any) -> ContainerContents:
    name = "the graph"
    edges = list(graph.edges(data=True))
    nodes = dict(graph.nodes(data=True))
    sources, targets, attributes = zip(*edges, strict=True) if edges else ((), (), ())
    return build_graph_contents(
        name,
        "NetworkX",
        build_attribute_frame(name, {"source": sources, "target": targets}, attributes),
        build_attribute_frame(name, {"id": list(nodes)}, list(nodes.values())),
        undirected=not graph.is_directed(),
    )


def _from_sparse_matrix(matrix: Any) -> ContainerContents:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise UsageError(f"An adjacency matrix must be square, and this one is {matrix.shape}.")
    csr = matrix.tocsr(copy=True)
    csr.sum_duplicates()
    csr.eliminate_zeros()
    coo = csr.tocoo()
    edges = pl.DataFrame({"source": coo.row, "target": coo.col, "weight": coo.data.real * 1.0})
    nodes = pl.int_range(matrix.shape[0], eager=True).to_frame("id")
    return build_graph_contents("the matrix", "SciPy", edges, nodes, undirected=False)


def _from_pandas(frame: Any) -> pa.Table:
    return pa.table({str(name): _to_arrow_array(series) for name, series in frame.items()})


def _to_arrow_array(series: Any) -> pa.Array:
    try:
        return pa.array(series, from_pandas=True)
    except pa.ArrowException, OverflowError:  # mixed numbers and text have no Arrow type
        return pa.array(series.astype("string"), from_pandas=True)
