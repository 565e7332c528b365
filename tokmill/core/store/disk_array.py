"""An array in a scratch file, for what a job knows of every record when there may be billions."""

import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.store.partitions import partitions

_WINDOW = 2**20  # values that are written at once
_FILL_BYTES = 2**16  # Linux caches a larger write as one huge page, all of which each touch would then map
_SHIFT = 16  # `partitions` divides by a key's upper half, so an index is moved towards it


class DiskArray:
    """A flat array that is mapped anew for each use, so that the pages which were touched are let go."""

    def __init__(self, path: Path, length: int, fill: np.generic) -> None:
        self.path, self.length, self.dtype = path, length, fill.dtype
        # Written out, as a full disk would end the process by a signal if the file had holes. It cannot be empty.
        page = np.full(min(_FILL_BYTES // fill.itemsize, length + 1), fill)
        with path.open("wb") as file:
            file.writelines(page.data for _ in range(length // len(page) + 1))

    def mapped(self) -> Array:
        with self.path.open("r+b", buffering=0) as file:
            return np.frombuffer(mmap.mmap(file.fileno(), 0), self.dtype, self.length)

    def __getitem__(self, at: int | slice | Array) -> Any:
        return self.mapped()[at].copy()

    def __setitem__(self, at: slice | Array, values: Array | int) -> None:
        self.mapped()[at] = values

    def scatter(self, parts: Iterable[tuple[Array, Array]]) -> None:
        """Write (indexes, values) that come in any order, in one pass over the file. No index may come twice."""
        row = np.dtype([("key", np.uint64), ("value", self.dtype)])
        rows = (np.asarray(np.rec.fromarrays([at << _SHIFT, values], row)) for at, values in parts)
        for some in partitions(rows, self.path.parent, last=self.length << _SHIFT):
            at = some["key"].view(np.int64) >> _SHIFT
            windows = at // _WINDOW - at.min() // _WINDOW
            order = np.argsort(windows, kind="stable")
            for own in filter(len, np.split(order, np.cumsum(np.bincount(windows))[:-1])):
                self[at[own]] = some["value"][own]
