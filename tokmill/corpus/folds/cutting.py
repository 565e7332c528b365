"""Cut the held-out text out of a block of records, for each fold, by an index from a hash to the buckets that hold it.

An *entry* is a hash with a bucket in its lowest bits. One sort then brings a hash's buckets together, for any number of
folds. The bucket `folds` stands for text that is never held out.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from tokmill.core.base.fields import Row, pick
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.text.distinct import sorted_once
from tokmill.corpus.folds.records import Records, segment_line
from tokmill.corpus.folds.sentences import END, JOINED_WORDS, LETTERS, WORDS, scan
from tokmill.corpus.signals.minhash import NO_RUN

PARTS = ("train", "val", "test")
TRAIN, VAL, TEST, NOWHERE = range(4)
FATES = ("duplicate", "kept", "overlap", "train_only")  # of a record in a fold

Stretch = tuple[int, int]  # a first sentence of the block, and the one after the last
Kept = tuple[list[tuple[bytes, ...]], Counter[str]]  # of a block in one fold: the lines of each of PARTS, and counts


def entries_of(hashes: Array, buckets: Array, folds: int) -> Array:
    """Return the distinct entries, sorted, of the hashes and their buckets."""
    return sorted_once([(hashes & ~_bucket_mask(folds) | buckets.astype(np.uint64)).ravel()])


def run_entries(block: Records, buckets: Array, folds: int) -> Array:
    """Return the entries of a block's runs, in both readings, given each record's bucket."""
    hashes = np.append(block.runs.values, block.joined_runs.values["hash"])
    holders = np.repeat(np.tile(buckets, 2), np.append(block.runs.lengths, block.joined_runs.lengths))
    there = hashes != NO_RUN
    return entries_of(hashes[there], holders[there], folds)


def shared(entries: Array, folds: int) -> Array:
    """Return the entries whose hash is in more than one bucket."""
    entries = sorted_once([entries])
    like_last = np.zeros(len(entries) + 1, bool)
    like_last[1:-1] = entries[1:] ^ entries[:-1] <= _bucket_mask(folds)
    found: Array = entries[like_last[:-1] | like_last[1:]]
    return found


class Holders:
    def __init__(self, entries: Array, folds: int) -> None:
        """Index `entries`, which must be sorted."""
        self._entries, self._folds = entries, folds
        # Where the entries with each value of the top bits start. Most look-ups end at an empty slot.
        bits = min(len(entries).bit_length() + 1, 24)
        self._shift = 64 - bits
        lowest = np.arange(2**bits, dtype=np.uint64) << np.uint64(self._shift)
        self._slots = np.append(np.searchsorted(entries, lowest), len(entries))

    def of(self, keys: Array) -> Array:
        """Return a table that is True at [r, b] where bucket b holds both halves of a wide hash in row r of `keys`."""
        rows = np.arange(keys.size)
        halves = self.of_spans(keys.ravel(), rows, rows, keys.size).reshape(*keys.shape, self._folds + 1)
        held: Array = np.logical_or.reduce(halves[:, :, 0] & halves[:, :, 1], axis=1)
        return held

    def of_spans(self, hashes: Array, firsts: Array, lasts: Array, height: int) -> Array:
        """Return a table that is True at [r, b] where bucket b holds a hash i with `firsts[i] <= r <= lasts[i]`."""
        held = np.zeros((height, self._folds + 1), bool)
        if len(self._entries):
            mask = int(_bucket_mask(self._folds))
            _mark(self._entries, self._slots, self._shift, mask, np.ascontiguousarray(hashes), firsts, lasts, held)
        return held


@kernel
def _mark(
    entries: Array, slots: Array, shift: int, mask: int, hashes: Array, firsts: Array, lasts: Array, held: Array
) -> int:
    for at in range(len(hashes)):
        if hashes[at] == NO_RUN:
            continue
        slot = np.int64(hashes[at] >> np.uint64(shift))
        for entry in entries[slots[slot] : slots[slot + 1]]:
            if entry ^ hashes[at] <= np.uint64(mask):
                for row in range(firsts[at], lasts[at] + 1):
                    held[row, entry & np.uint64(mask)] = True
    return 0


def _bucket_mask(folds: int) -> np.uint64:
    return np.uint64(2 ** folds.bit_length() - 1)


@dataclass(frozen=True)
class Rules:
    folds: int
    ngram: int
    min_segment: int
    column: str
    runs: Holders  # of the runs that are in several buckets
    keys: Holders  # of the records that can be held out
    segment_keys: Holders  # of the segments in val


@dataclass(frozen=True)
class _Segment:
    record: int
    text: str
    letters: int
    words: int  # joined


def _overlaps(records: Records, rules: Rules) -> Array:
    """Return a table that is True at [s, b] where sentence s overlaps a run, in either reading, that bucket b holds."""
    words, joined = records.sentences.values[:, WORDS], records.joined_runs
    sentence_of = np.repeat(np.arange(len(words)), words)
    text_starts = np.repeat(records.runs.offsets[:-1], joined.lengths)
    firsts, lasts = (sentence_of[text_starts + end] for end in joined.values["ends"].T)
    held = rules.runs.of_spans(records.runs.values, sentence_of, sentence_of[rules.ngram - 1 :], len(words))
    held |= rules.runs.of_spans(joined.values["hash"], firsts, lasts, len(words))
    return held


class Cutter:
    def __init__(self, records: Records, buckets: Array, rules: Rules) -> None:
        self._records, self._buckets, self._rules = records, buckets, rules
        self._sentences, self._firsts = records.sentences.values, records.sentences.offsets[:-1]
        self._owners = np.repeat(np.arange(len(records)), records.sentences.lengths)
        self._words_before = offsets_of(self._sentences[:, JOINED_WORDS])
        self._letters_before = offsets_of(self._sentences[:, LETTERS])
        self._overlaps = _overlaps(records, rules)
        self._twins = self._holders(records.facts["keys"])
        self._opened: dict[int, tuple[Row, bytes]] = {}
        self._segments: dict[Stretch, _Segment] = {}
        self._segment_lines: dict[tuple[Stretch, int], bytes] = {}

    def val_entries(self) -> Array:
        """Return the entries of the keys of the segments in val, which are held-out records in their own right."""
        held = (self._buckets < self._rules.folds) & ~self._records.facts["train_only"]
        tests = (self._buckets - 1) % self._rules.folds
        held &= ~self._twins[0][np.arange(len(held)), tests]
        cut = self._overlaps[np.arange(len(self._owners)), tests[self._owners]] & held[self._owners]
        stretches = self._stretches(cut)
        return entries_of(
            self._keys(stretches), self._buckets[self._records_of(stretches), None, None], self._rules.folds
        )

    def folds(self) -> Iterator[Kept]:
        lines = np.empty(len(self._records), object)
        lines[:] = list(map(bytes, self._records.lines.views()))
        letters = np.diff(self._letters_before[self._records.sentences.offsets])
        for fold in range(self._rules.folds):
            yield self._fold(fold, lines, letters)

    def _fold(self, fold: int, lines: Array, letters: Array) -> Kept:
        val = (fold + 1) % self._rules.folds
        sides = np.where(self._buckets == fold, TEST, np.where(self._buckets == val, VAL, TRAIN))
        sides[(sides != TRAIN) & self._records.facts["train_only"]] = NOWHERE
        copies = self._copies(self._twins, sides, fold)
        cut = self._barred(self._overlaps, sides[self._owners], fold) & ~copies[self._owners]
        touched = np.logical_or.reduceat(cut, self._firsts) | copies

        stretches = self._without_copies(self._stretches(cut), sides, fold)
        segments = [self._segments[stretch] for stretch in stretches]
        whole = np.flatnonzero(~touched & (sides != NOWHERE))
        origins = np.append(whole, np.array([segment.record for segment in segments], np.int64))
        all_lines = np.append(lines[whole], np.array([*self._numbered(stretches)], object))
        all_letters = np.append(letters[whole], np.array([segment.letters for segment in segments], np.int64))
        order = np.argsort(origins, kind="stable")
        parts = [order[sides[origins[order]] == side] for side in (TRAIN, VAL, TEST)]

        survivors = len({segment.record for segment in segments})
        counts = Counter(kept=len(whole) + survivors, duplicate=int(copies.sum()), touched=int(touched.sum()))
        counts.update(overlap=int((touched & ~copies).sum()) - survivors, train_only=int((sides == NOWHERE).sum()))
        counts["letters_cut"] = int(letters[sides != NOWHERE].sum() - all_letters.sum())
        for name, part in zip(PARTS, parts, strict=True):
            counts[f"{name}_records"], counts[f"{name}_letters"] = len(part), int(all_letters[part].sum())
        return [tuple(all_lines[part].tolist()) for part in parts], counts

    def _barred(self, held: Array, sides: Array, fold: int) -> Array:
        """Return a mask of the rows to cut: train may share nothing with test or val, and val nothing with test."""
        barred: Array = held[:, fold] & (sides <= VAL) | held[:, (fold + 1) % self._rules.folds] & (sides == TRAIN)
        return barred

    def _holders(self, keys: Array) -> tuple[Array, Array]:
        return self._rules.keys.of(keys), self._rules.segment_keys.of(keys)

    def _copies(self, holders: tuple[Array, Array], sides: Array, fold: int) -> Array:
        as_record, as_segment = holders
        in_val = as_segment[:, (fold + 1) % self._rules.folds] & (sides == TRAIN)
        copies: Array = self._barred(as_record, sides, fold) | in_val
        return copies

    def _without_copies(self, stretches: list[Stretch], sides: Array, fold: int) -> list[Stretch]:
        """Return the stretches that are no copy of held-out text. A long copy shares a run, and so is cut already."""
        short = [stretch for stretch in stretches if self._segments[stretch].words < self._rules.ngram]
        if not short:
            return stretches
        copies = self._copies(self._holders(self._keys(short)), sides[self._records_of(short)], fold)
        gone = {short[at] for at in np.flatnonzero(copies)}
        return [stretch for stretch in stretches if stretch not in gone]

    def _keys(self, stretches: list[Stretch]) -> Array:
        return scan(Texts.of(self._segments[stretch].text for stretch in stretches)).keys

    def _records_of(self, stretches: list[Stretch]) -> list[int]:
        return [self._segments[stretch].record for stretch in stretches]

    def _stretches(self, cut: Array) -> list[Stretch]:
        """Return the stretches that are left of the records that lose a sentence, where they are long enough."""
        left = ~cut & np.logical_or.reduceat(cut, self._firsts)[self._owners]
        goes_on = np.zeros(len(left) + 1, bool)
        goes_on[1:-1] = left[1:] & left[:-1]
        goes_on[self._firsts] = False
        firsts, ends = np.flatnonzero(left & ~goes_on[:-1]), np.flatnonzero(left & ~goes_on[1:]) + 1
        stretches = zip(firsts.tolist(), ends.tolist(), strict=True)
        return [each for each in stretches if len(self._segment(each).text) >= max(1, self._rules.min_segment)]

    def _segment(self, stretch: Stretch) -> _Segment:
        if stretch not in self._segments:
            first, end = stretch
            record = int(self._owners[first])
            if record not in self._opened:
                row = msgspec.json.decode(self._records.lines.row(record).tobytes())
                self._opened[record] = row, pick(row, self._rules.column).encode()
            start = self._sentences[first - 1, END] if first > self._firsts[record] else 0
            self._segments[stretch] = _Segment(
                record,
                self._opened[record][1][start : self._sentences[end - 1, END]].decode().strip(),
                self._letters_before[end] - self._letters_before[first],
                self._words_before[end] - self._words_before[first],
            )
        return self._segments[stretch]

    def _numbered(self, stretches: list[Stretch]) -> Iterator[bytes]:
        """Yield each stretch's JSON line, with its number among its record's segments in the id."""
        last, number = -1, 0
        for stretch in stretches:
            segment = self._segments[stretch]
            last, number = segment.record, number + 1 if segment.record == last else 0
            if (stretch, number) not in self._segment_lines:
                row, _ = self._opened[segment.record]
                self._segment_lines[stretch, number] = segment_line(row, self._rules.column, segment.text, number)
            yield self._segment_lines[stretch, number]
