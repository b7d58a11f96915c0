"""Kernels over the edges of adjacency lists. An edge's index is its index in `targets`."""

import numpy as np

from circlenet.graph.kernels.array_types import Array, CsrArrays
from circlenet.graph.kernels.lists import has_edge
from circlenet.jit import compile_nonallocating_kernel, interpret_small_calls


def contains_edges(lists: CsrArrays, sources: Array, targets: Array) -> Array:
    """For each i, whether targets[i] is in the list of sources[i]. Empty offsets mean no edge."""
    is_found = np.zeros(len(sources), np.bool_)
    if len(lists[0]):
        _search_edges(*lists, sources.astype(np.int32), targets.astype(np.int32), is_found)
    return is_found


def _count_search_steps(offsets: Array, targets: Array, a: Array, *_: object) -> int:
    return len(a) * len(targets).bit_length()


@interpret_small_calls(_count_search_steps)
@compile_nonallocating_kernel
def _search_edges(offsets: Array, targets: Array, a: Array, b: Array, is_found: Array) -> None:
    for pair in range(len(a)):
        is_found[pair] = has_edge(offsets, targets, a[pair], b[pair])


def split_lists(lists: CsrArrays, is_marked: Array) -> tuple[CsrArrays, CsrArrays]:
    """The lists of the unmarked edges, and those of the marked ones."""
    offsets, targets = lists
    marked_edges = np.flatnonzero(is_marked)
    marked_offsets = marked_edges.searchsorted(offsets.view(np.int64)).view(np.uint64)
    return (offsets - marked_offsets, targets[~is_marked]), (marked_offsets, targets[marked_edges])


@compile_nonallocating_kernel
def transpose_edges(
    offsets: Array, targets: Array, ages: Array, cursors: Array, sources: Array, new_ages: Array
) -> None:
    """Write the transposed lists to `sources`, and the edges' ages, if any, to `new_ages`.

    `cursors` must start as the offsets of the transposed lists. No call here needs Polars, as
    `Csr.from_edges` does, so this works after a fork.
    """
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node], offsets[node + 1]):
            index = cursors[targets[edge]]
            cursors[targets[edge]] += 1
            sources[index] = node
            if len(ages):
                new_ages[index] = ages[edge]


@compile_nonallocating_kernel
def sum_by_age(offsets: Array, ages: Array, weights: Array, sums: Array) -> None:
    """Add weights[age], a row, to sums[node] for each edge in the list of each node."""
    for node in range(len(offsets) - 1):
        for column in range(weights.shape[1]):
            total = 0.0
            for edge in range(offsets[node], offsets[node + 1]):
                total += weights[ages[edge], column]
            sums[node, column] = total


@compile_nonallocating_kernel
def mark_by_code(
    offsets: Array, targets: Array, codes: Array, target_codes: Array, limit: int, is_marked: Array
) -> None:
    """Mark each edge (u, v) for which codes[u] * target_codes[v] mod 2^32 is below `limit`."""
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node], offsets[node + 1]):
            is_marked[edge] = np.uint32(codes[node] * target_codes[targets[edge]]) < limit


@interpret_small_calls()
@compile_nonallocating_kernel
def group_rows(
    a: Array, b: Array, times: Array, cursors: Array, grouped_b: Array, grouped_times: Array
) -> None:
    """A counting sort of the rows by `a`. `cursors` must start as the offsets of the groups."""
    for row in range(len(a)):
        index = cursors[a[row]]
        cursors[a[row]] += 1
        grouped_b[index] = b[row]
        grouped_times[index] = times[row]


@interpret_small_calls()
@compile_nonallocating_kernel
def find_first_times(
    offsets: Array,
    targets: Array,
    row_offsets: Array,
    row_targets: Array,
    row_times: Array,
    first_times: Array,
    edge_times: Array,
) -> None:
    """Set each edge's time to the minimum of its rows, which `group_rows` grouped.

    `first_times` is a work array with one entry for each node. An edge with no row gets infinity.
    """
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node], offsets[node + 1]):
            first_times[targets[edge]] = np.inf
        for row in range(row_offsets[node], row_offsets[node + 1]):
            first_times[row_targets[row]] = min(first_times[row_targets[row]], row_times[row])
        for edge in range(offsets[node], offsets[node + 1]):
            edge_times[edge] = first_times[targets[edge]]


@interpret_small_calls()
@compile_nonallocating_kernel
def merge_directions(
    offsets: Array, targets: Array, cursors: Array, keeps_later: bool, times: Array
) -> None:
    """In symmetric lists, give both edges of a link the earlier or the later of their times.

    `cursors` must start as a copy of `offsets`.
    """
    for node in range(len(offsets) - 1):
        for edge in range(offsets[node], offsets[node + 1]):
            if targets[edge] > node:
                reverse = cursors[targets[edge]]
                cursors[targets[edge]] += 1
                if (times[reverse] > times[edge]) == keeps_later:
                    times[edge] = times[reverse]
                times[reverse] = times[edge]


@interpret_small_calls(lambda times, *_: 8 * len(times))
@compile_nonallocating_kernel
def count_later_bounds(times: Array, bounds: Array, counts: Array) -> None:
    """For each time, how many of the 255 descending `bounds` are later than it."""
    for index in range(len(times)):
        count = 0
        for bit in range(7, -1, -1):
            count += (bounds[np.uint64(count + (1 << bit) - 1)] > times[index]) << bit
        counts[index] = count
