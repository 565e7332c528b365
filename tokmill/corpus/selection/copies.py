"""Exact copies, told by each text's 64-bit hash."""

from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.store.arrays import read_blocks


class Seen:
    """A set at 8 bytes a hash: sorted runs, each at least twice as long as the next."""

    def __init__(self) -> None:
        self._runs: list[Array] = []

    def add(self, hashes: Array) -> Array:
        """True for each hash that is met for the first time."""
        distinct, firsts = np.unique(hashes, return_index=True)
        for run in self._runs:
            new = ~_among(distinct, run)
            distinct, firsts = distinct[new], firsts[new]
        if len(distinct):
            while self._runs and len(self._runs[-1]) < 2 * len(distinct):
                distinct = np.concatenate([self._runs.pop(), distinct])
                distinct.sort(kind="stable")  # merges the two runs in linear time
            self._runs.append(distinct)
        fresh = np.zeros(len(hashes), bool)
        fresh[firsts] = True
        return fresh


def count_copied(held_out: list[Path], train: list[Path]) -> int:
    """How many hashes of the first files are also in the second ones, which need not fit in memory."""
    distinct, counts = np.unique(
        np.concatenate([np.zeros(0, np.uint64), *(np.fromfile(path, np.uint64) for path in held_out)]),
        return_counts=True,
    )
    if not len(distinct):
        return 0
    copied = np.zeros(len(distinct), bool)
    for block in (block for path in train for block in read_blocks(path, np.dtype(np.uint64))):
        copied[np.searchsorted(distinct, block[_among(block, distinct)])] = True
    return int(counts[copied].sum())


def _among(hashes: Array, ordered: Array) -> Array:
    found: Array = ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes
    return found
