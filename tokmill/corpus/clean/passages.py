"""`--repeated-passages`: cut the sentences within a stretch of words that an earlier kept document has.

The files are read once more, for the hash of every run of so many words. These are compared on disk, in partitions.
The places of the runs that came before are then put in order, and laid over the sentences.
"""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import Row, as_text, pick, with_field
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.engine.ordered import thread_map
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch
from tokmill.core.store.arrays import append, append_pickle, read_pickles
from tokmill.core.store.partitions import partitions
from tokmill.corpus.clean.editing import fenced
from tokmill.corpus.clean.scanning import Scanner
from tokmill.corpus.clean.verdicts import ALL_CUT, Verdicts
from tokmill.corpus.signals.characters import table_size
from tokmill.corpus.signals.lines import lines_of
from tokmill.corpus.signals.minhash import NO_RUN, run_hashes, words_of
from tokmill.corpus.signals.sentence_ends import BREAKS, END, LAST, START, sentences_of

_WORD_BITS = 30  # a run's place is its record's number, and in these bits its first word's within the record
_RUN = np.dtype([("key", np.uint64), ("place", np.int64)])


@dataclass(frozen=True)
class _Sentences:
    """The sentences of one unit's records. A record's text is that of its columns, end to end."""

    rows: Array  # as `sentences_of` returns them
    words: Array  # each sentence's first word, and then the number of words
    is_code: Array
    record_bytes: Array  # where each record starts, and then where the last ends
    record_words: Array

    def within(self, runs: Array, length: int) -> Array:
        """Return the mask of the sentences that lie whole in a stretch of the runs, given by their first words."""
        firsts, ends = (runs[edges] for edges in _edges(np.diff(runs) == 1, len(runs)))
        words, depth = self.words, np.zeros(len(self.words), np.int64)
        # A sentence with no word, such as `...`, goes only between two others.
        firsts = np.searchsorted(words, words[np.searchsorted(words, firsts)], "right") - 1
        ends = np.searchsorted(words, words[np.searchsorted(words, ends + length, "right") - 1])
        np.add.at(depth, firsts[firsts < ends], 1)
        np.add.at(depth, ends[firsts < ends], -1)
        gone: Array = (np.cumsum(depth)[:-1] > 0) & ~self.is_code
        return gone

    def cuts(self, gone: Array) -> Array:
        """Return rows of a record, and the start and end in it of bytes that go. The wider space beside them stays."""
        rows, at = self.rows, np.flatnonzero(gone)
        firsts, lasts = (at[edges] for edges in _edges((np.diff(at) == 1) & (rows[at[:-1], BREAKS] != LAST), len(at)))
        keeps_later = rows[lasts, BREAKS] > rows[firsts - 1, BREAKS]
        starts = np.where(keeps_later, rows[firsts - 1, END], rows[firsts, START])
        ends = np.where(keeps_later, rows[lasts, END], np.append(rows[:, START], self.record_bytes[-1])[lasts + 1])
        records = np.searchsorted(self.record_bytes, starts, "right") - 1
        return np.stack([records, starts - self.record_bytes[records], ends - self.record_bytes[records]], axis=1)

    def emptied(self, gone: Array) -> Array:
        """Return the mask of the records that lose all their words."""
        lost = offsets_of(np.diff(self.words) * gone)[np.searchsorted(self.words, self.record_words)]
        emptied: Array = (np.diff(lost) > 0) & (np.diff(lost) == np.diff(self.record_words))
        return emptied


def find_passages(
    reading: Reading, scanner: Scanner, verdicts: Verdicts, files: Sequence[int], length: int, scratch: Path
) -> None:
    """Store each file's cuts, drop the records of which they leave nothing, and count the others' by source."""
    ledger, spool = verdicts.ledger, scratch / "sentences"
    if ledger.records >= 2 ** (63 - _WORD_BITS):
        raise DataError(f"{ledger.records:,} records are too many for repeated_passages; clean them in several runs")

    def runs() -> Iterator[Array]:
        numbers = {ledger.parts[file].file: file for file in files}
        starts, work = ledger.starts.tolist(), functools.partial(_read, scanner, length)
        for done in reading.map(work, scanner.want, list(numbers), label="finding passages"):
            (sentences, hashes), file = done.value, numbers[done.file]
            records = slice(starts[file], starts[file] + len(hashes))
            starts[file] = records.stop
            append_pickle(spool, (file, records, sentences))
            yield _placed(hashes, records, ledger.kept(records))

    spool.touch()
    later = thread_map(_later, partitions(runs(), scratch), reading.settings.workers)
    ordered = map(np.sort, partitions(later, scratch, last=ledger.records << _WORD_BITS))
    waiting = next(ordered, np.zeros(0, np.uint64))  # by now the spool is whole
    for file, records, sentences in read_pickles(spool):
        end = np.uint64(records.stop << _WORD_BITS)
        while (not len(waiting) or waiting[-1] < end) and (more := next(ordered, None)) is not None:
            waiting = np.append(waiting, more)
        places, waiting = np.split(waiting, [np.searchsorted(waiting, end)])
        owners, words = np.divmod(places.astype(np.int64), 2**_WORD_BITS)
        gone = sentences.within(sentences.record_words[owners - records.start] + words, min(length, 2**_WORD_BITS))
        ledger.drop(ALL_CUT, records, sentences.emptied(gone))
        cuts = sentences.cuts(gone)
        cuts = cuts[ledger.kept(records)[cuts[:, 0]]]
        cuts[:, 0] += records.start - ledger.starts[file]
        append(verdicts.cuts.setdefault(file, scratch / f"cuts-{file}"), cuts)
        verdicts.passages.setdefault(verdicts.source(file), Counter()).update(
            cut=len(cuts), documents=len(set(cuts[:, 0].tolist())), bytes=int((cuts[:, 2] - cuts[:, 1]).sum())
        )


def cut_rows(rows: Iterable[Row], numbers: Array, cuts: Array, columns: Iterable[str]) -> Iterator[Row]:
    """Yield the rows, whose `numbers` are given, less the bytes that `_Sentences.cuts` has listed for their file."""
    firsts, ends = (np.searchsorted(cuts[:, 0], numbers, side) for side in ("left", "right"))
    for row, first, end in zip(rows, firsts, ends, strict=True):
        own = cuts[first:end, 1:]
        for name in columns if len(own) else ():
            text = as_text(pick(row, name), name).encode()
            bounds = [0, *own.clip(0, len(text)).ravel().tolist(), len(text)]
            if (left := b"".join(map(text.__getitem__, map(slice, bounds[::2], bounds[1::2])))) != text:
                row = with_field(row, name, left.decode())
            own = own - len(text)
        yield row


def _read(scanner: Scanner, length: int, batch: Batch) -> tuple[_Sentences, Ragged]:
    """Return the sentences of the edited texts, and for each record the hash of the run at each word."""
    view = scanner.shapes[batch.file].view(batch, scanner.editors[batch.file])
    # A task or a transcript needs all of its text. Only a transcript has several sides, and the first is its prompt.
    is_spared = (view.contexts != 0) | ((len(view.sides) > 1) & (view.sides[0].lengths > 0))
    batch.count("kept", len(batch))
    columns = [batch.columns[name] for name in scanner.shapes[batch.file].columns]
    offsets = offsets_of(np.stack([column.lengths for column in columns], axis=1).ravel())
    texts = Texts(Texts.join(columns).values, offsets)
    rows, lines = sentences_of(texts), lines_of(texts)
    words = words_of(Texts(texts.values, np.append(rows[:, START], offsets[-1])), signed=True)
    record_bytes, code = offsets[:: len(columns)], fenced(texts, lines)
    record_words = words.offsets[np.searchsorted(rows[:, START], record_bytes)]
    hashes = run_hashes(Ragged(words.values, record_words), length)
    hashes[np.repeat(is_spared, np.diff(record_words))] = NO_RUN
    is_code = np.searchsorted(lines.starts[code], rows[:, END]) > np.searchsorted(lines.ends[code], rows[:, START])
    return _Sentences(rows, words.offsets, is_code, record_bytes, record_words), Ragged(hashes, record_words)


def _placed(hashes: Ragged, records: slice, kept: Array) -> Array:
    """Return the runs of the kept records, with their places."""
    at = np.flatnonzero((hashes.values != NO_RUN) & np.repeat(kept, hashes.lengths))
    shifts = (np.arange(records.start, records.stop) << _WORD_BITS) - hashes.offsets[:-1]
    runs = np.empty(len(at), _RUN)
    runs["key"], runs["place"] = hashes.values[at], at + np.repeat(shifts, hashes.lengths)[at]
    return runs


def _edges(goes_on: Array, count: int) -> tuple[Array, Array]:
    """Return the masks of the first and of the last of each series, given whether each item's goes on to the next."""
    return np.append(True, ~goes_on)[:count], np.append(~goes_on, True)[:count]


def _later(runs: Array) -> Array:
    """Return the places of the runs that an earlier record has. The runs are in the order of their places."""
    table, places = np.full(table_size(len(runs)), -1, np.int64), np.empty(len(runs), np.uint64)
    return places[: _find_later(runs.view(np.int64).reshape(-1, 2), table, places)].copy()


@kernel
def _find_later(runs: Array, table: Array, places: Array) -> int:
    count, mask = 0, len(table) - 1
    for run in range(len(runs)):
        slot = runs[run, 0] >> 1 & mask
        while table[slot] >= 0 and runs[table[slot], 0] != runs[run, 0]:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = run
        elif runs[table[slot], 1] >> _WORD_BITS != runs[run, 1] >> _WORD_BITS:
            places[count] = runs[run, 1]
            count += 1
    return count
