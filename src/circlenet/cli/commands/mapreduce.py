"""The commands for users who teach MapReduce, or who migrate from it."""

import os
import sys
import time
from contextlib import closing
from typing import Any

import click

from circlenet.cli import options
from circlenet.cli.app import register_command
from circlenet.cli.console import (
    ConsoleMessageLog,
    print_message,
    print_result,
    suppress_write_errors,
)
from circlenet.cli.decorators import pass_writing_network
from circlenet.cli.project import read_settings
from circlenet.options import PROJECT_FILE_NAME, EngineName, Format
lazy from circlenet.api.network import Network
lazy from circlenet.engines.factory import start_engine
lazy from circlenet.inputs.discovery.sources import locate_path
lazy from circlenet.tasks.grading.grader import resolve_task
lazy from circlenet.tasks.grading.submissions import require_outside_submissions
lazy from circlenet.tasks.hadoop_jobs import resolve_job_name, run_job
lazy from circlenet.tasks.tracing.classes import (
    match_classes,
    open_inputs,
    resolve_classes,
    trace_classes,
)

HEADING = "MapReduce"


@register_command(HEADING, "compare data/ top-pages one-way")
@pass_writing_network
@click.argument(
    "reports",
    nargs=-1,
    metavar="[REPORT]...",
    help="Such as top-pages or TaskB. By default, all eight.",
)
def compare(network: Network[None], reports: tuple[str, ...]) -> None:
    """Run CircleNet's own two plans, and show what each costs."""
    network.emit_frame(network.compare(*reports), reports)


@register_command(HEADING, "job circlenet.taskA.TaskA data/CircleNetPage.csv out/a")
@click.argument("name", metavar="CLASS", help="Such as TaskBSimple or Friend.")
@click.argument("arguments", nargs=-1, metavar="ARG...", help="The job's own arguments.")
@options.engine_options
@options.explain
@options.quiet
def job(
    name: str,
    arguments: tuple[str, ...],
    engine: EngineName,
    master: str | None,
    conf: dict[str, str],
    explain: bool,
    quiet: bool,
) -> None:
    """A stand-in for: hadoop jar JAR CLASS ARG..."""
    job_name = resolve_job_name(name, arguments)
    start_time = time.perf_counter()
    with ConsoleMessageLog(quiet) as messages:
        started_engine = start_engine(
            engine, messages, None, master, conf, default_file_system=True
        )
        run_job(job_name, arguments, started_engine, messages, print_message if explain else None)
    with suppress_write_errors():
        print(f"{job_name} took {time.perf_counter() - start_time:.2f} s")


@register_command(HEADING, "trace TaskB data/ --mappers 4")
@click.argument(
    "name",
    metavar="CLASS...",
    help="Friend, TaskBSimple, TaskBOptimized, TaskHSimple or TaskHOptimized; TaskB or TaskH for"
    " both classes of a task.",
)
@click.argument(
    "arguments",
    nargs=-1,
    metavar="INPUT...",
    help="The class's input arguments, as for job; or one directory of tables.",
)
@click.option("--mappers", default=1, help="How many mappers read each file.")
@click.option("--reducers", default=1, help="How many reducers each job has.")
@click.option("--records", default=0, help="Show this many records of each stage instead.")
@click.option("-o", "--output", metavar="PATH", help="The file to write.")
@click.option(
    "--format",
    type=options.build_choice(Format),
    metavar="NAME",
    help="table, csv, tsv, json, jsonl or parquet; by default from the file's name.",
)
@options.raw
@options.quiet
def trace(
    name: str,
    arguments: tuple[str, ...],
    mappers: int,
    reducers: int,
    records: int,
    output: str | None,
    format: Format | None,
    raw: bool,
    quiet: bool,
) -> None:
    """Run a Hadoop class as mappers and reducers, and show its counters or its records."""
    classes, inputs = [name], list(arguments)
    has_project = os.path.lexists(PROJECT_FILE_NAME)
    if has_project and all(match_classes(text) and not os.path.exists(text) for text in inputs):
        # The classes read their files as Hadoop does, so no other setting applies.
        data = read_settings(PROJECT_FILE_NAME, "trace").get("data")
        inputs += [locate_path(data)] if isinstance(data, str) else []
    while len(inputs) > 1 and match_classes(inputs[0]) and not os.path.exists(inputs[0]):
        classes.append(inputs.pop(0))
    names = resolve_classes(classes)
    # The preview on a terminal would end before the last stages.
    stdout_format = format or ("table" if sys.stdout and sys.stdout.isatty() else None)
    with (
        ConsoleMessageLog(quiet) as messages,
        closing(open_inputs(names, inputs, messages)) as dataset,
    ):
        network = Network(
            dataset, lambda result, _: print_result(result, stdout_format, raw, messages)
        )
        if output not in (None, "-"):
            network = network.to(output, format, raw)
        network.emit_frame(trace_classes(dataset, names, mappers, reducers, records))


@register_command(HEADING, "grade TaskA data/ out/a")
@click.argument("task", help="TaskA to TaskH, or Friend.")
@pass_writing_network
@click.argument(
    "submissions",
    nargs=-1,
    metavar="SUBMISSION...",
    help="A file, or a directory of part files.",
)
@click.option("--hobby", help="For TaskC; by default each submission may pick its own.")
@click.option(
    "--count-rows/--no-count-rows",
    default=None,
    help="For TaskD and TaskF: whether repeats and self-follows count; by default either passes.",
)
@options.days
@click.option("--as-of", metavar="TIME", help="For TaskG: now; by default the latest in the log.")
@options.links
@options.build_flag("--all-pairs", "For Friend: every two people with a common friend.")
def grade(
    network: Network[None], task: str, submissions: tuple[str, ...], **arguments: Any
) -> None:
    """Check other people's outputs for a task, in any layout."""
    if output := click.get_current_context().params["output"]:
        require_outside_submissions(output, submissions)
    network.emit_frame(network.grade(task, *submissions, **arguments), [resolve_task(task)])
