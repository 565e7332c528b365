"""Documents in a seeded order, in bounded memory: each draws a key, and they are sorted by it on disk."""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.base.seeded_hash import draws
from tokmill.core.store.arrays import append

HELD_BYTES = 2**24
_BITS = 6  # of the key, for each pass over the data: one pass sorts 1 GiB, and three sort 4 TiB
_SLOT_BITS = 27  # of a key in a mixture; the others number 137 billion documents

Stretch = tuple[Fraction, Fraction]


class Shuffle:
    def __init__(self, path: Path, dtype: np.dtype[Any], seed: int) -> None:
        self._sorter, self._seed, self._count = _Sorter(path, dtype, 64), seed, 0

    def add(self, documents: Ragged, stretch: Stretch | None = None) -> None:
        """The documents land anywhere or, in a mixture, within their epoch's `stretch` of the stream."""
        # By place, as keys drawn from the content would put copies side by side. No two places draw the same key.
        places = np.arange(self._count, self._count + len(documents), dtype=np.uint64)
        self._count += len(documents)
        keys = draws(places, self._seed, "shuffle")
        if stretch is not None:
            start, end = (np.uint64(math.floor(bound * 2**_SLOT_BITS)) for bound in stretch)
            slots = start + ((keys >> np.uint64(32)) * (end - start) >> np.uint64(32))
            keys = slots << np.uint64(64 - _SLOT_BITS) | places  # within a slot, the earlier epoch comes first
        self._sorter.add(documents, keys)

    def drain(self) -> Iterator[Ragged]:
        return self._sorter.drain()


class _Sorter:
    """Sorts in memory what fits. Otherwise it deals documents into buckets by the highest bits in which keys differ."""

    def __init__(self, path: Path, dtype: np.dtype[Any], bits: int) -> None:
        self._path, self._dtype, self._shift = path, dtype, max(bits - _BITS, 0)
        self._held: list[tuple[Ragged, Array]] = []
        self._held_bytes = self._count = 0
        self._buckets: set[int] = set()

    def add(self, documents: Ragged, keys: Array) -> None:
        if not len(keys):
            return
        self._held.append((documents, keys))
        self._held_bytes += documents.values.nbytes + 48 * len(keys)  # its key and offset, and those of the sorting
        self._count += len(keys)
        if self._held_bytes > HELD_BYTES and self._count > 1:
            self._spill()

    def drain(self) -> Iterator[Ragged]:
        if self._held and not self._buckets:
            yield self._sorted()[0]
        elif self._held:
            self._spill()
        for bucket in sorted(self._buckets):
            path = self._bucket(bucket)
            inner = _Sorter(path, self._dtype, self._shift)
            with path.open("rb") as file:
                while len(count := np.fromfile(file, np.int64, 1)):
                    keys, offsets = np.fromfile(file, np.uint64, count[0]), np.fromfile(file, np.int64, count[0] + 1)
                    inner.add(Ragged(np.fromfile(file, self._dtype, offsets[-1]), offsets), keys)
            path.unlink()
            yield from inner.drain()

    def _sorted(self) -> tuple[Ragged, Array]:
        documents = Ragged.stack([part for part, _ in self._held])
        keys = np.concatenate([keys for _, keys in self._held])
        self._held, self._held_bytes = [], 0
        order = np.argsort(keys)
        return documents.take(order), keys[order]

    def _spill(self) -> None:
        documents, keys = self._sorted()
        buckets, firsts = np.unique((keys >> np.uint64(self._shift)) % np.uint64(2**_BITS), return_index=True)
        for bucket, (first, last) in zip(buckets.tolist(), itertools.pairwise([*firsts, len(keys)]), strict=True):
            part = documents.between(first, last)
            append(self._bucket(bucket), np.array([len(part)], np.int64), keys[first:last], part.offsets, part.values)
            self._buckets.add(bucket)

    def _bucket(self, bucket: int) -> Path:
        return self._path.with_name(f"{self._path.name}-{bucket}")
