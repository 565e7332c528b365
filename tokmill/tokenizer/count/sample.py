"""A seeded sample of the training text, for superwords: the distinct passages with the lowest draws, up to a size."""

import itertools

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.base.seeded_hash import draws, within
from tokmill.tokenizer.count.heldout import Drawn

_PASSAGE = 4096  # bytes, so that a few long documents do not fill the sample
_REACH = 32  # how far before that a cut looks for a space


def passages(texts: Texts, hashes: Array, seed: int, share: float) -> Drawn:
    """Cut texts, none of them empty, into passages, and keep the `share` of those with the lowest draws."""
    counts = (texts.lengths + _PASSAGE - 1) // _PASSAGE
    rows = np.repeat(np.arange(len(texts)), counts)
    numbers = np.arange(len(rows)) - offsets_of(counts)[rows]
    starts = texts.offsets[rows] + numbers * _PASSAGE
    before = texts.values[starts[numbers > 0, None] - np.arange(_REACH)]
    starts[numbers > 0] -= np.argmax((before == 32).view(np.uint8) + (before & 0xC0 != 0x80), axis=1)
    drawn = draws(hashes[rows] + numbers.astype(np.uint64), seed, "sample")
    return Drawn(Texts(texts.values, np.append(starts, len(texts.values))), drawn).take(within(drawn, share))


class Sample:
    """It takes passages until it has reached its size, so the last may pass that."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._parts: list[tuple[str, Drawn]] = []
        self._bytes = 0  # added since the last cut
        self._ceiling: np.uint64 | None = None  # the draw of the last passage, once the size is reached

    def add(self, source: str, part: Drawn) -> None:
        if self._most_bytes and len(part.draws):
            self._parts.append((source, part if self._ceiling is None else part.take(part.draws <= self._ceiling)))
            self._bytes += len(self._parts[-1][1].texts.values)
            if self._bytes > self._most_bytes:
                self._cut()

    def is_full(self) -> bool:
        self._cut()
        return self._ceiling is not None or not self._most_bytes

    def by_source(self) -> dict[str, Drawn]:
        """Return each source's passages by their draws. One that several sources have counts for the first by name."""
        self._cut()
        groups = itertools.groupby(self._parts, lambda part: part[0])
        stacked = ((source, Drawn.stack([drawn for _, drawn in parts])) for source, parts in groups)
        return {source: drawn.take(np.argsort(drawn.draws)) for source, drawn in stacked}

    def _cut(self) -> None:
        if not self._bytes:
            return
        parts = sorted(self._parts, key=lambda part: part[0])
        ordered, firsts = np.unique(np.concatenate([drawn.draws for _, drawn in parts]), return_index=True)
        lengths = np.concatenate([drawn.texts.lengths for _, drawn in parts])
        last = int(np.searchsorted(np.cumsum(lengths[firsts]), self._most_bytes))
        if last < len(ordered):
            self._ceiling = ordered[last]
        chosen = np.zeros(len(lengths), bool)
        chosen[firsts[: last + 1]] = True
        masks = np.split(chosen, np.cumsum([len(drawn.draws) for _, drawn in parts[:-1]], dtype=np.int64))
        self._parts = [(name, drawn.take(mask)) for (name, drawn), mask in zip(parts, masks, strict=True) if mask.any()]
        self._bytes = 0
