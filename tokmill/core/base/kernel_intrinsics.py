"""Functions that the kernel compiler replaces with one machine instruction. These are their plain forms."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def load64(data: NDArray[Any], at: int) -> np.uint64:
    """Return bytes `at` to `at + 8` as one little-endian number. In a kernel this is a single load."""
    return np.uint64(int.from_bytes(data[at : at + 8].tobytes(), "little"))


def prefetch(array: NDArray[Any], at: Any) -> None:
    """In a kernel, start fetching `array[at]` from memory. Any index is safe."""
