"""An index from a hash to the buckets that hold it.

An *entry* is a hash with a bucket in its lowest bits. One sort then brings a hash's buckets together, for any number of
folds. The bucket `folds` stands for text that is never held out.
"""

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.corpus.folds.sentences import NO_RUN


def entries_of(hashes: Array, buckets: Array, folds: int) -> Array:
    """Return the distinct entries, sorted, of the hashes and their buckets."""
    return _distinct((hashes & ~_bucket_mask(folds) | buckets.astype(np.uint64)).ravel())


def shared(entries: Array, folds: int) -> Array:
    """Return the entries whose hash is in more than one bucket."""
    entries = _distinct(entries)
    like_last = np.zeros(len(entries) + 1, bool)
    like_last[1:-1] = entries[1:] ^ entries[:-1] <= _bucket_mask(folds)
    found: Array = entries[like_last[:-1] | like_last[1:]]
    return found


class Holders:
    def __init__(self, entries: Array, folds: int) -> None:
        """Index `entries`, which must be sorted."""
        self._entries, self._folds = entries, folds
        # Where the entries with each value of the top bits start. Most look-ups end at an empty slot.
        bits = min(len(entries).bit_length() + 1, 24)
        self._shift = 64 - bits
        lowest = np.arange(2**bits, dtype=np.uint64) << np.uint64(self._shift)
        self._slots = np.append(np.searchsorted(entries, lowest), len(entries))

    def of(self, keys: Array) -> Array:
        """Return a table that is True at [r, b] where bucket b holds any hash in row r of `keys`."""
        rows = np.repeat(np.arange(len(keys)), keys.shape[1])
        return self.of_spans(keys.ravel(), rows, rows, len(keys))

    def of_spans(self, hashes: Array, firsts: Array, lasts: Array, height: int) -> Array:
        """Return a table that is True at [r, b] where bucket b holds a hash i with `firsts[i] <= r <= lasts[i]`."""
        held = np.zeros((height, self._folds + 1), bool)
        if len(self._entries):
            mask = int(_bucket_mask(self._folds))
            _mark(self._entries, self._slots, self._shift, mask, np.ascontiguousarray(hashes), firsts, lasts, held)
        return held


@kernel
def _mark(
    entries: Array, slots: Array, shift: int, mask: int, hashes: Array, firsts: Array, lasts: Array, held: Array
) -> int:
    for at in range(len(hashes)):
        if hashes[at] == NO_RUN:
            continue
        slot = np.int64(hashes[at] >> np.uint64(shift))
        for entry in entries[slots[slot] : slots[slot + 1]]:
            if entry ^ hashes[at] <= np.uint64(mask):
                for row in range(firsts[at], lasts[at] + 1):
                    held[row, entry & np.uint64(mask)] = True
    return 0


def _bucket_mask(folds: int) -> np.uint64:
    return np.uint64(2 ** folds.bit_length() - 1)


def _distinct(values: Array) -> Array:
    """Return the distinct values, sorted. `np.unique` hashes, which is many times slower where few values repeat."""
    values = np.sort(values)
    first = np.ones(len(values), bool)
    first[1:] = values[1:] != values[:-1]
    return values[first]
