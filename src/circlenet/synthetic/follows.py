"""The follows of one batch of people, in each shape.

An edge is packed as follower * size + followed. All of a person's follows are sampled in that
person's batch, so deduplicating each batch deduplicates the file.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.typing import NDArray

from circlenet.synthetic import words
from circlenet.synthetic.people import LAST_HOUR, People, Population, sample_phrases

type PackedEdges = NDArray[np.int64]


def compute_mean_degree(size: int) -> int:
    # With a mean degree below 6, a very small network would have no common friends.
    return min(100, max(size // 10, 6))


def generate_follows(
    rng: np.random.Generator, population: Population, people: People, shape: str
) -> pl.DataFrame:
    mean_degree = compute_mean_degree(population.size)
    sample_edges = {
        "social": _sample_social_edges,
        "celebrity": _sample_celebrity_edges,
        "uniform": _sample_uniform_edges,
    }[shape]
    edges = rng.permutation(sample_edges(rng, population, people, mean_degree))
    sources, targets = np.divmod(edges, population.size)
    return build_follow_rows(rng, population.ids[sources], population.ids[targets])


def build_follow_rows(
    rng: np.random.Generator, follower_ids: NDArray[np.int64], followed_ids: NDArray[np.int64]
) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "follower": follower_ids,
            "followed": followed_ids,
            "since": rng.integers(1, LAST_HOUR + 1, len(follower_ids)),
            "description": sample_phrases(rng, words.DESCRIPTIONS, len(follower_ids)),
        }
    )


def _sample_social_edges(
    rng: np.random.Generator, population: Population, people: People, mean_degree: int
) -> PackedEdges:
    """Mutual and one-way edges within communities of consecutive people; the rest by popularity."""
    size = population.size
    edge_count = mean_degree * len(people)
    community_size = 2 * mean_degree
    weights = rng.lognormal(0, 0.7, len(people))
    weights /= weights.sum()

    def sample_sources(count: int) -> People:
        return np.repeat(people, rng.multinomial(count, weights))

    def sample_community_pairs(count: int) -> tuple[People, People]:
        sources = sample_sources(count)
        community_starts = sources - (sources - people[0]) % community_size
        targets = community_starts + rng.integers(0, community_size, count)
        is_in_batch = targets <= people[-1]
        return sources[is_in_batch], targets[is_in_batch]

    def sample_popular_edges(count: int) -> PackedEdges:
        return sample_sources(count) * size + population.sample_by_popularity(rng, count)

    # In a small network many edges are reciprocal by chance, so fewer are sampled as mutual pairs.
    a, b = sample_community_pairs(int(edge_count * (0.16 - 0.45 * mean_degree / size)))
    sources, targets = sample_community_pairs(edge_count // 10)
    edges = np.concatenate([a * size + b, b * size + a, sources * size + targets])
    return _extend_edges(rng, _simplify_edges(edges, size), edge_count, size, sample_popular_edges)


def _sample_uniform_edges(
    rng: np.random.Generator, population: Population, people: People, mean_degree: int
) -> PackedEdges:
    size = population.size

    def sample_edges(count: int) -> PackedEdges:
        return rng.choice(people, count) * size + rng.integers(0, size, count)

    return _extend_edges(rng, np.empty(0, np.int64), mean_degree * len(people), size, sample_edges)


def _sample_celebrity_edges(
    rng: np.random.Generator, population: Population, people: People, mean_degree: int
) -> PackedEdges:
    """Each person follows the page of rank k with probability min(1, (mean_degree / 2 / k) ** 2).

    This is rejection sampling, in bins of ranks. A bin's (person, page) cells are sampled with the
    probability of its first rank, then thinned to that of their own rank. So the time is
    proportional to the number of edges, rather than to people times pages.
    """
    size = population.size
    scale = mean_degree / 2
    edges_by_bin = []
    first_rank = 1
    while first_rank <= size:
        bin_width = min(max(first_rank // 4, 1), size + 1 - first_rank)
        probability = min(1, (scale / first_rank) ** 2)
        cell_count = bin_width * len(people)
        sample_size = rng.binomial(cell_count, probability)
        cells = rng.choice(cell_count, sample_size, replace=False, shuffle=False)
        sources = people[cells // bin_width]
        ranks = first_rank + cells % bin_width
        is_accepted = rng.random(len(cells)) * probability < (scale / ranks) ** 2
        targets = population.people_by_popularity[ranks[is_accepted] - 1]
        edges_by_bin.append(sources[is_accepted] * size + targets)
        first_rank += bin_width
    return _simplify_edges(np.concatenate(edges_by_bin), size)


def _extend_edges(
    rng: np.random.Generator,
    edges: PackedEdges,
    edge_count: int,
    size: int,
    sample_edges: Callable[[int], PackedEdges],
) -> PackedEdges:
    """Add edges from `sample_edges` until there are exactly `edge_count` distinct ones."""
    while (missing_count := edge_count - len(edges)) > 0:
        candidates = _simplify_edges(sample_edges(missing_count + missing_count // 4 + 10), size)
        new_edges = candidates[~np.isin(candidates, edges, assume_unique=True, kind="sort")]
        edges = np.concatenate([edges, rng.permutation(new_edges)[:missing_count]])
    return edges


def _simplify_edges(edges: PackedEdges, size: int) -> PackedEdges:
    """Sort `edges`, and remove self-loops and duplicates."""
    edges = np.sort(edges[edges // size != edges % size])
    return np.asarray(edges[np.diff(edges, prepend=-1) != 0])
