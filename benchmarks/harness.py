"""Timing several implementations in turn, and failing if their results differ."""

import filecmp
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

# The name of the implementation under test. It comes first, and the others are its peers.
SUBJECT = "circlenet"


def wrap_command(build_command):
    """An implementation that runs `build_command(output_directory)` and returns its peak bytes."""

    def run_process(output_directory):
        child = subprocess.Popen([str(argument) for argument in build_command(output_directory)])
        _, wait_status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(wait_status)
        if child.returncode:
            sys.exit(f"Failed: {child.args}")
        return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    return run_process


def run_benchmark(label, implementations, run_count, compare_outputs=None):
    """Print a table row of median times.

    An implementation writes files into the directory that it is passed, and may return its peak
    memory in bytes. `compare_outputs` takes two such directories; the default compares bytes.
    """
    compare_outputs = compare_outputs or has_same_bytes
    with TemporaryDirectory() as temporary_directory:
        measurements = _run_interleaved(implementations, run_count, Path(temporary_directory))
        subject_directory = Path(temporary_directory, SUBJECT)
        for name in implementations.keys() - {SUBJECT}:
            if not compare_outputs(subject_directory, Path(temporary_directory, name)):
                sys.exit(f"{label}: {name} and {SUBJECT} give different results.")
    medians = {name: seconds for name, (seconds, _) in measurements.items()}
    print_row(label, medians, {name: _format_measurement(*measurements[name]) for name in medians})


def run_series(label, implementations, run_count):
    """Print a table row with a cell for each implementation, and compare nothing."""
    with TemporaryDirectory() as temporary_directory:
        measurements = _run_interleaved(implementations, run_count, Path(temporary_directory))
    cells = (_format_measurement(*measurement) for measurement in measurements.values())
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def _run_interleaved(implementations, run_count, directory):
    """By name, the median time and the peak bytes. The last outputs are in `directory / name`."""
    durations = {name: [] for name in implementations}
    peak_bytes = dict.fromkeys(implementations, 0)
    for _ in range(run_count):
        for name, implementation in implementations.items():
            shutil.rmtree(directory / name, ignore_errors=True)
            (directory / name).mkdir()
            start_time = time.perf_counter()
            peak = implementation(directory / name)
            durations[name].append(time.perf_counter() - start_time)
            if isinstance(peak, int):
                peak_bytes[name] = max(peak_bytes[name], peak)
    return {name: (median(durations[name]), peak_bytes[name]) for name in implementations}


def print_row(label, times, cells):
    """Print the subject's cell, the peers' from the fastest, and the speedup over that one."""
    peer_names = sorted((name for name in times if name != SUBJECT), key=times.get)
    peers = "; ".join(f"{name} {cells[name]}" for name in peer_names)
    speedup = f"{times[peer_names[0]] / times[SUBJECT]:.2f}x" if peer_names else ""
    print(f"| {label} | {cells[SUBJECT]} | {peers} | {speedup} |", flush=True)


def has_same_bytes(subject_directory, peer_directory):
    names = sorted(path.name for path in peer_directory.iterdir())
    matches, _, _ = filecmp.cmpfiles(subject_directory, peer_directory, names, shallow=False)
    return bool(names) and matches == names


def has_same_rows(subject_directory, peer_directory, ignored_column=""):
    """Compare the one file of each directory, in a subprocess so that this one's memory is low."""
    files = [next(directory.iterdir()) for directory in (subject_directory, peer_directory)]
    reader = {".jsonl": "ndjson", ".tsv": "csv"}.get(files[0].suffix, files[0].suffix[1:])
    code = (
        "import polars as pl, sys\n"
        f"frames = (pl.read_{reader}(file) for file in sys.argv[1:])\n"
        f"left, right = (frame.drop({ignored_column!r}, strict=False) for frame in frames)\n"
        "sys.exit(left.is_empty() or not left.equals(right))"
    )
    return subprocess.run([sys.executable, "-c", code, *files]).returncode == 0


def has_same_scores(subject_directory, peer_directory):
    """Whether each person has the same score at each rank, however ties were broken."""
    return has_same_rows(subject_directory, peer_directory, ignored_column="suggested")


def skip_comparison(subject_directory, peer_directory):
    """For implementations whose outputs are expected to differ."""
    return True


def _format_measurement(seconds, peak_bytes):
    decimals = 3 if seconds < 0.3 else 2
    text = f"{seconds:.{decimals}f} s"
    return f"{text}, {peak_bytes / 1e9:.2f} GB" if peak_bytes else text
