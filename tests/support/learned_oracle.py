"""The features of --score learned from their definitions, and networks that a model can learn."""

import math
import random

import networkx as nx
import polars as pl


def generate_communities(seed, person_count=240, row_count=2600):
    """Timed follows within communities of 40, with skewed popularity and some follow-backs."""
    rng = random.Random(seed)
    rows = []
    for time in range(row_count):
        a = rng.randrange(person_count)
        b = (a // 40 + (rng.random() < 0.2)) * 40 % person_count + int(40 * rng.random() ** 3)
        if rng.random() < 0.3 and rows:
            b, a, _ = rng.choice(rows)
        rows.append((a, b, 1_700_000_000 + time))
    frame = pl.DataFrame(rows, ["follower", "followed", "time"], orient="row")
    # The ids have gaps, so that keys differ between the tables and a saved graph.
    return frame.with_columns(pl.col("follower", "followed") * 2 + 1)


def compute_features(graph, person, target, never_via=(), peer_count=40):
    """`graph` is a NetworkX graph whose edges have an `age`. No list may exceed the budget."""
    is_directed = graph.is_directed()
    graph = nx.DiGraph(graph)
    lists = {"out": graph.succ, "in": graph.pred} if is_directed else {"out": graph.succ}

    def weigh_age(edge, half_life=0.1):
        return (1 + edge["age"] / 256 / half_life * (math.sqrt(2) - 1)) ** -2

    def list_paths(end):
        return [
            (f"{first}_{second}", node, edge, lists[second][node][end], len(lists[second][node]))
            for first in lists
            for node, edge in lists[first][person].items()
            for second in lists
            if node not in never_via and end in lists[second][node]
        ]

    def count_shared(node):
        return len(set(graph.succ[person]) & set(graph.succ[node]) - set(never_via))

    def compute_cosine(node):
        return count_shared(node) / math.sqrt(max(graph.out_degree(node), 1))

    def compute_allocation(node):
        return sum(1 / length for *_, length in list_paths(node))

    peers = [node for node in graph if count_shared(node) and node not in {person, *never_via}]
    assert len(peers) <= peer_count
    voters = [peer for peer in peers if target in graph.succ[peer]]
    paths = list_paths(target)
    embeddedness = [
        (1 + count_shared(node)) / (1 + graph.out_degree(node) - count_shared(node))
        for _, node, *_ in paths
    ]
    follow = graph.get_edge_data(target, person) if is_directed else None
    features = {
        "common": len(paths),
        "resource_allocation": compute_allocation(target),
        "cosine": compute_cosine(target),
        "peer_votes": sum(compute_cosine(peer) ** 2 for peer in voters),
        "peer_walk": sum(compute_allocation(peer) / graph.out_degree(peer) for peer in voters),
        "embeddedness": sum(embeddedness),
        "max_embeddedness": max(embeddedness, default=0),
        "follows_back": float(follow is not None),
        "recent_follow": weigh_age(follow) if follow else 0,
        "jaccard": len(paths) / max(graph.out_degree(person) + graph.in_degree(target), 1),
    }
    for name in [
        "out_out",
        "out_in",
        "in_out",
        "in_in",
        "recent_first_hop",
        "recent_second_hop",
        "recent_path",
    ]:
        features[name] = 0
    for kind, _, first_edge, second_edge, length in paths:
        weight = 1 / math.log(max(length, 2))
        features[kind] += weight
        features["recent_first_hop"] += weight * weigh_age(first_edge)
        features["recent_second_hop"] += weight * weigh_age(second_edge)
        features["recent_path"] += weight * weigh_age(first_edge) * weigh_age(second_edge)
    for prefix, node in (("", target), ("own_", person)):
        for side, edges in (("in", graph.pred[node]), ("out", graph.succ[node])):
            features[f"{prefix}{side}_degree"] = len(edges)
            features[f"{prefix}recent_{side}"] = sum(map(weigh_age, edges.values()))
            features[f"{prefix}latest_{side}"] = sum(weigh_age(e, 0.01) for e in edges.values())
    return features
