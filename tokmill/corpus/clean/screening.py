"""The verdicts that a record's own columns decide: `--block` and `--where`.

Each has a short pass of its own before any text is measured. So a new list or condition leaves the stored parts good,
they hold no cell, and a misspelt column is found early. What a pass drops waits on disk for the ledger.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, some_of, warn
from tokmill.core.base.fields import pick, plain_name
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading, Work
from tokmill.core.read.batch import Batch, Columns, Want
from tokmill.core.read.files import InputFile
from tokmill.core.store.arrays import append_pickle, read_pickles
from tokmill.core.text.distinct import among, sorted_once
from tokmill.corpus.clean import urls
from tokmill.corpus.clean.block import KINDS, keys_of, read_block_lists
from tokmill.corpus.clean.dedup import copies_of
from tokmill.corpus.clean.ledger import Ledger, rows_in
from tokmill.corpus.clean.masking import column_names
from tokmill.corpus.clean.shapes import RecordKind
from tokmill.corpus.clean.where import Condition
from tokmill.corpus.records.writer import row_numbers

BLOCKED, BLOCKED_COPY, WHERE = "blocked", "blocked_copy", "where"
_Names = dict[InputFile, tuple[str, ...]]


class Screening:
    def __init__(self, kinds: Sequence[RecordKind], scratch: Path) -> None:
        """`kinds` has the kind of each file, in the ledger's order."""
        self._kinds, self._scratch = kinds, scratch

    def block(self, reading: Reading, files: Sequence[InputFile], paths: Sequence[str]) -> dict[str, int]:
        """Find the listed records, before a user's function can change an id or a URL. Return the lists' counts."""
        (hashes, counts), with_urls = read_block_lists(paths), set[str]()

        def listed(file: InputFile, keys: Array, records: Array, kinds: Array) -> dict[str, Array]:
            with_urls.update([file.source] if kinds.any() else [])
            hit = among(keys, hashes)
            return {kind: records[hit & (kinds == at)] for at, kind in enumerate(KINDS)}

        self._read(BLOCKED, reading, dict.fromkeys(files, (*urls.COLUMNS, "id")), keys_of, listed)
        if counts["domains"] + counts["urls"] and (bare := {file.source for file in files} - with_urls):
            warn(f"block: only ids count in {some_of(sorted(bare))}, as no record there has a column such as url")
        return counts

    def where(self, reading: Reading, files: Sequence[InputFile], conditions: dict[str, list[Condition]]) -> None:
        """Find the records that fail a condition. Stop if no record of a source has a column that one names."""
        names = {file: tuple(each.column for each in conditions[file.source]) for file in files}
        lacking: dict[str, list[str]] = {}  # a source with no record lacks nothing

        def failed(file: InputFile, failing: dict[str, list[int]], found: set[str]) -> dict[str, list[int]]:
            lacking[file.source] = [name for name in lacking.get(file.source, names[file]) if name not in found]
            return failing

        self._read(WHERE, reading, names, functools.partial(_tested, conditions), failed)
        for source, name in ((source, name) for source, names in lacking.items() for name in names):
            raise DataError(
                f"where: no record of {source!r} has the column {name!r}; check its name, or set the condition only "
                "for the sources that have it, as --where 'SOURCE=CONDITION'"
            )

    def drop(self, ledger: Ledger, similarity: float) -> None:
        """Enter the verdicts in the ledger, and drop the copies of each record whose URL or id is listed."""
        taken_down = ledger.column("taken down", np.False_)
        for records, mask, kind in self._dropped(BLOCKED, ledger):
            taken_down[records] |= (is_taken := mask & (kind != "domain"))
            ledger.has_takedown |= bool(is_taken.any())
            ledger.drop(BLOCKED, records, mask, f"its {kind} is listed")
        if ledger.has_takedown:
            for _, records, chunk in ledger.chunks():
                taken_down[records] &= ~chunk["empty"]
            for copies in copies_of(ledger, taken_down, similarity):
                ledger.reasons[copies[ledger.kept(copies)]] = ledger.code(BLOCKED_COPY)
            # Copies of the raw text, which an edit or another column may have made differ.
            files = [file for file, kind in enumerate(self._kinds) if kind.has_text_keys]
            keys = sorted_once(ledger.split_keys(file)[taken_down[ledger.span(file)]] for file in files)
            for file in files:
                ledger.drop(BLOCKED_COPY, ledger.span(file), among(ledger.split_keys(file), keys))
        for records, mask, condition in self._dropped(WHERE, ledger):
            ledger.drop(WHERE, records, mask, condition)

    def _read(self, reason: str, reading: Reading, names: _Names, work: Work[Any], judge: Work[Any]) -> None:
        """Read the named columns. `judge` gets a file and a unit's `work`, and returns by cause the records to drop."""
        wants: dict[InputFile, Want] = {
            file: Columns((), further=functools.partial(_holding, own)) if file.is_table else kind.whole_rows
            for (file, own), kind in zip(names.items(), self._kinds, strict=True)
            if own
        }
        numbers = {file: number for number, file in enumerate(names)}
        units = reading.again().map(functools.partial(_placed, work), wants.__getitem__, [*wants], label=reason)
        for file, own in itertools.groupby((done for done in units if len(done.value[0])), lambda done: done.file):
            found = ((done.value[0], done.first + done.value[1], judge(file, *done.value[2])) for done in own)
            lines, places, gone = zip(*found, strict=True)
            rows = row_numbers(np.concatenate(lines), everywhere := np.concatenate(places))
            dropped = {cause: [at[each[cause]] for at, each in zip(places, gone, strict=True)] for cause in gone[0]}
            causes = {cause: rows[everywhere.searchsorted(np.concatenate(at))] for cause, at in dropped.items()}
            append_pickle(self._scratch / reason, (numbers[file], causes))

    def _dropped(self, reason: str, ledger: Ledger) -> Iterator[tuple[slice, Array, str]]:
        """Yield a file's records, with a mask of those that go for one cause, and that cause."""
        for file, causes in read_pickles(path) if (path := self._scratch / reason).exists() else ():
            rows = ledger.lines[ledger.span(file)] if reason == BLOCKED else rows_in(ledger.parts[file])
            yield from ((ledger.span(file), among(rows, gone), cause) for cause, gone in causes.items())


def _holding(fields: tuple[str, ...], columns: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in columns if plain_name(name) in column_names(fields))


def _placed(work: Work[Any], batch: Batch) -> tuple[Array, Array, Any]:
    batch.rows = batch.rows or [{}] * len(batch)  # a table may have none of the columns
    return batch.lines, batch.places, work(batch)


def _tested(conditions: dict[str, list[Condition]], batch: Batch) -> tuple[dict[str, list[int]], set[str]]:
    """Return the records that fail each condition, and the columns that the batch has."""
    failed, found = {}, set[str]()
    for condition in conditions[batch.file.source]:
        failed[condition.written] = failing = list[int]()
        for at, row in enumerate(batch.rows):
            try:
                failing += () if condition.holds(cell := pick(row, condition.column)) else (at,)
            except BadRecord as fault:
                file, line = batch.file.place(batch.lines[at])
                raise DataError(f"{file.name}:{line}: {fault}; mend the record, or --where") from None
            if cell is not None or condition.column in row:
                found.add(condition.column)
    return failed, found
