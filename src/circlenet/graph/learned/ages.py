"""The times and ages of links.

A link's age is the fraction of links that are newer, in units of 1/AGE_COUNT. It takes one byte,
and depends on neither the unit of time nor a few wrong times.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from circlenet.engines.local.arrays import as_read_only
from circlenet.engines.local.kernels.reductions import count_keys
from circlenet.graph.csr import Counts, Csr
from circlenet.graph.kernels import edges
from circlenet.graph.learned.model import NO_AGES, Ages
from circlenet.options import LinkRule
from circlenet.parallel import count_cores, map_ordered

type Keys = NDArray[np.uint32]
# The rows of a link table, grouped by `a`: each key's offset, and the rows' `b` and `time`.
type TimedLists = tuple[Counts, Keys, NDArray[np.float64]]

AGE_COUNT = 256
# The quantiles of time are estimated from at least this many edges.
_QUANTILE_SAMPLE_SIZE = 1 << 16
_CHUNK_ROW_COUNT = 1 << 18
# Each thread has two arrays with an entry for each node.
_MAX_THREAD_COUNT = 4


def compute_link_times(friends: Csr, rule: LinkRule, row_lists: TimedLists) -> NDArray[np.float64]:
    """When `rule` first holds for each edge, by the link table's rows."""
    size = len(friends.offsets) - 1
    link_times = np.empty(len(friends.targets))
    edges.find_first_times(*friends, *row_lists, np.zeros(size), link_times)
    if rule != "following":
        cursors = friends.offsets.astype(np.int64)
        edges.merge_directions(*friends, cursors, rule == "mutual", link_times)
    return link_times


def compute_ages(link_times: NDArray[np.float64]) -> Ages:
    """The age of each edge, or NO_AGES if the times are all equal."""
    sample = np.sort(link_times[:: max(len(link_times) // _QUANTILE_SAMPLE_SIZE, 1)])[::-1]
    if not len(sample) or sample[0] == sample[-1]:
        return NO_AGES
    bounds = sample[(np.arange(1, AGE_COUNT) * len(sample) - 1) // AGE_COUNT]
    ages = np.empty(len(link_times), np.uint8)
    edges.count_later_bounds(link_times, bounds, ages)
    return as_read_only(ages, np.uint8)


def compute_offsets(key_chunks: list[NDArray[Any]], size: int) -> Counts:
    """The offset of each key's group, if the keys in `key_chunks` were sorted."""
    counts = np.zeros(size, np.int64)
    for keys in key_chunks:
        count_keys(keys, counts)
    return np.cumulative_sum(counts, include_initial=True)


def group_timed_rows(rows: pl.DataFrame, size: int) -> TimedLists:
    """A parallel counting sort by `a`. A null time is the earliest, and becomes -inf."""

    def to_keys(column: pl.Series) -> Keys:
        return as_read_only(column.to_numpy(), np.uint32)

    chunks = list(rows.select("a", "b", "time").iter_slices(_CHUNK_ROW_COUNT))
    thread_count = min(count_cores(), _MAX_THREAD_COUNT)
    partitions = [chunks[index::thread_count] for index in range(thread_count)]
    all_offsets = [
        compute_offsets([to_keys(chunk["a"]) for chunk in partition], size)
        for partition in partitions
    ]
    targets, times = np.empty(len(rows), np.uint32), np.empty(len(rows))

    def scatter_partition(index: int) -> None:
        # Within a key's group, the rows of earlier partitions come first.
        cursors = np.sum(
            [offsets[1:] for offsets in all_offsets[:index]]
            + [offsets[:-1] for offsets in all_offsets[index:]],
            axis=0,
        )
        for a, b, time in partitions[index]:
            numbers = as_read_only(time.cast(pl.Float64).fill_null(-np.inf).to_numpy(), np.float64)
            edges.group_rows(to_keys(a), to_keys(b), numbers, cursors, targets, times)

    list(map_ordered(scatter_partition, range(thread_count)))
    return np.sum(all_offsets, axis=0), targets, times
