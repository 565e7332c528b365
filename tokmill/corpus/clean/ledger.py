"""The verdict on every record. It stays on disk, as all that was measured does, so any worker can read it."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import offsets_of
from tokmill.core.engine.ordered import map_on_files
from tokmill.core.engine.part_store import Chunk
from tokmill.core.engine.parts import Part
from tokmill.core.read.files import InputFile
from tokmill.core.store.disk_array import DiskArray
from tokmill.core.store.partitions import MOST_PARTITIONS, Rows, gathered, pieces_of
from tokmill.corpus.records.function import Applied
from tokmill.corpus.records.writer import row_numbers

KEPT = 0
_MOST_REASONS = 1000
_BLOCK = 2**16  # records that are worth a task

Result = TypeVar("Result")


def rows_in(part: Part) -> Array:
    """Return the row of each good record in the file that was measured."""
    found = [np.stack([chunk["lines"], chunk["first"] + chunk["places"]]) for chunk in part.chunks("lines", "places")]
    return row_numbers(*np.hstack([np.zeros((2, 0), np.int64), *found])).copy()


class Ledger:
    """Records are numbered through all files, in the order in which the first of several copies is chosen."""

    def __init__(
        self, parts: Sequence[Part], filtered: Mapping[InputFile, Applied], scratch: Path, workers: int | None
    ) -> None:
        """`filtered` has the verdicts, rows and keys of the files that hold a filter's results."""
        self.parts, self.scratch, self._filtered, self._workers = parts, scratch, filtered, workers
        # Only conversations have sums, and only pairs preferences.
        sizes, self.files_with = [0] * len(parts), {"sums": list[int](), "preferences": list[int]()}
        for file, part in enumerate(parts):
            for chunk in part.chunks("empty", *self.files_with):
                sizes[file] += len(chunk["empty"])
                for name, files in self.files_with.items():
                    files += [file] * (name in chunk and file not in files[-1:])
        self.starts, self.records = offsets_of(sizes), sum(sizes)
        self.runs = self.in_runs(range(len(parts)))
        self.names, self.causes = ["kept"], [""]  # a reason comes once for each cause, such as a condition of `where`
        self.has_takedown = False  # a listed URL or id was found
        self.lines, self.reasons = self.column("rows", np.int64(0)), self.column("reasons", np.uint16(KEPT))
        for file, part in enumerate(parts):
            applied = filtered.get(part.file)
            self.lines[self.span(file)] = applied.lines if applied else rows_in(part)
            if applied:
                self.reasons[self.span(file)] = np.array(list(map(self.code, applied.names)))[applied.reasons]

    def column(self, name: str, fill: np.generic) -> DiskArray:
        return DiskArray(self.scratch / name, self.records, fill)

    def partitions_for(self, records: int) -> int:
        return min(MOST_PARTITIONS, records // _BLOCK + 1)

    def in_runs(self, files: Sequence[int]) -> list[list[int]]:
        """Return the files in *runs* with about as many records each, one for each task."""
        before = offsets_of(np.diff(self.starts)[list(files)]) * self.partitions_for(self.records) // (self.records + 1)
        runs = itertools.groupby(zip(before.tolist(), files, strict=False), lambda pair: pair[0])
        return [[file for _, file in run] for _, run in runs]

    def run_of(self, records: Array) -> Array:
        return self.starts[[run[0] for run in self.runs]].searchsorted(records, "right") - 1

    def map(self, work: Callable[[Any], Result], tasks: Iterable[Any]) -> Iterator[Result]:
        """Yield each task's result, from any worker that reaches the scratch folder and the parts."""
        return map_on_files(work, tasks, {self.scratch, *(part.place for part in self.parts)}, self._workers)

    def blocks_from(self, work: Callable[[Any], list[Path]], tasks: Iterable[Any]) -> list[Path]:
        return [block for blocks in self.map(work, tasks) for block in blocks]

    def by_run(self, blocks: Sequence[Path]) -> Iterator[Rows]:
        """Yield the rows of blocks that are divided by run, so that few pages of a column are touched at a time."""
        return (rows for run in range(len(self.runs)) for rows in gathered(pieces_of(blocks, run)))

    def span(self, file: int) -> slice:
        return slice(int(self.starts[file]), int(self.starts[file + 1]))

    def file_of(self, record: int) -> int:
        return int(np.searchsorted(self.starts, record, "right")) - 1

    def blocks(self) -> Iterator[slice]:
        """Yield all records, as many at a time as memory holds with ease."""
        return (slice(start, start + 4 * _BLOCK) for start in range(0, self.records, 4 * _BLOCK))

    def chunks(self, *names: str, files: Sequence[int] | None = None) -> Iterator[tuple[int, slice, Chunk]]:
        """Yield each unit's file, its records, and these of its entries."""
        for file in range(len(self.parts)) if files is None else files:
            start = int(self.starts[file])
            for chunk in self.parts[file].chunks("empty", *names):
                end = start + len(chunk["empty"])
                if "scores" in names and (applied := self._filtered.get(self.parts[file].file)):
                    own = slice(start - self.starts[file], end - self.starts[file])
                    added = {name: values[own] for name, values in applied.numbers.items()}
                    chunk["scores"] = added | chunk.get("scores", {})
                yield file, slice(start, end), chunk
                start = end

    def split_keys(self, file: int) -> Array:
        if applied := self._filtered.get(self.parts[file].file):
            return applied.keys
        return np.concatenate([np.zeros(0, np.uint64), *(chunk["keys"] for chunk in self.parts[file].chunks("keys"))])

    def is_filtered_out(self, record: int) -> bool:
        applied = self._filtered.get(self.parts[file := self.file_of(record)].file)
        return applied is not None and applied.reasons[record - self.starts[file]] != KEPT

    def kept(self, records: slice | Array) -> Array:
        kept: Array = self.reasons[records] == KEPT
        return kept

    def record_reasons(self, file: int) -> Array:
        """Return each record's reason. One that a filter made several of is kept if any is, and else as its first."""
        reasons = self.reasons[self.span(file)]
        starts = np.flatnonzero(np.diff(self.lines[self.span(file)], prepend=0))
        return np.where(np.minimum.reduceat(reasons, starts) == KEPT, KEPT, reasons[starts])

    def code(self, reason: str, cause: str = "") -> int:
        known = list(zip(self.names, self.causes, strict=True))
        if (reason, cause) not in known:
            if len(self.names) == _MOST_REASONS:
                raise DataError(f"the filter gives about {_MOST_REASONS} different reasons; keep values out of them")
            self.names.append(reason)
            self.causes.append(cause)
        return [*known, (reason, cause)].index((reason, cause))

    def drop(self, reason: str, records: slice, mask: Array, cause: str = "") -> None:
        """Drop the records of the mask, unless they have been dropped for another reason."""
        if mask.any():
            reasons = self.reasons.mapped()[records]
            reasons[mask & (reasons == KEPT)] = self.code(reason, cause)
