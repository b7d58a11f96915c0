"""The hubs of a graph, indexed for `kernels.pruning`."""

from typing import NamedTuple

import numpy as np

from circlenet.engines.local.arrays import KeyArray, as_read_only
from circlenet.graph.csr import Counts, Csr, Graph
from circlenet.graph.kernels.array_types import Array
from circlenet.graph.kernels.pruning import WORD_COUNT

# Pruning skips only a node's few longest lists, so a graph needs a list this long to gain from it.
MIN_LARGEST_DEGREE = 4096
# A shorter list costs less to sum than its hub costs in the masks.
MIN_HUB_DEGREE = 256
MAX_HUB_COUNT = 64 * WORD_COUNT


class HubLists(NamedTuple):
    """`Pruning.hub_lists` and `Pruning.hub_list_groups`."""

    lists: Csr
    groups: Array


class HubIndex:
    """The hubs, in key order, and the masks of their lists. `Pruning` describes the arrays."""

    def __init__(self, graph: Graph, hubs: KeyArray) -> None:
        graph.verify(hubs)
        self.hubs = hubs
        self._rows = [graph.friends.get_row(hub) for hub in hubs]
        self.degrees = np.array([len(row) for row in self._rows], np.int64)
        self.hub_indexes = np.full(graph.size, -1, np.int16)
        self.hub_indexes[hubs] = np.arange(len(hubs))
        self.masks = _allocate_masks(graph.size)
        for hub_index, row in enumerate(self._rows):
            self.masks[:, hub_index // 64][row] |= np.uint64(1 << hub_index % 64)
        self._sorted_lists: dict[bool, tuple[KeyArray, HubLists]] = {}

    def get_lists(self, groups: KeyArray, in_degrees: Counts) -> HubLists:
        """The hubs' lists, sorted by `groups`, `in_degrees` and key. Either array may be empty.

        The result for the latest `groups` is cached.
        """
        is_by_degree = len(in_degrees) > 0
        cached = self._sorted_lists.get(is_by_degree)
        if cached is None or (cached[0] is not groups and len(cached[0]) + len(groups)):
            cached = groups, self._sort_lists(groups, in_degrees)
            self._sorted_lists[is_by_degree] = cached
        return cached[1]

    def _sort_lists(self, groups: KeyArray, in_degrees: Counts) -> HubLists:
        rows = self._rows
        if len(groups):  # the other nodes are never suggested
            rows = [row[groups[row] > 0] for row in rows]
        if sort_keys := [key for key in (in_degrees, groups) if len(key)]:
            rows = [row[np.lexsort([key[row] for key in sort_keys])] for row in rows]
        offsets = np.cumulative_sum([len(row) for row in rows], include_initial=True)
        lists = Csr.from_arrays(offsets, np.concatenate(rows))
        list_groups = groups[lists.targets] if len(groups) else groups
        return HubLists(lists, as_read_only(list_groups.astype(np.uint32), np.uint32))


def build_hub_index(graph: Graph) -> HubIndex | None:
    """Index the nodes with the longest lists, or return None if none is long enough."""
    # Not the degrees: a subgraph has the degrees of nodes whose lists it lacks.
    lengths = graph.friends.compute_lengths()
    if not graph.size or lengths.max() < MIN_LARGEST_DEGREE:
        return None
    hubs = np.flatnonzero(lengths >= MIN_HUB_DEGREE)
    hubs = hubs[np.argsort(-lengths[hubs], kind="stable")[:MAX_HUB_COUNT]]
    return HubIndex(graph, np.sort(hubs).astype(np.int32))


def _allocate_masks(node_count: int) -> Array:
    """Zeroed masks, aligned so that none spans two cache lines."""
    words = np.zeros((node_count + 1) * WORD_COUNT, np.uint64)
    start = -words.ctypes.data // words.itemsize % WORD_COUNT
    return words[start : start + node_count * WORD_COUNT].reshape(node_count, WORD_COUNT)
