"""What many records share: the lines that `--repeated-lines` strips, and the shingles of a template or a passage."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.store.partitions import partitions
from tokmill.core.text.distinct import sorted_once
from tokmill.corpus.clean.ledger import Ledger

_HALF = np.uint64(32)


@dataclass(frozen=True)
class Frequent:
    hashes: Array  # in order
    counts: Array

    def counts_of(self, hashes: Array) -> Array:
        """Return how many records have each hash, or 0 where that is too few to be listed."""
        if not len(self.hashes):
            return np.zeros(len(hashes), np.int64)
        at = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return np.where(self.hashes[at] == hashes, self.counts[at], 0)


def frequent_lines(ledger: Ledger, least: int) -> Frequent:
    """Return the lines that `least` or more of the kept records have."""
    chunks = ledger.chunks("slots", "line_hashes")
    hashes = (chunk["line_hashes"].take(chunk["slots"][ledger.kept(span)]).values for _, span, chunk in chunks)
    return _frequent(partitions(hashes, ledger.scratch), least, np.uint64)


def frequent_shingles(ledger: Ledger, least: int) -> Frequent:
    """Return the shingles that `least` or more different prompts have."""

    def with_prompts() -> Iterator[Array]:
        for _, _, chunk in ledger.chunks("shingles", files=ledger.files_with["sums"]):
            shingles = chunk["shingles"]
            asked = np.flatnonzero((shingles.values & 1) == 0)
            prompts = Ragged(shingles.values[asked], np.searchsorted(asked, shingles.offsets))
            yield prompts.values.astype(np.uint64) << _HALF | np.repeat(prompts.sums(), prompts.lengths)

    buckets = partitions(with_prompts(), ledger.scratch)
    return _frequent((sorted_once([bucket]) >> _HALF for bucket in buckets), least, np.uint32)


def _frequent(buckets: Iterable[Array], least: int, dtype: type) -> Frequent:
    found: list[tuple[Array, Array]] = [(np.zeros(0, dtype), np.zeros(0, np.int32))]
    for bucket in buckets:
        hashes, counts = np.unique(bucket, return_counts=True)
        found.append((hashes[counts >= least].astype(dtype), counts[counts >= least].astype(np.int32)))
    return Frequent(*map(np.concatenate, zip(*found, strict=True)))
