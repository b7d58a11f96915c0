"""Reductions by key, into an array indexed by key. They take half the time of `ufunc.at`."""

from typing import Any

from numpy.typing import NDArray

from circlenet.jit import compile_nonallocating_kernel, interpret_small_calls

type Array = NDArray[Any]


@interpret_small_calls()
@compile_nonallocating_kernel
def count_keys(keys: Array, counts: Array) -> None:
    """Add 1 to counts[key] for each of `keys`. `np.bincount` would first copy them to 64 bits."""
    for row in range(len(keys)):
        counts[keys[row]] += 1


@compile_nonallocating_kernel
def update_maximums(keys: Array, values: Array, maximums: Array) -> None:
    for row in range(len(keys)):
        maximums[keys[row]] = max(maximums[keys[row]], values[row])
