"""Suggestions on a power-law graph, where a few hubs are on most two-hop paths."""

import subprocess
import sys

from commands import run_friend_benchmark
from datasets import CIRCLENET, get_staging_path
from harness import SUBJECT, run_benchmark, wrap_command
lazy import numpy as np
lazy import polars as pl

_NODE_COUNT = 500_000
_ROW_COUNT = 5_000_000
_COMMANDS_WITHOUT_PEERS = [
    "suggest --score adamic-adar",
    "suggest --score resource-allocation",
    "suggest --score jaccard",
    "evaluate",
    "common-friends --all-pairs --top 10",
]


def benchmark_hubs(options):
    """The friend commands on a power-law graph. The peer takes minutes at scale 1."""
    path = options.data / f"power-law-{options.scale:g}-{options.seed}.txt"
    if not path.exists():
        staging_path = get_staging_path(path)
        # In a subprocess, because later children would inherit this process's peak memory.
        command = [sys.executable, __file__, staging_path, str(options.scale), str(options.seed)]
        subprocess.run(command, check=True)
        staging_path.rename(path)

    def build_command(command_line):
        command = [*CIRCLENET, *command_line.split(), "--follows", path, "--links=either", "-q"]
        # An untimed run compiles the kernels that prune.
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return command

    build_command("suggest")
    run_friend_benchmark(options, "power-law", "suggest", path, link_rule="either")
    for command_line in _COMMANDS_WITHOUT_PEERS:
        command = [*build_command(command_line), "-o"]
        subject = wrap_command(lambda output, command=command: [*command, output / "rows.csv"])
        run_benchmark(f"`{command_line}`, power-law", {SUBJECT: subject}, options.runs)


def _write_power_law_graph(path, scale, seed):
    """Each row links floor(n u^2) to floor(n v^6), for uniform u and v. The ids are shuffled."""
    rng = np.random.default_rng(seed)
    ids = rng.permutation(round(scale * _NODE_COUNT))
    endpoints = {
        name: ids[(len(ids) * rng.random(round(scale * _ROW_COUNT)) ** exponent).astype(np.int64)]
        for name, exponent in (("a", 2), ("b", 6))
    }
    pl.DataFrame(endpoints).write_csv(path, separator=" ", include_header=False)


SUITES = {"hubs": benchmark_hubs}

if __name__ == "__main__":
    _write_power_law_graph(sys.argv[1], float(sys.argv[2]), int(sys.argv[3]))
