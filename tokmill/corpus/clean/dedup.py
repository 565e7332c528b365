"""Exact and near copies. MinHash finds the candidates, and the true Jaccard similarity of their shingles decides.

Records are taken in order, and each is compared with kept ones alone, so likeness does not pass along a chain.
"""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged
from tokmill.core.store.arrays import append
from tokmill.corpus.clean.ledger import Ledger
from tokmill.corpus.clean.settings import Settings
from tokmill.corpus.signals.characters import BASE, stirred, table_size
from tokmill.corpus.signals.minhash import HASHES

RECALL = 0.995  # how often a pair just at the limit must share a band
MOST_COMPARED = 16  # kept records of one bucket: pages from one template would else take quadratic time
EXACT = np.inf  # the similarity of an exact copy

_AT_A_TIME = 256


@dataclass(frozen=True)
class Copies:
    originals: Array  # for each record, the kept one that it copies, or -1
    similarities: Array


def find_copies(ledger: Ledger, settings: Settings, scratch: Path) -> Copies:
    """Return what each kept record copies. Unless `dedup` is near, only exact copies are found."""
    originals = _exact(ledger, ledger.kept())
    similarities = np.full(len(originals), EXACT, np.float32)
    if settings.dedup == "near":
        compared = ledger.kept() & (originals < 0)
        for _, records, chunk in ledger.chunks("has_words"):
            compared[records] &= chunk["has_words"]
        if compared.any():
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                _near(ledger, compared, settings.similarity, Path(folder), Copies(originals, similarities))
        # The first of several exact copies may itself be a near copy.
        moved = np.flatnonzero((originals >= 0) & (originals[originals] >= 0))
        similarities[moved], originals[moved] = similarities[originals[moved]], originals[originals[moved]]
    return Copies(originals, similarities)


def band_width(similarity: float) -> int:
    """Return the most hashes that a band can have, if a pair this similar is to share one as often as RECALL says."""
    widths = range(1, 17)
    return max(width for width in widths if width == 1 or (1 - similarity**width) ** (HASHES // width) <= 1 - RECALL)


def _exact(ledger: Ledger, among: Array) -> Array:
    hashes = np.empty(len(among), np.uint64)
    for _, records, chunk in ledger.chunks("hashes"):
        hashes[records] = chunk["hashes"]
    order = np.argsort(hashes, kind="stable").astype(np.int32)
    order = order[among[order]]
    hashes = hashes[order]
    is_first = np.append(True, hashes[1:] != hashes[:-1])[: len(order)]
    originals = np.full(len(among), -1, np.int32)
    originals[order[~is_first]] = order[is_first][np.cumsum(is_first, dtype=np.int32)[~is_first] - 1]
    return originals


def _near(ledger: Ledger, compared: Array, similarity: float, folder: Path, copies: Copies) -> None:
    bands, has_earlier, has_later = _link(ledger, compared, band_width(similarity), folder)
    if not has_earlier.any():
        return
    starts, limit = np.zeros(len(compared), np.int64), np.array([similarity - 1e-9])
    append(folder / "kept", np.zeros(1, np.uint32))
    for records, shingles in _candidates(ledger, has_earlier | has_later):
        # Mapped anew each time, so that the pages which a call has touched are let go.
        links = np.memmap(folder / "links", np.int32, "r+").reshape(bands, -1)
        kept = np.memmap(folder / "kept", np.uint32, "r")
        fresh = np.empty(len(shingles.values) + 2 * len(shingles), np.uint32)
        table = np.empty(table_size(2 * int(shingles.lengths.max(initial=0))), np.uint32)
        work = (links, has_later, starts, kept, fresh, table, np.empty(bands * MOST_COMPARED, np.int32), limit)
        filled = _decide(records, shingles.values, shingles.offsets, *work, copies.originals, copies.similarities)
        append(folder / "kept", fresh[:filled])


def _candidates(ledger: Ledger, linked: Array) -> Iterator[tuple[Array, Ragged]]:
    """Yield the records of a mask with their shingles, a few at a time."""
    files = [file for file in range(len(ledger.parts)) if linked[ledger.span(file)].any()]
    for _, records, chunk in ledger.chunks("slots", "shingles", files=files):
        chosen = np.flatnonzero(linked[records])
        for some in (chosen[at : at + _AT_A_TIME] for at in range(0, len(chosen), _AT_A_TIME)):
            yield some + records.start, chunk["shingles"].take(chunk["slots"][some])


def _link(ledger: Ledger, compared: Array, width: int, folder: Path) -> tuple[int, Array, Array]:
    """Write `links`: for each band and record, the last record before it in the same bucket, or -1.

    Only one band is in memory at a time. Returns the number of bands, and masks of the links' two ends.
    """
    bands = HASHES // width
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context((folder / str(band)).open("wb")) for band in range(bands)]
        for _, records, chunk in ledger.chunks("slots", "signatures"):
            signatures = chunk["signatures"][chunk["slots"][compared[records]]]
            keys = np.empty((bands, len(signatures)), np.uint32)
            _band_keys(signatures, width, keys)
            for file, own in zip(files, keys, strict=True):
                file.write(own.data)
    numbers = np.flatnonzero(compared).astype(np.uint32)
    has_earlier, has_later = np.zeros((2, len(compared)), bool)
    for band in range(bands):
        pairs = np.empty((len(numbers), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = numbers, np.fromfile(folder / str(band), np.uint32)
        pairs.view("<u8").reshape(-1).sort()  # by key, then by record
        same = pairs[1:, 1] == pairs[:-1, 1]
        earlier, later = pairs[:-1, 0][same], pairs[1:, 0][same]
        links = np.full(len(compared), -1, np.int32)
        links[later], has_earlier[later], has_later[earlier] = earlier, True, True
        append(folder / "links", links)
    return bands, has_earlier, has_later


@kernel
def _band_keys(signatures: Array, width: int, keys: Array) -> int:
    for row in range(len(signatures)):
        for band in range(len(keys)):
            key = np.uint64(0)
            for at in range(band * width, (band + 1) * width):
                key = key * BASE + np.uint64(signatures[row, at])
            keys[band, row] = stirred(key) >> np.uint64(32)
    return 0


@kernel
def _decide(
    records: Array, shingles: Array, offsets: Array, links: Array, has_later: Array, starts: Array, kept: Array,
    fresh: Array, table: Array, tried: Array, limit: Array, originals: Array, similarities: Array,
) -> int:  # fmt: skip
    """Compare each record with the kept ones of its buckets, and return how much of `fresh` is filled.

    A kept record's *set* is how many distinct shingles it has on each side, and then those.
    Sets lie in `kept`, and those of this call in `fresh`, which follows it.
    """
    filled = 0
    for row in range(len(records)):
        record, own = records[row], fresh[filled:]
        mask = table_size(2 * (offsets[row + 1] - offsets[row])) - 1
        _fill(shingles[offsets[row] : offsets[row + 1]], table, mask, own)
        best, original, compared = 0.0, -1, 0
        for band in range(len(links)):
            other = links[band, record]
            if other >= 0 and originals[other] >= 0:  # a copy's own link leads to a kept record already
                other = links[band, record] = links[band, other]
            for _ in range(MOST_COMPARED):
                if other < 0:
                    break
                tried[compared], at = other, 0
                while tried[at] != other:
                    at += 1
                if at == compared:
                    compared += 1
                    theirs = kept[starts[other] :] if starts[other] < len(kept) else fresh[starts[other] - len(kept) :]
                    alike = _similarity(own, theirs, table, mask, limit[0])
                    if alike >= limit[0] and (alike > best or (alike == best and other < original)):
                        best, original = alike, other
                other = links[band, other]
        if original >= 0:
            originals[record], similarities[record] = original, best
        elif has_later[record]:
            starts[record] = len(kept) + filled
            filled += int(2 + np.int64(own[0]) + np.int64(own[1]))
    return int(filled)


def _fill(shingles: Array, table: Array, mask: int, own: Array) -> None:
    for slot in range(mask + 1):
        table[slot] = 0
    own[0] = own[1] = 0
    for shingle in shingles:
        slot = _slot(shingle, table, mask)
        if not table[slot]:
            table[slot] = own[2 + own[0] + own[1]] = shingle if shingle else 2  # 0 marks an empty slot
            own[shingle & 1] += 1


def _slot(shingle: int, table: Array, mask: int) -> int:
    key = shingle if shingle else 2
    slot = (np.int64(key) >> 1) & mask
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & mask
    return int(slot)


def _similarity(own: Array, theirs: Array, table: Array, mask: int, limit: float) -> float:
    """Return the Jaccard similarity of the less alike side, or 0 once it is sure to be below the limit."""
    size = np.int64(theirs[0]) + np.int64(theirs[1])
    spare = size - limit * max(size, np.int64(own[0]) + np.int64(own[1]))
    missed = replied = 0
    for shingle in theirs[2 : 2 + size]:
        if table[_slot(shingle, table, mask)]:
            replied += shingle & 1
        else:
            missed += 1
        if missed > spare:
            return 0.0
    least = 1.0
    for side in range(2):
        shared = replied if side else size - missed - replied
        if own[side] or theirs[side]:
            least = min(least, shared / (np.int64(own[side]) + np.int64(theirs[side]) - shared))
    return least
