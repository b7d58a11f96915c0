"""`followers` on one file of follows, with no pages, hand-written in Polars and in DuckDB.

python followers.py polars|duckdb FILE OUTPUT_FILE

Where Polars cannot read a format, its peer calls the fastest usual library for it first.
"""

import sys
from pathlib import Path
lazy import bz2
lazy import json
lazy import lzma
lazy import tarfile
lazy import zipfile
lazy from xml.etree import ElementTree

lazy import duckdb
lazy import igraph
lazy import polars as pl
lazy from scipy.io import mmread

COLUMNS = ["follower", "followed"]
DUCKDB_SUFFIXES = ("csv", "csv.gz", "csv.zst", "parquet", "jsonl", "json")
_SQL = """
copy (
  with follows as materialized (select follower::int a, followed::int b from '{path}'),
  counts as (select b id, count(distinct a) followers from follows where a <> b group by b),
  people as (select a id from follows union select b from follows)
  select id, null nickname, coalesce(followers, 0) followers
  from people left join counts using (id) order by followers desc, id
) to '{output_path}'
"""


def _read_csv(source, **options):
    return pl.read_csv(source, schema=dict.fromkeys(COLUMNS, pl.Int32), **options)


def _read_tar(path):
    with tarfile.open(path) as archive:
        return _read_csv(archive.extractfile("follows.csv").read())


def _read_json(path):
    return json.loads(Path(path).read_bytes())


def _explode_lists(lists):
    return lists.select(follower="id", followed="following").explode("followed")


def _read_text_lists(path):
    lists = pl.read_csv(path, separator=":", has_header=False, new_columns=["id", "following"])
    stripped = lists.select(pl.all().cast(pl.String).str.strip_chars())
    return _explode_lists(stripped.with_columns(pl.col.following.str.split(" ")))


def _read_list_cells(path):
    return _explode_lists(pl.read_csv(path).with_columns(pl.col.following.str.split(", ")))


def _convert_object(lists):
    columns = {"id": list(lists), "following": list(map(list, lists.values()))}
    return _explode_lists(pl.DataFrame(columns))


def _read_node_link(path):
    return pl.read_json(path)["edges"].explode().struct.unnest()


def _read_tuples(path):
    return pl.read_csv(path, has_header=False).select(pl.all().str.strip_chars("()"))


def _read_matrix_market(path):
    matrix = mmread(path, spmatrix=False)
    return pl.DataFrame([matrix.row + 1, matrix.col + 1])


def _convert_graph(graph):
    """A node's id is its attribute `id`, or else its number from 1."""
    has_ids = "id" in graph.vs.attributes()
    ids = pl.Series(graph.vs["id"] if has_ids else range(1, graph.vcount() + 1))
    sources, targets = zip(*graph.get_edgelist(), strict=True)
    return pl.DataFrame({"source": ids.gather(sources), "target": ids.gather(targets)})


def _read_gexf(path):
    edges = ElementTree.parse(path).iterfind(".//{*}edge")
    return pl.DataFrame([(edge.get("source"), edge.get("target")) for edge in edges], orient="row")


# By the suffix of the path, a function that returns the follower and the followed of each row.
_READERS = {
    "csv": _read_csv,
    "snap.txt": lambda path: _read_csv(path, separator="\t", skip_lines=2, has_header=False),
    "utf-16.csv": lambda path: _read_csv(path, encoding="utf-16"),
    "csv.gz": _read_csv,
    "csv.zst": _read_csv,
    "csv.bz2": lambda path: _read_csv(bz2.decompress(Path(path).read_bytes())),
    "csv.xz": lambda path: _read_csv(lzma.decompress(Path(path).read_bytes())),
    "zip": lambda path: _read_csv(zipfile.ZipFile(path).read("follows.csv")),
    "tar.gz": _read_tar,
    "parquet": lambda path: pl.read_parquet(path),
    "hive": lambda path: pl.read_parquet(path, columns=COLUMNS),
    "delta": lambda path: pl.read_delta(path),
    "db": lambda path: pl.read_database_uri(
        "select * from follows", f"sqlite:///{path}", engine="adbc"
    ),
    "jsonl": lambda path: pl.scan_ndjson(path, schema=dict.fromkeys(COLUMNS, pl.Int32)).collect(),
    "json": lambda path: pl.read_json(path),
    "mtx": _read_matrix_market,
    "lists.txt": _read_text_lists,
    "lists.csv": _read_list_cells,
    "lists.jsonl": lambda path: _explode_lists(pl.read_ndjson(path)),
    "lists.json": lambda path: _convert_object(_read_json(path)),
    "tuples.txt": _read_tuples,
    "firebase.json": lambda path: _convert_object(_read_json(path)["following"]),
    "django.json": lambda path: pl.read_json(path)["fields"].struct.unnest(),
    "node-link.json": _read_node_link,
    "xlsx": lambda path: pl.read_excel(path),
    "ods": lambda path: pl.read_ods(path),
    "graphml": lambda path: _convert_graph(igraph.Graph.Read_GraphML(path)),
    "gexf": _read_gexf,
    "gml": lambda path: _convert_graph(igraph.Graph.Read_GML(path)),
    "net": lambda path: _convert_graph(igraph.Graph.Read_Pajek(path)),
}


def run_polars(path, output_path):
    follows = _READERS[Path(path).name.partition(".")[2]](path)
    follows.columns = COLUMNS
    follows = follows.cast(pl.Int32).lazy()
    counts = (
        follows.filter(pl.col.follower != pl.col.followed)
        .unique()
        .group_by(id="followed")
        .agg(followers=pl.len())
    )
    people = pl.concat(follows.select(id=pl.col(name).unique()) for name in COLUMNS).unique()
    rows = people.join(counts, on="id", how="left").select(
        "id", nickname=pl.lit(None, pl.String), followers=pl.col.followers.fill_null(0)
    )
    rows.sort("followers", "id", descending=[True, False]).collect().write_csv(output_path)


def run_duckdb(path, output_path):
    duckdb.sql(_SQL.format(path=path, output_path=output_path))


PEERS = {"polars": run_polars, "duckdb": run_duckdb}

if __name__ == "__main__":
    PEERS[sys.argv[1]](*sys.argv[2:])
