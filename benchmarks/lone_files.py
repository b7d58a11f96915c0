"""`followers` on a single file of follows, at ordinary sizes and in each input format."""

import subprocess
import sys
from functools import partial
from pathlib import Path

from commands import PEERS_DIRECTORY
from datasets import CIRCLENET, ensure_dataset, get_staging_path
from follow_files import WRITERS
from harness import SUBJECT, run_benchmark, wrap_command
from peers.followers import DUCKDB_SUFFIXES

_ROWS_AT_SCALE_1 = 20_000_000
# The row count and the suffix of each file.
_USUAL_FILES = [
    (100_000, "csv"),
    (1_000_000, "csv"),
    (5_000_000, "csv"),
    (5_000_000, "csv.gz"),
    (5_000_000, "parquet"),
    (5_000_000, "jsonl"),
]
_ROW_COUNTS = (100_000, 1_000_000, 5_000_000)
# A sheet has at most 2^20 rows, and XML takes 40 bytes for each.
_SMALL_ROW_COUNTS = (10_000, 100_000, 1_000_000)
_SMALL_SUFFIXES = ("xlsx", "ods", "graphml", "gexf", "gml", "django.json")


def benchmark_lone_files(options):
    """`followers` on one file of 100,000 to 5 million rows, in four formats."""
    for row_count, suffix in _USUAL_FILES:
        _benchmark_file(options, row_count, suffix)


def benchmark_input_formats(options):
    """`followers` on each input format, or those of --only, at three sizes."""
    for suffix in options.only or WRITERS:
        for row_count in _SMALL_ROW_COUNTS if suffix in _SMALL_SUFFIXES else _ROW_COUNTS:
            _benchmark_file(options, row_count, suffix)


def _benchmark_file(options, row_count, suffix):
    path = _ensure_file(options, row_count, suffix)
    implementations = {SUBJECT: wrap_command(partial(_build_command, path))}
    peer_names = {"polars", "duckdb"} if suffix in DUCKDB_SUFFIXES else {"polars"}
    for peer_name in peer_names.difference(options.without):
        implementations[peer_name] = wrap_command(partial(_build_peer_command, peer_name, path))
    run_benchmark(f"`followers`, {row_count:,} rows as {suffix}", implementations, options.runs)


def _build_command(path, output_directory):
    options = ["--encoding=utf-16"] if "utf-16" in path.name else []
    return [*CIRCLENET, "followers", path, *options, "-qo", output_directory / "rows.csv"]


def _build_peer_command(peer_name, path, output_directory):
    script = PEERS_DIRECTORY / "followers.py"
    return [sys.executable, script, peer_name, path, output_directory / "rows.csv"]


def _ensure_file(options, row_count, suffix):
    dataset = ensure_dataset(options, row_count / _ROWS_AT_SCALE_1)
    directory = dataset.with_name(f"{dataset.name}-follows-{suffix}")
    file_name = f"follows.{suffix}"
    if not directory.exists():
        staging_directory = get_staging_path(directory)
        staging_directory.mkdir(exist_ok=True)
        # In a subprocess, because later children would inherit this process's peak memory.
        script = Path(__file__).with_name("follow_files.py")
        subprocess.run([sys.executable, script, dataset, staging_directory / file_name], check=True)
        staging_directory.rename(directory)
    return directory / file_name


SUITES = {"lone-files": benchmark_lone_files, "all-formats": benchmark_input_formats}
