"""Checks a sample of what gigatoken encodes against `tokenizers`, all through a run."""

import threading
from collections.abc import Callable

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts

_SHARE = 2048  # one byte in so many: `tokenizers` is a hundred times slower
_FIRST_BYTES = 4096
_ROW_BYTES = 2048


class Recheck:
    """It checks the first few texts, and then a fixed share of the bytes."""

    def __init__(self, encode_slowly: Callable[[Texts], Ragged]) -> None:
        self._encode_slowly = encode_slowly
        self._owed = float(_FIRST_BYTES)
        self._lock = threading.Lock()

    def differing(
        self, texts: Texts, ids: Ragged, encode_fast: Callable[[Texts], Ragged], comparable: Callable[[Ragged], Array]
    ) -> str | None:
        """A text of the sample that `tokenizers` encodes otherwise. `comparable` picks among the rows that it gives."""
        with self._lock:
            self._owed += len(texts.values) / _SHARE
            if self._owed <= 0 or not len(texts.values):
                return None
            usual = min(len(texts.values) / len(texts), _ROW_BYTES)
            count = min(len(texts), int(self._owed / usual) + 1)
            places = (2 * np.arange(count) + 1) * len(texts.values) // (2 * count)
            rows, firsts = np.unique(np.searchsorted(texts.offsets, places, "right") - 1, return_index=True)
            self._owed -= int(np.minimum(texts.lengths[rows], _ROW_BYTES).sum())

        # Of a long text, an excerpt goes through both.
        sample, ours = texts.take(rows), ids.take(rows)
        if len(long := np.flatnonzero(sample.lengths > _ROW_BYTES)):
            starts = np.minimum(places[firsts], texts.offsets[rows + 1] - _ROW_BYTES)[long]
            excerpts = Texts.of(texts.values[at : at + _ROW_BYTES].tobytes().decode(errors="ignore") for at in starts)
            sample, ours = sample.replace(long, excerpts), ours.replace(long, encode_fast(excerpts))
        theirs = self._encode_slowly(sample)
        for row in np.flatnonzero(comparable(theirs)).tolist():
            if not np.array_equal(ours.row(row), theirs.row(row)):
                return sample.row(row).tobytes().decode()
        return None
