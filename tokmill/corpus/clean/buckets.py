"""Which records share a hash, found in partitions of the hash space, on disk and on any worker."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.store import partitions
from tokmill.core.store.disk_array import DiskArray
from tokmill.core.store.partitions import MOST_PARTITIONS, Rows, divide, gathered, pieces_of
from tokmill.corpus.clean.ledger import Ledger
from tokmill.corpus.signals.characters import BASE, stirred, table_size
from tokmill.corpus.signals.minhash import HASHES

KeysOf = Callable[[Ledger, list[int]], Iterator[tuple[slice, Array, Array]]]


def same_hash(ledger: Ledger, leaders: DiskArray | None, folder: Path) -> list[Path]:
    """Return blocks, by run, of records and for each the first record or leader with its 128-bit hash.

    With no mask of `leaders`, the kept records are compared. With one, all are.
    """
    return _paired(ledger, leaders, _hashes, 1, folder, to_first=True)


def same_band(ledger: Ledger, leaders: DiskArray | None, width: int, folder: Path) -> list[Path]:
    """Likewise, of places (record * bands + band), and for each the last record or leader before it in its bucket."""
    return _paired(ledger, leaders, functools.partial(_bands, width), HASHES // width, folder, to_first=False)


def _hashes(ledger: Ledger, files: list[int]) -> Iterator[tuple[slice, Array, Array]]:
    """Yield each unit's records, the mask of those that have keys, and the keys, by record and band."""
    for _, records, chunk in ledger.chunks("hashes", files=files):
        yield records, np.ones_like(chunk["empty"]), chunk["hashes"][:, None]


def _bands(width: int, ledger: Ledger, files: list[int]) -> Iterator[tuple[slice, Array, Array]]:
    for _, records, chunk in ledger.chunks("has_words", "slots", "signatures", "sums", files=files):
        keys = np.empty((len(chunk["signatures"]), HASHES // width, 1), np.uint64)
        _band_keys(chunk["signatures"], width, keys)
        if "sums" in chunk:  # records with the same words meet here, however a template crowds their other bands
            keys[:, 0, 0] = chunk["sums"]
        yield records, chunk["has_words"], keys[chunk["slots"]]


def _paired(
    ledger: Ledger, leaders: DiskArray | None, keys_of: KeysOf, bands: int, folder: Path, *, to_first: bool
) -> list[Path]:
    count = ledger.partitions_for(ledger.records * bands // 24)
    # Leaders come first, and the others have ~place.
    tasks = [(files, flip) for flip in ((0, -1) if leaders else (0,)) for files in ledger.runs]
    blocks = ledger.blocks_from(functools.partial(_spread, ledger, leaders, keys_of, count, folder), tasks)
    ranges = min(MOST_PARTITIONS, ledger.records * bands // count // partitions.ROWS_AT_ONCE + 1)
    pairs = ledger.blocks_from(functools.partial(_pairs, ledger, blocks, bands, to_first, ranges, folder), range(count))
    list(ledger.map(_remove, (blocks[at : at + 16] for at in range(0, len(blocks), 16))))  # most of the scratch folder
    return pairs


def _remove(blocks: list[Path]) -> None:
    for block in blocks:
        block.unlink(missing_ok=True)  # Ray runs a task again if its worker dies


def _spread(
    ledger: Ledger, leaders: DiskArray | None, keys_of: KeysOf, count: int, folder: Path, task: tuple[list[int], int]
) -> list[Path]:
    """Store a row of a key and a place for each record and band of a run, divided by the key."""
    files, flip = task

    def keyed(records: slice, has_keys: Array, keys: Array) -> Rows:
        own = np.flatnonzero(has_keys & (leaders[records] != bool(flip) if leaders else ledger.kept(records)))
        keys, (_, bands, words) = keys[own], keys.shape
        rows = np.empty(keys.shape[:2], [("key", "u8"), ("rest", "u8", words - 1), ("place", "i8")])
        rows["key"], rows["rest"] = keys[..., 0], keys[..., 1:]
        rows["place"] = ((own[:, None] + records.start) * bands + np.arange(bands)) ^ flip
        return (keys[..., 0].astype(np.uint32) % count).astype(np.uint8).reshape(-1), rows.reshape(-1)

    return divide((keyed(*each) for each in keys_of(ledger, files)), count, folder)


def _pairs(
    ledger: Ledger, blocks: Sequence[Path], bands: int, to_first: bool, ranges: int, folder: Path, partition: int
) -> list[Path]:
    """Store one partition's pairs, divided by run. So that its buckets fit in memory, it is divided into `ranges`."""
    with tempfile.TemporaryDirectory(dir=folder) as own:
        found = [pieces_of(blocks, partition)]
        if ranges > 1:
            blocks = divide((((rows["key"] >> 32) % ranges, rows) for (rows,) in found[0]), ranges, Path(own))
            found = [pieces_of(blocks, number) for number in range(ranges)]
        pairs = (each for pieces in found for each in _in_buckets(pieces, bands, to_first=to_first))
        return divide(((ledger.run_of(at // bands), at, earlier) for at, earlier in pairs), len(ledger.runs), folder)


def _in_buckets(pieces: Iterable[Rows], bands: int, *, to_first: bool) -> Iterator[tuple[Array, Array]]:
    carried = list[Array]()
    for (rows,) in gathered(pieces):
        words = np.concatenate([*carried, rows.view(np.int64).reshape(len(rows), -1)])
        table, pairs = np.full(table_size(len(words)), -1, np.int32), np.empty((2, len(words)), np.int64)
        count = _pair(words, bands, to_first, table, pairs)
        yield pairs[0, :count].copy(), pairs[1, :count].copy()
        # The copies of one page may fill many pieces, so one row of each bucket is carried over to the next.
        carried = [words.take(table[table >= 0], axis=0)]


@kernel
def _pair(rows: Array, bands: int, to_first: int, table: Array, pairs: Array) -> int:
    count, mask, last = 0, len(table) - 1, rows.shape[1] - 1
    for row in range(len(rows)):
        place = max(rows[row, last], ~rows[row, last])
        slot = np.int64(np.uint64(rows[row, 0]) * BASE >> np.uint64(32)) & mask
        while table[slot] >= 0:
            other = table[slot]
            is_equal = rows[other, 0] == rows[row, 0] and rows[other, last - 1] == rows[row, last - 1]
            if is_equal and (place - rows[other, last]) % bands == 0:
                pairs[0, count], pairs[1, count] = place, rows[other, last] // bands
                count += 1
                break
            slot = (slot + 1) & mask
        if rows[row, last] >= 0 and (table[slot] < 0 or not to_first):
            table[slot] = row
    return count


@kernel
def _band_keys(signatures: Array, width: int, keys: Array) -> int:
    for row in range(len(signatures)):
        for band in range(keys.shape[1]):
            key = np.uint64(band)
            for at in range(band * width, (band + 1) * width):
                key = key * BASE + np.uint64(signatures[row, at])
            keys[row, band, 0] = stirred(key)
    return 0
