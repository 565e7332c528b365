"""What counting makes of one unit, and the sum of many.

Both are a chunk of a stored part. `sizes` has each source's documents and bytes, `counted` and `sampled` its
arrays. The source "" is that of the file, whose name is no part of what is stored.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.errors import TokmillError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.engine.part_file import Chunk
from tokmill.core.read.batch import Batch
from tokmill.corpus.documents import DocumentReader
from tokmill.tokenizer.bpe.pretokenizer import Splitter
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable
from tokmill.tokenizer.count.cap import Allowance
from tokmill.tokenizer.count.heldout import Drawn, Heldout
from tokmill.tokenizer.count.sample import Sample, passages
from tokmill.tokenizer.count.settings import BASE_MEMORY

_BYTES_PER_SYMBOL = 48  # at most, to learn from a byte of the distinct words
_BYTES_PER_WORD = 192  # its slots while a table doubles


class OverMemory(TokmillError):
    """The words counted so far would take more than `max_memory` to learn from."""


@dataclass(frozen=True)
class UnitCount:
    documents: DocumentReader
    splitter: Splitter | None  # with none, it only samples
    seed: int
    holdout: float
    trained_share: float = 1.0  # under `max_memory`
    sampled_share: float = 0.0  # of the passages, to choose the sample from

    def __call__(self, batch: Batch, allowance: Allowance | None = None) -> Chunk:
        if allowance and allowance.is_last:
            batch = batch.first(len(allowance.under_cap))
        documents = self.documents.read(batch)
        empty = documents.texts.lengths == 0
        held = documents.held_out(self.holdout, self.seed) & ~empty
        trained = np.ones(len(batch), bool)
        for reason, left_out in (
            ("empty", empty),
            ("held_out", held),
            ("over_cap", ~allowance.under_cap if allowance else empty),
            ("over_memory", ~within(draws(documents.hashes, self.seed, "memory"), self.trained_share)),
        ):
            batch.count(reason, trained & left_out)
            trained &= ~left_out
        batch.count("kept", trained)

        every = Drawn(documents.texts, documents.holdout_draws(self.seed))
        chunk: Chunk = {"sizes": {}, "counted": {}, "sampled": {}}
        for source, mask in documents.sources.items():
            name = source if self.documents.source_column else ""
            texts, hashes = documents.texts.take(mask & trained), documents.hashes[mask & trained]
            if self.sampled_share:
                chunk["sampled"][name] = vars(passages(texts, hashes, self.seed, self.sampled_share))
            if self.splitter:
                chunk["sizes"][name] = {"documents": len(texts), "bytes": len(texts.values)}
                chunk["counted"][name] = _counted(self.splitter.count(texts), hashes, every.take(mask & held))
        return chunk


class Source:
    def __init__(self, heldout_max: int) -> None:
        self.table, self.heldout = WordTable(), Heldout(heldout_max)
        self.hashes: list[Array] = []
        self.sizes: Counter[str] = Counter()


@dataclass(frozen=True)
class Bounds:
    heldout_max: int
    sample_max: int
    max_memory: int | None

    def __call__(self, chunks: Iterator[Chunk]) -> Chunk:
        """Join chunks into one."""
        totals = Totals(self)
        for chunk in chunks:
            totals.add(chunk)
        sources = totals.sources.items()
        return {
            "sizes": {name: dict(source.sizes) for name, source in sources},
            "counted": {
                name: _counted(source.table.counted(), np.concatenate(source.hashes), source.heldout.candidates())
                for name, source in sources
            },
            "sampled": {name: vars(drawn) for name, drawn in totals.sample.by_source().items()},
        }


class Totals:
    def __init__(self, bounds: Bounds) -> None:
        self.sources: dict[str, Source] = defaultdict(lambda: Source(bounds.heldout_max))
        self.sample = Sample(bounds.sample_max)
        self._max_memory, self._memory = bounds.max_memory, BASE_MEMORY

    def add(self, chunk: Chunk, file_source: str = "") -> None:
        for name, drawn in chunk["sampled"].items():
            self.sample.add(name or file_source, Drawn(**drawn))
        for name, counted in chunk["counted"].items():
            source = self.sources[name or file_source]
            self._memory -= _memory(source)
            source.table.join(WordCounts(counted["words"], counted["counts"]))
            source.heldout.add(Drawn(**counted["heldout"]))
            source.hashes.append(counted["hashes"])
            source.sizes.update(chunk["sizes"][name])
            self._memory += _memory(source)
        if self._max_memory and self._memory > self._max_memory:
            raise OverMemory


def _counted(table: WordCounts, hashes: Array, heldout: Drawn) -> dict[str, Texts | Array | Chunk]:
    return {"words": table.words, "counts": table.counts, "hashes": hashes, "heldout": vars(heldout)}


def _memory(source: Source) -> int:
    table = source.table
    return _BYTES_PER_SYMBOL * table.text_bytes + _BYTES_PER_WORD * len(table) + 24 * source.sizes["documents"]
