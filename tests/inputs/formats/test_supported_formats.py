"""Each format, through the command and on both engines."""

import json
import os
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import polars as pl
import pytest
import scipy.sparse
from support.examples import (
    BOTH_WAYS,
    CSV,
    FOLLOWERS,
    PAIRS,
    create_database_writer,
    create_parquet_writer,
    create_tar_writer,
    create_workbook_writer,
    create_zip_writer,
    summarize_rows,
    write_files,
)
from support.frames import get_rows
lazy from deltalake import DeltaTable, write_deltalake

import circlenet
from circlenet import DataError, UsageError

USERS = "id,name\nal,Al\nbo,Bo\ncy,Cy\ndi,Di\n"
FOLLOWERS_WITH_ISOLATED_NODE = f"{FOLLOWERS} di:0"
SQL = """create table "my ""links" (follower, followed); insert into "my ""links"
    values ('al', 'bo'), ('al', 'cy'), ('bo', 'cy');"""
RECORDS = [{"from": a, "to": b} for a, b in PAIRS]


def create_graph_writer(write_graph, graph_class=nx.DiGraph):
    def write_file(path):
        graph = graph_class(PAIRS)
        graph.add_node("di")
        write_graph(graph, path)

    return write_file


def write_node_link_json(graph, path):
    Path(path).write_text(json.dumps(nx.node_link_data(graph, edges="edges")))


def write_delta_table(path):
    rows = pl.DataFrame([*PAIRS, ("di", "al")], schema=["follower", "followed"], orient="row")
    write_deltalake(path, rows.to_arrow(), partition_by=["followed"])
    DeltaTable(path).delete("follower = 'di'")


# The files, the command's arguments, and each person's expected follower count.
FORMAT_CASES = {
    "a single sheet with a title": (
        {
            "f.xlsx": create_workbook_writer(
                Blank=[], Data=[["Our follows"], [], ["From", "To"], *PAIRS]
            )
        },
        "f.xlsx",
        FOLLOWERS,
    ),
    "sheets by name": (
        {
            "f.xlsx": create_workbook_writer(
                Users=[["id"], ["al"], ["bo"], ["cy"], ["di"]], Follows=[["src", "dst"], *PAIRS]
            )
        },
        "f.xlsx",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "a sheet by option": (
        {"f.xlsx": create_workbook_writer(Notes=[["hello"]], Export=[["src", "dst"], *PAIRS])},
        "f.xlsx --follows export",
        FOLLOWERS,
    ),
    "a single table with a quote in its name": (
        {"a.db": create_database_writer(SQL)},
        "a.db",
        FOLLOWERS,
    ),
    "a view by name": (
        {
            "a.db": create_database_writer(
                f'{SQL} create view follows as select * from "my ""links";'
            )
        },
        "a.db",
        FOLLOWERS,
    ),
    "a table by option": (
        {"a.db": create_database_writer(f"{SQL} create table posts(id);")},
        """a.db --follows 'my "links'""",
        FOLLOWERS,
    ),
    "ids of mixed types": (
        {
            "a.db": create_database_writer(
                "create table follows(src, dst); "
                " insert into follows values (1, '2'), ('x', 2), (x'ab', 2);"
            )
        },
        "a.db",
        "2:3 1:0 ab:0 x:0",
    ),
    "a zip of a directory": (
        {
            "a.zip": create_zip_writer(
                {"x/users.csv": USERS, "x/follows.csv": CSV, "__MACOSX/x/._users.csv": "?"}
            )
        },
        "a.zip",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "a zip of one file": ({"a.zip": create_zip_writer({"train.csv": CSV})}, "a.zip", FOLLOWERS),
    "a zip in a directory": (
        {"follows.csv.zip": create_zip_writer({"f.csv": CSV}), "users.csv": USERS},
        ".",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "a tar of parts": (
        {
            "a.tgz": create_tar_writer(
                {"./part-0": "al,bo\nal,cy\n", "./part-1": "bo,cy\n", "./_SUCCESS": ""}
            )
        },
        "a.tgz",
        FOLLOWERS,
    ),
    "a JSON array": ({"f.json": json.dumps(RECORDS, indent=2)}, "f.json", FOLLOWERS),
    "JSON rows under a key": (
        {"f.json": json.dumps({"total": 3, "data": RECORDS}, indent=1)},
        "f.json",
        FOLLOWERS,
    ),
    "JSON pairs": ({"f.json": PAIRS}, "f.json", FOLLOWERS),
    "JSON lists": (
        {"f.json": {"al": ["bo", "cy"], "bo": ["cy"], "di": []}},
        "f.json",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "JSON lists of followers": (
        {"followers.json": {"cy": ["al", "bo"], "bo": ["al"]}},
        ".",
        FOLLOWERS,
    ),
    "nested JSON": (
        {
            "f.jsonl": "\n".join(
                json.dumps({"u": a, "r": {"s": {"t": b}}, "v": "al"}) for a, b in PAIRS
            )
        },
        "f.jsonl --columns follower=u,followed=r.s.t",
        FOLLOWERS,
    ),
    "nested Parquet": (
        {
            "f.parquet": create_parquet_writer(
                u=["al", "al", "bo"], r=[{"t": b, "n": 1} for _, b in PAIRS]
            )
        },
        "f.parquet --columns follower=u,followed=r.t",
        FOLLOWERS,
    ),
    "decimal ids": (
        {
            "f.parquet": create_parquet_writer(
                src=[Decimal("10.00"), Decimal("20.00")], dst=[3.0, 3.0]
            )
        },
        "f.parquet",
        "3:2 10:0 20:0",
    ),
    "GraphML": (
        {"g.xml": create_graph_writer(nx.write_graphml)},
        "g.xml",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "undirected GraphML": (
        {"g.graphml.gz": create_graph_writer(nx.write_graphml, nx.Graph)},
        "g.graphml.gz",
        f"{BOTH_WAYS} di:0",
    ),
    "GEXF": (
        {"g.gexf": create_graph_writer(nx.write_gexf)},
        "--follows g.gexf",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "GML": ({"g.gml": create_graph_writer(nx.write_gml)}, "g.gml", FOLLOWERS_WITH_ISOLATED_NODE),
    "GML with a duplicate edge": (
        {
            "g.gml": 'Creator "x"\ngraph\n[ directed 1 node [ id 1 ] node [ id 2 ]'
            + " edge [ source 1 target 2 ]" * 2
            + " ]"
        },
        "g.gml",
        "2:1 1:0",
    ),
    "Pajek": (
        {"g.net": create_graph_writer(nx.write_pajek)},
        "g.net",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "Pajek with lists, arcs and edges": (
        {"g.net": "% note\n*Vertices 4\n*Arcslist\n1 2 3\n*Edges\n2 3\n"},
        "g.net",
        "2:2 3:2 1:0 4:0",
    ),
    "a Pajek matrix": (
        {"g.net": '*vertices 2\n1 "A b"\n2 c\n*matrix\n0 2\n0 0\n'},
        "g.net",
        "c:1 A b:0",
    ),
    "node-link JSON": (
        {"g.json": create_graph_writer(write_node_link_json, nx.Graph)},
        "g.json",
        f"{BOTH_WAYS} di:0",
    ),
    "Matrix Market": (
        {
            "g.mtx": "%%MatrixMarket matrix coordinate real general\n"
            "% x\n4 4 3\n1 2 .5\n1 3 2\n2 3 0\n"
        },
        "g.mtx",
        "2:1 3:1 1:0 4:0",
    ),
    "symmetric Matrix Market": (
        {"g.mtx": "%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n3 1\n"},
        "g.mtx",
        "1:1 3:1 2:0",
    ),
    "a named matrix": (
        {"m.csv": "who;cy;al;bo;di\nal;1;0;2;\nbo;x;;0;NA\ncy;0;0;0;0\ndi;0;0;0;0\n"},
        "m.csv",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "a matrix without a corner": (
        {"m.txt": "al bo cy\nal 0 1 1\nbo 0 0 1\ncy 0 0 0\n"},
        "m.txt",
        FOLLOWERS,
    ),
    "lists in cells": (
        {"f.csv": 'user,city,following\nal,Rome,"bo, cy"\nbo,Oslo,cy\ncy,Oslo,None\ndi,Rome,\n'},
        "f.csv",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "arrays in cells": (
        {"f.tsv": "id\tfollowers\ncy\t{al,bo}\nbo\t{al}\nal\t{}\n"},
        "f.tsv",
        FOLLOWERS,
    ),
    "Python lists in cells": (
        {"f.csv": 'user,follows\nal,"[\'bo\', ""O\'Neil, J""]"\nbo,[]\n'},
        "f.csv",
        "O'Neil, J:1 bo:1 al:0",
    ),
    "follow lists": (
        {"f.txt": "al : bo cy\nbo : cy\ndi :\n"},
        "f.txt --count-rows",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "Hive partitions": (
        {
            "follows/follower=al/0.csv": "followed\nbo\ncy\n",
            "follows/follower=bo/0.parquet": create_parquet_writer(followed=["cy"]),
        },
        ".",
        FOLLOWERS,
    ),
    "a Delta table": ({"follows": write_delta_table}, ".", FOLLOWERS),
    "Hive's separator": ({"t/000000_0": "al\1bo\nal\1cy\nbo\1cy\n"}, "t", FOLLOWERS),
    "a part that is being copied": (
        {"follows/a.csv": CSV, "follows/b.csv._COPYING_": "src,dst\nx,cy"},
        ".",
        FOLLOWERS,
    ),
    "psql's separator line and footer": (
        {"f.txt": " src | dst \n-----+-----\n al  | bo\n al  | cy\n bo  | cy\n(3 rows)\n\n"},
        "f.txt",
        FOLLOWERS,
    ),
    "sqlcmd's separator line and footer": (
        {"f.txt": "src dst\n--- ---\nal bo\nal cy\nbo cy\n\n(3 rows affected)\n"},
        "f.txt",
        FOLLOWERS,
    ),
    "attributes as NetworkX writes them": (
        {"f.txt": "al bo {}\nal cy {'weight': 2, 'x': 'a b'}\nbo cy {}\n"},
        "f.txt",
        FOLLOWERS,
    ),
    "Gephi's Type": (
        {"e.csv": "Source,Target,Type\nal,bo,Undirected\nal,cy,Directed\n7,8,Undirected\n"},
        "e.csv",
        "7:1 8:1 al:1 bo:1 cy:1",
    ),
    "KONECT's sym": ({"out.x": "% sym unweighted\nal bo\nal cy\nbo cy\n"}, "out.x", BOTH_WAYS),
    "the names that apps use": (
        {"accounts.csv": USERS, "user_followers.csv": CSV, "posts.csv": "x"},
        ".",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "nodes and edges": (
        {"my-club-nodes.csv": USERS, "my-club-edges.csv": CSV},
        ".",
        FOLLOWERS_WITH_ISOLATED_NODE,
    ),
    "a report beside its input": (
        {"follows.csv": CSV, "followers.csv": "id,nickname,followers\n"},
        ".",
        FOLLOWERS,
    ),
}


@pytest.mark.parametrize("case", FORMAT_CASES)
def test_followers_reads_each_format(on_engine, write, case):
    files, arguments, expected = FORMAT_CASES[case]
    write_files(write, files)
    status, out, err = on_engine(f"followers {arguments}")
    assert (status, summarize_rows(out, "id", "followers")) == (0, expected), err


def test_database_is_read_only_and_reloaded_after_changes(write):
    write_files(write, {"a.db": create_database_writer(SQL)})
    original_bytes = Path("a.db").read_bytes()
    network = circlenet.load("a.db")
    assert len(network.followers()) == 3
    assert (Path("a.db").read_bytes(), os.listdir()) == (original_bytes, ["a.db"])
    with pytest.raises(UsageError, match="is a database"):
        network.to("a.db", format="csv").followers()
    with pytest.raises(DataError, match="has no table x; drop table"):
        circlenet.load("a.db", follows="x; drop table y").followers()
    create_database_writer("""insert into "my ""links" values ('di', 'cy');""")("a.db")
    assert get_rows(network.followers())[0] == ("cy", None, 3)


def test_graph_node_attributes_become_pages(read, write):
    graph = nx.Graph(PAIRS)
    graph.add_node("di")
    nx.set_node_attributes(graph, {"al": "go", "di": "go", "bo": "tea"}, "hobby")
    nx.write_graphml(graph, "g.graphml")
    for source in (graph, "g.graphml"):
        assert get_rows(read(source).hobbies()) == [("go", 2), ("tea", 1)]
        assert get_rows(read(source).common_friends(pair=("di", "al"))) == [("di", "al", 0, [])]


INTEGER_PAIRS = [(0, 1), (0, 2), (1, 2)]


@pytest.mark.parametrize(
    "convert_pairs",
    [
        list,
        np.array,
        iter,
        set,
        nx.DiGraph,
        lambda pairs: nx.DiGraph(pairs).edges,
        lambda pairs: np.array(pairs, float),
        lambda pairs: nx.to_scipy_sparse_array(nx.DiGraph(pairs)),
    ],
)
def test_load_accepts_python_objects(read, convert_pairs):
    assert get_rows(read(follows=convert_pairs(INTEGER_PAIRS)).followers()) == [
        (2, None, 2),
        (1, None, 1),
        (0, None, 0),
    ]
    network = circlenet.load(friends=[(0, 5), (5, 1), (5, 2), (5, 3)])
    assert get_rows(network.suggest(for_=0, exclude=convert_pairs(INTEGER_PAIRS))) == [(0, 1, 3, 1)]


@pytest.mark.parametrize(
    "value", [np.eye(3), [(1, 2, 3)], scipy.sparse.eye_array(2, 3), {"a": 1}, range(3)]
)
def test_load_rejects_objects_that_are_not_links(value):
    with pytest.raises(UsageError):
        circlenet.load(follows=value)
