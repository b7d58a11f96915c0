"""The features of --score learned, for each candidate of each person."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from circlenet.engines.local.arrays import KeyArray, as_read_only
from circlenet.graph.csr import Counts, Csr, Graph
from circlenet.graph.kernels import edges
from circlenet.graph.kernels import features as kernel
from circlenet.graph.kernels.fill import find_group_slices
from circlenet.graph.kernels.selection import BUFFER_FACTOR
from circlenet.graph.learned.ages import AGE_COUNT, compute_offsets
from circlenet.graph.learned.model import NO_AGES, Ages
from circlenet.graph.policy import EncodedPolicy

NODE_FEATURES = (
    "in_degree", "out_degree", "recent_in", "latest_in", "recent_out", "latest_out",
)  # fmt: skip
RELATIVE_SUMS = ("resource_allocation", "peer_votes", "peer_walk")
FEATURES = (
    *kernel.PATH_SUMS,
    *(f"relative_{name}" for name in RELATIVE_SUMS),
    "jaccard",
    *NODE_FEATURES,
    *(f"own_{name}" for name in NODE_FEATURES),
)
COEFFICIENT_COUNT = 1 + 2 * len(FEATURES)
# Added to each feature before its logarithm is taken.
SMOOTHING = 0.01
# The minimum number of candidates by resource allocation. With a greater k, there are k.
TWO_HOP_CANDIDATE_COUNT = 50
_OTHER_CANDIDATE_COUNT = (
    kernel.PEER_CANDIDATE_COUNT + kernel.FOLLOWER_CANDIDATE_COUNT + kernel.POPULAR_CANDIDATE_COUNT
)
# Each person may take an equal share of this many steps, a few seconds' work, and at least the
# minimum. So the budget matters only in a large graph.
_FREE_STEP_COUNT = 800_000_000
_MIN_STEP_BUDGET = 4096
# The approximate cost, in steps, of the peers and the features of one person.
_FIXED_STEP_COUNT = 2000
# The rows that are computed at once. Their features fit in a core's cache.
_CHUNK_ROW_COUNT = 8192
# Two weights for each age, which halve after a tenth and after a hundredth of the links.
_AGE_WEIGHTS = 1 / (1 + np.arange(AGE_COUNT)[:, None] / AGE_COUNT / [0.1, 0.01] * (2**0.5 - 1)) ** 2
_NO_KEYS = np.empty(0, np.uint32)


class Changes(NamedTuple):
    """One person's changes since the graph was built. `exclusions` must include `friends`."""

    friends: NDArray[np.uint32] = _NO_KEYS
    exclusions: NDArray[np.uint32] = _NO_KEYS


NO_CHANGES = Changes()


class FeatureChunk(NamedTuple):
    """Person i has the rows offsets[i]:offsets[i + 1]. Each row is one of `targets`."""

    people: KeyArray
    offsets: Counts
    # A person's candidates come first. Any other rows are there because their pair was requested.
    candidate_counts: Counts
    targets: NDArray[np.uint32]
    # columns[j, row] is ln(SMOOTHING + FEATURES[j]).
    columns: NDArray[np.float32]
    # The row of each requested pair.
    pair_rows: Counts


class FeatureExtractor:
    """Building one reads the whole graph. After that it is thread-safe, and calls no Polars."""

    def __init__(
        self,
        graph: Graph,
        ages: Ages,
        follows: Csr,
        policy: EncodedPolicy,
        groups: KeyArray | None = None,
    ) -> None:
        graph.verify()
        out_lists = (graph.friends.offsets.view(np.int64), graph.friends.targets, ages)
        in_lists = out_lists if graph.is_symmetric else _transpose_lists(graph.friends, ages)
        self._size = graph.size
        # The last column is for a new member, whose key is -1.
        self._node_features = np.zeros((len(NODE_FEATURES), graph.size + 1), np.float32)
        for index, (offsets, _, list_ages) in enumerate((in_lists, out_lists)):
            self._node_features[index, :-1] = np.diff(offsets)
            if len(ages):
                sums = np.empty((graph.size, 2))
                edges.sum_by_age(offsets, list_ages, _AGE_WEIGHTS, sums)
                self._node_features[2 + 2 * index : 4 + 2 * index, :-1] = sums.T
        self._node_logs = np.log(self._node_features + np.float32(SMOOTHING)).T.copy()
        self._degrees = np.append(np.diff(in_lists[0]) + np.diff(out_lists[0]), 0)

        marked_groups = policy.mark_groups(groups)
        popularity = self._node_features[2 if len(ages) else 0, :-1]
        popular = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
        if len(marked_groups):
            popular = popular[marked_groups[popular] > 0]
            popular = popular[np.argsort(marked_groups[popular], kind="stable")]
        self._popular_ranges = np.array([[0], [len(popular)]]).repeat(graph.size + 1, axis=1)
        if groups is not None:
            nodes = np.arange(graph.size)
            self._popular_ranges[:, :-1] = find_group_slices(popular, marked_groups, nodes)
        never_via = policy.never_via
        self._graph = kernel.PathGraph(
            (out_lists, in_lists),
            not graph.is_symmetric,
            max(_FREE_STEP_COUNT // max(int(np.count_nonzero(self._degrees)), 1), _MIN_STEP_BUDGET),
            (graph.friends, follows, policy.excluded),
            np.array(marked_groups),
            np.ones(graph.size, np.bool_) if never_via is None else ~never_via,
            _AGE_WEIGHTS[:, 0].astype(np.float32),
            1 / np.sqrt(np.maximum(self._node_features[1], 1)),
            popular.astype(np.uint32),
        )
        self._workspace_pool: list[tuple[NDArray[np.generic], ...]] = []

    def iterate_chunks(
        self, people: KeyArray, k: int, pairs: Csr | None = None, changes: Changes = NO_CHANGES
    ) -> Iterator[FeatureChunk]:
        """The rows of each person's candidates. List i of `pairs` has more rows for people[i]."""
        two_hop_count = max(TWO_HOP_CANDIDATE_COUNT, min(k, self._size, kernel.MAX_STEP_BUDGET))
        chunk_size = max(_CHUNK_ROW_COUNT // (two_hop_count + _OTHER_CANDIDATE_COUNT), 1)
        pair_offsets = np.zeros(len(people) + 1) if pairs is None else pairs.offsets
        pair_targets = _NO_KEYS if pairs is None else pairs.targets
        for start in range(0, len(people), chunk_size):
            chunk_people = people[start : start + chunk_size].astype(np.int32)
            offsets = pair_offsets[start : start + chunk_size + 1].astype(np.int64)
            request = kernel.Request(
                chunk_people,
                self._popular_ranges[0, chunk_people],
                self._popular_ranges[1, chunk_people],
                two_hop_count,
                *changes,
                offsets - offsets[0],
                pair_targets[offsets[0] : offsets[-1]].copy(),
            )
            yield self._derive_features(request, self._sum_paths(request))

    def _sum_paths(self, request: kernel.Request) -> kernel.Rows:
        person_count, pair_count = len(request.people), len(request.pair_targets)
        capacity = person_count * (request.two_hop_count + _OTHER_CANDIDATE_COUNT) + pair_count
        rows = kernel.Rows(
            np.zeros(person_count + 1, np.int64),
            np.empty(person_count, np.int64),
            np.empty(capacity, np.uint32),
            np.empty((capacity, len(kernel.PATH_SUMS)), np.float32),
            np.empty(pair_count, np.int64),
        )
        try:  # `pop` is atomic, so no two threads get the same arrays
            dense_arrays = self._workspace_pool.pop()
        except IndexError:
            dense_arrays = (
                *np.zeros((2, self._size, 2), np.float32),
                np.zeros(self._size, np.uint8),
                *np.zeros((3, self._size + 1), np.uint32),
            )
        max_hop_count = 2 * (self._degrees[request.people].max() + len(request.new_friends))
        work = kernel.Workspace._make(
            (
                *dense_arrays,
                np.empty((max_hop_count + 1, 5), np.int64),
                np.empty(capacity + 1, np.uint64),
                np.empty(BUFFER_FACTOR * request.two_hop_count, np.uint64),
                np.empty(BUFFER_FACTOR * kernel.PEER_COUNT, np.uint64),
            )
        )
        kernel.sum_paths(self._graph, request, work, rows)
        self._workspace_pool.append(dense_arrays)
        return rows

    def _derive_features(self, request: kernel.Request, rows: kernel.Rows) -> FeatureChunk:
        people, offsets = request.people, rows.offsets
        row_count, lengths = offsets[-1], offsets[1:] - offsets[:-1]
        targets = rows.targets[:row_count]
        is_candidate = np.arange(row_count) < (offsets[:-1] + rows.candidate_counts).repeat(lengths)
        own_features = self._node_features[:, people]
        # Each new friend adds an edge of age 0.
        own_features[[1, 4, 5] if self._graph.is_directed else slice(None)] += len(
            request.new_friends
        )

        columns = np.empty((len(FEATURES), row_count), np.float32)
        index = len(kernel.PATH_SUMS)
        columns[:index] = rows.sums[:row_count].T
        starts, nonzero_lengths = offsets[:-1][lengths > 0], lengths[lengths > 0]
        for name in RELATIVE_SUMS:
            sums = columns[kernel.PATH_SUMS.index(name)]
            maximums = np.maximum.reduceat(sums * is_candidate, starts)
            columns[index] = sums / np.where(maximums, maximums, 1).repeat(nonzero_lengths)
            index += 1
        # The Jaccard index of the person's friends and the candidate's followers, as for --score.
        degree_sums = own_features[1].repeat(lengths) + self._node_features[0].take(targets)
        columns[index] = columns[0] / np.maximum(degree_sums, 1)
        index += 1
        columns[:index] += np.float32(SMOOTHING)
        np.log(columns[:index], out=columns[:index])
        own_index = index + len(NODE_FEATURES)
        columns[index:own_index] = self._node_logs.take(targets, axis=0).T
        columns[own_index:] = np.log(own_features + np.float32(SMOOTHING)).repeat(lengths, axis=1)
        return FeatureChunk(
            people, offsets, rows.candidate_counts, targets, columns, rows.pair_rows
        )


def estimate_learned_steps(plain_step_counts: Counts) -> Counts:
    """Each person's steps, from those of a path score: two passes, within the step budget."""
    return 2 * np.minimum(plain_step_counts, kernel.MAX_STEP_BUDGET) + _FIXED_STEP_COUNT


def _transpose_lists(friends: Csr, ages: Ages) -> tuple[Counts, NDArray[np.uint32], Ages]:
    offsets = compute_offsets([friends.targets], len(friends.offsets) - 1)
    sources, new_ages = np.empty_like(friends.targets), np.empty(len(ages), np.uint8)
    edges.transpose_edges(*friends, ages, offsets.copy(), sources, new_ages)
    return (
        as_read_only(offsets, np.int64),
        as_read_only(sources, np.uint32),
        as_read_only(new_ages, np.uint8) if len(ages) else NO_AGES,
    )
