"""Every command at three sizes. Most have no peer, so the rows show how their time grows."""

import subprocess
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from datasets import CIRCLENET, ensure_dataset, warm_page_cache
from harness import run_series, wrap_command

# As fractions of --scale: 1,000, 20,000 and 200,000 pages by default.
_SIZES = (0.005, 0.1, 1)
# `trace` refuses more than 2 million rows.
_TRACE_SIZES = (0.001, 0.01, 0.1)
# DATA is a generated network, OUT an empty directory, and KEY has the results of `_PREREQUISITES`.
_PREREQUISITES = [
    "report DATA --no-html -o KEY",
    "index DATA -o KEY/friends.arrow",
    "suggest DATA -o KEY/suggestions.csv",
]
_COMMAND_LINES = [
    "report DATA -o OUT",
    "report DATA --no-html -o OUT",
    "init DATA -o OUT/circlenet.toml",
    "check DATA",
    "convert DATA -o OUT/tables",
    "generate OUT/network --scale SCALE",
    "hobbies DATA",
    "top-pages DATA",
    "with-hobby DATA --hobby Chess",
    "followers DATA",
    "favorites DATA",
    "above-average DATA",
    "inactive DATA",
    "one-way DATA",
    "people DATA",
    "trend DATA",
    "retention DATA",
    "one-way DATA --edges -o OUT/rows.csv",
    "one-way DATA --edges -o OUT/rows.json",
    "one-way DATA --edges -o OUT/rows.jsonl",
    "one-way DATA --edges -o OUT/rows.parquet",
    "one-way DATA --edges -o OUT/rows.txt --format table",
    "one-way DATA --edges -o OUT/app.db --table rows",
    "common-friends DATA",
    "common-friends DATA --scores --counts-only",
    "common-friends DATA --top 10 --names",
    "common-friends DATA --all-pairs --top 10",
    "common-friends KEY/friends.arrow --pair 1 2",
    "suggest DATA",
    "suggest DATA --why 3 --names",
    "suggest DATA --fill popular --same region",
    "suggest DATA --for 5",
    "suggest DATA --score adamic-adar",
    "suggest DATA --score learned",
    "suggest KEY/friends.arrow",
    "person DATA 5",
    "evaluate DATA",
    "evaluate DATA --score common --candidates KEY/suggestions.csv",
    "index DATA -o OUT/friends.arrow",
    "compare DATA top-pages",
    "job TaskBOptimized DATA/ActivityLog.csv DATA/CircleNetPage.csv OUT/temporary OUT/b",
    "trace TaskBOptimized DATA",
    "grade TaskB DATA KEY/top-pages.csv",
    "grade TaskD DATA KEY/followers.csv",
    "grade TaskH DATA KEY/one-way.csv",
]


def benchmark_all_commands(options):
    """Each command, or those of --only, on 1,000, 20,000 and 200,000 pages."""
    with TemporaryDirectory() as key_directory:
        prepare_size = cache(partial(_prepare_size, options, key_directory))
        for line in _COMMAND_LINES:
            name = line.split()[0]
            if options.only and name not in options.only:
                continue
            implementations = {
                str(size): wrap_command(partial(_build_command, line, prepare_size(size)))
                for size in (_TRACE_SIZES if name == "trace" else _SIZES)
            }
            run_series(f"`{line}`", implementations, options.runs)


def _prepare_size(options, key_directory, size):
    """Return the value of each placeholder except OUT."""
    scale = size * options.scale
    dataset = ensure_dataset(options, scale)
    warm_page_cache(dataset)
    values = {"DATA": dataset, "KEY": Path(key_directory, dataset.name), "SCALE": scale}
    for line in _PREREQUISITES:
        subprocess.run(_build_command(line, values, ""), check=True)
    return values


def _build_command(line, values, output_directory):
    placeholders = values | {"OUT": output_directory}
    if "OUT" not in line and "-o" not in line.split():
        line += " -o OUT/rows.csv"
    arguments = []
    for token in line.split():
        name, slash, rest = token.partition("/")
        arguments.append(f"{placeholders.get(name, name)}{slash}{rest}")
    return [*CIRCLENET, *arguments, "-q"]


SUITES = {"all-commands": benchmark_all_commands}
