"""The types of arrays and generators, and arrays that replicates share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Booleans = NDArray[np.bool_]
Array = NDArray[Any]
Random = np.random.Generator


def shared(array: Array) -> Array:
    """Make `array` read-only, so that replicates share it instead of each restoring a copy."""
    array = np.ascontiguousarray(array)
    array.flags.writeable = False
    return array
