"""Friend queries computed from their definitions. On undirected data NetworkX gives the scores."""

import math
from collections import defaultdict

import networkx as nx
import polars as pl
from support.frames import to_frame
from support.oracle import get_id_sort_key

SCORES = ["common", "jaccard", "adamic-adar", "resource-allocation"]
_NETWORKX_SCORES = {
    "jaccard": nx.jaccard_coefficient,
    "adamic-adar": nx.adamic_adar_index,
    "resource-allocation": nx.resource_allocation_index,
}
_MODULUS = 2**31 - 1


class FriendOracle:
    """Methods named after those of `Network` return the expected rows.

    `links` is the link rule. `extra_people` may have no link.
    """

    def __init__(self, pairs, links, extra_people=()):
        self.links = links
        self.follows = {(a, b) for a, b in pairs if a != b}
        reversed_follows = {(b, a) for a, b in self.follows}
        self.edges = {
            "either": self.follows | reversed_follows,
            "mutual": self.follows & reversed_follows,
            "following": self.follows,
        }[links]
        self.people = sorted(
            {id for pair in pairs for id in pair} | {*extra_people}, key=get_id_sort_key
        )
        self.friends = defaultdict(set)
        self.in_neighbours = defaultdict(set)
        for a, b in self.edges:
            self.friends[a].add(b)
            self.in_neighbours[b].add(a)
        self.graph = None if links == "following" else nx.Graph(list(self.edges))

    def common_friends(
        self, all_pairs=False, pairs=None, top=None, min_count=0, max_degree=math.inf, scores=False
    ):
        if pairs is None:
            people = self.people
            pairs = [(a, b) for index, a in enumerate(people) for b in people[index + 1 :]]
            if not all_pairs:
                pairs = [(a, b) for a, b in pairs if {(a, b), (b, a)} & self.edges]
        if all_pairs:
            min_count = max(min_count, 1)
        score_names = SCORES[1:] if scores else []
        rows = []
        for a, b in pairs:
            common = [
                node
                for node in self.friends[a] & self.friends[b]
                if len(self.in_neighbours[node]) <= max_degree
            ]
            if len(common) >= min_count:
                degrees = [len(self.in_neighbours[node]) for node in common]
                values = [
                    self._compute_score(score, a, b, degrees, self.friends[b], max_degree)
                    for score in score_names
                ]
                rows.append((a, b, len(common), sorted(common, key=get_id_sort_key), *values))
        if top is not None:
            rows = sorted(
                rows, key=lambda row: (-row[2], get_id_sort_key(row[0]), get_id_sort_key(row[1]))
            )[:top]
        return rows

    def suggest(
        self,
        k,
        score="common",
        for_=None,
        why=0,
        is_allowed=lambda a, b: True,
        max_degree=math.inf,
        fill=None,
        never_via=(),
    ):
        rows = []
        for a in sorted(set(for_ or self.people), key=get_id_sort_key):
            # Tuples of a sort key and a row.
            candidates = []
            for b in self.people:
                if b == a or (a, b) in self.follows or (a, b) in self.edges or not is_allowed(a, b):
                    continue
                b_neighbours = self.in_neighbours[b]
                via = [
                    node
                    for node in self.friends[a] & b_neighbours
                    if len(self.friends[node]) <= max_degree and node not in never_via
                ]
                via_column = [sorted(via, key=get_id_sort_key)[:why]] if why else []
                if via and score != "popular":
                    degrees = [len(self.friends[node]) for node in via]
                    # NetworkX would count the nodes of `never_via` too. A finite limit bypasses it.
                    limit = len(self.people) if never_via else max_degree
                    value = self._compute_score(score, a, b, degrees, b_neighbours, limit)
                    candidates.append(((0, -value, get_id_sort_key(b)), (b, value, *via_column)))
                elif fill or score == "popular":
                    value = len(b_neighbours) if score == "popular" else 0
                    candidates.append(
                        ((1, -len(b_neighbours), get_id_sort_key(b)), (b, value, *via_column))
                    )
            rows += [(a, rank, *row) for rank, (_, row) in enumerate(sorted(candidates)[:k], 1)]
        return rows

    def score_pair(self, score, a, b):
        """The score of any pair, eligible or not."""
        b_neighbours = self.in_neighbours[b]
        if score == "popular":
            return len(b_neighbours)
        degrees = [len(self.friends[node]) for node in self.friends[a] & b_neighbours]
        return self._compute_score(score, a, b, degrees, b_neighbours, math.inf)

    def person(self, a):
        relations = {(True, False): "following", (False, True): "follower", (True, True): "mutual"}
        return [
            (b, relation, len(self.friends[a] & self.friends[b]))
            for directions, relation in relations.items()
            for b in self.people
            if ((a, b) in self.follows, (b, a) in self.follows) == directions
        ]

    def sample_test_edges(self, fraction, seed):
        """The edges that `evaluate` holds out, as the manual defines them."""
        exponent = 2 if self.links == "following" else 1
        return {
            (a, b)
            for a, b in self.edges
            if _hash_id(a, seed) * _hash_id(b, seed) ** exponent % _MODULUS
            < int(fraction * _MODULUS)
        }

    def evaluate(self, test_edges, k, earlier_follows=None, for_=None, **options):
        follows = self.follows if earlier_follows is None else earlier_follows
        training_graph = FriendOracle(follows - test_edges, self.links, self.people)
        test_edges = {(a, b) for a, b in test_edges if for_ is None or a in for_}
        people = {a for a, _ in test_edges}
        rows = []
        for score in [*SCORES, "popular"]:
            suggestions = training_graph.suggest(k, score, people, **options)
            hits = {(a, b) for a, _, b, _ in suggestions} & test_edges
            recall = len(hits) / len(test_edges)
            precision = len(hits) / (k * len(people))
            hit_rate = len({a for a, _ in hits}) / len(people)
            rows.append((score, *(round(metric, 9) for metric in (recall, precision, hit_rate))))
        return sorted(rows, key=lambda row: -row[1])

    def _compute_score(self, score, a, b, degrees, b_neighbours, max_degree):
        """The score to 9 decimals. `degrees` are those of the pair's intermediate nodes."""
        if self.graph is not None and max_degree == math.inf and degrees and a != b:
            if score == "common":
                return len(nx.common_neighbors(self.graph, a, b))
            return round(next(_NETWORKX_SCORES[score](self.graph, [(a, b)]))[2], 9)
        union_size = len(self.friends[a]) + len(b_neighbours) - len(degrees)
        values = {
            "common": len(degrees),
            "jaccard": len(degrees) / max(union_size, 1),
            "adamic-adar": sum(1 / math.log(max(degree, 2)) for degree in degrees),
            "resource-allocation": sum(1 / degree for degree in degrees),
        }
        return round(values[score], 9)


def select_oracle_metrics(result):
    """The rows and columns of `evaluate` that `FriendOracle.evaluate` computes."""
    return to_frame(result).filter(pl.col.score != "learned").drop("auc", "coverage").rows()


def _hash_id(id, seed):
    """Seeded FNV-1a, then the SplitMix64 finalizer, reduced to range(1, _MODULUS)."""
    value = 0xCBF29CE484222325 ^ seed * 0x9E3779B97F4A7C15 % 2**64
    for byte in id.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        value = (value ^ value >> shift) * factor % 2**64
    return value % (_MODULUS - 1) + 1
