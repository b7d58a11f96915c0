"""Reads --test and --candidates, and writes --save-split."""

from dataclasses import replace

import polars as pl

from circlenet.errors import DataError
from circlenet.friends.id_arguments import build_local_reader, read_pairs
from circlenet.friends.sources.base import A, B, GraphSource
from circlenet.friends.sources.holdout import HoldoutSplit
from circlenet.messages import format_count
from circlenet.outputs.staging import stage_output
from circlenet.outputs.writer import save_file
from circlenet.paths import StoragePath
from circlenet.tables.context import QueryContext
from circlenet.tables.resolution import NamedTable


def read_test_edges(source: GraphSource) -> pl.DataFrame:
    """The distinct edges of --test, as the ids `a` and `b`. Some ids may be unknown."""
    edges = read_pairs(source, source.context.tables["test"]).cast(pl.String)
    edges = edges.filter(pl.col.a != pl.col.b)
    if source.is_symmetric:
        edges = pl.concat([edges, edges.select(a="b", b="a")])
    return edges.unique(maintain_order=True)


def read_candidates(source: GraphSource) -> pl.DataFrame:
    """The local keys `a` and `b` of --candidates, and `rank`: from 1, in each person's order."""
    table = source.context.tables["candidates"]
    columns = {role: table.options.columns.get(role, role) for role in ("id", "suggested", "rank")}
    # No row may be skipped, or the pairs and the ranks would not align.
    table = replace(table, options=replace(table.options, columns=columns, skip_bad_rows=False))
    rows = read_pairs(source, table).rename({"id": "a", "suggested": "b"})
    ranks = _read_ranks(source.context, table)
    rows = rows.with_columns(rank=ranks).sort("rank", maintain_order=True)
    rows = rows.unique(["a", "b"], keep="first", maintain_order=True)
    rows = rows.with_columns(rank=pl.int_range(1, pl.len() + 1).over("a"))
    return find_known_pairs(source, rows, "--candidates")


def find_known_pairs(source: GraphSource, rows: pl.DataFrame, option: str) -> pl.DataFrame:
    """The rows whose ids `a` and `b` are both known, with local keys in place of those ids."""
    known_rows = rows.with_columns(source.find_local_keys(rows[name]) for name in "ab").drop_nulls()
    if known_rows.is_empty():
        example = f", such as {rows['a'][0]} and {rows['b'][0]}" if len(rows) else ""
        raise DataError(f"{option} has no pair of two people who are in the network{example}.")
    if unknown_count := len(rows) - len(known_rows):
        source.context.messages.log_warning(
            f"{option} has {format_count(unknown_count, 'pair')} with an id that is not in the"
            " network. Each counts as a miss."
        )
    return known_rows


def save_split(split: HoldoutSplit, directory: StoragePath) -> None:
    """Write train.csv and test.csv, each with a row for each link."""
    context = split.context
    names = {} if split.is_symmetric else {"a": "follower", "b": "followed"}
    with stage_output(context.input_paths, directory) as staging:
        directory.make_directory()
        for name, edges in (("train.csv", split.get_edges()), ("test.csv", split.test_edges)):
            links = (edges.filter(A < B) if split.is_symmetric else edges).select("a", "b")
            rows = split.decode_ids(split.operators.sort_edges(links)).rename(names)
            result = split.engine.create_result(rows)
            save_file(result, staging, directory / name, "csv", False, context.messages)
    context.messages.log_info(f"Wrote train.csv and test.csv to {directory}")


def _read_ranks(context: QueryContext, table: NamedTable) -> pl.Series:
    """A link's time is the parser's only numeric role, so read the ranks as those of links."""
    names = table.options.columns
    columns = {"a": names["id"], "b": names["suggested"], "time": names["rank"]}
    options = replace(table.options, columns=columns, time_unit="days", time_format=None)
    reader = build_local_reader(context, is_cached=False)
    links = reader.detect_table(NamedTable("friends", table.snapshot, options), ["time"])
    parsed = reader.parse_table(links, list(columns), True, context.messages)
    ranks = reader.engine.collect(parsed.rows.select("time"))["time"]
    if ranks.has_nulls():
        raise DataError(
            f"--candidates has {format_count(ranks.null_count(), 'row')} whose {names['rank']} is"
            " not a number. Give numbers, with the lowest for the best suggestion."
        )
    return ranks
