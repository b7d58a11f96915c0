"""The top-k heap: a binary min-heap in keys[start:start + size] and the same slice of `scores`.

Its root is the lowest-ranked entry. Its scores are multiplied by SCORE_SCALE, and rounded.
"""

from circlenet.graph.kernels.array_types import Array, to_int64
from circlenet.jit import compile_nonallocating_kernel

SCORE_SCALE = 1e9  # scores are compared at 9 decimals


@compile_nonallocating_kernel
def push_heap(
    keys: Array, scores: Array, start: int, size: int, k: int, key: int, score: float
) -> int:
    """Add an entry, and return the new size.

    If there are k entries already, it replaces the root, which it must outrank. Below k entries
    the slice is unordered.
    """
    if size == k:
        _sift_down(keys, scores, start, size, to_int64(0), key, score)
        return size
    keys[start + size], scores[start + size] = key, score
    if size + 1 == k:
        _heapify(keys, scores, start, k)
    return size + 1


@compile_nonallocating_kernel
def sort_heap(keys: Array, scores: Array, start: int, size: int, k: int) -> None:
    """Heapsort, highest rank first. `push_heap` heapifies only at k entries, so fewer need it."""
    if size < k:
        _heapify(keys, scores, start, size)
    for last in range(size - 1, 0, -1):
        key, score = keys[start + last], scores[start + last]
        keys[start + last], scores[start + last] = keys[start], scores[start]
        _sift_down(keys, scores, start, last, to_int64(0), key, score)


@compile_nonallocating_kernel
def is_ranked_lower(key: int, score: float, other_key: int, other_score: float) -> bool:
    """The heap's order: by score, and in a tie the higher key ranks lower."""
    return (score < other_score) | ((score == other_score) & (key > other_key))


@compile_nonallocating_kernel
def _heapify(keys: Array, scores: Array, start: int, size: int) -> None:
    """Build the heap bottom-up, in O(size)."""
    for index in range(size // 2 - 1, -1, -1):
        _sift_down(keys, scores, start, size, index, keys[start + index], scores[start + index])


@compile_nonallocating_kernel
def _sift_down(
    keys: Array, scores: Array, start: int, size: int, index: int, key: int, score: float
) -> None:
    """Replace the entry at `index`, and sift it down. Its subtrees must already be heaps."""
    while 2 * index + 1 < size:
        child = start + 2 * index + 1
        if 2 * index + 2 < size:  # the comparison is unpredictable, so it is not a branch
            child += is_ranked_lower(keys[child + 1], scores[child + 1], keys[child], scores[child])
        if not is_ranked_lower(keys[child], scores[child], key, score):
            break
        keys[start + index], scores[start + index] = keys[child], scores[child]
        index = child - start
    keys[start + index], scores[start + index] = key, score
