"""The shards of one split, in any format: written as documents arrive, and read memory-mapped."""

import bisect
import functools
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError, ensure
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.store.arrays import append, read_blocks
from tokmill.core.store.folder import Folder, HashedFile
from tokmill.core.store.manifest import Manifest
from tokmill.pretraining.formats import BLOCK, LAYOUTS, Layout, Shard

_MOST_MAPPED = 64  # each holds two file descriptors, and some systems allow 256


class ShardWriter:
    """Fills each file with as many whole documents as fit in `most_tokens`. A longer document gets its own."""

    def __init__(self, folder: Folder, split: str, layout: Layout, dtype: np.dtype[Any], most_tokens: int | None):
        self.shards: list[Shard] = []
        self._folder, self._split, self._layout, self._dtype = folder, split, layout, dtype
        self._most_tokens = min(most_tokens or layout.most_tokens, layout.most_tokens)
        self._lengths = folder.scratch / f"{split}-lengths"
        self._hashed: HashedFile | None = None
        self._documents = self._tokens = 0

    def add(self, documents: Ragged) -> None:
        first, offsets = 0, documents.offsets
        while first < len(documents):
            reach = min(int(offsets[first]) + self._most_tokens - self._tokens, int(offsets[-1]))
            last = int(np.searchsorted(offsets, reach, "right")) - 1
            if last <= first and self._documents:
                self.close()
                continue
            last = max(last, first + 1)
            self._write(documents.between(first, last))
            first = last

    def close(self) -> None:
        """Ends the file in hand, if there is one."""
        if not self._documents:
            return
        shard = Shard(self._stem, self._documents, self._tokens)
        if self._hashed:
            self._hashed.close()
        else:
            with self._folder.path(self._name).open("r+b") as file:
                file.write(self._layout.header(self._dtype, shard.tokens))
        lengths = functools.partial(read_blocks, self._lengths, np.dtype(np.int64), values=BLOCK)
        for name, parts in self._layout.side_files(shard, self._dtype, lengths).items():
            side = self._folder.create(name)
            for part in parts:
                side.write(part)
            side.close()
        self._lengths.unlink()
        self.shards.append(shard)
        self._documents = self._tokens = 0

    @property
    def _stem(self) -> str:
        return self._layout.stem(self._split, len(self.shards))

    @property
    def _name(self) -> str:
        return self._stem + self._layout.suffix

    def _write(self, documents: Ragged) -> None:
        ensure(documents.values.dtype == self._dtype, "the ids are not of the file's type")
        if not self._documents:
            # A header holds the count, so a file that has one can be hashed only once it is complete.
            if header := self._layout.header(self._dtype, 0):
                self._folder.write_bytes(self._name, header)
            else:
                self._hashed = self._folder.create(self._name)
        if self._hashed:
            self._hashed.write(documents.values)
        else:
            append(self._folder.path(self._name), documents.values)
        append(self._lengths, documents.lengths)
        self._documents += len(documents)
        self._tokens += len(documents.values)


class MappedShard:
    def __init__(self, folder: Path, layout: Layout, dtype: np.dtype[Any], shard: Shard) -> None:
        header = layout.header(dtype, shard.tokens)
        self.ids = np.asarray(np.memmap(folder / (shard.stem + layout.suffix), dtype, "r", len(header)))
        cuts, self._unit = layout.cuts(folder, shard, dtype)
        self._cuts = np.asarray(cuts)

    def offsets(self, first: int, last: int) -> Array:
        """Where documents `first` up to `last` start, then where the last of them ends."""
        inner = self._cuts[max(first - 1, 0) : last] // self._unit
        before, after = [0] * (first == 0), [len(self.ids)] * (last > len(self._cuts))
        return np.concatenate([np.array(before, np.int64), inner, np.array(after, np.int64)])

    def document_at(self, token: int) -> int:
        # `numpy.searchsorted` would copy all of Megatron's index, which is not aligned.
        return bisect.bisect_right(self._cuts, token * self._unit)


class ShardReader:
    """A split's files as one run of tokens and of documents."""

    def __init__(self, folder: Path, manifest: Manifest, split: str) -> None:
        details = manifest["details"]
        if split not in details["shards"]:
            raise DataError(f"{folder}: has no split {split!r}; it has {', '.join(details['shards'])}")
        self.layout, self.dtype = LAYOUTS[manifest["settings"]["format"]], np.dtype(details["dtype"])
        self.shards = [Shard(**shard) for shard in details["shards"][split]]
        self._documents_before = [0, *accumulate(shard.documents for shard in self.shards)]
        self._tokens_before = [0, *accumulate(shard.tokens for shard in self.shards)]
        self.documents, self.tokens = self._documents_before[-1], self._tokens_before[-1]
        self.mapped = functools.lru_cache(_MOST_MAPPED)(functools.partial(MappedShard, folder, self.layout, self.dtype))

    def document(self, index: int) -> Array:
        number = bisect.bisect_right(self._documents_before, index) - 1
        shard, within = self.mapped(self.shards[number]), index - self._documents_before[number]
        start, end = shard.offsets(within, within + 1)
        return shard.ids[start:end]

    def window(self, start: int, end: int) -> Ragged:
        """Tokens `start` up to `end`, with a row for each document that they reach into."""
        parts = []
        while start < end:
            number = bisect.bisect_right(self._tokens_before, start) - 1
            shard, before = self.mapped(self.shards[number]), self._tokens_before[number]
            low, high = start - before, min(end - before, len(shard.ids))
            offsets = shard.offsets(shard.document_at(low), shard.document_at(high - 1) + 1)
            parts.append(Ragged(shard.ids[low:high], offsets.clip(low, high) - low))
            start = before + high
        return parts[0] if len(parts) == 1 else Ragged.stack(parts)
