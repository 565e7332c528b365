"""What counting makes of one unit, and the sum of many.

Both are a chunk of a stored part. `sizes` has each source's documents and bytes, `counted` and `sampled` its
arrays. The source "" is that of the file, whose name is no part of what is stored.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from tokmill.core.base.errors import TokmillError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.engine.part_file import Chunk
from tokmill.core.read.batch import Batch, Want
from tokmill.core.read.files import InputFile
from tokmill.corpus.records.documents import DocumentReader, source_rows
from tokmill.tokenizer.bpe.pretokenizer import Splitter
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable
from tokmill.tokenizer.count.heldout import Drawn, Heldout
from tokmill.tokenizer.count.sample import Sample, passages
from tokmill.tokenizer.count.settings import BASE_MEMORY

_BYTES_PER_SYMBOL = 48  # at most, to learn from a byte of the distinct words
_BYTES_PER_WORD = 192  # its slots while a table doubles


class OverMemory(TokmillError):
    """The words counted so far would take more than `max_memory` to learn from."""


@dataclass
class Allowance:
    """What a cap allows of one unit."""

    under_cap: Array  # a mask over its records
    is_last: bool = False  # the reading of its source ends with the mask, which may be shorter than the unit


@dataclass(frozen=True)
class UnitCount:
    readers: dict[str, DocumentReader]  # by the source of the file
    splitter: Splitter | None  # with none, it only samples
    seed: int
    holdout: float
    trained_share: float = 1.0  # under `max_memory`
    sampled_share: float = 0.0  # of the passages, to choose the sample from

    def want(self, file: InputFile) -> Want:
        return self.readers[file.source].want

    def key(self, file: InputFile) -> object:
        """Return all that decides a file's part, beside its content."""
        reader = self.readers[file.source]
        # A record with no value in the column takes its file's source, in its place among that source's other records.
        return replace(self, readers={file.source if reader.source_column else "": reader})

    def __call__(self, batch: Batch, allowance: Allowance | None = None) -> Chunk:
        if allowance and allowance.is_last:
            batch = batch.first(len(allowance.under_cap))
        reader = self.readers[batch.file.source]
        documents = reader.read(batch)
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

        sources = source_rows(batch, reader.source_column)
        drawn = documents.holdout_draws(self.seed)
        chunk: Chunk = {"sizes": {}, "counted": {}, "sampled": {}}
        for source, (rows, texts), (held_rows, held_texts) in zip(
            sources, _picked(documents.texts, sources, trained), _picked(documents.texts, sources, held), strict=True
        ):
            name, hashes = source if reader.source_column else "", documents.hashes[rows]
            if self.sampled_share:
                chunk["sampled"][name] = vars(passages(texts, hashes, self.seed, self.sampled_share))
            if self.splitter:
                chunk["sizes"][name] = {"documents": len(texts), "bytes": len(texts.values)}
                heldout = Drawn(held_texts, drawn[held_rows])
                chunk["counted"][name] = _counted(self.splitter.count(texts), hashes, heldout)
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


def _picked(texts: Texts, sources: dict[str, Array], mask: Array) -> list[tuple[Array, Texts]]:
    """Each source's rows within the mask, and their texts, in time that does not grow with the number of sources."""
    picks = [rows[mask[rows]] for rows in sources.values()]
    ordered = texts.take(np.concatenate(picks) if len(picks) > 1 else mask)
    bounds = pairwise(offsets_of(list(map(len, picks))).tolist())
    return [(rows, ordered.between(*span)) for rows, span in zip(picks, bounds, strict=True)]


def _counted(table: WordCounts, hashes: Array, heldout: Drawn) -> dict[str, Texts | Array | Chunk]:
    return {"words": table.words, "counts": table.counts, "hashes": hashes, "heldout": vars(heldout)}


def _memory(source: Source) -> int:
    table = source.table
    return _BYTES_PER_SYMBOL * table.text_bytes + _BYTES_PER_WORD * len(table) + 24 * source.sizes["documents"]
