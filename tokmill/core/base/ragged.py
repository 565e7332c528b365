"""Rows of unequal length in one flat array, as Arrow lays them out: texts as UTF-8, and token ids."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np
import xxhash

from tokmill.core.base.errors import ensure
from tokmill.core.base.kernel import Array, kernel


def offsets_of(lengths: Array | Sequence[int]) -> Array:
    """Return where each row starts, then where the last ends: [3, 0, 2] -> [0, 3, 3, 5]."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def copy_runs(source: Array, starts: Array, lengths: Array, target: Array, places: Array) -> None:
    """Set `target[places[i]:][:lengths[i]] = source[starts[i]:][:lengths[i]]` for each i, in the target's type."""
    starts, lengths, places = (np.ascontiguousarray(part, np.int64) for part in (starts, lengths, places))
    ensure(len(starts) == len(lengths) == len(places), "the runs differ in number")
    if len(lengths):
        ensure(not _copy_runs(np.ascontiguousarray(source), starts, lengths, target, places), "a run leaves its array")


@kernel
def _copy_runs(source: Array, starts: Array, lengths: Array, target: Array, places: Array) -> int:
    for run in range(len(starts)):
        room = min(len(source) - starts[run], len(target) - places[run])
        if min(starts[run], places[run]) < 0 or not 0 <= lengths[run] <= room:
            return 1
        taken, filled = source[starts[run] :], target[places[run] :]
        for at in range(lengths[run]):
            filled[at] = taken[at]
    return 0


@dataclass(frozen=True, eq=False)
class Ragged:
    """Row i is `values[offsets[i]:offsets[i + 1]]`. Offsets are int64, and run from 0 to `len(values)`."""

    values: Array
    offsets: Array

    @classmethod
    def from_lists(cls, rows: Sequence[Sequence[int]], dtype: Any = np.uint32) -> Self:
        offsets = offsets_of([len(row) for row in rows])
        return cls(np.fromiter(chain.from_iterable(rows), dtype, offsets[-1]), offsets)

    @classmethod
    def from_runs(cls, values: Array, starts: Array, lengths: Array) -> Self:
        offsets = offsets_of(lengths)
        gathered = np.empty(offsets[-1], values.dtype)
        copy_runs(values, starts, lengths, gathered, offsets[:-1])
        return cls(gathered, offsets)

    @classmethod
    def stack(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of each part, one part after another."""
        lengths = np.concatenate([part.lengths for part in parts])
        return cls(np.concatenate([part.values for part in parts]), offsets_of(lengths))

    @classmethod
    def join(cls, parts: Sequence["Ragged | Array"], dtype: Any = None) -> Self:
        """Put row i of each part end to end. A plain array goes into every row: `join([ids, end_token])`."""
        first = next(part for part in parts if isinstance(part, Ragged))
        rows = len(first)
        runs = [
            (part.values, part.offsets[:-1], part.lengths)
            if isinstance(part, Ragged)
            else (part, np.zeros(rows, np.int64), np.full(rows, len(part)))
            for part in parts
        ]
        offsets = offsets_of(np.sum([lengths for _, _, lengths in runs], axis=0))
        joined = np.empty(offsets[-1], dtype or first.values.dtype)
        places = offsets[:-1]
        for values, starts, lengths in runs:
            copy_runs(values, starts, lengths, joined, places)
            places = places + lengths
        return cls(joined, offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Array:
        return self.offsets[1:] - self.offsets[:-1]  # `np.diff` takes four times as long on a few rows

    def sums(self) -> Array:
        """Return each row's sum in the values' own type, in which it wraps round."""
        totals = np.zeros(len(self.values) + 1, self.values.dtype)
        np.cumsum(self.values, dtype=totals.dtype, out=totals[1:])
        return np.diff(totals[self.offsets])

    def row(self, index: int) -> Array:
        return self.values[self.offsets[index] : self.offsets[index + 1]]

    def rows(self) -> Iterator[Array]:
        return (self.values[start:end] for start, end in pairwise(self.offsets.tolist()))

    def between(self, first: int, last: int) -> Self:
        """Return rows `first` up to `last`, without a copy."""
        offsets = self.offsets[first : last + 1]
        return type(self)(self.values[offsets[0] : offsets[-1]], offsets - offsets[0])

    def pieces(self, size: int) -> Iterator[Self]:
        """Yield runs of whole rows, of about `size` values each."""
        cuts = np.searchsorted(self.offsets[:-1], np.arange(0, len(self.values), size))
        return (self.between(first, last) for first, last in pairwise(sorted({0, *cuts.tolist(), len(self)})))

    def take(self, rows: Array) -> Self:
        """Return the rows that a mask or a list of indexes picks."""
        if rows.dtype == bool and rows.all():
            return self
        return self.from_runs(self.values, self.offsets[:-1][rows], self.lengths[rows])

    def replace(self, rows: Array, others: Self) -> Self:
        """Return a copy in which the rows at the indexes `rows` are those of `others`."""
        order = np.arange(len(self))
        order[rows] = len(self) + np.arange(len(rows))
        return self.stack([self, others]).take(order)

    def padded(self, width: int, pad: int, dtype: Any = None) -> Array:
        ensure(self.lengths.max(initial=0) <= width, "a row is wider than its table")
        table = np.full(len(self) * width, pad, dtype or self.values.dtype)
        copy_runs(self.values, self.offsets[:-1], self.lengths, table, np.arange(len(self)) * width)
        return table.reshape(len(self), width)


class Texts(Ragged):
    """Rows of UTF-8."""

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        return cls.of_bytes(list(map(str.encode, texts)))

    @classmethod
    def of_bytes(cls, texts: Sequence[bytes]) -> Self:
        return cls(np.frombuffer(b"".join(texts), np.uint8), offsets_of(list(map(len, texts))))

    @classmethod
    def from_arrow(cls, column: Any) -> Self:
        """Return the texts of an Arrow string or large_string array, without a copy. A null must have no bytes."""
        _, offsets, data = column.buffers()
        if not len(column):
            return cls.of([])
        width = np.int64 if str(column.type).startswith("large") else np.int32
        bounds = np.frombuffer(offsets, width, column.offset + len(column) + 1)[column.offset :].astype(np.int64)
        return cls(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], bounds - bounds[0])

    def to_arrow(self) -> Any:
        """Return an Arrow string array. `pyarrow.array` would import pandas where that is installed: 0.27 s."""
        import pyarrow as pa

        kind, width = (pa.string(), np.int32) if len(self.values) < 2**31 else (pa.large_string(), np.int64)
        buffers = [None, pa.py_buffer(self.offsets.astype(width)), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(kind, len(self), buffers)

    def views(self) -> Iterator[memoryview]:
        offsets = self.offsets.tolist()
        return map(self.values.data.__getitem__, map(slice, offsets, offsets[1:]))

    def tolist(self) -> list[str]:
        return [str(view, "utf-8") for view in self.views()]

    def hashes(self) -> Array:
        """Return each text's XXH3-64, from which split keys and draws are made."""
        return np.fromiter(map(xxhash.xxh3_64_intdigest, self._buffers()), np.uint64, len(self))

    def wide_hashes(self) -> Array:
        """Return 128 bits for each text, which tell exact copies: a row of its XXH3-64 and its XXH3-128's upper half.

        Among a billion texts, 64 bits collide in 3% of all runs.
        """
        digests = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, self._buffers())), ">u8")
        wide, short = np.column_stack([digests[1::2], digests[::2]]).astype(np.uint64), self.lengths <= 240
        wide[short, 0] = self.take(short).hashes()  # of any longer text, XXH3-64 is the lower half of XXH3-128
        return wide

    def _buffers(self) -> Iterator[bytes | memoryview]:
        if len(self.values) > 2048 * len(self):  # a shorter text is copied in less time than a view of it takes
            return self.views()
        return map(io.BytesIO(self.values[self.offsets[0] :].data).read, self.lengths.tolist())
