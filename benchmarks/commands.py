"""The suites that time a complete command, from file to file, including its start-up."""

import sys
from functools import partial
from itertools import product
from pathlib import Path

from datasets import CIRCLENET, VARIANTS, ensure_dataset, warm_page_cache
from harness import (
    SUBJECT,
    has_same_rows,
    has_same_scores,
    run_benchmark,
    skip_comparison,
    wrap_command,
)
from peers.reports import CROSS_TABLE_REPORTS, PEERS, QUERIES_WITH_OPTIONS, REPORT_NAMES

PEERS_DIRECTORY = Path(__file__).parent / "peers"
# The scale of a network of 1,000 pages.
SMALL_SCALE = 0.005
FRIEND_PEERS = {
    "suggest": ("sparse_dot_topn",),
    "counts": ("networkit",),
    "lists": ("duckdb",),
}
# The link rule and the command-line arguments of each friend query.
FRIEND_QUERIES = {
    "suggest": ("following", ["suggest"]),
    "counts": ("either", ["common-friends", "--counts-only"]),
    "lists": ("either", ["common-friends"]),
}


def run_report_benchmark(
    options, query=None, format="csv", scale=None, shape="social", variant="csv"
):
    """Time one query, given as its command line, or by default all eight reports."""
    scale = scale or options.scale
    dataset = ensure_dataset(options, scale, shape, variant)
    name, *arguments = (query or "report --no-html").split()

    def build_command(output_directory):
        target = output_directory / f"{name}.{format}" if query else output_directory
        return [*CIRCLENET, name, *arguments, dataset, "-q", "-o", target]

    def build_peer_command(peer_name, output_directory):
        script = [sys.executable, PEERS_DIRECTORY / "reports.py"]
        query_arguments = [query, format] if query else []
        return [*script, peer_name, variant, dataset, output_directory, *query_arguments]

    label = f"`{query or name}`, {shape}, scale {scale:g}, {variant} to {format}"
    implementations = _wrap_commands(options, build_command, build_peer_command, PEERS)
    warm_page_cache(dataset)
    # The peers write a rate of 1 as 1.0, so their bytes differ.
    compares_bytes = format == "csv" and name != "retention"
    run_benchmark(label, implementations, options.runs, None if compares_bytes else has_same_rows)


def run_friend_benchmark(options, label, query, file, link_rule=None):
    default_link_rule, arguments = FRIEND_QUERIES[query]
    link_rule = link_rule or default_link_rule

    def build_command(output_directory):
        input_options = ["--follows", file, "--links", link_rule]
        return [*CIRCLENET, *arguments, *input_options, "-q", "-o", output_directory / "result.csv"]

    def build_peer_command(peer_name, output_directory):
        script = [sys.executable, PEERS_DIRECTORY / "friends.py"]
        return [*script, peer_name, query, link_rule, file, output_directory / "result.csv"]

    peer_names = FRIEND_PEERS[query]
    implementations = _wrap_commands(options, build_command, build_peer_command, peer_names)
    compare_outputs = has_same_scores if query == "suggest" else None
    run_benchmark(f"{query}, {label}", implementations, options.runs, compare_outputs)


def _wrap_commands(options, build_command, build_peer_command, peer_names):
    implementations = {SUBJECT: wrap_command(build_command)}
    for peer_name in peer_names:
        if peer_name not in options.without:
            implementations[peer_name] = wrap_command(partial(build_peer_command, peer_name))
    return implementations


def benchmark_all_reports(options):
    """All eight reports, on each shape."""
    for shape, variant in product(options.shapes, options.variants):
        run_report_benchmark(options, shape=shape, variant=variant)


def benchmark_input_variants(options):
    """All eight, from each variant of the same network."""
    for variant in VARIANTS[1:]:
        run_report_benchmark(options, variant=variant)


def benchmark_single_reports(options):
    """Each report separately."""
    for variant, name in product(options.variants, REPORT_NAMES):
        if name != "with-hobby":  # it requires an option
            run_report_benchmark(options, name, variant=variant)


def benchmark_cross_table_reports(options):
    """`people`, `trend` and `retention`."""
    for name in CROSS_TABLE_REPORTS:
        run_report_benchmark(options, name)


def benchmark_html_report(options):
    """What the HTML report and its files add to `report`."""
    command = [*CIRCLENET, "report", ensure_dataset(options), "-qo"]
    implementations = {
        SUBJECT: wrap_command(lambda directory: [*command, directory]),
        "--no-html": wrap_command(lambda directory: [*command, directory, "--no-html"]),
    }
    run_benchmark("`report` with its page", implementations, options.runs, skip_comparison)


def benchmark_report_options(options):
    """Reports with their main options."""
    for query in QUERIES_WITH_OPTIONS:
        run_report_benchmark(options, query)


def benchmark_output_formats(options):
    """The longest report, in each output format except CSV."""
    for format in ("tsv", "json", "jsonl", "parquet"):
        run_report_benchmark(options, "one-way --edges", format)


def benchmark_friend_commands(options):
    """The friend commands, from file to file."""
    follows_path = ensure_dataset(options) / "Follows.csv"
    for query in FRIEND_QUERIES:
        for file in options.graph:
            run_friend_benchmark(options, file.name, query, file)
        if query != "lists":
            run_friend_benchmark(options, f"social, scale {options.scale:g}", query, follows_path)


def benchmark_small_network(options):
    """1,000 pages, where start-up dominates."""
    dataset = ensure_dataset(options, SMALL_SCALE)
    run_report_benchmark(options, scale=SMALL_SCALE)
    run_report_benchmark(options, "one-way", scale=SMALL_SCALE)
    for query in FRIEND_QUERIES:
        run_friend_benchmark(options, "1,000 pages", query, dataset / "Follows.csv")


SUITES = {
    "report": benchmark_all_reports,
    "inputs": benchmark_input_variants,
    "single": benchmark_single_reports,
    "cross-table": benchmark_cross_table_reports,
    "html": benchmark_html_report,
    "options": benchmark_report_options,
    "formats": benchmark_output_formats,
    "friends": benchmark_friend_commands,
    "small": benchmark_small_network,
}
