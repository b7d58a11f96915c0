"""`graph.suggest` with changes since the graph was built, and `graph.via`."""

import polars as pl
import pytest
from support.friend_oracle import SCORES, FriendOracle
from support.oracle import get_id_sort_key
from support.random_graphs import RandomGraph

import circlenet


@pytest.mark.parametrize("seed", range(9))
def test_live_changes_match_rebuilt_graph(seed):
    network = RandomGraph(seed, "follows")
    rng, people = network.rng, network.people
    never_via = [id for id, team in network.teams.items() if team == "y"]
    pages = pl.DataFrame({"id": people, "hide_collections": [id in never_via for id in people]})
    graph = circlenet.load(**network.tables | {"pages": pages}).graph(
        network.links, never=network.sampled_people
    )
    for a in [*rng.sample(people, 6), "5000"]:
        following = [*rng.sample(people, rng.randrange(5)), *["7000"] * rng.randrange(2)]
        exclude = [*rng.sample(people, 3), "nobody"]
        pairs = [*network.pairs, *((a, b) for b in following)]
        rebuilt = FriendOracle(pairs, network.links, [*people, a])
        excluded = {*exclude, *network.sampled_people}
        for score in [*SCORES, "popular"]:
            fill = rng.choice([None, "popular"])
            actual = graph.suggest(a, 5, score, fill=fill, exclude=exclude, following=following)
            expected = rebuilt.suggest(
                5, score, [a], is_allowed=lambda _, b, excluded=excluded: b not in excluded,
                fill=fill, never_via=never_via,
            )  # fmt: skip
            assert [(str(b), value) for b, value in actual] == [row[2:] for row in expected]
    for a, b in network.sampled_pairs:
        nodes = network.oracle.friends[a] & network.oracle.in_neighbours[b] - {*never_via}
        assert list(map(str, graph.via(a, b))) == sorted(nodes, key=get_id_sort_key)


def test_live_changes_accept_one_id_and_reject_pairs():
    graph = circlenet.load(friends=[(1, 2), (2, 30), (2, 4)]).graph()
    assert graph.suggest(1, exclude="30") == graph.suggest(1, following=30) == [(4, 1)]
    with pytest.raises(circlenet.UsageError, match="exclude cannot hold"):
        graph.suggest(1, exclude=[(1, 30)])
    with pytest.raises(circlenet.DataError, match="No one has the id '9'"):
        graph.suggest(9)
