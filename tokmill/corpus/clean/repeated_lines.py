"""The lines that stand in many documents."""

import tempfile
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.store.arrays import append
from tokmill.corpus.clean.dedup import find_copies
from tokmill.corpus.clean.ledger import Ledger

_BUCKET_BYTES = 2**28  # of the input files, whose lines are counted at one time


def find_repeated(ledger: Ledger, least: int, similarity: float | None, scratch: Path) -> Array:
    """Return the sorted hashes of the lines in `least` or more kept documents.

    Copies count as one document: else a text that was crawled three times would lose every line.
    """
    counted = ledger.kept() & (find_copies(ledger, ledger.kept(), similarity, scratch).originals < 0)
    buckets = 1 + sum(part.file.size for part in ledger.parts) // _BUCKET_BYTES
    bounds = np.arange(1, buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)
    found = [np.zeros(0, np.uint64)]
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for _, records, chunk in ledger.chunks("slots", "line_hashes"):
            hashes = np.sort(chunk["line_hashes"].take(chunk["slots"][counted[records]]).values)
            for bucket, own in enumerate(np.split(hashes, np.searchsorted(hashes, bounds))):
                append(Path(folder, f"{bucket:09}"), own)
        for path in sorted(Path(folder).iterdir()):
            hashes, counts = np.unique(np.fromfile(path, np.uint64), return_counts=True)
            found.append(hashes[counts >= least])
    return np.concatenate(found)
