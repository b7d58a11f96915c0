"""`FriendGraph` lookups, and the saved graph file."""

import json
import multiprocessing
import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from support.frames import get_rows, parse_edges

import circlenet
from circlenet import CircleNetError, DataError, UsageError, open_graph
from circlenet.graph.csr import Csr

METADATA_KEY = b"circlenet.friend_graph"
EDGES = "1-2 2-1 2-3 3-2 1-5 5-1 5-3 3-5 1-3"


@pytest.fixture
def saved_path(write):
    pages = pl.DataFrame({"id": [1, 2, 3, 9], "name": ["Al", None, "Çy", "New"]})
    circlenet.load(follows=parse_edges(EDGES), pages=pages).index("g.arrow")
    return "g.arrow"


def run_all_lookups(path):
    graph = open_graph(path)
    lookups = [(graph.friends(id), graph.suggest(id, score="jaccard")) for id in graph.ids()]
    return graph.links, lookups, get_rows(circlenet.load(path).person(1)), graph.ids()


def write_modified_copy(path, columns=(), **overrides):
    table = pa.ipc.open_file(pa.py_buffer(Path(path).read_bytes())).read_all()
    for name, values in dict(columns).items():
        index = table.schema.get_field_index(name)
        table = table.set_column(index, name, pa.array(values, table[name].type))
    metadata = {
        METADATA_KEY: json.dumps(json.loads(table.schema.metadata[METADATA_KEY]) | overrides)
    }
    with pa.ipc.new_file("other.arrow", table.schema.with_metadata(metadata)) as writer:
        writer.write_table(table)
    return "other.arrow"


def test_graph_is_built_once_for_all_queries(read, monkeypatch):
    network = read(follows=parse_edges(EDGES))
    graph = network.graph()
    monkeypatch.setattr(Csr, "from_edges", None)
    assert network.graph() is graph
    assert get_rows(network.common_friends(pair=(1, 3))) == [(1, 3, 2, [2, 5])]
    assert get_rows(network.suggest(for_=[1, 3])) == [(3, 1, 1, 2)]
    assert len(get_rows(network.person(1))) == 3
    network.close()
    assert graph.suggest(3) == [(1, 2)]


def test_saved_graph_is_standard_arrow_ipc(saved_path):
    assert pl.read_ipc(saved_path).select("id", "nickname", "friends", "follows").rows() == [
        (1, "Al", [1, 3], [1, 2, 3]), (2, "", [0, 2], [0, 2]), (3, "Çy", [1, 3], [1, 3]),
        (5, "", [0, 2], [0, 2]), (9, "New", [], []),
    ]  # fmt: skip


def test_lookups_accept_ids_of_any_python_type(saved_path):
    graph = open_graph(saved_path)
    assert [graph.count(a, 3) for a in (1, "1", " 1", np.int32(1), 1.0)] == [2] * 5
    unknown_ids = [0, 4, -1, 2**70, "01", "", None, True, "\udcff", "\u0661", 1.5, "9" * 5000, [1]]
    assert (9 in graph, len(graph), [id for id in unknown_ids if id in graph]) == (True, 5, [])
    with pytest.raises(DataError, match="No one has the id '4'"):
        graph.count(1, 4)
    for options in ({"k": 0}, {"k": None}, {"score": "best"}, {"score": []}):
        with pytest.raises(UsageError):
            graph.suggest(1, **options)


def test_lookups_support_unusual_text_ids(write):
    ids = ["0", "7", "10", "9" * 30, "-1", "007", "a", "a\0b", "ab", "é", "\uffff", "😀"]
    circlenet.load(friends=[("hub", id) for id in ids]).index("g.arrow")
    graph = open_graph("g.arrow")
    assert graph.friends("hub") == ids
    assert [graph.common(id, 7) for id in ids] == [["hub"]] * len(ids)
    assert not any(id in graph for id in ("", "A", "8", "00", "abc", "\udcff"))


def test_saved_graph_preserves_case_folding(write, cli):
    circlenet.load(friends=parse_edges("Ann-Bo @bo-Cy"), id_case="fold").index("g.arrow")
    assert open_graph("g.arrow").common("@ANN", "cy") == ["bo"]
    assert cli("common-friends", "g.arrow", "--pair", "@ANN", "Cy").out.endswith("ann,cy,1,bo\n")


def test_common_intersects_hub_with_short_list():
    graph = circlenet.load(
        friends=[(0, id) for id in range(3, 500)] + [(1, 2), (1, 7), (1, 499), (1, 600)]
    ).graph()
    assert graph.common(0, 1) == graph.common(1, 0) == [7, 499]


def test_saved_graph_can_be_empty(write):
    circlenet.load(write("friends.csv", "src,dst\n")).index("g.arrow")
    graph = open_graph("g.arrow")
    assert (len(graph), graph.ids(), 0 in graph, graph.to_scipy().shape) == (0, [], False, (0, 0))
    assert get_rows(circlenet.load("g.arrow").suggest(fill="popular")) == []


def test_graph_converts_to_networkx_and_scipy(saved_path):
    graph = open_graph(saved_path)
    expected = nx.Graph([(1, 2), (2, 3), (1, 5), (3, 5)])
    expected.add_node(9)
    nx.set_node_attributes(expected, {1: "Al", 3: "Çy", 9: "New"}, "nickname")
    assert nx.utils.graphs_equal(graph.to_networkx(), expected)
    assert (graph.to_scipy().toarray() == nx.to_numpy_array(expected, graph.ids())).all()
    directed = circlenet.load(follows=parse_edges("7>3 3>9")).graph("following")
    assert list(directed.to_networkx().edges) == [(3, 9), (7, 3)]
    assert directed.to_scipy().toarray().tolist() == [[0, 0, 1], [1, 0, 0], [0, 0, 0]]


def _run_lookups(graph):
    return [(graph.count(id, 1), graph.suggest(id, 3, "adamic-adar")) for id in range(1, 200)]


def test_graph_works_in_threads_forks_and_after_pickling(sample, write):
    built_graph = circlenet.load(sample).graph()
    built_graph.save("g.arrow")
    for graph in (open_graph("g.arrow"), built_graph):
        results = multiprocessing.get_context("fork").SimpleQueue()
        child = multiprocessing.get_context("fork").Process(
            target=lambda graph=graph, results=results: results.put(
                _run_lookups(graph) == _run_lookups(open_graph("g.arrow"))
            )
        )
        with warnings.catch_warnings(action="ignore"):  # forking a multithreaded process warns
            child.start()
        child.join(120)
        assert (child.exitcode, results.get()) == (0, True)
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(_run_lookups, [graph] * 8)) == [_run_lookups(built_graph)] * 8
        assert _run_lookups(pickle.loads(pickle.dumps(graph))) == _run_lookups(built_graph)


def test_open_graph_is_unaffected_by_file_replacement(saved_path):
    graph, network = open_graph(saved_path), circlenet.load(saved_path)
    assert get_rows(network.common_friends(pair=(1, 2), counts_only=True)) == [(1, 2, 0)]
    circlenet.load(friends=parse_edges("1-8 2-8")).index(saved_path)
    assert (graph.friends(1), open_graph(saved_path).friends(1)) == ([2, 5], [8])
    assert get_rows(network.common_friends(pair=(1, 2), counts_only=True)) == [(1, 2, 1)]


def test_failed_save_preserves_existing_file(saved_path, monkeypatch):
    def raise_disk_full(stream, schema):
        stream.write(b"ARROW1")
        raise OSError(28, "No space left on device")

    expected = run_all_lookups(saved_path)
    monkeypatch.setattr(pa.ipc, "new_file", raise_disk_full)
    with pytest.raises(CircleNetError, match=r"g\.arrow cannot be written: No space"):
        circlenet.load(friends=parse_edges("1-8")).index(saved_path)
    assert (run_all_lookups(saved_path), [path.name for path in Path().iterdir()]) == (
        expected,
        [saved_path],
    )


def test_saved_graph_corruption_raises_or_has_no_effect(saved_path, write):
    content = Path(saved_path).read_bytes()
    expected = run_all_lookups(saved_path)
    rng = random.Random(1)
    mutations = [
        content[:index] + bytes([byte ^ rng.choice([1, 16, 128, 255])]) + content[index + 1 :]
        for index, byte in enumerate(content)
    ]
    truncations = [content[:length] for length in range(0, len(content), 37)]
    error_count = 0
    for index, corrupt_content in enumerate(mutations + truncations):
        try:
            assert run_all_lookups(write(f"{index}.arrow", corrupt_content)) == expected, index
        except DataError:
            error_count += 1
    assert error_count > len(content) // 4


@pytest.mark.parametrize("friends", [[1, 2**31], [1, 5], [3, 1], [1, 1]])
def test_saved_graph_rejects_invalid_list_with_valid_checksum(saved_path, friends):
    checksums = pl.read_ipc(saved_path)["friends_checksum"].to_list()
    checksums[0] = ((friends[0] + 1) + 3 * (friends[1] + 1)) % 2**32
    lists = [friends, [0, 2], [1, 3], [0, 2], []]
    graph = open_graph(
        write_modified_copy(saved_path, {"friends": lists, "friends_checksum": checksums})
    )
    assert graph.friends(2) == [1, 3]  # only the lists that are needed are read
    for run_lookup in (lambda: graph.count(2, 1), lambda: graph.suggest(2), graph.to_scipy):
        with pytest.raises(DataError, match=r"other\.arrow is corrupt"):
            run_lookup()
    for name in ("suggest", "common_friends", "evaluate"):
        with pytest.raises(DataError, match="is corrupt"):
            getattr(circlenet.load("other.arrow"), name)()


def test_open_graph_rejects_other_files_and_newer_versions(saved_path, write):
    assert run_all_lookups(write_modified_copy(saved_path)) == run_all_lookups(saved_path)
    with pytest.raises(DataError, match=r"of version 4, .* Upgrade CircleNet"):
        open_graph(write_modified_copy(saved_path, version=4))
    pl.DataFrame({"a": [1]}).write_ipc("table.arrow")
    for path in ("table.arrow", write("empty", ""), write("f.csv", "1,2\n"), "."):
        with pytest.raises(DataError, match="is not a saved friend graph"):
            open_graph(path)
    with pytest.raises(DataError, match="does not exist"):
        open_graph("missing.arrow")


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("suggest g.arrow --links either", "saved with --links mutual, and --links either cannot"),
        ("suggest g.arrow --known-only", "--known-only cannot change it"),
        ("suggest g.arrow --where friends.x=1", "--where cannot change it"),
        ("suggest g.arrow --where x=1", "is a saved friend graph"),
        ("suggest g.arrow --same region", "There is no pages table. Name it with --pages"),
        ("evaluate g.arrow --split-at 2024-01-01", "holds no times"),
        ("followers g.arrow", "serves only the friend commands"),
        ("index g.arrow -o g.arrow", "g.arrow is an input"),
        ("index g.arrow -o -", "Give a file"),
    ],
)
def test_saved_graph_rejects_unsupported_commands(cli, saved_path, command_line, message):
    status, stdout, stderr = cli(*command_line.split())
    assert (bool(status), stdout, message in stderr) == (True, "", True), stderr
