"""Drop-in replacements for the Hadoop jobs: the reports, with the jobs' arguments and output."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from string import Formatter
from typing import NamedTuple

import narwhals as nw
import polars as pl

from circlenet.engines.base import Engine, Frame, QueryResult
from circlenet.errors import CircleNetError, UsageError
from circlenet.inputs.discovery.sources import SourceResolver
from circlenet.inputs.model.read_options import ReadOptions, TableOptions
from circlenet.inputs.model.table_schemas import TABLE_SCHEMAS
from circlenet.messages import MessageLog
from circlenet.options import PlanName
from circlenet.outputs import formats
from circlenet.outputs.conflicts import find_input_conflict, require_no_conflict
from circlenet.outputs.staging import stage_output
from circlenet.paths import StoragePath
from circlenet.reports.activity import compute_favorites, compute_inactive, compute_top_pages
from circlenet.reports.follows import (
    compute_above_average,
    compute_followers,
    compute_one_way,
    count_followers,
)
from circlenet.reports.pages import compute_hobbies, compute_with_hobby
from circlenet.tables.context import QueryContext
from circlenet.tables.dataset import Dataset
from circlenet.tables.loader import load_table
lazy from circlenet.friends.common_friends import FriendPairsQuery
lazy from circlenet.friends.execution import execute_query
lazy from circlenet.friends.sources.tables import load_table_graph


class JobOutput(NamedTuple):
    """How a job writes one output directory."""

    # None for the Friend job, which is not a report.
    report: Callable[..., Frame] | None
    # A format string over the report's columns.
    line_format: str = ""
    # The columns by which the lines are sorted as text, as Hadoop sorts its keys. They need not
    # be in `line_format`.
    text_sort_columns: tuple[str, ...] = ()
    file_name: str = "part-r-00000"


def _compute_followers_by_id(context: QueryContext) -> Frame:
    table = load_table(context, "follows")
    return table.id_encoder.decode(count_followers(table, count_rows=True).sort("id"), "id")


def _compute_one_way_edges(context: QueryContext) -> Frame:
    """The one-way follows, each with the key that TaskHSimple's first job groups it by."""
    edges = compute_one_way(context, edges=True)
    a, b = (nw.col(column).cast(nw.String) for column in ("follower", "followed"))
    pair = nw.when(a < b).then(nw.concat_str(a, b, separator=","))
    return edges.with_columns(pair=pair.otherwise(nw.concat_str(b, a, separator=",")))


_TASK_A_OUTPUT = JobOutput(compute_hobbies, "{hobby}\t{pages}", ("hobby",))
_TASK_B_OUTPUT = JobOutput(compute_top_pages, "{id},{nickname},{job_title},{visits}")
_TASK_F_OUTPUT = JobOutput(
    partial(compute_above_average, count_rows=True), "{id},{nickname},{followers}"
)
_TASK_H_OUTPUT = JobOutput(compute_one_way, "{id},{nickname}", ("id",))

# By job name, its parameters and its final output.
JOBS = {
    "TaskA": ("PAGES OUT", _TASK_A_OUTPUT),
    "TaskAOptimized": ("PAGES OUT", _TASK_A_OUTPUT),
    "TaskBSimple": ("ACTIVITY PAGES TMP_COUNT TMP_JOIN OUT", _TASK_B_OUTPUT),
    "TaskBOptimized": ("ACTIVITY PAGES TMP_COUNT OUT", _TASK_B_OUTPUT),
    "TaskCSimple": (
        "PAGES OUT HOBBY",
        JobOutput(compute_with_hobby, "{nickname}\t{job_title}", ("nickname", "job_title")),
    ),
    "TaskDSimple": (
        "PAGES FOLLOWS OUT",
        JobOutput(
            partial(compute_followers, count_rows=True), "{id},{nickname}\t{followers}", ("id",)
        ),
    ),
    "TaskDOptimized": (
        "PAGES FOLLOWS TMP OUT",
        JobOutput(
            _compute_followers_by_id, "{id},{nickname},{followers}", file_name="part-m-00000"
        ),
    ),
    "TaskESimple": (
        "PAGES ACTIVITY OUT",
        JobOutput(compute_favorites, "{id}\t{actions},{distinct_pages}"),
    ),
    "TaskFSimple": ("PAGES FOLLOWS TMP TMP OUT", _TASK_F_OUTPUT),
    "TaskFOptimized": ("PAGES FOLLOWS TMP OUT", _TASK_F_OUTPUT),
    "TaskGSimple": (
        "PAGES ACTIVITY TMP TMP OUT",
        JobOutput(compute_inactive, "{id},{nickname}", ("id",)),
    ),
    "TaskGOptimized": (
        "PAGES ACTIVITY TMP OUT",
        JobOutput(compute_inactive, "{id},{nickname}", file_name="part-m-00000"),
    ),
    "TaskHSimple": ("PAGES FOLLOWS TMP_EDGES OUT", _TASK_H_OUTPUT),
    "TaskHOptimized": ("PAGES FOLLOWS OUT", _TASK_H_OUTPUT),
    "Friend": ("LISTS OUT", JobOutput(None, file_name="part-00000")),
}
# By parameter. The directory of a parameter named only TMP is not created.
_INTERMEDIATE_OUTPUTS = {
    "TMP_COUNT": JobOutput(partial(compute_top_pages, n=None), "{id}\t{visits}", ("id",)),
    "TMP_JOIN": JobOutput(
        partial(compute_top_pages, n=None), "{visits},{id},{nickname},{job_title}", ("id",)
    ),
    "TMP_EDGES": JobOutput(_compute_one_way_edges, "{follower}\tF", ("pair",)),
}
# By parameter, the table that it supplies.
INPUT_TABLES = {"PAGES": "pages", "FOLLOWS": "follows", "ACTIVITY": "activity", "LISTS": "friends"}


def resolve_job_name(name: str, arguments: Sequence[str]) -> str:
    """Validate `name` and the count of `arguments`, and return the name without its package."""
    job_name = name.rpartition(".")[2]
    if job_name not in JOBS:
        raise UsageError(f"There is no job {name}. Choose from: {', '.join(JOBS)}.")
    parameters, _ = JOBS[job_name]
    if len(arguments) != len(parameters.split()):
        raise UsageError(f"Usage: circlenet job {job_name} {parameters}")
    return job_name


def run_job(
    job_name: str,
    arguments: Sequence[str],
    engine: Engine,
    messages: MessageLog,
    show_plan: Callable[[str], object] | None = None,
) -> None:
    parameters, final_output = JOBS[job_name]
    # Not a dict, since a job may have TMP twice.
    bound_arguments = list(zip(parameters.split(), arguments, strict=True))
    directories = [
        (parameter, engine.resolve_path(path))
        for parameter, path in bound_arguments
        if parameter.startswith(("TMP", "OUT"))
    ]
    _require_new_directories([directory for _, directory in directories])
    input_paths = {
        INPUT_TABLES[parameter]: path
        for parameter, path in bound_arguments
        if parameter in INPUT_TABLES
    }
    sources = SourceResolver(None, input_paths, engine.resolve_path)
    outputs = _INTERMEDIATE_OUTPUTS | {"OUT": final_output}
    for parameter, directory in directories:
        if parameter in outputs:
            require_no_conflict(directory, find_input_conflict(directory, sources))

    plan: PlanName = "simple" if job_name.endswith(("Simple", "TaskA")) else "optimized"
    dataset = open_job_dataset(sources, engine, messages, plan)
    hobby = dict(bound_arguments).get("HOBBY")
    report_options = {} if hobby is None else {"hobby": hobby}
    _, output_directory = directories[-1]
    with (
        closing(dataset),
        dataset.open_query(None) as context,
        stage_output(context.input_paths, output_directory) as staging,
    ):
        for parameter, directory in directories:
            if output := outputs.get(parameter):
                lines = _compute_lines(context, output, report_options)
                if show_plan and parameter == "OUT":
                    show_plan(context.format_plan(lines))
                staged_directory = staging.create_directory(directory, record=False)
                _write_lines(lines, staged_directory, output.file_name)


def open_job_dataset(
    sources: SourceResolver, engine: Engine, messages: MessageLog, plan: PlanName
) -> Dataset:
    """A dataset that reads `sources` as the original jobs do."""
    read_options = dict.fromkeys(TABLE_SCHEMAS, ReadOptions(hadoop=True, skip_bad_rows=True))
    read_options["friends"] = ReadOptions(layout="lists", id_case="exact")
    return Dataset(sources, TableOptions(read_options), engine, messages, plan, once=True)


def _require_new_directories(directories: Sequence[StoragePath]) -> None:
    for directory in directories:
        if directory.exists():
            raise CircleNetError(
                f"The output directory {directory} already exists. Remove it first."
            )
    if len({directory.uri for directory in directories}) < len(directories):
        raise UsageError("Each output directory needs a distinct path.")


def _write_lines(lines: QueryResult, directory: StoragePath, file_name: str) -> None:
    directory.make_directory()
    with (directory / file_name).create() as stream:
        formats.write_blocks(lines.iterate_blocks(), stream, "lines", True, lambda count: None)
    (directory / "_SUCCESS").create().close()


def _compute_lines(
    context: QueryContext, output: JobOutput, options: Mapping[str, str]
) -> QueryResult:
    if not output.report:
        return _compute_friend_lines(context)
    segments = [(text, column) for text, column, _, _ in Formatter().parse(output.line_format)]
    columns = [*(column for _, column in segments if column), *output.text_sort_columns]
    rows = output.report(context, **options).select(
        nw.col(column).cast(nw.String).fill_null("") for column in dict.fromkeys(columns)
    )
    if output.text_sort_columns:
        rows = rows.sort(output.text_sort_columns)
    expressions = []
    for text, column in segments:
        expressions += [nw.lit(text), nw.col(column) if column else nw.lit("")]
    return context.engine.create_result(rows.select(line=nw.concat_str(expressions)))


def _compute_friend_lines(context: QueryContext) -> QueryResult:
    """The Friend job's lines. They are sorted again, as Hadoop's text order is not id order."""
    engine = context.engine
    graph = load_table_graph(context, "either")
    pairs = nw.from_native(execute_query(graph, FriendPairsQuery()).collect()).lazy()
    lines = engine.map_rows(
        _format_friend_lines, pairs, pl.Schema({"key": pl.String, "line": pl.String})
    )
    return engine.create_result(graph.operators.persist_frame(lines).sort("key").select("line"))


def _format_friend_lines(pairs: pl.DataFrame) -> pl.DataFrame:
    a, b = pl.col.a.cast(pl.String), pl.col.b.cast(pl.String)
    key = pl.when(a < b).then(a + " " + b).otherwise(b + " " + a)
    common = pl.col.common.cast(pl.List(pl.String)).list.sort().list.join(" ")
    return pairs.select(key=key, line=key + "\t" + common)
