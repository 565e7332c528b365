"""Near copies among the candidates of one partition, by the true Jaccard similarity of their shingles.

Records are taken in order, and each is compared with kept ones alone, so likeness does not pass along a chain.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.store.arrays import append
from tokmill.core.store.disk_array import DiskArray
from tokmill.core.store.partitions import Rows, pieces_of
from tokmill.corpus.clean.frequent import Frequent
from tokmill.corpus.signals.characters import table_size

MOST_COMPARED = 16  # kept records of one bucket: pages from one template would else take quadratic time

# A short reply, such as a label, says little of what was asked, so its prompt is judged more strictly.
SHORT_REPLY = 16  # shingles
MANY_PROMPTS, MANY_IF_SHORT = 30, 3  # a shingle that so many different prompts have makes no two of them alike
MOST_IF_SHORT = 40  # shared shingles that count: at 0.8, one word may differ

_AT_A_TIME = 256
_SIDES = 4  # as in `Sides`: the even ones are asked, and the odd ones replied


def near_copies(
    blocks: Sequence[Path], partition: int, bands: int, limits: Sequence[float], common: Frequent, folder: Path
) -> Iterator[Rows]:
    """Yield copies, the kept record that each copies, and their similarities.

    A candidate's row is its record, its round, its links and its shingles. `limits` has each round's similarity.
    A *link* is, for each band, the last record before it in the same bucket, or -1.
    """
    # Within a partition, a candidate goes by its index among these.
    numbers = np.concatenate([np.zeros(0, np.int64), *(piece[0] for piece in pieces_of(blocks, partition))])
    links = DiskArray(folder / "links", len(numbers) * bands, np.int64(-1))
    originals, starts = (DiskArray(folder / name, len(numbers), np.int64(-1)) for name in ("originals", "starts"))
    append(folder / "kept", np.zeros(1, np.uint32))
    for limit, (records, their_links, shingles) in _in_rounds(blocks, partition, limits):
        own, linked = np.asarray(numbers.searchsorted(records)), links.mapped().reshape(-1, bands)
        linked[own] = np.where(their_links.values < 0, -1, numbers.searchsorted(their_links.values)).reshape(-1, bands)
        kept, found, alike = np.memmap(folder / "kept", np.uint32, "r"), originals.mapped(), np.zeros(len(own), "f4")
        fresh = np.empty(len(shingles.values) + _SIDES * len(shingles), np.uint32)
        table = np.empty((2, table_size(2 * int(shingles.lengths.max(initial=0)))), np.uint32)
        given = (own, shingles.values, shingles.offsets, common.counts_of(shingles.values))
        work = (fresh, table, np.empty(bands * MOST_COMPARED, np.int64), np.empty(3 * _SIDES, np.int64))
        filled = _decide(*given, linked, starts.mapped(), kept, *work, np.array([limit - 1e-9]), found, alike)
        append(folder / "kept", fresh[:filled])
        is_copy = found[own] >= 0
        yield records[is_copy], numbers[found[own[is_copy]]], alike[is_copy]


def _in_rounds(blocks: Sequence[Path], partition: int, limits: Sequence[float]) -> Iterator[tuple[float, Rows]]:
    """Yield the candidates of each round in turn, a few at a time, with its limit."""
    for turn, limit in enumerate(limits):
        for records, rounds, *others in pieces_of(blocks, partition):
            chosen = np.flatnonzero(rounds == turn)
            for at in range(0, len(chosen), _AT_A_TIME):
                yield limit, [column.take(chosen[at : at + _AT_A_TIME]) for column in (records, *others)]


@kernel
def _decide(
    records: Array, shingles: Array, offsets: Array, prompts: Array, links: Array, starts: Array,
    kept: Array, fresh: Array, table: Array, tried: Array, shared: Array, limit: Array, originals: Array,
    similarities: Array,
) -> int:  # fmt: skip
    """Compare each record with the kept ones of its buckets, and return how much of `fresh` is filled.

    A kept record's *set* is how many distinct shingles it has on each side, and then those.
    Sets lie in `kept`, and those of this call in `fresh`, which follows it.
    `table` has the record's own shingles and, below each, how many `prompts` have it.
    """
    filled = 0
    for row in range(len(records)):
        record, own = records[row], fresh[filled:]
        mask = table_size(2 * (offsets[row + 1] - offsets[row])) - 1
        _fill(shingles[offsets[row] : offsets[row + 1]], prompts[offsets[row] :], table, mask, own)
        best, original, compared = 0.0, -1, 0
        for band in range(links.shape[1]):
            other = links[record, band]
            if other >= 0 and originals[other] >= 0:  # a copy's own link leads to a kept record already
                other = links[record, band] = links[other, band]
            for _ in range(MOST_COMPARED):
                if other < 0:
                    break
                tried[compared], at = other, 0
                while tried[at] != other:
                    at += 1
                if at == compared:
                    compared += 1
                    theirs = kept[starts[other] :] if starts[other] < len(kept) else fresh[starts[other] - len(kept) :]
                    alike = _similarity(own, theirs, table, mask, shared, limit[0])
                    if alike >= limit[0] and (alike > best or (alike == best and other < original)):
                        best, original = alike, other
                other = links[other, band]
        if original >= 0:
            originals[record], similarities[row] = original, best
        else:
            starts[record] = len(kept) + filled
            filled += _SIDES + _size(own)
    return int(filled)


def _size(own: Array) -> int:
    return int(np.int64(own[0]) + np.int64(own[1]) + np.int64(own[2]) + np.int64(own[3]))


def _fill(shingles: Array, prompts: Array, table: Array, mask: int, own: Array) -> None:
    for slot in range(mask + 1):
        table[0, slot] = 0
    own[0] = own[1] = own[2] = own[3] = 0
    size = _SIDES
    for at in range(len(shingles)):
        shingle = shingles[at]
        slot = _slot(shingle, table[0], mask)
        if not table[0, slot]:
            table[0, slot] = own[size] = shingle if shingle else _SIDES  # 0 marks an empty slot
            table[1, slot] = prompts[at]
            own[shingle & 3] += 1
            size += 1


def _slot(shingle: int, table: Array, mask: int) -> int:
    key = shingle if shingle else _SIDES
    slot = (np.int64(key) >> 2) & mask
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & mask
    return int(slot)


def _similarity(own: Array, theirs: Array, table: Array, mask: int, shared: Array, limit: float) -> float:
    """Return the Jaccard similarity of the least alike side, or 0 once it is sure to be below the limit.

    `shared` gets each side's shared shingles, in three ranks by how many prompts have them.
    """
    size, is_short = _size(theirs), own[1] + own[3] < SHORT_REPLY
    spare = size - limit * max(size, _size(own))
    for at in range(3 * _SIDES):
        shared[at] = 0
    for shingle in theirs[_SIDES : _SIDES + size]:
        slot = _slot(shingle, table[0], mask)
        if table[0, slot]:
            shared[(shingle & 3) * 3 + (table[1, slot] >= MANY_IF_SHORT) + (table[1, slot] >= MANY_PROMPTS)] += 1
        else:
            spare -= 1
        if spare < 0:
            return 0.0
    least = 1.0
    for side in range(_SIDES):
        counted = shared[3 * side] + shared[3 * side + 1]
        only_own, only_theirs = (
            own[side] - counted - shared[3 * side + 2],
            theirs[side] - counted - shared[3 * side + 2],
        )
        if is_short and side % 2 == 0:
            # A prompt that only adds to another, as `Q:` does, is no other question, unless a template is most of it.
            only_adds = not (only_own and only_theirs) and shared[3 * side + 2] < counted
            counted = min(counted if only_adds else shared[3 * side], MOST_IF_SHORT)
        if only_own or only_theirs:
            least = min(least, counted / (counted + only_own + only_theirs))
    return least
