"""The friend graph in compressed sparse row (CSR) form. Nodes are keys, from 0 to size - 1.

Importing this module does not load Numba.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from circlenet.engines.local import sorting
from circlenet.engines.local.arrays import KeyArray, as_read_only
lazy from circlenet.graph.kernels.slices import gather_slices, sum_over_rows

type Counts = NDArray[np.int64]
# The number of a node's friends, or the number of nodes that have it as a friend.
Degree = Literal["out_degree", "in_degree"]


class Csr(NamedTuple):
    """Adjacency lists: u's is targets[offsets[u]:offsets[u + 1]], sorted, with no duplicates.

    Both arrays are unsigned, so that Numba omits its check for negative indexes from the kernels.
    """

    offsets: NDArray[np.uint64]
    targets: NDArray[np.uint32]

    @classmethod
    def from_arrays(cls, offsets: NDArray[Any], targets: NDArray[Any]) -> Csr:
        """Wrap existing arrays, without a copy."""
        return cls(as_read_only(offsets, np.uint64), as_read_only(targets, np.uint32))

    @classmethod
    def from_edges(
        cls, edges: pl.DataFrame, size: int, source: str = "a", target: str = "b"
    ) -> Csr:
        """Build the lists from distinct edges, with one sort."""
        lengths = np.zeros(size, np.int64)

        def unpack_run(run: sorting.SortedRun) -> KeyArray:
            source_keys, offsets = run.compute_offsets()
            lengths[source_keys] = np.diff(offsets)
            return run.unpack_low()

        run_targets = sorting.map_sorted(unpack_run, edges[source], edges[target], (size, size))
        targets = np.concatenate([np.empty(0, np.int32), *run_targets])
        return cls.from_arrays(np.cumulative_sum(lengths, include_initial=True), targets)

    def __reduce__(self) -> tuple[Any, ...]:
        return Csr.from_arrays, tuple(self)

    def get_row(self, node: int) -> NDArray[np.uint32]:
        return self.targets[self.offsets[node] : self.offsets[node + 1]]

    def compute_lengths(self) -> Counts:
        return (self.offsets[1:] - self.offsets[:-1]).view(np.int64)

    def expand_sources(self) -> KeyArray:
        """The source of each edge, aligned with `targets`."""
        return np.repeat(np.arange(len(self.offsets) - 1, dtype=np.int32), self.compute_lengths())

    def to_edges(self) -> pl.DataFrame:
        return pl.DataFrame({"a": self.expand_sources(), "b": self.targets.view(np.int32)})

    def sum_over_rows(self, nodes: KeyArray, values: Counts) -> Counts:
        """For each of `nodes`, the sum of `values` over its adjacency list."""
        return sum_over_rows(*self, np.array(nodes), values)

    def filter_rows(self, nodes: KeyArray, is_kept: NDArray[np.bool_]) -> Csr:
        """The lists of `nodes`, which must ascend, with only the targets that `is_kept` marks.

        The other lists become empty, and are not read.
        """
        lengths = np.zeros(len(is_kept), np.int64)
        lengths[nodes] = self.sum_over_rows(nodes, is_kept.astype(np.int64))
        starts = self.offsets.view(np.int64)[nodes]
        targets = gather_slices(self.targets, starts, self.compute_lengths()[nodes])
        offsets = np.cumulative_sum(lengths, include_initial=True)
        return Csr.from_arrays(offsets, targets[is_kept[targets]])


# Means that every list is empty. Kernels recognise it by its empty offsets.
EMPTY_CSR = Csr.from_arrays(np.empty(0, np.uint64), np.empty(0, np.uint32))


class Graph:
    """Each node's friends, with derived arrays that are computed once and shared by queries.

    `is_symmetric` guarantees that the reverse of every edge is present. If this is a subgraph,
    `global_degrees` gives the degrees in the full graph.
    """

    def __init__(
        self,
        friends: Csr,
        is_symmetric: bool,
        global_degrees: Mapping[Degree, Counts] | None = None,
    ) -> None:
        self.friends = friends
        self.is_symmetric = is_symmetric
        self.size = len(friends.offsets) - 1
        self._degrees = dict(global_degrees or {})
        self._intermediate_node_cache: dict[tuple[Degree, int], Csr] = {}
        # Cached for `Scorer` between queries: each score's weights, a pool of accumulators, and
        # the `HubIndex`, which is in a list once it is known.
        self.weights: dict[str, NDArray[np.float64]] = {}
        self.accumulator_pool: dict[DTypeLike, list[NDArray[Any]]] = {}
        self.hub_index_cache: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        """Omit the caches of `Scorer`, which are faster to rebuild than to broadcast."""
        return vars(self) | {"weights": {}, "accumulator_pool": {}, "hub_index_cache": []}

    def verify(self, nodes: KeyArray | None = None, hops: int = 1) -> None:
        """Verify the lists of `nodes` (by default, of all nodes) before a kernel reads them.

        With `hops=2`, verify their friends' lists too. Only a saved graph overrides this, since
        only a file can be corrupt.
        """

    def verify_node(self, node: int) -> None:
        """Like `verify` for one node's list, but cheap enough to call on every lookup."""

    @cached_property
    def in_neighbours(self) -> Csr:
        """The transpose of `friends`: for each node, the nodes that have it as a friend."""
        if self.is_symmetric:
            return self.friends
        self.verify()
        return Csr.from_edges(self.friends.to_edges(), self.size, "b", "a")

    @cached_property
    def nodes_by_popularity(self) -> KeyArray:
        """All nodes, by descending in-degree, with ties in id order."""
        return np.argsort(-self.get_degrees("in_degree"), kind="stable").astype(np.int32)

    def get_degrees(self, kind: Degree) -> Counts:
        if kind not in self._degrees:
            if kind == "out_degree" or self.is_symmetric:
                degrees = self.friends.compute_lengths()
            else:
                self.verify()
                degrees = np.zeros(self.size, np.int64)
                np.add.at(degrees, self.friends.targets, 1)
            self._degrees[kind] = degrees
        return self._degrees[kind]

    def get_intermediate_nodes(self, kind: Degree, max_degree: int | None) -> Csr:
        """Each node's friends, without those above `max_degree`. The latest result is cached."""
        if max_degree is None:
            return self.friends
        if (lists := self._intermediate_node_cache.get((kind, max_degree))) is None:
            self.verify()
            is_kept = self.get_degrees(kind) <= max_degree
            all_nodes = np.arange(self.size, dtype=np.int32)
            lists = self.friends if is_kept.all() else self.friends.filter_rows(all_nodes, is_kept)
            self._intermediate_node_cache = {(kind, max_degree): lists}
        return lists
