"""What earlier releases stored still opens. The files in stored/ are as those releases wrote."""

from datetime import UTC, datetime
from pathlib import Path

from support.frames import get_rows

import circlenet

STORED = Path(__file__).parent / "stored"


def test_converted_version_1_opens_with_dates_and_text_ids(read):
    network = read(STORED / "convert-1-dates")
    assert get_rows(network.followers()) == [("bo", "Bo", 2), ("007", "Al", 1), ("cy", None, 0)]
    assert get_rows(network.hobbies()) == [("go", 2)]
    assert get_rows(network.one_way()) == [("cy", None, 1)]
    assert get_rows(network.top_pages(action="like")) == [("bo", "Bo", "vet", 1)]
    assert get_rows(network.inactive()) == [
        ("bo", "Bo", datetime(2023, 1, 1, 8, tzinfo=UTC)),
        ("cy", None, None),
    ]
    assert get_rows(network.common_friends(pair=("bo", "cy"))) == [("bo", "cy", 1, ["007"])]
    assert get_rows(network.suggest()) == [("bo", 1, "cy", 1)]  # cy follows bo already


def test_converted_version_1_opens_with_hours_and_integer_ids(read):
    network = read(STORED / "convert-1-hours")
    assert get_rows(network.favorites()) == [(1, 2, 1), (2, 1, 1)]
    assert get_rows(network.inactive(days=2)) == [(2, None, 51)]
    assert get_rows(network.inactive(days=2.1)) == []


def test_graph_version_1_opens_with_text_ids_and_nicknames():
    graph = circlenet.open_graph(STORED / "graph-1-text.arrow")
    assert (graph.links, graph.ids()) == ("mutual", ["7", "ann", "bo", "new", "zoë"])
    assert (graph.common("@Ann", "zoë"), graph.friends("new")) == (["7", "bo"], [])
    assert (graph.suggest("ann"), graph.suggest("zoë")) == ([], [("ann", 2)])
    assert get_rows(circlenet.load(STORED / "graph-1-text.arrow").person("Ann Lee")) == [
        ("zoë", "Zoë", "following", 2), ("7", None, "mutual", 0), ("bo", "Bo", "mutual", 0),
    ]  # fmt: skip


def test_graph_version_1_opens_with_integer_ids():
    graph = circlenet.open_graph(STORED / "graph-1-numbers.arrow")
    assert (graph.links, graph.ids()) == ("following", [1, 5, 2**40])
    assert (graph.friends(5), graph.suggest(1)) == ([2**40], [(2**40, 1)])


def test_saved_graph_version_2_opens_with_its_policy():
    """Person 2 is a friend of 1, 3, 4 and 5, and 1 and 3 exclude each other."""
    graph = circlenet.open_graph(STORED / "graph-2.arrow")
    assert graph.suggest(1) == [(4, 1), (5, 1)]
    assert [id for id, _ in graph.suggest(1, score="learned")] == [4, 5]
