"""Reading the inputs of a trace into memory, up to a limit."""

import polars as pl

from circlenet.errors import DataError, MissingInputError
from circlenet.inputs.discovery.small_files import ConcatenatedFiles
from circlenet.inputs.parsing import streams
from circlenet.messages import format_count
from circlenet.tables.context import QueryContext
from circlenet.tables.detected_table import DetectedTable
from circlenet.tables.loader import load_table, load_unencoded_table
from circlenet.tasks.tracing.driver import File
from circlenet.tasks.tracing.friend import FriendList, Friends

MAX_ROWS = 2_000_000


def read_inputs(context: QueryContext, table_names: list[str]) -> dict[str, list[File]]:
    """The files of each table. Bad rows get the same warnings and errors as under `job`."""
    for name in table_names:
        if name not in context.tables:
            raise MissingInputError(
                f"DATA has no {name} table. Give the class's input files in place of DATA."
            )
    inputs: dict[str, list[File]] = {}
    for name in table_names:
        row_count = sum(len(file) for files in inputs.values() for file in files)
        table = context.require_table(name)
        if name == "friends":
            inputs[name] = [_read_friend_lists(context, table)]
        else:
            inputs[name] = _read_text_files(table, row_count)
    for name, roles in (("activity", ["page"]), ("follows", [])):
        if name in table_names:
            load_table(context, name, roles)
    return inputs


def _read_text_files(table: DetectedTable, row_count: int) -> list[File]:
    """The lines of each file of `table`. `row_count` rows of other tables are already read."""
    files: list[File] = []
    for part in table.nonempty_parts:
        if not (part.path and part.schema.dialect.hadoop):
            raise DataError(
                f"{part.name} is not comma-separated text, which the mappers read. Give a file in"
                " the layout that `circlenet generate` writes."
            )
        for path in part.path.files if isinstance(part.path, ConcatenatedFiles) else [part.path]:
            lines: list[str] = []
            with path.open() as stream:
                for block in streams.read_blocks(stream, str(path), part.schema):
                    # `load_table` reports invalid UTF-8, with its line number.
                    text = block.decode(errors="replace").replace("\r\n", "\n")
                    lines += text.removesuffix("\n").split("\n")
                    _require_within_limit(row_count + len(lines))
            row_count += len(lines)
            files.append(lines)
    return files


def _read_friend_lists(context: QueryContext, table: DetectedTable) -> File:
    """A list for each person. As under `job`, two are friends if either lists the other."""
    # Parsing holds the whole table in memory, so the lines are counted first.
    line_count = 0
    for part in table.parts:
        for block in part.read_blocks(("a", "b")):
            line_count += block.count(b"\n") if isinstance(block, bytes) else len(block)
            _require_within_limit(line_count)
    table.require_roles(("a", "b"))
    parsed = load_unencoded_table(context, table, ("a", "b"))
    _require_within_limit(parsed.stats.row_count, "friends in their lists")
    links = context.engine.collect(parsed.rows.select("a", "b")).cast(pl.String)
    reverse_links = links.select(a="b", b="a").unique(maintain_order=True)
    missing_links = reverse_links.join(links, on=["a", "b"], how="anti", maintain_order="left")
    if len(missing_links):
        context.messages.log_info(
            f"Added the reverse of {format_count(len(missing_links), 'one-sided link')}, since the"
            " reducer needs the lists of both friends."
        )
    lists = (
        pl.concat([links, missing_links])
        .group_by("a", maintain_order=True)
        .agg(pl.col.b.filter(pl.col.a != pl.col.b))
    )
    return [FriendList(person, Friends(friends)) for person, friends in lists.iter_rows()]


def _require_within_limit(count: int, unit: str = "rows") -> None:
    if count > MAX_ROWS:
        raise DataError(
            f"The inputs have more than {MAX_ROWS:,} {unit}, which is the limit of trace. Run the"
            " class with `circlenet job`, or trace a smaller input."
        )
