"""The classes that can be traced, and their traces as tables."""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import polars as pl

from circlenet.engines.local.engine import LocalEngine
from circlenet.errors import UsageError, require_at_least, require_path, translate_memory_errors
from circlenet.inputs.discovery.sources import UNNAMED_TABLE, SourceResolver
from circlenet.messages import MessageLog, format_count
from circlenet.tables.dataset import Dataset
from circlenet.tasks.hadoop_jobs import INPUT_TABLES, JOBS, open_job_dataset
from circlenet.tasks.tracing import friend, task_b, task_h
from circlenet.tasks.tracing.driver import Driver, File, JobTrace
from circlenet.tasks.tracing.input_files import read_inputs


class TracedClass(NamedTuple):
    task: str
    # Takes a `Driver`, then the files of each input in the order of the class's arguments.
    run: Callable[..., list[File]]
    join_strategy: str


CLASSES = {
    "Friend": TracedClass("Friend", friend.run_friend, "no join"),
    "TaskBSimple": TracedClass("TaskB", task_b.run_simple, "a reduce-side join with the pages"),
    "TaskBOptimized": TracedClass("TaskB", task_b.run_optimized, "a join with cached pages"),
    "TaskHSimple": TracedClass(
        "TaskH", task_h.run_simple, "cached regions, then a reduce-side join with the pages"
    ),
    "TaskHOptimized": TracedClass(
        "TaskH", task_h.run_optimized, "cached regions, then a join with cached pages"
    ),
}
# By counter, the stage whose records it counts.
_COUNTER_STAGES = {
    "map_input": "split",
    "map_output": "map",
    "combine_output": "combine",
    "reduce_groups": "group",
    "reduce_input": "partition",
    "reduce_output": "reduce",
}
_COUNTER_SCHEMA = {"class": pl.String} | dict.fromkeys(("job", *_COUNTER_STAGES), pl.Int64)
_RECORD_SCHEMA = {
    "class": pl.String,
    "job": pl.Int64,
    "stage": pl.String,
    "mapper": pl.Int64,
    "reducer": pl.Int64,
    "key": pl.String,
    "value": pl.String,
}
_MAX_LISTED_VALUES = 10


def trace(
    classes: str | Sequence[str],
    *inputs: str | os.PathLike[str],
    mappers: int = 1,
    reducers: int = 1,
    records: int = 0,
    notices: MessageLog | None = None,
) -> pl.DataFrame:
    """Run Hadoop classes as mappers and reducers, and give each job's counters.

    The columns are job, map_input, map_output, combine_output, reduce_groups, reduce_input and
    reduce_output. With several classes, the column class comes first.

    Args:
        classes: "Friend", "TaskBSimple", "TaskBOptimized", "TaskHSimple" or "TaskHOptimized";
            "TaskB" or "TaskH" for both classes of a task; or a list of these.
        inputs: The class's input paths, in the order of its arguments; or one directory of tables.
        mappers: How many mappers read each file.
        reducers: How many reducers each job has.
        records: Give this many records of each stage instead: job, stage, mapper, reducer, key
            and value.
        notices: Where notices go. By default, to the `circlenet` logger.
    """
    names = resolve_classes(classes)
    messages = notices or MessageLog()
    with translate_memory_errors(), closing(open_inputs(names, inputs, messages)) as dataset:
        return trace_classes(dataset, names, mappers, reducers, records)


def match_classes(name: object) -> list[str]:
    """The class `name` or the classes of the task `name`, in any case and with any package."""
    short_name = str(name).rpartition(".")[2].lower()
    return [
        class_name
        for class_name, traced_class in CLASSES.items()
        if short_name in (class_name.lower(), traced_class.task.lower())
    ]


def resolve_classes(classes: object) -> list[str]:
    names = classes if isinstance(classes, list | tuple) and classes else [classes]
    for name in names:
        if not match_classes(name):
            raise UsageError(
                f"{name} cannot be traced. Choose from: {', '.join(CLASSES)}, or TaskB or TaskH for"
                " both classes of a task. `circlenet job` runs the other classes."
            )
    return list(dict.fromkeys(match for name in names for match in match_classes(name)))


def open_inputs(names: Sequence[str], inputs: Sequence[object], messages: MessageLog) -> Dataset:
    """The dataset of `inputs`: a path for each input of the classes `names`, or one directory."""
    paths = [require_path("INPUT", path) for path in inputs]
    tables = _list_input_tables(names)
    engine = LocalEngine()
    sources = None
    if len(paths) == 1 and engine.resolve_path(paths[0]).is_directory():
        sources = SourceResolver(paths[0], {}, engine.resolve_path)
    # A directory of part files is one input, and not a directory of tables.
    if sources is None or UNNAMED_TABLE in sources.take_snapshots():
        if len(paths) != len(tables):
            parameters = {table: parameter for parameter, table in INPUT_TABLES.items()}
            raise UsageError(
                f"The inputs of {' and '.join(names)} are"
                f" {' '.join(parameters[table] for table in tables)}. Give those paths and no"
                " output, or one existing directory that holds those tables."
            )
        sources = SourceResolver(None, dict(zip(tables, paths, strict=True)), engine.resolve_path)
    return open_job_dataset(sources, engine, messages, "optimized")


def trace_classes(
    dataset: Dataset, names: Sequence[str], mappers: int, reducers: int, records: int
) -> pl.DataFrame:
    require_at_least("--mappers", mappers, 1)
    require_at_least("--reducers", reducers, 1)
    require_at_least("--records", records, 0)
    with dataset.open_query(None) as context:
        inputs = read_inputs(context, _list_input_tables(names))
    traces = {}
    for name in names:
        driver = Driver(int(mappers), int(reducers), int(records))
        CLASSES[name].run(driver, *(inputs[table] for table in _list_input_tables([name])))
        traces[name] = driver.traces
    _log_comparisons(traces, dataset.messages)
    list_rows = _list_record_rows if records else _list_counter_rows
    rows = [
        (name, job_number, *row)
        for name, job_traces in traces.items()
        for job_number, job_trace in enumerate(job_traces, 1)
        for row in list_rows(job_trace)
    ]
    frame = pl.DataFrame(rows, _RECORD_SCHEMA if records else _COUNTER_SCHEMA, orient="row")
    return frame if len(names) > 1 else frame.drop("class")


def _list_input_tables(names: Sequence[str]) -> list[str]:
    """The distinct input tables of the classes `names`, in the order of their arguments."""
    parameters = (parameter for name in names for parameter in JOBS[name][0].split())
    return list(dict.fromkeys(filter(None, map(INPUT_TABLES.get, parameters))))


def _list_counter_rows(job_trace: JobTrace) -> list[Sequence[Any]]:
    return [[job_trace.counts[stage] for stage in _COUNTER_STAGES.values()]]


def _list_record_rows(job_trace: JobTrace) -> list[Sequence[Any]]:
    """The tab between an earlier job's key and value is escaped, so that a terminal shows it."""
    return [
        (stage, mapper_index, reducer_index, key, _format_value(value).replace("\t", r"\t"))
        for stage, sample in job_trace.samples.items()
        for mapper_index, reducer_index, key, value in sample
    ]


def _format_value(value: object) -> str:
    if not isinstance(value, list):
        return str(value)
    items = list(map(str, value[:_MAX_LISTED_VALUES]))
    if len(value) > _MAX_LISTED_VALUES:
        items.append(f"and {len(value) - _MAX_LISTED_VALUES:,} more")
    return f"[{', '.join(items)}]"


def _log_comparisons(traces: dict[str, list[JobTrace]], messages: MessageLog) -> None:
    """Compare the two classes of each task, if both were traced."""
    shuffled_counts = {
        name: sum(job_trace.counts["partition"] for job_trace in job_traces)
        for name, job_traces in traces.items()
    }
    for task in dict.fromkeys(CLASSES[name].task for name in traces):
        simple, optimized = f"{task}Simple", f"{task}Optimized"
        if simple not in traces or optimized not in traces:
            continue
        for name in (simple, optimized):
            messages.log_info(
                f"{name}: {format_count(len(traces[name]), 'job')};"
                f" {format_count(shuffled_counts[name], 'record')} shuffled;"
                f" {CLASSES[name].join_strategy}."
            )
        if shuffled_counts[simple]:
            change = shuffled_counts[optimized] / shuffled_counts[simple] - 1
            messages.log_info(
                f"{optimized} shuffles {abs(change):.0%} {'more' if change > 0 else 'fewer'}"
                f" records than {simple}."
            )
