"""The types of the kernels' arguments."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
# The offsets and the targets of a `Csr`. Node u's list is targets[offsets[u]:offsets[u + 1]].
type CsrArrays = tuple[NDArray[np.uint64], NDArray[np.uint32]]
# Each node's friends, follows and excluded nodes. Empty offsets mean that every list is empty.
type ExclusionLists = tuple[CsrArrays, CsrArrays, CsrArrays]

# `np.int64`, typed as the `int` that it is inside a kernel. Besides unsigned values, kernels cast
# the literal 0 that they pass to another kernel, or Numba would compile that one a second time.
to_int64 = cast(Callable[[Any], int], np.int64)
