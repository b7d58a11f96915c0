"""Pruning through hubs: the rows are exact, and the step count follows the work."""

import random
import re
from collections import defaultdict

import networkx as nx
import numpy as np
import polars as pl
import pytest
from support.frames import to_frame
from support.friend_oracle import SCORES, FriendOracle
from support.oracle import with_text_ids

import circlenet
from circlenet import CircleNetError, DataError
from circlenet.friends.base import Job
from circlenet.graph import hubs, pair_search, scores
from circlenet.graph.kernels import two_hop

LINK_RULES = ("either", "following", "mutual")


@pytest.fixture
def low_hub_thresholds(monkeypatch):
    """Lower the thresholds, so that small graphs are pruned."""
    monkeypatch.setattr(hubs, "MIN_LARGEST_DEGREE", 1)
    monkeypatch.setattr(hubs, "MIN_HUB_DEGREE", 1)
    monkeypatch.setattr(scores, "MIN_PRUNING_RATIO", 0)
    monkeypatch.setattr(pair_search, "MIN_SAMPLED_STEP_COUNT", 0)
    monkeypatch.setattr(pair_search, "SEARCH_COST", 0)
    monkeypatch.setattr(pair_search, "_ROUND_SIZE", 2)


@pytest.fixture
def hub_step_counts(monkeypatch):
    """For each call of a top-k kernel, the number of entries that it read from hubs' lists."""
    counts = []
    run_kernel = scores.Scorer._run_kernel

    def record_steps(*arguments):
        top_k, step_count = run_kernel(*arguments)
        counts.append(step_count)
        return top_k, step_count

    monkeypatch.setattr(scores.Scorer, "_run_kernel", record_steps)
    return counts


def generate_power_law_pairs(rng, node_count, pair_count):
    """Directed pairs of shuffled ids, with hubs at both endpoints."""
    ids = [str(id) for id in rng.sample(range(node_count), node_count)]
    pairs = [
        (ids[int(node_count * rng.random() ** 1.5)], ids[int(node_count * rng.random() ** 6)])
        for _ in range(pair_count)
    ]
    return pairs + [(b, a) for a, b in pairs if rng.random() < 0.7]


def build_edge_frame(pairs):
    return pl.DataFrame(pairs, ["source", "target"], orient="row")


def build_star(leaf_count, hub_count=1):
    """Each of the ids from 0 is a hub, and is linked to every leaf. The leaves' ids follow."""
    leaves = range(hub_count, hub_count + leaf_count)
    return build_edge_frame([(hub, leaf) for hub in range(hub_count) for leaf in leaves])


def get_text_rows(result):
    return with_text_ids(to_frame(result))


def get_step_count(query, **options):
    with pytest.raises(CircleNetError, match="more than --max-steps") as error:
        query(max_steps=0, **options)
    return int(re.search(r"take ([\d,]+) steps", str(error.value))[1].replace(",", ""))


@pytest.mark.parametrize("seed", range(12))
def test_pruned_suggestions_match_oracle(seed, low_hub_thresholds, hub_step_counts, monkeypatch):
    rng = random.Random(seed)
    # 256 hubs fill several words of a mask, and leave no other list.
    monkeypatch.setattr(hubs, "MAX_HUB_COUNT", (1, 3, 8, 256)[seed % 4])
    links = LINK_RULES[seed % 3]
    pairs = generate_power_law_pairs(rng, 170, rng.choice((400, 800)))
    oracle = FriendOracle(pairs, links)
    people = oracle.people
    regions = {id: rng.choice(("north", "north", "south", None)) for id in people}
    never = rng.sample(people, 20)
    never_via = [sorted(people, key=lambda id: -len(oracle.friends[id]))[1], *rng.sample(people, 9)]
    excluded = {tuple(rng.sample(people, 2)) for _ in range(600)}
    pages = pl.DataFrame(
        {
            "id": people,
            "region": [regions[id] for id in people],
            "shares": ["no" if id in never_via else "yes" for id in people],
        }
    )
    network = circlenet.load(follows=build_edge_frame(pairs), pages=pages)
    policy = {
        "same": "region",
        "never": pl.DataFrame({"id": never}),
        "exclude": build_edge_frame(sorted(excluded)),
        "via_if": "shares=yes",
    }

    def is_allowed(a, b):
        is_excluded = b in never or (a, b) in excluded or (b, a) in excluded
        return regions[a] is not None and regions[a] == regions[b] and not is_excluded

    for score in SCORES:
        options = {"k": rng.choice((1, 3, 10, 60)), "score": score, "for_": rng.sample(people, 40)}
        assert get_text_rows(network.suggest(links=links, **options)) == oracle.suggest(**options)
        options |= {"fill": "popular", "why": 2, "max_degree": rng.choice((40, 1000))}
        expected = oracle.suggest(is_allowed=is_allowed, never_via=never_via, **options)
        assert get_text_rows(network.suggest(links=links, **options, **policy)) == expected
    assert sum(hub_step_counts) > 0


@pytest.mark.parametrize("links", LINK_RULES[:2])
def test_pruned_evaluation_matches_oracle(links, low_hub_thresholds, monkeypatch):
    monkeypatch.setattr(hubs, "MAX_HUB_COUNT", 5)
    pairs = generate_power_law_pairs(random.Random(1), 90, 500)
    oracle = FriendOracle(pairs, links)
    network = circlenet.load(follows=build_edge_frame(pairs))
    rows = to_frame(network.evaluate(k=3, links=links, holdout=0.2, seed=4))
    rows = rows.select("score", "recall", "precision", "hit_rate").rows()
    assert set(oracle.evaluate(oracle.sample_test_edges(0.2, 4), 3)) <= set(rows)


def test_pruning_sums_weights_in_key_order(low_hub_thresholds, monkeypatch):
    """With these weights the order of the terms decides how most sums are rounded."""
    monkeypatch.setattr(hubs, "MAX_HUB_COUNT", 6)

    def compute_weights(degrees):
        return (degrees % 7 + 1) / 10 + 0.25e-9

    monkeypatch.setitem(scores.WEIGHT_FUNCTIONS, "adamic-adar", compute_weights)
    pairs = generate_power_law_pairs(random.Random(2), 120, 1500)
    graph = nx.Graph((int(a), int(b)) for a, b in pairs if a != b)
    expected, order_dependent_count = [], 0
    for a in sorted(graph):
        terms = defaultdict(list)
        for via in sorted(graph[a]):
            for b in graph[via].keys() - graph[a].keys() - {a}:
                terms[b].append(compute_weights(len(graph[via])))
        # Unlike `sum`, `cumsum` adds from left to right, with no compensation.
        totals = {b: round(np.cumsum(terms[b])[-1] * 1e9) for b in terms}
        best = sorted(totals, key=lambda b: (-totals[b], b))[:20]
        expected += [(a, rank, b, totals[b] / 1e9) for rank, b in enumerate(best, 1)]
        order_dependent_count += sum(
            round(np.cumsum(terms[b][::-1])[-1] * 1e9) != totals[b] for b in best
        )
    assert order_dependent_count > 20
    network = circlenet.load(friends=build_edge_frame(list(graph.edges)))
    assert to_frame(network.suggest(k=20, score="adamic-adar")).rows() == expected


@pytest.mark.parametrize("score", SCORES)
def test_ties_do_not_make_pruning_scan_a_star(score, hub_step_counts):
    # 1 / 5120 is exactly halfway between two scores of 9 decimals.
    network = circlenet.load(friends=build_star(5120))
    rows = to_frame(network.suggest(k=2, score=score, max_steps=100 * 5120))
    assert rows["suggested"].to_list() == [2, 3, 1, 3] + [1, 2] * 5118
    assert 0 < sum(hub_step_counts) < 100 * 5120


def test_graph_without_hubs_is_not_pruned(monkeypatch):
    pruning_arguments = []
    monkeypatch.setattr(
        two_hop,
        "find_top_k_by_count",
        lambda *arguments, kernel=two_hop.find_top_k_by_count: (
            pruning_arguments.append(arguments[-5]) or kernel(*arguments)
        ),
    )
    assert len(to_frame(circlenet.load(friends=build_star(300)).suggest(k=1))) == 300
    assert pruning_arguments == [None]


@pytest.mark.parametrize(("score", "k"), [("common", 10), ("jaccard", 10), ("adamic-adar", 200)])
def test_step_estimate_is_close_to_measured_steps(score, k, hub_step_counts, monkeypatch):
    monkeypatch.setattr(hubs, "MAX_HUB_COUNT", 20)
    monkeypatch.setattr(hubs, "MIN_HUB_DEGREE", 1)
    monkeypatch.setattr(scores, "MIN_PRUNING_RATIO", 0)
    pairs = generate_power_law_pairs(random.Random(3), 8000, 40_000)
    graph = nx.Graph((a, b) for a, b in pairs if a != b)
    degrees = sorted((degree for _, degree in graph.degree), reverse=True)
    network = circlenet.load(friends=build_edge_frame(list(graph.edges)))
    estimate = get_step_count(network.suggest, k=k, score=score)
    sample_call_count = len(hub_step_counts)
    to_frame(network.suggest(k=k, score=score))
    measured = sum(hub_step_counts[2 * sample_call_count :]) + sum(d * d for d in degrees[20:])
    assert estimate == pytest.approx(measured, rel=0.2)
    assert measured < sum(degree * degree for degree in degrees) / 3


def test_saved_graph_verifies_hub_lists_before_indexing_them(tmp_path):
    path = tmp_path / "friends.arrow"
    edges = pl.concat([build_star(5000), build_edge_frame([(6000, 6001), (6001, 6002)])])
    circlenet.load(friends=edges).graph().save(path)
    assert circlenet.open_graph(path).suggest(7, k=2) == [(1, 1), (2, 1)]
    entries = np.arange(4000, 4004, dtype=np.uint32).tobytes()
    corrupt_path = tmp_path / "corrupt.arrow"
    corrupt_path.write_bytes(path.read_bytes().replace(entries, b"\x7f" * len(entries)))
    with pytest.raises(DataError, match="corrupt"):
        circlenet.open_graph(corrupt_path).suggest(6000)


@pytest.mark.parametrize("load", ["spark-simple", "spark-optimized"], indirect=True)
@pytest.mark.spark
def test_spark_prunes_and_counts_pruned_steps(load):
    pairs = generate_power_law_pairs(random.Random(4), 9000, 40_000)
    oracle = FriendOracle(pairs, "either")
    assert max(map(len, oracle.friends.values())) >= hubs.MIN_LARGEST_DEGREE
    people = oracle.people[:25]
    path_count = sum(len(oracle.friends[via]) for id in people for via in oracle.friends[id])
    options = {"k": 5, "score": "adamic-adar", "for_": people}
    network = load(friends=build_edge_frame(pairs))
    rows = get_text_rows(network.suggest(max_steps=path_count // 3, **options))
    assert rows == oracle.suggest(**options)


@pytest.mark.parametrize("seed", range(9))
def test_pruned_all_pairs_match_oracle(seed, low_hub_thresholds):
    rng = random.Random(seed)
    links = LINK_RULES[seed % 3]
    pairs = generate_power_law_pairs(rng, 80, rng.choice((90, 200, 500)))
    oracle = FriendOracle(pairs, links)
    network = circlenet.load(follows=build_edge_frame(pairs))
    for options in (
        *({"top": top} for top in (0, 1, 10, 150, 10_000)),
        *({"min_count": min_count} for min_count in (2, 3, 5)),
        {"top": 20, "min_count": 2, "max_degree": 25},
    ):
        rows = get_text_rows(network.common_friends(all_pairs=True, links=links, **options))
        assert rows == oracle.common_friends(all_pairs=True, **options), options


@pytest.mark.parametrize(
    ("hub_count", "options", "expected"),
    [
        (1, {"top": 3}, [(1, 2, 1), (1, 3, 1), (1, 4, 1)]),
        (1, {"min_count": 2}, []),
        (2, {"top": 2}, [(0, 1, 20_000), (2, 3, 2)]),
        (2, {"min_count": 3}, [(0, 1, 20_000)]),
    ],
)
def test_all_pairs_takes_linear_steps_on_stars(hub_count, options, expected):
    network = circlenet.load(friends=build_star(20_000, hub_count))
    result = network.common_friends(all_pairs=True, counts_only=True, max_steps=10**6, **options)
    assert to_frame(result).rows() == expected


def test_fill_cost_depends_on_group_size_and_not_on_k(monkeypatch):
    block_counts = []
    monkeypatch.setattr(
        Job,
        "block_count",
        property(lambda job: block_counts.append(len(job.block_offsets) - 1) or block_counts[-1]),
    )
    ids = np.arange(4000)
    pages = pl.DataFrame({"id": ids, "region": ids // 2})
    network = circlenet.load(friends=build_edge_frame([(0, 2)]), pages=pages)
    rows = to_frame(network.suggest(same="region", fill="popular", k=10**6))
    assert rows["suggested"].to_list() == (ids ^ 1).tolist()
    assert block_counts == [1]
