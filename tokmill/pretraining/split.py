"""Token files as they are written, with their origins, and the figures of what they hold."""

import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, metric_key, quantile, ratio
from tokmill.core.engine.origins import OriginWriter
from tokmill.core.engine.part_file import Chunk
from tokmill.core.read.files import InputFile
from tokmill.core.store.folder import Files
from tokmill.pretraining.formats import Shard
from tokmill.pretraining.settings import Settings
from tokmill.pretraining.shuffle import Shuffle, Stretch
from tokmill.pretraining.token_files import ShardFormat, ShardWriter

_COMMON_LENGTHS = 2**12


@dataclass
class Written:
    """What some token files of one split hold. Those of several writers add up."""

    shards: list[Shard] = field(default_factory=list)
    origins: list[list[Any]] = field(default_factory=list)
    documents: Counter[str] = field(default_factory=Counter)  # by source
    tokens: Counter[str] = field(default_factory=Counter)
    totals: Counter[str] = field(default_factory=Counter)
    # The documents of each length: exact, and small, as a trillion tokens have under 1.5 million lengths.
    short: Array = field(default_factory=lambda: np.zeros(_COMMON_LENGTHS, np.int64))
    long: Counter[int] = field(default_factory=Counter)

    def add(self, other: "Written") -> None:
        self.shards += other.shards
        self.origins += other.origins
        self.short += other.short
        for name in ("documents", "tokens", "totals", "long"):
            getattr(self, name).update(getattr(other, name))

    @property
    def lengths(self) -> dict[int, int]:
        return {length: count for length, count in enumerate(self.short.tolist()) if count} | self.long

    def metrics(self) -> Metrics:
        count, tokens, lengths = self.documents.total(), self.tokens.total(), self.lengths
        return {
            "documents": count,
            "tokens": tokens,
            "files": len(self.shards),
            "bytes_per_token": ratio(self.totals["text_bytes"], tokens - count),
            "length_p50": quantile(lengths, 0.5),
            "length_p95": quantile(lengths, 0.95),
            "max_length": max(lengths, default=0),
            "special_text": self.totals["special_text"],
        }

    def histogram(self) -> list[tuple[int, int, int]]:
        """Return each power of two, with the documents and tokens from that length up to the next power."""
        bins = np.zeros((max(self.lengths).bit_length(), 2), np.int64)
        for length, count in self.lengths.items():
            bins[length.bit_length() - 1] += (count, count * length)
        return [(2**power, documents, tokens) for power, (documents, tokens) in enumerate(bins.tolist())]


class SplitWriter:
    """Writes a whole split or, given a `stem`, one input file's share of it."""

    def __init__(self, folder: Files, settings: Settings, format: ShardFormat, split: str, stem: str | None = None):
        name, scratch = f"{split}-{stem}" if stem else split, Path(tempfile.mkdtemp(dir=folder.scratch))
        self._shards = ShardWriter(folder, scratch, f"{split}/{name}" if format.split_folders else name, format)
        self._origins, self._written = OriginWriter(folder, name), Written()
        self._shuffles = None
        if (seed := settings.shuffle) is not None:  # with one seed, the two draw the same order
            origins = Shuffle(scratch / "origins", np.dtype(np.uint8), seed)
            self._shuffles = Shuffle(scratch / "ids", format.dtype, seed), origins

    def add(self, file: InputFile, chunk: Chunk, chosen: Array, stretch: Stretch | None = None) -> None:
        if not chosen.any():
            return
        ids, written, source = chunk["ids"].take(chosen), self._written, metric_key(file.source)
        origins = self._origins.pack(file, chunk["lines"][chosen], chunk["record_ids"].take(chosen))
        if self._shuffles:
            self._shuffles[0].add(ids, stretch)
            self._shuffles[1].add(origins, stretch)
        else:
            self._shards.add(ids)
            self._origins.add(origins)
        is_short = (lengths := ids.lengths) < _COMMON_LENGTHS
        written.short += np.bincount(lengths[is_short], minlength=_COMMON_LENGTHS)
        written.long.update(lengths[~is_short].tolist())
        written.documents[source] += len(ids)
        written.tokens[source] += len(ids.values)
        written.totals.update({name: int(chunk[name][chosen].sum()) for name in ("text_bytes", "special_text")})

    def close(self) -> Written:
        if self._shuffles:
            for ids in self._shuffles[0].drain():
                self._shards.add(ids)
            for origins in self._shuffles[1].drain():
                self._origins.add(origins)
        self._shards.close()
        self._written.shards, self._written.origins = self._shards.shards, self._origins.close()
        return self._written
