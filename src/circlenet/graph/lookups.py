"""One person's suggestions and go-betweens, with their changes since the graph was built.

Nothing here calls Polars, so all of it works in a forked process.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from circlenet.graph.arrays import GraphArrays
from circlenet.graph.csr import EMPTY_CSR, Csr, Graph
from circlenet.graph.id_index import ABSENT
from circlenet.graph.kernels.edges import contains_edges
from circlenet.graph.kernels.slices import gather_slices
from circlenet.graph.learned.model import Model
from circlenet.graph.policy import EncodedPolicy
from circlenet.graph.scores import Scorer
lazy from circlenet.graph.learned.features import Changes
lazy from circlenet.graph.learned.fitting import fit_model
lazy from circlenet.graph.learned.ranking import Ranker

type Keys = NDArray[np.uint32]
type Suggestions = tuple[Keys, NDArray[np.float64]]

_NO_KEYS: Keys = np.empty(0, np.uint32)


class Person(NamedTuple):
    # ABSENT for a new member.
    key: int
    # The friends whom the graph lacks, ascending, and the number of those who have no key.
    new_friends: Keys = _NO_KEYS
    unknown_friend_count: int = 0
    # More nodes not to suggest. They include `new_friends`.
    new_exclusions: Keys = _NO_KEYS


class Suggester:
    """Once each score has been used, a call's time does not depend on the graph's size."""

    def __init__(self, arrays: GraphArrays) -> None:
        self._arrays = arrays
        self._graph = arrays.graph
        self._policy = arrays.policy
        self._scorer = Scorer(arrays.graph, arrays.follows, arrays.policy)

    @cached_property
    def model(self) -> Model:
        return self._arrays.model or fit_model(self._graph, self._arrays.ages, self._policy)

    def apply_changes(self, key: int, followed: Sequence[int], excluded: Sequence[int]) -> Person:
        """The person `key` after they follow the distinct people `followed`, who may be ABSENT."""
        known = np.array(sorted(set(followed) - {ABSENT, key}), np.uint32)
        self._graph.verify(known.view(np.int32), hops=2)
        is_new = ~np.isin(known, self._get_list(self._graph.friends, key))
        unknown_count = followed.count(ABSENT)
        if self._arrays.rule == "mutual":  # only a follow that is returned makes a friend
            is_new &= contains_edges(self._arrays.follows, known, np.full(len(known), key))
            unknown_count = 0
        exclusions = np.array(sorted({*followed, *excluded} - {ABSENT}), np.uint32)
        return Person(key, known[is_new], unknown_count, exclusions)

    def suggest(self, person: Person, k: int, score: str, fills: bool) -> Suggestions:
        people = np.array([person.key], np.int32)
        if person.key != ABSENT:
            self._graph.verify(people, hops=2)
        if score == "learned":
            score = self.model.score
        if score == "popular":
            candidates = self._select_popular(person, k, _NO_KEYS)
            return candidates, self._graph.get_degrees("in_degree")[candidates].astype(np.float64)
        if score == "learned":
            changes = Changes(person.new_friends, person.new_exclusions)
            (_, candidates, scores), _ = self._ranker.find_top_k(people, k, changes=changes)
        elif len(person.new_friends) or person.unknown_friend_count or person.key == ABSENT:
            candidates, scores = self._score_subgraph(person, k, score)
        else:
            first_hops = self._policy.select_intermediate_nodes(self._graph.friends, person.key)
            count = k + len(person.new_exclusions)
            _, candidates, scores = self._scorer.find_top_k(people, first_hops, score, count, count)
            if count > k:
                is_kept = ~np.isin(candidates, person.new_exclusions)
                candidates, scores = candidates[is_kept][:k], scores[is_kept][:k]
        if fills and len(candidates) < k:
            popular = self._select_popular(person, k - len(candidates), candidates)
            return np.append(candidates, popular), np.append(scores, np.zeros(len(popular)))
        return candidates, scores

    def find_intermediate_nodes(self, source: int, target: int) -> Keys:
        self._graph.verify(np.array([source], np.int32), hops=2)
        nodes = self._drop_hidden_nodes(self._graph.friends.get_row(source))
        return nodes[contains_edges(self._graph.friends, nodes, np.full(len(nodes), target))]

    @cached_property
    def _ranker(self) -> Ranker:
        arrays = self._arrays
        return Ranker(self.model, self._graph, arrays.ages, arrays.follows, self._policy)

    @cached_property
    def _popular(self) -> Keys:
        nodes = self._graph.nodes_by_popularity
        if (is_known := self._arrays.index.is_known) is not None:
            nodes = nodes[is_known[nodes]]
        if self._policy.never is not None:
            nodes = nodes[~self._policy.never[nodes]]
        return nodes.view(np.uint32)

    def _select_popular(self, person: Person, count: int, suggested: Keys) -> Keys:
        skipped = np.append(self._list_exclusions(person), suggested)
        nodes = self._popular[: count + len(skipped)]
        return nodes[~np.isin(nodes, skipped)][:count]

    def _score_subgraph(self, person: Person, k: int, score: str) -> Suggestions:
        """Score the person's two-hop subgraph, with the degrees that a rebuilt graph would have.

        Its nodes are renumbered in order, and the person is one more node after them.
        """
        graph = self._graph
        friends = np.union1d(self._get_list(graph.friends, person.key), person.new_friends)
        first_hops = self._drop_hidden_nodes(friends)
        out_degrees = graph.get_degrees("out_degree")
        starts = graph.friends.offsets.view(np.int64)[first_hops]
        second_hops = gather_slices(graph.friends.targets, starts, out_degrees[first_hops])
        nodes, targets = np.unique(
            np.append(second_hops.view(np.uint32), first_hops), return_inverse=True
        )
        lengths = np.zeros(len(nodes) + 1, np.int64)
        lengths[targets[len(second_hops) :]] = out_degrees[first_hops]
        lengths[-1] = len(first_hops)
        offsets = np.cumulative_sum(lengths, include_initial=True)
        lists = Csr.from_arrays(offsets, targets.astype(np.uint32))

        degrees = np.append(out_degrees[nodes], len(friends) + person.unknown_friend_count)
        if graph.is_symmetric:
            degrees[:-1] += np.isin(nodes, person.new_friends)
        in_degrees = np.append(graph.get_degrees("in_degree")[nodes], 0)
        subgraph = Graph(lists, False, {"out_degree": degrees, "in_degree": in_degrees})
        is_excluded = np.isin(nodes, self._list_exclusions(person))
        if self._policy.never is not None:
            is_excluded |= self._policy.never[nodes]
        scorer = Scorer(subgraph, EMPTY_CSR, EncodedPolicy(never=np.append(is_excluded, False)))
        people = np.array([len(nodes)], np.int32)
        _, candidates, scores = scorer.find_top_k(people, lists, score, k, k)
        return nodes[candidates], scores

    def _list_exclusions(self, person: Person) -> Keys:
        """The nodes not to suggest to `person`, other than those who are never suggested."""
        if person.key == ABSENT:
            return person.new_exclusions
        all_lists = (self._graph.friends, self._arrays.follows, self._policy.excluded)
        rows = [self._get_list(lists, person.key) for lists in all_lists]
        return np.concatenate([np.array([person.key], np.uint32), person.new_exclusions, *rows])

    def _drop_hidden_nodes(self, nodes: Keys) -> Keys:
        never_via = self._policy.never_via
        return nodes if never_via is None else nodes[~never_via[nodes]]

    @staticmethod
    def _get_list(lists: Csr, key: int) -> Keys:
        return lists.get_row(key) if key != ABSENT and len(lists.offsets) else _NO_KEYS
