"""The link prediction scores, and the choice of kernel for each."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from circlenet.engines.local.arrays import KeyArray
from circlenet.graph.csr import Counts, Csr, Graph
from circlenet.graph.hubs import HubIndex, build_hub_index
from circlenet.graph.kernels import two_hop
from circlenet.graph.kernels.heap import SCORE_SCALE
from circlenet.graph.kernels.pruning import CHUNK_LENGTH, WORD_COUNT, Pruning
from circlenet.graph.policy import EncodedPolicy

# An intermediate node's weight as a function of its degree. The other scores are unweighted.
WEIGHT_FUNCTIONS: dict[str, Callable[[Counts], NDArray[np.float64]]] = {
    "adamic-adar": lambda degrees: 1 / np.log(np.maximum(degrees, 2)),
    "resource-allocation": lambda degrees: 1 / np.maximum(degrees, 1),
}
# A node is pruned if its hubs' lists are this many times as long as its other work.
MIN_PRUNING_RATIO = 2
_STRATUM_SAMPLE_SIZE = 64
_NO_DEGREES = np.empty(0, np.int64)
_NO_WEIGHTS = np.empty(0)


class TopK(NamedTuple):
    """Each node's number of suggestions; then the suggested nodes and scores, concatenated."""

    lengths: Counts
    candidates: NDArray[np.uint32]
    scores: NDArray[np.float64]


class Scorer:
    """Finds each node's top k candidates, in time that depends only on its two-hop neighbourhood.

    `kernels.two_hop` describes the arguments, and gives the formulas.
    """

    def __init__(
        self, graph: Graph, follows: Csr, policy: EncodedPolicy, groups: KeyArray | None = None
    ) -> None:
        self._graph = graph
        self.groups = policy.mark_groups(groups)
        self.exclusion_lists = (graph.friends, follows, policy.excluded)

    def find_top_k(
        self, nodes: KeyArray, intermediate_nodes: Csr, score: str, k: int, capacity: int
    ) -> TopK:
        """`capacity` sizes the output, so must be at least the total number of suggestions."""
        return self._run_kernel(nodes, intermediate_nodes, score, k, capacity)[0]

    def estimate_steps(
        self, nodes: KeyArray, intermediate_nodes: Csr, scores: Sequence[str], k: int
    ) -> Counts:
        """Each node's steps in `find_top_k`, under the slowest of `scores`.

        The count is exact for a node that is not pruned. How much pruning skips depends on the
        scores that it finds, so that is measured: the nodes are stratified by the ratio that
        `is_pruning_faster` tests, and each stratum is sampled.

        min(steps, k) is always an upper bound on a node's number of suggestions.
        """
        degrees = self._graph.get_degrees("out_degree")
        step_counts = intermediate_nodes.sum_over_rows(nodes, degrees)
        if not scores or (hub_index := self._get_hub_index()) is None:
            return step_counts
        hub_steps = intermediate_nodes.sum_over_rows(nodes, degrees * (hub_index.hub_indexes >= 0))
        other_steps = step_counts - hub_steps
        max_row_counts = np.minimum(step_counts, k)
        pruned = np.flatnonzero(hub_steps > MIN_PRUNING_RATIO * (other_steps + k))
        strata = np.frexp(hub_steps[pruned] / (other_steps[pruned] + k))[1]
        for stratum in np.unique(strata):
            members = pruned[strata == stratum]
            sample = members[:: math.ceil(len(members) / _STRATUM_SAMPLE_SIZE)]
            capacity = int(max_row_counts[sample].sum())
            sample_steps = max(
                self._run_kernel(nodes[sample], intermediate_nodes, score, k, capacity)[1]
                for score in scores
            )
            fraction = sample_steps / hub_steps[sample].sum()
            step_counts[members] = other_steps[members] + np.rint(fraction * hub_steps[members])
        return np.maximum(step_counts, max_row_counts)

    def _run_kernel(
        self, nodes: KeyArray, intermediate_nodes: Csr, score: str, k: int, capacity: int
    ) -> tuple[TopK, int]:
        """The top k, and the number of entries of hubs' lists that the pruned nodes read."""
        graph = self._graph
        lengths = np.empty(len(nodes), np.int64)
        candidates = np.empty(capacity, np.uint32)
        scores = np.empty(capacity)
        weights, degrees = _NO_WEIGHTS, (_NO_DEGREES, _NO_DEGREES)
        if score in WEIGHT_FUNCTIONS:
            if score not in graph.weights:
                graph.weights[score] = WEIGHT_FUNCTIONS[score](graph.get_degrees("out_degree"))
            weights = graph.weights[score]
        elif score == "jaccard":
            degrees = (graph.get_degrees("out_degree"), graph.get_degrees("in_degree"))
        pruning = self._create_pruning(weights, *degrees)
        inputs = (nodes, intermediate_nodes, self.exclusion_lists, self.groups)
        outputs = (lengths, candidates, scores)
        dtype = np.float64 if score in WEIGHT_FUNCTIONS else np.uint32
        accumulator = self._acquire_accumulator(dtype)
        if score in WEIGHT_FUNCTIONS:
            count = two_hop.find_top_k_by_weight(
                *inputs, weights, accumulator, pruning, k, *outputs
            )
        else:
            count = two_hop.find_top_k_by_count(
                *inputs, *degrees, accumulator, pruning, k, *outputs
            )
        graph.accumulator_pool[dtype].append(accumulator)
        top_k = TopK(lengths, candidates[:count], scores[:count] / SCORE_SCALE)
        if pruning is None:
            return top_k, 0
        graph.accumulator_pool[np.float64].append(pruning.accumulator)
        return top_k, pruning.hub_step_count[0]

    def _get_hub_index(self) -> HubIndex | None:
        cache: list[HubIndex | None] = self._graph.hub_index_cache
        if not cache:
            cache.append(build_hub_index(self._graph))
        return cache[0]

    def _create_pruning(
        self, weights: NDArray[np.float64], out_degrees: Counts, in_degrees: Counts
    ) -> Pruning | None:
        if (index := self._get_hub_index()) is None:
            return None
        hub_lists, hub_list_groups = index.get_lists(self.groups, in_degrees)
        return Pruning(
            hub_indexes=index.hub_indexes,
            masks=index.masks,
            hub_degrees=index.degrees,
            hub_weights=weights[index.hubs] if len(weights) else np.ones(len(index.hubs)),
            hub_lists=hub_lists,
            hub_list_groups=hub_list_groups,
            weights=weights,
            out_degrees=out_degrees,
            in_degrees=in_degrees,
            min_ratio=float(MIN_PRUNING_RATIO),
            accumulator=self._acquire_accumulator(np.float64),
            chunk_totals=np.empty(CHUNK_LENGTH),
            remaining_hubs=np.empty(WORD_COUNT, np.uint64),
            hub_step_count=np.zeros(1, np.int64),
        )

    def _acquire_accumulator(self, dtype: Any) -> NDArray[Any]:
        try:  # `pop` is atomic, so no two threads get the same array
            return self._graph.accumulator_pool.setdefault(dtype, []).pop()
        except IndexError:
            return np.zeros(self._graph.size + 1, dtype)


def compute_pair_scores(
    graph: Graph, a: KeyArray, b: KeyArray, counts: KeyArray, members: KeyArray
) -> list[NDArray[np.float64]]:
    """The Jaccard, Adamic-Adar and resource allocation scores of each pair (a[i], b[i]).

    Pair i has counts[i] common friends, and `members` is the concatenation of those lists.
    """
    out_degrees = graph.get_degrees("out_degree")
    scores = [counts / np.maximum(out_degrees[a] + out_degrees[b] - counts, 1)]
    in_degrees = graph.get_degrees("in_degree")
    pair_indexes = np.repeat(np.arange(len(a)), counts)
    for compute_weights in WEIGHT_FUNCTIONS.values():
        # Evaluate the function on the shorter array.
        if len(members) < len(in_degrees):
            weights = compute_weights(in_degrees[members])
        else:
            weights = compute_weights(in_degrees).take(members)
        scores.append(np.bincount(pair_indexes, weights, len(a)).astype(np.float64))
    return [score.round(9) for score in scores]
