"""A mixture: how many tokens each source gives to train, and which of its documents make them up.

    mixture = Mixture(settings, sources, tables, seed)
    for source, hashes, sizes in tables():
        epochs = mixture.epochs_of(source, hashes)

A source gives whole epochs, then its documents of lowest seeded hash. So a larger budget keeps all of a smaller one.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.kernel import Array
from tokmill.core.base.seeded_hash import draws
from tokmill.corpus.selection.shares import MixSettings, exact

Tables = Callable[[], Iterable[tuple[str, Array, Array]]]
"""Each call yields the same runs of train's documents in input order: their source, their hashes and their tokens."""

_BUCKET_BITS = 10  # the driver holds the draws of one bucket a source, so a thousandth of the documents


@dataclass(frozen=True)
class _Cut:
    """Where a source's drawing ends: after `whole` epochs, at the `ties`-th document whose draw is `draw`."""

    whole: int
    rest: Fraction  # of an epoch
    draw: int = 0
    ties: int = 0


class Mixture:
    def __init__(self, settings: MixSettings, sources: Collection[str], tables: Tables, seed: int) -> None:
        self._seed = seed
        buckets = {source: np.zeros(2**_BUCKET_BITS, np.int64) for source in sources}
        for source, hashes, sizes in tables():
            np.add.at(buckets[source], _bucket(self._draws(hashes)), sizes)
        self.available = {source: int(tokens.sum()) for source, tokens in buckets.items()}
        shares = settings.shares(self.available)
        budget = _budget(settings, shares, self.available)
        epochs = {source: budget * share / self.available[source] for source, share in shares.items() if share}
        self._cuts = self._cuts_at(epochs, buckets, tables)
        self._ties: Counter[str] = Counter()
        self.epochs = max(map(math.ceil, epochs.values()))

    def epochs_of(self, source: str, hashes: Array) -> Array:
        """Return how many times each of these documents comes. Ask once for each, in input order."""
        cut = self._cuts.get(source, _Cut(0, Fraction(0)))
        drawn = self._draws(hashes)
        tied = drawn == np.uint64(cut.draw)  # copies draw alike
        ranks = self._ties[source] + np.cumsum(tied)
        self._ties[source] += int(tied.sum())
        epochs: Array = cut.whole + ((drawn < np.uint64(cut.draw)) | tied & (ranks <= cut.ties))
        return epochs

    def stretch(self, epoch: int, source: str) -> tuple[Fraction, Fraction]:
        """Return where this epoch of a source starts and ends in a stream from 0 to 1 that it fills evenly."""
        epochs = self._cuts[source].whole + self._cuts[source].rest
        return epoch / epochs, min(Fraction(epoch + 1), epochs) / epochs

    def _draws(self, hashes: Array) -> Array:
        return draws(hashes, self._seed, "mixture")

    def _cuts_at(self, epochs: dict[str, Fraction], buckets: dict[str, Array], tables: Tables) -> dict[str, _Cut]:
        """Return each source's cut. A document is drawn if half of it fits, so a share is met to within that."""
        rests = {source: epochs[source] % 1 * self.available[source] for source in epochs}
        last = {s: int(np.searchsorted(np.cumsum(buckets[s]), math.ceil(rest))) for s, rest in rests.items() if rest}
        found: dict[str, list[tuple[Array, Array]]] = {source: [] for source in last}
        for source, hashes, sizes in tables() if last else ():
            if source in last:
                within = _bucket(drawn := self._draws(hashes)) == last[source]
                found[source].append((drawn[within], sizes[within]))
        cuts = {source: _Cut(int(count), count % 1) for source, count in epochs.items()}
        for source, parts in found.items():
            drawn, sizes = (np.concatenate(column) for column in zip(*parts, strict=True))
            order = np.argsort(drawn, kind="stable")
            drawn, sizes, before = (
                drawn[order],
                sizes[order].astype(np.int64),
                int(buckets[source][: last[source]].sum()),
            )
            taken = int(np.count_nonzero(2 * (before + np.cumsum(sizes)) - sizes <= math.floor(2 * rests[source])))
            draw = drawn[max(taken - 1, 0)]
            cuts[source] = _Cut(cuts[source].whole, cuts[source].rest, int(draw), int((drawn[:taken] == draw).sum()))
            if not (cuts[source].whole or before or taken):
                warn(f"the share of {source!r} is too small for one document, so it gives none; raise it, or tokens")
        return cuts


def _bucket(drawn: Array) -> Array:
    return (drawn >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)


def _budget(settings: MixSettings, shares: dict[str, Fraction], available: dict[str, int]) -> Fraction:
    scarcest = min((source for source in shares if shares[source]), key=lambda s: available[s] / shares[s])
    unrepeated = available[scarcest] / shares[scarcest]
    most = unrepeated * exact(settings.max_epochs)
    if settings.tokens is None:
        return min(unrepeated, most)
    if settings.tokens > most:
        raise DataError(
            f"{settings.tokens:,} tokens would repeat {scarcest!r} {float(settings.tokens / unrepeated):.3g} times, "
            f"more than max_epochs ({settings.max_epochs:g}); the largest budget that fits is {math.floor(most):,} "
            f"(--tokens {math.floor(most)}). Lower its share, or raise max_epochs"
        )
    return Fraction(settings.tokens)
