"""Benchmarks against hand-written peers: python benchmarks/run.py [SUITE...]

Each row gives medians and peak memory, and CircleNet's speed as a multiple of the fastest peer's.
If the results differ, the run exits with status 1. Keep the machine otherwise idle.
"""

import argparse
import subprocess
from pathlib import Path

import all_commands
import at_scale
import commands
import edge_cases
import hubs
import in_process
import lone_files
import lookups
import sources
from commands import run_report_benchmark
from datasets import CIRCLENET, VARIANTS, ensure_dataset


def benchmark_manual(options):
    """The table of docs/performance.md. The rows that take half a minute are run once."""
    single_run = argparse.Namespace(**vars(options) | {"runs": 1})
    run_report_benchmark(options)
    commands.benchmark_html_report(options)
    for shape in ("celebrity", "uniform"):
        run_report_benchmark(single_run, shape=shape)
    for variant in ("sparse", "text", "quoted", "parquet"):
        run_report_benchmark(single_run, variant=variant)
    run_report_benchmark(options, scale=commands.SMALL_SCALE)
    for name in ("top-pages", "inactive", "retention"):
        run_report_benchmark(options, name)
    run_report_benchmark(single_run, "followers")
    lone_files.benchmark_lone_files(options)
    follows_path = ensure_dataset(options) / "Follows.csv"
    for query in ("suggest", "counts"):
        commands.run_friend_benchmark(single_run, f"scale {options.scale:g}", query, follows_path)


SUBPROCESS_SUITES = (
    commands.SUITES
    | all_commands.SUITES
    | lone_files.SUITES
    | sources.SUITES
    | edge_cases.SUITES
    | hubs.SUITES
)
SUITES = (
    SUBPROCESS_SUITES
    | in_process.SUITES
    | lookups.SUITES
    | at_scale.SUITES
    | {"manual": benchmark_manual}
)


def parse_options():
    suite_help = "\n".join(f"  {name:13}{suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=f"{__doc__}\nsuites:\n{suite_help}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", default=["report", "friends"])
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--seed", type=int, default=7)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--shapes", nargs="+", default=["social", "celebrity", "uniform"])
    parser.add_argument(
        "--variants", nargs="+", choices=VARIANTS, default=["csv"], help="for `report` and `single`"
    )
    parser.add_argument(
        "--only",
        nargs="+",
        metavar="NAME",
        help="commands for `all-commands`, or suffixes for `all-formats`",
    )
    parser.add_argument("--without", nargs="+", default=[], metavar="PEER", help="peers to skip")
    parser.add_argument(
        "--graph", type=Path, action="append", default=[], help="a real edge list to use too"
    )
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(__file__).parent / "data",
        help="the cache directory for generated datasets",
    )
    options = parser.parse_args()
    if unknown_suites := set(options.suites) - SUITES.keys():
        parser.error(f"no such suite: {min(unknown_suites)}")
    return options


def main():
    options = parse_options()
    options.data.mkdir(parents=True, exist_ok=True)
    subprocess.run([*CIRCLENET, "compile", "-q"], check=True)
    print("| Work | CircleNet | Peers | Speed |\n|---|---|---|---|")
    # Subprocess suites run first, because a child inherits this process's peak memory.
    for name in sorted(options.suites, key=lambda name: name not in SUBPROCESS_SUITES):
        SUITES[name](options)


if __name__ == "__main__":
    main()
