"""Unsupported formats, and archives that exceed the expansion limit or have unsafe paths."""

import gzip
import tempfile

import pytest
from support.examples import (
    CSV,
    create_parquet_writer,
    create_tar_writer,
    create_zip_writer,
    write_files,
)

import circlenet
from circlenet import DataError

# The files, by a fragment of the expected error message.
UNSUPPORTED_FILES = {
    "a DOT file": {"f": '// club\nstrict digraph "a b" {\n a -> b\n}'},
    "a GDF file": {"f": "nodedef>name VARCHAR\n1\nedgedef>a,b\n1,2\n"},
    "Iceberg": {
        "f/metadata/v1.metadata.json": "{}",
        "f/data/0.parquet": create_parquet_writer(a=[1], b=[2]),
    },
    "Hudi": {"f/.hoodie/hoodie.properties": "", "f/0.parquet": create_parquet_writer(a=[1], b=[2])},
    "a matrix without a name": {"f": "0,1,1\n1,0,0\n1,0,0\n"},
    "a database console": {"f": "+---+---+\n| a | b |\n+---+---+\n| 1 | 2 |\n+---+---+\n"},
    "as CSV": {"f": "┌───┬───┐\n│ a │ b │\n└───┴───┘\n"},
    "Mastodon": {"f": "Account address,Show boosts,Languages\nal@x,true,\n"},
    "in the JSON format": {"f": "<html><body>followers</body></html>"},
    "bipartite": {"f": "% bip unweighted\n1 1\n1 2\n"},
    "not the same people": {"f": "%%MatrixMarket matrix coordinate pattern general\n2 3 1\n1 3\n"},
    "says that it has 2 entries": {
        "f": "%%MatrixMarket matrix coordinate pattern general\n2 2 2\n1 2\n"
    },
    "line 3: an edge needs two nodes": {"f": "*Vertices 2\n*Arcs\n1 3\n"},
    "cannot be read as GraphML": {"f": "<graphml><graph><node"},
    "line 2: a hyperedge": {
        "f": '<graphml><graph>\n<hyperedge><endpoint node="a"/></hyperedge></graph></graphml>'
    },
    "a graph in another file": {"f": "<graphml><graph><locator/></graph></graphml>"},
    "edge number 1 has no target": {"f": '<gexf><graph><edge source="a"/></graph></gexf>'},
    "the direction 'both'": {"f": '<gexf><edge source="a" target="b" type="both"/></gexf>'},
    "2 graphs, and the node id a is in more than one": {
        "f": "<graphml>" + '<graph><node id="a"/></graph>' * 2 + "</graphml>"
    },
    "2 graphs, and the node id 1 is in more than one": {"f": "graph [ node [ id 1 ] ] " * 2},
    "brackets are not balanced": {"f": "graph [ node [ id 1 ] edge [ source 1"},
    "expected a key and a value": {"f": "graph [ node [ id ] node [ id 2 ] ]"},
    "the target 2, which is no node": {"f": "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]"},
    "line 8: a second network": {
        "f": "*Vertices 1\n*Arcs\n1 1\n*Partition p\n*Vertices 1\n7\n*Network b\n*Vertices 1\n"
    },
    "two-mode": {"f": "*Vertices 3 1\n*Matrix\n1 0\n"},
    "line 2: an event of a dynamic network": {"f": "% asym dynamic\n1 2 5 100\n"},
    "cannot be read as JSON": {"f": '[{"a": 1, "b": 2},'},
    "has the key 'al' twice": {"f": '{"al": ["bo"],\n"al": ["cy"]}'},
    "cannot be read as a zip": {"f": b"PK\3\4 and no more"},
    "f cannot be read": {"f": b"SQLite format 3\0" + b"x" * 200},
    "XML entities": {"f": '<!DOCTYPE g [<!ENTITY a "aaaa">]><graphml></graphml>'},
}


@pytest.mark.parametrize("message", UNSUPPORTED_FILES)
def test_unsupported_format_is_named_in_error_regardless_of_options(cli, write, message):
    write_files(write, UNSUPPORTED_FILES[message])
    for options in (
        [],
        ["--layout", "lists"],
        ["--columns", "a=1,b=2", "--skip-bad-rows", "--header", "no"],
    ):
        status, out, err = cli("suggest", "f", *options)
        assert (status, out, message in err) == (1, "", True), err


@pytest.mark.parametrize("create_writer", [create_zip_writer, create_tar_writer, "gzip"])
def test_expansion_limit_rejects_decompression_bomb(write, monkeypatch, create_writer):
    monkeypatch.setattr("circlenet.inputs.formats.documents.MIN_EXPANSION_LIMIT", 1 << 20)
    text = "<graphml>" + " " * (4 << 20)
    write_files(
        write,
        {
            "f": gzip.compress(text.encode())
            if create_writer == "gzip"
            else create_writer({"g.graphml": text})
        },
    )
    with pytest.raises(DataError, match="expands to more than 100 times its size"):
        circlenet.load("f").followers()


def test_archive_is_extracted_only_into_temporary_directory(write, tmp_path, monkeypatch):
    (tmp_path / "temp/inner").mkdir(parents=True)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp/inner"))
    write_files(
        write, {"a.zip": create_zip_writer({"../../../follows.csv": CSV, f"{tmp_path}/x.txt": "?"})}
    )
    with circlenet.load("a.zip") as network:
        assert len(network.followers()) == 3
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.zip", "inner", "temp"]
