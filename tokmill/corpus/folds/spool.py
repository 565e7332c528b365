"""Keep the corpus on disk, in blocks, between its one reading and the writing of the folds."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.engine.ordered import thread_map
from tokmill.core.store.arrays import append_pickle, read_pickles
from tokmill.core.store.partitions import partitions
from tokmill.corpus.folds.cutting import entries_of, shared
from tokmill.corpus.folds.records import FACTS, Records, in_blocks
from tokmill.corpus.signals.minhash import NO_RUN

Result = TypeVar("Result")

BLOCK_BYTES = 2**20  # each file gets a zstd frame for each block, so this decides bytes


class Spool:
    def __init__(self, scratch: Path, parts: Iterable[Records], workers: int | None) -> None:
        self._scratch, self._workers = scratch, workers
        self.line_bytes, facts = 0, [np.zeros(0, FACTS)]
        for block in in_blocks(parts, BLOCK_BYTES):
            append_pickle(scratch / "blocks", block)
            facts.append(block.facts)
            self.line_bytes += len(block.lines.values)
        self.facts, self._starts = np.concatenate(facts), np.cumsum(list(map(len, facts)))

    def map(self, work: Callable[[Records, Array], Result], values: Array) -> Iterator[Result]:
        """Yield `work(block, its records' slice of values)` for each block, in order."""
        tasks = zip(read_pickles(self._scratch / "blocks"), np.split(values, self._starts[1:-1]), strict=True)
        return thread_map(lambda task: work(*task), tasks, self._workers)

    def shared_runs(self, buckets: Array, folds: int) -> Array:
        """Return the sorted entries of the runs that are in several buckets. They are sorted on disk, by hash range."""

        def entries(block: Records, buckets: Array) -> Array:
            hashes = np.append(block.runs.values, block.joined_runs.values["hash"])
            holders = np.repeat(np.tile(buckets, 2), np.append(block.runs.lengths, block.joined_runs.lengths))
            there = hashes != NO_RUN
            return entries_of(hashes[there], holders[there], folds)

        ranges = partitions(self.map(entries, buckets), self._scratch)
        parts = thread_map(lambda found: shared(found, folds), ranges, self._workers)
        return np.concatenate([np.zeros(0, np.uint64), *parts])
