"""The paired percentile bootstrap for ratios of sums over documents."""

import math

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.seeded_hash import draws

DRAWS = 1000
FEW_DOCUMENTS = 30  # fewer give an interval that is too narrow
MOST_ROWS = 2**15


class Rows:
    """A row of counts for each document, in bounded memory.

    Past `most` documents, each is added to one of `most` rows at random. Drawing such groups gives a ratio of sums
    the same variance as drawing documents.
    """

    def __init__(self, columns: int, most: int = MOST_ROWS) -> None:
        self.table = np.zeros((0, columns), np.int64)
        self._most, self._documents = most, 0

    def add(self, counts: Array) -> None:
        if self._documents <= self._most:
            counts, self._documents = np.concatenate([self.table, counts]), 0
            if len(counts) <= self._most:
                self.table, self._documents = counts, len(counts)
                return
            self.table = np.zeros((self._most, counts.shape[1]), np.int64)
        np.add.at(self.table, _chosen(self._documents, len(counts), self._most, "groups"), counts)
        self._documents += len(counts)


def resampled_sums(table: Array) -> Array:
    """Return each draw's column sums over `len(table)` rows taken with replacement. All columns share the rows."""
    count = len(table)
    # A draw with an empty denominator gives way to a spare one. At worst 1 in e is empty.
    needed = DRAWS if np.count_nonzero(table, axis=0).min() >= min(count, 100) else 2 * DRAWS
    columns = np.ascontiguousarray(table.T)
    return np.array([columns.take(_chosen(draw * count, count, count, "rows"), 1).sum(1) for draw in range(needed)])


def ratio_interval(numerators: Array, denominators: Array) -> tuple[float, float]:
    """Return the 2.5th and 97.5th percentile of a ratio over the draws, or NaN."""
    usable = np.flatnonzero(denominators)[:DRAWS]
    if not len(usable):
        return math.nan, math.nan
    low, high = np.quantile(numerators[usable] / denominators[usable], [0.025, 0.975])
    return float(low), float(high)


def _chosen(first: int, count: int, among: int, purpose: str) -> Array:
    """Return `count` random indexes below `among`, by SplitMix64, as NumPy's streams may change between versions."""
    states = np.arange(first, first + count, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    chosen: Array = (draws(states, 0, purpose) >> np.uint64(32)) * np.uint64(among) >> np.uint64(32)
    return chosen.view(np.int64)
