"""Aggregating by key, with accumulator arrays indexed by key."""

from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from circlenet.engines.base import ROW_COUNT, Aggregation
from circlenet.engines.local import arrays, sorting
from circlenet.engines.local.partition import Lists, Partition, should_partition
from circlenet.inputs.model.series import compute_min_max
lazy from circlenet.engines.local.kernels.lists import count_distinct
lazy from circlenet.engines.local.kernels.reductions import count_keys, update_maximums

# One aggregated value for each key.
type Metric = NDArray[Any]


def aggregate_by_key(
    rows: pl.DataFrame, by: str, aggregations: dict[str, Aggregation], key_count: int
) -> pl.DataFrame:
    """Return `id` and the `aggregations`, for each value of `by`: a key, or a period's index.

    A column whose distinct values are counted must contain keys less than `key_count`.
    """
    keys = rows[by].cast(pl.Int32)
    min_key, max_key = compute_min_max(keys)
    assert min_key >= 0  # the kernels check no bounds
    group_count = max_key + 1
    metrics: dict[Aggregation, Metric] = {}
    # A mask of the keys that have rows. If a maximum provides it, the rows need not be counted.
    has_rows = None
    for aggregation in set(aggregations.values()) - {ROW_COUNT}:
        values = rows[aggregation.column]
        if aggregation.kind == "distinct":
            counts = _count_distinct(keys, values, (group_count, key_count))
            metrics[ROW_COUNT], metrics[aggregation] = counts
        elif aggregation.kind == "sum":
            metrics[aggregation] = _reduce_by_key(np.add, np.int64(0), group_count, keys, values)
        else:
            identity = _get_dtype_minimum(values)
            metrics[aggregation] = _reduce_by_key(np.maximum, identity, group_count, keys, values)
            has_rows = metrics[aggregation] > identity if values.min() != identity else None
    if ROW_COUNT not in metrics and (has_rows is None or ROW_COUNT in aggregations.values()):
        zero = np.int32(0) if len(keys) < 2**31 else np.int64(0)
        metrics[ROW_COUNT] = _reduce_by_key(np.add, zero, group_count, keys)
    group_keys = np.flatnonzero(metrics.get(ROW_COUNT, has_rows))  # type: ignore[arg-type]
    columns = {"id": group_keys.astype(np.int32)}
    for name, aggregation in aggregations.items():
        metric = metrics[aggregation][group_keys]
        columns[name] = metric.astype(np.promote_types(metric.dtype, np.int64))
    return pl.DataFrame(columns)


def _get_dtype_minimum(values: pl.Series) -> Any:
    """The minimum of the column's own dtype. A narrow dtype fits more keys in the CPU cache."""
    dtype = values[:0].to_numpy().dtype
    return dtype.type(-np.inf if values.dtype.is_float() else np.iinfo(dtype).min)


def _reduce_by_key(ufunc: np.ufunc, identity: Any, group_count: int, *columns: pl.Series) -> Metric:
    """Reduce the second column, grouped by the keys in the first. With no second, count rows."""

    dtype = identity.dtype
    # Int32 is the usual type, and each further one would be compiled separately.
    uses_kernel = dtype == np.int32 and should_partition(len(columns[0]))

    def reduce_partition(partition: slice) -> Metric:
        accumulator = np.full(group_count, identity)
        for _, (keys, *values) in arrays.iterate_chunks(*(column[partition] for column in columns)):
            if not uses_kernel:
                # The fast path of `ufunc.at` needs operands of the accumulator's dtype.
                operand = values[0].astype(dtype, copy=False) if values else dtype.type(1)
                ufunc.at(accumulator, keys, operand)
            elif values:  # a sum is Int64, so this is a maximum
                operand = arrays.as_read_only(values[0], dtype)
                update_maximums(arrays.as_read_only(keys, np.uint32), operand, accumulator)
            else:
                count_keys(arrays.as_read_only(keys, np.uint32), accumulator)
        return accumulator

    return reduce(ufunc, arrays.map_partitions(len(columns[0]), reduce_partition))


def _count_distinct(
    keys: pl.Series, values: pl.Series, key_counts: tuple[int, int]
) -> tuple[Metric, Metric]:
    """Each key's row count and distinct count."""
    row_counts, distinct_counts = np.zeros((2, key_counts[0]), np.int64)

    def count_lists(lists: Lists) -> None:
        key_range = slice(lists.first_key, lists.first_key + len(lists.offsets) - 1)
        stamps = np.zeros(key_counts[1], np.uint32)
        count_distinct(lists.offsets, lists.values, stamps, distinct_counts[key_range])
        row_counts[key_range] = np.diff(lists.offsets)[: key_counts[0] - lists.first_key]

    def count_run(run: sorting.SortedRun) -> None:
        key_range, offsets = run.compute_offsets()
        duplicate_indexes = np.flatnonzero(run.pairs[1:] == run.pairs[:-1])
        row_counts[key_range] = np.diff(offsets)
        distinct_counts[key_range] = np.diff(offsets - duplicate_indexes.searchsorted(offsets))

    if should_partition(len(keys)):
        Partition.from_pairs(keys, values, key_counts).map_lists(count_lists)
    else:
        sorting.map_sorted(count_run, keys, values, key_counts)
    return row_counts, distinct_counts
