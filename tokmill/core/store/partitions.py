"""More rows than memory holds, divided on disk into partitions that it does hold."""

import itertools
import pickle
import secrets
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, offsets_of

ROWS_AT_ONCE = 2**18  # of 16 bytes
MOST_PARTITIONS = 256  # a bound, or each block would have more pieces as the corpus grows
_RANGES = 64

Rows = Sequence[Any]
"""Columns of one length, each an array or a `Ragged`."""


def divide(parts: Iterable[Rows], count: int, folder: Path) -> list[Path]:
    """Store rows whose first column is a partition below `count`, and return the files, each a *block* of them.

    The files have names of their own, so workers can share the folder, and a task can be run again.
    """
    blocks = []
    for numbers, *columns in gathered(parts):
        numbers = numbers.astype(np.uint8)
        rows = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers, minlength=count))[:-1])
        pieces = [pickle.dumps([each.take(own) for each in columns], 5) if len(own) else b"" for own in rows]
        blocks.append(folder / secrets.token_hex(8))
        with blocks[-1].open("wb") as file:
            file.writelines([(8 * (count + 1) + offsets_of(list(map(len, pieces)))).tobytes(), *pieces])
    return blocks


def pieces_of(blocks: Iterable[Path], partition: int) -> Iterator[Rows]:
    """Yield one partition's rows from each block that has any, in the order in which they were stored."""
    for block in blocks:
        with block.open("rb", buffering=0) as file:
            file.seek(8 * partition)
            start, end = struct.unpack("qq", file.read(16))
            file.seek(start)
            if end > start:
                yield pickle.load(file)


def partitions(parts: Iterable[Array], scratch: Path | None, first: int = 0, last: int = 2**64 - 1) -> Iterator[Array]:
    """Yield the rows again in rising ranges of their keys, which lie from `first` to `last`.

    A row is a uint64 key, or a structure with the field `key`. Keys with the same upper half are in one range, and
    the rows of a range keep their order. A range of over ROWS_AT_ONCE rows is divided again. Where its keys
    are too alike for that, it comes whole.
    """
    low, high, joined = first >> 32, last >> 32, (rows for (rows,) in gathered(zip(parts)))
    ahead = list(itertools.islice(joined, 2))
    if len(ahead) < 2 or low == high:
        yield from [np.concatenate([*ahead, *joined])] if ahead else ()
        return
    width = (high - low) // _RANGES + 1

    def ranged(rows: Array) -> Rows:
        upper = (rows["key"] if rows.dtype.names else rows) >> np.uint64(32)
        return ((upper - np.uint64(low)) // np.uint64(width)).astype(np.uint8), rows

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        blocks = divide(map(ranged, itertools.chain((ahead.pop(0) for _ in range(2)), joined)), _RANGES, Path(folder))
        for number, start in enumerate(range(low, high + 1, width)):
            own = (rows for (rows,) in pieces_of(blocks, number))
            yield from partitions(own, scratch, start << 32, (start + width - 1) << 32)


def gathered(parts: Iterable[Rows]) -> Iterator[Rows]:
    """Yield the parts joined until they are as large as ROWS_AT_ONCE rows, but for the last."""
    waiting, size = list[Rows](), 0
    for part in (part for part in parts if len(part[0])):
        waiting.append(part)
        size += sum((each.values if isinstance(each, Ragged) else each).nbytes for each in part)
        if size >= 16 * ROWS_AT_ONCE:
            yield _stacked(waiting)
            waiting, size = [], 0
    if waiting:
        yield _stacked(waiting)


def _stacked(parts: list[Rows]) -> Rows:
    columns = zip(*parts, strict=True)
    return [Ragged.stack(each) if isinstance(each[0], Ragged) else np.concatenate(each) for each in columns]
