"""A source's held-out documents: those with the lowest draws, up to a size, in little more memory than that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts


@dataclass(frozen=True)
class Drawn:
    texts: Texts
    draws: Array

    @classmethod
    def stack(cls, parts: Sequence["Drawn"]) -> "Drawn":
        if len(parts) == 1:
            return parts[0]
        parts = parts or [cls(Texts.of([]), np.zeros(0, np.uint64))]
        return cls(Texts.stack([part.texts for part in parts]), np.concatenate([part.draws for part in parts]))

    def take(self, rows: Array) -> "Drawn":
        return Drawn(self.texts.take(rows), self.draws[rows])


class Heldout:
    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._parts: list[Drawn] = []
        self._bytes = 0  # added since the last cut
        self._ceiling: np.uint64 | None = None  # the draw of the first document that did not fit

    def add(self, part: Drawn) -> None:
        self._parts.append(part if self._ceiling is None else part.take(part.draws < self._ceiling))
        self._bytes += len(self._parts[-1].texts.values)
        if self._bytes > 2 * self._most_bytes:
            self.candidates()

    def texts(self) -> Texts:
        """Return those that fit, in input order. The first always does, however long it is."""
        return self._lowest(spare=0).texts

    def candidates(self) -> Drawn:
        """Return those that fit and the next one, which keeps out all higher draws wherever these are added."""
        self._parts, self._bytes = [self._lowest(spare=1)], 0
        return self._parts[0]

    def _lowest(self, spare: int) -> Drawn:
        drawn = Drawn.stack(self._parts)
        order = np.argsort(drawn.draws, kind="stable")
        fitting = max(1, int(np.searchsorted(np.cumsum(drawn.texts.lengths[order]), self._most_bytes, "right")))
        if fitting >= len(order):
            return drawn
        self._ceiling = drawn.draws[order[fitting]]
        return drawn.take(np.sort(order[: fitting + spare]))
