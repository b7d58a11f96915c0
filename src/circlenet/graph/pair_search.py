"""Finds the pairs of nodes that have common friends, without scanning lists that cannot matter.

A minimum count lets `kernels.all_pairs` skip the longest lists. A search for the top pairs gets
such a minimum from a sample of the nodes, before the search proper starts.
"""

from typing import NamedTuple

import numpy as np

from circlenet.engines.local.arrays import KeyArray
from circlenet.graph.csr import Counts, Csr, Graph
from circlenet.graph.kernels.all_pairs import choose_scanned_lists, count_two_hop_paths

# The approximate cost of one binary search, in steps.
SEARCH_COST = 16
# With fewer steps than this, a sample would cost more than it could save.
MIN_SAMPLED_STEP_COUNT = 10**6
# In one round, each of the two ways of sampling chooses at most this many nodes.
_ROUND_SIZE = 16
_MAX_ROUND_COUNT = 64
_MAX_KEY = 2**31 - 1


class Pairs(NamedTuple):
    """Pairs with a < b, sorted by (a, b), and each one's number of common friends."""

    a: KeyArray
    b: KeyArray
    counts: KeyArray


class PairSearch:
    """The pairs whose `a` is one of `nodes`, and that have at least `min_count` common friends.

    `nodes` must ascend. With `top`, pairs that are not among the `top` highest may be omitted.
    """

    def __init__(
        self,
        graph: Graph,
        intermediate_nodes: Csr,
        nodes: KeyArray,
        min_count: int,
        top: int | None,
    ) -> None:
        self._graph = graph
        self._intermediate_nodes = intermediate_nodes
        self._nodes = np.array(nodes)
        self._min_counts = np.full(len(nodes), min(max(min_count, 1), _MAX_KEY), np.int64)
        self._max_lengths = np.full(len(nodes), _MAX_KEY, np.int64)
        self.step_counts = intermediate_nodes.sum_over_rows(nodes, graph.get_degrees("in_degree"))
        if min_count > 1:
            self._choose_scanned_lists()
        if top is not None:
            self._raise_min_counts(max(top, 1))

    def bound_pair_counts(self, indexes: slice) -> Counts:
        """An upper bound on the number of pairs of each of nodes[indexes]."""
        return np.minimum(self.step_counts[indexes], self._graph.size - self._nodes[indexes])

    def find_pairs(self, indexes: slice) -> Pairs:
        """The pairs of nodes[indexes]."""
        nodes = self._nodes[indexes]
        pair_counts = np.empty(len(nodes), np.int64)
        # The kernel needs one spare entry.
        b, counts = np.empty((2, self.bound_pair_counts(indexes).sum() + 1), np.int32)
        lists = (self._intermediate_nodes, self._graph.in_neighbours)
        limits = (self._min_counts[indexes], self._max_lengths[indexes])
        row_count = count_two_hop_paths(nodes, *lists, *limits, pair_counts, b, counts)
        return Pairs(np.repeat(nodes, pair_counts), b[:row_count], counts[:row_count])

    def _choose_scanned_lists(self) -> None:
        length_classes = np.frexp(self._graph.get_degrees("in_degree"))[1].astype(np.uint8)
        choose_scanned_lists(
            self._nodes,
            self._intermediate_nodes,
            self._graph.in_neighbours.offsets,
            length_classes,
            self._min_counts,
            SEARCH_COST,
            self._max_lengths,
            self.step_counts,
        )

    def _raise_min_counts(self, top: int) -> None:
        """Raise each node's minimum to what it needs to match the `top` best pairs of a sample.

        Rounds of sampling continue while they halve the steps, or have too few pairs to tell.
        """
        is_sampled = np.zeros(len(self._nodes), np.bool_)
        # A pair's count, then its inverted `a`, so that a higher value is a better pair.
        priorities = np.empty(0, np.int64)
        sampled_step_count = 0
        for _ in range(_MAX_ROUND_COUNT):
            step_count = self.step_counts.sum()
            if step_count <= max(MIN_SAMPLED_STEP_COUNT, 8 * sampled_step_count):
                return
            for index in self._sample_nodes(np.flatnonzero(~is_sampled & (self.step_counts > 0))):
                is_sampled[index] = True
                sampled_step_count += self.step_counts[index]
                a, _, counts = self.find_pairs(slice(index, index + 1))
                priorities = np.append(priorities, counts.astype(np.int64) << 32 | _MAX_KEY - a)
            if len(priorities) < top:
                continue
            priorities = np.partition(priorities, -top)[-top:]
            count, inverted_a = divmod(int(priorities[0]), 2**32)
            # A tie goes to the lower `a`, so later nodes need a higher count.
            self._min_counts = count + (self._nodes > _MAX_KEY - inverted_a).astype(np.int64)
            self._choose_scanned_lists()
            if 2 * self.step_counts.sum() > step_count:
                return

    def _sample_nodes(self, indexes: Counts) -> Counts:
        """Those of `indexes` of highest degree, and those at equal intervals of their steps.

        The former are likely to have high counts. The latter win ties against most of the work.
        """
        if len(indexes) <= _ROUND_SIZE:
            return indexes
        degrees = self._graph.get_degrees("out_degree")[self._nodes[indexes]]
        by_degree = np.argpartition(degrees, -_ROUND_SIZE)[-_ROUND_SIZE:]
        cumulative_steps = np.cumsum(self.step_counts[indexes])
        quantiles = np.arange(_ROUND_SIZE) * (cumulative_steps[-1] // _ROUND_SIZE)
        return indexes[np.union1d(by_degree, cumulative_steps.searchsorted(quantiles))]
