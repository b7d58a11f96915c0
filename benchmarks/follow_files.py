"""Writes the follows of a generated network in one of the input formats.

python follow_files.py DATASET OUTPUT_PATH
"""

import bz2
import lzma
import shutil
import sqlite3
import sys
import zipfile
from compression import zstd
from functools import partial
from pathlib import Path

lazy import polars as pl

_ODS_TYPE = "application/vnd.oasis.opendocument.spreadsheet"
_ODF = "urn:oasis:names:tc:opendocument:xmlns"
_ODS_CELL = '<table:table-cell office:value-type="float" office:value="{}"/>'
_ODS_HEADER_CELL = (
    '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
)


def _format_lines(rows, template):
    """One line for each row, with its values in the `{}` of `template`."""
    lines = rows.select(pl.format(template, *rows.columns).str.join("\n"))
    return lines.item() + "\n"


def _list_people(follows):
    return follows.select(id=pl.col.follower.append(pl.col.followed).unique().sort())


def _group_lists(follows):
    return follows.group_by(id="follower", maintain_order=True).agg(following="followed")


def _join_lists(follows, separator):
    items = pl.col.following.cast(pl.List(pl.String))
    return _group_lists(follows).with_columns(items.list.join(separator))


def _write_compressed(module, follows, path):
    with module.open(path, "wb") as file:
        file.write(follows.write_csv().encode())


def _write_archive(format, follows, path):
    csv_path = path.with_name("follows.csv")
    follows.write_csv(csv_path)
    shutil.make_archive(path.with_name("follows"), format, path.parent, csv_path.name)
    csv_path.unlink()


def _write_sqlite(follows, path):
    with sqlite3.connect(path) as database:
        database.execute("create table follows (follower integer, followed integer)")
        database.executemany("insert into follows values (?, ?)", follows.iter_rows())


def _write_ods(follows, path):
    namespaces = " ".join(
        f'xmlns:{name}="{_ODF}:{name}:1.0"' for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("mimetype", _ODS_TYPE, zipfile.ZIP_STORED)
        archive.writestr("META-INF/manifest.xml", f'<manifest xmlns="{_ODF}:manifest:1.0"/>')
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="follows"><table:table-row>'
            + "".join(map(_ODS_HEADER_CELL.format, follows.columns))
            + "</table:table-row>"
            + _format_lines(follows, f"<table:table-row>{_ODS_CELL * 2}</table:table-row>")
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )


def _write_graph(header, node, separator, edge, footer, follows, path):
    """`node` and `edge` are line templates. In `header`, `{count}` is the number of nodes."""
    people = _list_people(follows)
    node_lines = _format_lines(people, node)
    edge_lines = _format_lines(follows, edge)
    path.write_text(header.format(count=len(people)) + node_lines + separator + edge_lines + footer)


def _write_matrix_market(follows, path):
    size = _list_people(follows)["id"].max()
    header = f"%%MatrixMarket matrix coordinate pattern general\n{size} {size} {len(follows)}\n"
    path.write_text(header + _format_lines(follows, "{} {}"))


def _write_node_link(follows, path):
    nodes = _list_people(follows).write_json()
    edges = follows.select(source="follower", target="followed").write_json()
    path.write_text(f'{{"directed": true, "nodes": {nodes}, "edges": {edges}}}')


def _format_object(lists, member_template):
    """A JSON object with a member for each row of `lists`."""
    return "{" + _format_lines(lists, member_template + ",").removesuffix(",\n") + "}"


def _write_json_lists(follows, path):
    path.write_text(_format_object(_join_lists(follows, ", "), '"{}": [{}]'))


def _write_firebase_tree(follows, path):
    sets = _format_object(_join_lists(follows, '": true, "'), '"{}": {{"{}": true}}')
    path.write_text(f'{{"following": {sets}}}')


def _write_django_fixture(follows, path):
    fields = pl.struct("follower", "followed")
    rows = follows.with_row_index("pk", 1).select("pk", model=pl.lit("app.follow"), fields=fields)
    rows.write_json(path)


# By the suffix of the path, a function of the follows and that path.
WRITERS = {
    "csv": lambda follows, path: follows.write_csv(path),
    "snap.txt": lambda follows, path: path.write_text(
        "# Directed graph\n# FromNodeId\tToNodeId\n" + _format_lines(follows, "{}\t{}")
    ),
    "utf-16.csv": lambda follows, path: path.write_text(follows.write_csv(), "utf-16"),
    "csv.gz": lambda follows, path: follows.write_csv(path, compression="gzip"),
    "csv.zst": partial(_write_compressed, zstd),
    "csv.bz2": partial(_write_compressed, bz2),
    "csv.xz": partial(_write_compressed, lzma),
    "zip": partial(_write_archive, "zip"),
    "tar.gz": partial(_write_archive, "gztar"),
    "parquet": lambda follows, path: follows.write_parquet(path),
    "hive": lambda follows, path: follows.with_columns(day=pl.col.follower % 30).write_parquet(
        path, partition_by="day"
    ),
    "delta": lambda follows, path: follows.write_delta(path),
    "db": _write_sqlite,
    "jsonl": lambda follows, path: follows.write_ndjson(path),
    "json": lambda follows, path: follows.write_json(path),
    "mtx": _write_matrix_market,
    "lists.txt": lambda follows, path: path.write_text(
        _format_lines(_join_lists(follows, " "), "{} : {}")
    ),
    "lists.csv": lambda follows, path: _join_lists(follows, ", ").write_csv(path),
    "lists.jsonl": lambda follows, path: _group_lists(follows).write_ndjson(path),
    "lists.json": _write_json_lists,
    "tuples.txt": lambda follows, path: path.write_text(_format_lines(follows, "({},{})")),
    "firebase.json": _write_firebase_tree,
    "django.json": _write_django_fixture,
    "node-link.json": _write_node_link,
    "xlsx": lambda follows, path: follows.write_excel(path, "follows"),
    "ods": _write_ods,
    "graphml": partial(
        _write_graph,
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="directed">\n',
        '<node id="{}"/>',
        "",
        '<edge source="{}" target="{}"/>',
        "</graph></graphml>",
    ),
    "gexf": partial(
        _write_graph,
        '<gexf xmlns="http://gexf.net/1.3"><graph defaultedgetype="directed"><nodes>\n',
        '<node id="{}"/>',
        "</nodes><edges>\n",
        '<edge source="{}" target="{}"/>',
        "</edges></graph></gexf>",
    ),
    "gml": partial(
        _write_graph,
        "graph [\ndirected 1\n",
        "node [ id {} ]",
        "",
        "edge [ source {} target {} ]",
        "]",
    ),
    "net": partial(_write_graph, "*Vertices {count}\n", "{}", "*Arcs\n", "{} {}", ""),
}


def main():
    dataset, path = map(Path, sys.argv[1:])
    follows = pl.read_csv(dataset / "Follows.csv", has_header=False, columns=[1, 2])
    follows.columns = ["follower", "followed"]
    WRITERS[path.name.partition(".")[2]](follows, path)


if __name__ == "__main__":
    main()
