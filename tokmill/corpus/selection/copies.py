"""Exact copies, told by each text's 64-bit hash."""

from collections.abc import Iterable

import numpy as np

from tokmill.core.base.kernel import Array


class HashSet:
    """A set at 8 bytes a hash: sorted runs, each at least twice as long as the next."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def add(self, hashes: Array) -> Array:
        """Add the hashes, and return the mask of those that are met for the first time."""
        distinct, firsts = np.unique(hashes, return_index=True)
        new = ~self.holds(distinct)
        distinct, firsts = distinct[new], firsts[new]
        if len(distinct):
            while self._runs and len(self._runs[-1]) < 2 * len(distinct):
                distinct = np.concatenate([self._runs.pop(), distinct])
                distinct.sort(kind="stable")  # merges the two runs in linear time
            self._runs.append(distinct)
        fresh = np.zeros(len(hashes), bool)
        fresh[firsts] = True
        return fresh

    def holds(self, hashes: Array) -> Array:
        found = np.zeros(len(hashes), bool)
        for run in self._runs:
            found |= among(hashes, run)
        return found


def sorted_once(hashes: Iterable[Array]) -> Array:
    """Return the distinct hashes in order. `numpy.unique` would import numpy.ma, and hash before it sorts."""
    ordered = np.sort(np.concatenate([np.zeros(0, np.uint64), *hashes]))
    distinct: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    return distinct


def among(hashes: Array, ordered: Array) -> Array:
    """Return the mask of the `hashes` that are in the sorted array."""
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    found: Array = ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes
    return found
