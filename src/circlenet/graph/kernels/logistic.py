"""Fitting and applying a logistic model. Unlike in BLAS, no sum depends on the thread count."""

from circlenet.graph.kernels.array_types import Array, to_int64
from circlenet.graph.kernels.heap import is_ranked_lower, push_heap, sort_heap
from circlenet.jit import compile_nonallocating_kernel


@compile_nonallocating_kernel
def add_terms(columns: Array, linear: Array, quadratic: Array, logits: Array) -> None:
    """Add linear[j] * x + quadratic[j] * x^2 to `logits`, for each feature x = columns[j]."""
    for feature in range(len(columns)):
        slope, curvature = linear[feature], quadratic[feature]
        if slope or curvature:
            for row in range(len(logits)):
                logits[row] += (slope + curvature * columns[feature, row]) * columns[feature, row]


@compile_nonallocating_kernel
def add_outer_products(rows: Array, weights: Array, total: Array) -> None:
    """Add rows.T @ diag(weights) @ rows to `total`. len(rows) must be a multiple of 4."""
    # Four rows at a time, since the loads and stores of `total` are the bottleneck.
    for row in range(0, len(rows), 4):
        row0, row1, row2, row3 = rows[row], rows[row + 1], rows[row + 2], rows[row + 3]
        for first in range(len(total)):
            weight0, weight1 = weights[row] * row0[first], weights[row + 1] * row1[first]
            weight2, weight3 = weights[row + 2] * row2[first], weights[row + 3] * row3[first]
            for second in range(len(total)):
                total[first, second] += (weight0 * row0[second] + weight1 * row1[second]) + (
                    weight2 * row2[second] + weight3 * row3[second]
                )


@compile_nonallocating_kernel
def select_top_rows(
    offsets: Array,
    row_counts: Array,
    targets: Array,
    row_scores: Array,
    k: int,
    top_k: tuple[Array, Array, Array],
) -> int:
    """The top k of each person's first row_counts[i] rows, as a kernel of `two_hop` gives them."""
    lengths, keys, scores = top_k
    start = to_int64(0)
    for index in range(len(row_counts)):
        size = to_int64(0)
        for row in range(offsets[index], offsets[index] + row_counts[index]):
            key, score = targets[row], row_scores[row]
            if size < k or is_ranked_lower(keys[start], scores[start], key, score):
                size = push_heap(keys, scores, start, size, k, key, score)
        sort_heap(keys, scores, start, size, k)
        lengths[index] = size
        start += size
    return start
