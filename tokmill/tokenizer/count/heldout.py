"""A source's held-out documents: those with the lowest draws, up to a size, in little more memory than that."""

from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts


@dataclass(frozen=True)
class Drawn:
    texts: Texts
    draws: Array


class Heldout:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._parts = [Drawn(Texts.of([]), np.zeros(0, np.uint64))]
        self._bytes = 0
        self._ceiling: np.uint64 | None = None  # the draw of the first document that did not fit

    def add(self, part: Drawn) -> None:
        if self._ceiling is not None:
            low = part.draws < self._ceiling
            part = Drawn(part.texts.take(low), part.draws[low])
        self._parts.append(part)
        self._bytes += len(part.texts.values)
        if self._bytes > 2 * self._most_bytes:
            self.texts()

    def texts(self) -> Texts:
        """In input order. The first always fits, however long it is."""
        texts = Texts.stack([part.texts for part in self._parts])
        drawn = np.concatenate([part.draws for part in self._parts])
        order = np.argsort(drawn, kind="stable")
        fitting = max(1, int(np.searchsorted(np.cumsum(texts.lengths[order]), self._most_bytes, "right")))
        if fitting < len(order):
            self._ceiling = drawn[order[fitting]]
        kept = np.sort(order[:fitting])
        self._parts = [Drawn(texts.take(kept), drawn[kept])]
        self._bytes = len(self._parts[0].texts.values)
        return self._parts[0].texts
