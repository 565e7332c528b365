"""Functions that the kernel compiler replaces with one machine instruction. Bounds checks use these plain forms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def load64(data: NDArray[Any], at: int) -> np.uint64:
    """Return bytes `at` to `at + 8` as one little-endian number. In a kernel this is a single load."""
    value = np.uint64(0)
    for byte in range(8):
        value |= np.uint64(data[at + byte]) << np.uint64(8 * byte)
    return value


def prefetch(array: NDArray[Any], at: Any) -> None:
    """In a kernel, start fetching `array[at]` from memory. Any index is safe."""
