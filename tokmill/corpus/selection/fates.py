"""Each record's fate, from hashes and sizes alone: its split, whether it is a copy, and how often it is drawn.

    selection = Selection(settings, reading, tables)
    for chunk, fates in zip(part.chunks(), selection.fates[part.file]):
        write(chunk, fates > 0)

A fate above 0 is the number of epochs in which the record comes in its file's own split, earlier phases included.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.job import Metrics, metric_key, records_line, source_keys
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.base.settings import setting
from tokmill.core.engine.origins import keys_identity
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.text.distinct import in_wide_set, wide_set
from tokmill.corpus.records.keys import raw_hashes, rows_by_source
from tokmill.corpus.selection.copies import Seen, repeats
from tokmill.corpus.selection.holdout import HoldoutSettings, check_draw, holdouts
from tokmill.corpus.selection.mixture import MixSettings, Mixture, naming_phase

NOT_DRAWN, HELD_OUT, HELD_OUT_COPY, DUPLICATE = 0, -1, -2, -3  # a record takes the highest fate of its examples
_REASONS = {NOT_DRAWN: "not_drawn", HELD_OUT: "held_out", HELD_OUT_COPY: "held_out_copy", DUPLICATE: "duplicate"}
_MOST_SOURCES = 10_000  # that a column may name: a mixture holds 8 KB for each


@dataclass(frozen=True, kw_only=True)
class SelectionSettings(HoldoutSettings, MixSettings):
    dedup: bool = setting(False, "drop exact copies")
    source_column: str | None = setting(None, "the column that names the source (default: the folder or file name)")


class Table(NamedTuple):
    """Some examples of one file, in order. In a corpus of documents each record is one example."""

    lines: Array  # of its record
    hashes: Array  # wide, of its content
    sizes: Array  # what it weighs in a mixture
    keys: Array  # its record's split key
    own_keys: Array  # that key, if the record had no group. Sure to be known only if stored, or under a holdout
    prompts: Array | None = None  # the hash of its prompt, by which a tokenizer's evidence may know it
    variants: Array | None = None  # within a split, examples are copies only if these are equal too
    records: Array | None = None  # equal for the examples of one record
    sources: Texts | None = None  # what its record has in `source_column`


def by_source(file: InputFile, names: Texts | None) -> dict[str, Array | slice]:
    """Return the rows of each source, given the cells of `source_column`. An empty cell means the file's source."""
    if names is None:
        return {metric_key(file.source): slice(None)}
    return {**rows_by_source([metric_key(name or file.source) for name in names.tolist()])}


class Selection:
    """Decides, and enters the result in the reading's account. `tables` yields the same for a file at each call."""

    def __init__(
        self,
        settings: SelectionSettings,
        reading: Reading,
        tables: Callable[[InputFile], Iterable[Table]],
        files: dict[str, list[InputFile]] | None = None,  # by split, where they are not all of the input's
        scratch: Path | None = None,  # where `dedup` compares
    ) -> None:
        self._settings, self._tables, self._files = settings, tables, files or reading.listing.with_train()
        self._reading, self.sources = reading, self._train_sources()
        self.splits = [name for name in SPLITS if name in self._files or (name == "validation" and settings.holdout)]
        self.fates: dict[InputFile, list[Array]] = {}  # for each of the file's tables
        self._earlier: dict[InputFile, list[Array]] = {}  # likewise: the epochs that earlier phases took
        self.mixture: Mixture | None = None
        self._counted = Counter[int]()
        self._hold_out([file for files in self._files.values() for file in files])
        self._drop_copies(scratch)
        self._count(HELD_OUT, HELD_OUT_COPY, DUPLICATE)
        if not any(fates.max(initial=0) for file in self._files["train"] for fates in self.fates[file]):
            raise DataError(
                f"{reading.settings.input}: no record is left to train on ({records_line(reading.records())}); "
                "check the columns, and that holdout and the copies of held-out records leave some"
            )
        self._mixtures: dict[str, Mixture] = {}  # all are planned first, so that a bad last phase wastes no work
        last = None
        for name, each in settings.mixtures.items():
            with naming_phase(name):
                last = Mixture(each, self.sources, lambda: (run[:3] for run in self._records()), settings.seed, last)
            self._mixtures[name] = last
        if "" in self._mixtures:
            self.draw("")

    def draw(self, phase: str) -> None:
        """Go on to the end of a phase. Call it for each in order; a job without phases has drawn already."""
        if self.mixture:
            self._earlier = {file: [each.clip(0) for each in self.fates[file]] for file in self._files["train"]}
        self.mixture = self._mixtures[phase]
        for source, hashes, _, examples, rows, fates in self._records():
            fates[rows] = np.repeat(self.mixture.epochs_of(source, hashes), examples)
        self._count(NOT_DRAWN)

    def join_phases(self) -> None:
        """Take all the phases that were drawn as one, in the account too."""
        self._earlier = {}
        self._count(NOT_DRAWN)

    def ranges(self, file: InputFile) -> list[tuple[Array | int, Array]]:
        """Return for each of a file's tables the epochs that earlier phases took, and the fates."""
        return list(zip(self._earlier.get(file, repeat(0)), self.fates[file], strict=False))

    def of_split(self, split: str) -> Iterator[tuple[InputFile, Table, Array, Array]]:
        """Yield each file's tables that may have examples in this split, with their mask and with all the fates."""
        drawn = self._drawing if split == "validation" else []
        for file in (*drawn, *self._files.get(split, ())):
            for table, fates in zip(self._tables(file), self.fates[file], strict=True):
                yield file, table, (fates > 0) if file.split == split else (fates == HELD_OUT), fates

    def overlaps(self, split: str, seen: Seen | None, *, warns: bool = True) -> Metrics:
        """Return how many examples of a held-out split train has too, and how many the tokenizer saw. Warn of both."""
        hashes, known = [np.zeros((0, 2), np.uint64)], 0
        for file, table, mask, _ in self.of_split(split):
            hashes.append(table.hashes[mask])
            if seen is not None:
                has_keys = self._settings.holdout or keys_identity(file)
                forms = (table.hashes[:, 0], table.prompts, table.own_keys if has_keys else None)
                known += int(np.any([seen.holds(each[mask]) for each in forms if each is not None], axis=0).sum())
        held, copies = np.concatenate(hashes), 0
        if self._settings.held_out_copies == "keep":
            distinct = wide_set([held])
            copied = (t.hashes[mask & in_wide_set(t.hashes, distinct)] for _, t, mask, _ in self.of_split("train"))
            copies = int(in_wide_set(held, wide_set(copied)).sum())
        if warns and not len(held):
            warn(f"the {split} split is empty; raise holdout, or check its input")
        if warns and copies:
            warn(f"{copies:,} {split} record(s) are also in train, so a loss on them says little")
        if warns and known:
            warn(
                f"the tokenizer saw {known:,} of the {len(held):,} {split} record(s), so they look cheaper than new "
                "text; train it on the same input, with the same holdout, seed and group"
            )
        return {"copies_in_train": copies} | ({} if seen is None else {"seen_by_tokenizer": known})

    def _train_sources(self) -> list[str]:
        files, column = self._files["train"], self._settings.source_column
        if not column:
            return sorted({metric_key(file.source) for file in files})
        names = set[str]()
        for source, cells in ((file.source, table.sources) for file in files for table in self._tables(file)):
            names.update(name or source for name in (cells.tolist() if cells else ()))
            if len(names) > _MOST_SOURCES:
                raise DataError(f"source_column: {column!r} has over {_MOST_SOURCES:,} values; put them into buckets")
        return sorted(source_keys(sorted(names)).values())

    def _hold_out(self, files: list[InputFile]) -> None:
        settings, by_file = self._settings, holdouts(files, self._settings)
        self._drawing = [file for file in self._files["train"] if by_file[file].share]
        if settings.holdout and not self._drawing:
            warn("each source has its own validation split, so holdout is not used")
        drawn, left = Counter[str](), Counter[str]()
        for file in files:
            self.fates[file] = []
            for table in self._tables(file):
                taken = by_file[file].takes(table.keys, table.lines) & (file.split == "train")
                self.fates[file].append(np.where(taken, HELD_OUT, 1).astype(np.int16))
                for source, rows in by_source(file, table.sources).items() if file.split == "train" else ():
                    drawn[source] += int(table.sizes[rows][taken[rows]].sum())
                    left[source] += int(table.sizes[rows][~taken[rows]].sum())
        named = {name for each in settings.mixtures.values() for name in each.sources_with_a_share(self.sources)}
        check_draw(drawn, left, settings.holdout, named)

    def _drop_copies(self, scratch: Path | None) -> None:
        """Mark the copies. Of several, test's stays before validation's, and that before train's."""
        settings, earlier = self._settings, wide_set([])
        for split in reversed(self.splits):
            is_dropping = split == "train" and settings.held_out_copies == "drop"
            if split == "train" and not (settings.dedup or (is_dropping and len(earlier))):
                return
            hashes, left = [earlier], list[tuple[Array, Array]]()
            for file, table, mask, fates in self.of_split(split):
                copied, raw = mask & in_wide_set(table.hashes, earlier), raw_hashes(file, table.hashes, table.own_keys)
                if is_dropping and file.has_text_keys:  # an edit may have made two copies differ
                    copied |= mask & in_wide_set(raw, earlier)
                if is_dropping or settings.dedup:
                    fates[copied] = HELD_OUT_COPY if is_dropping else DUPLICATE
                if settings.dedup:
                    left.append((fates, mask & ~copied))
                if split != "train":
                    hashes.append(table.hashes[mask])
                if split != "train" and file.has_text_keys:  # but a group may part what was made of one text
                    hashes.append(raw[mask & ((file.split == split) | (table.keys == table.own_keys))])
            earlier = wide_set(hashes)
            if settings.dedup:
                repeated = repeats((_variants(table)[mask] for _, table, mask, _ in self.of_split(split)), scratch)
                for fates, mask in left:
                    own, repeated = np.split(repeated, [np.count_nonzero(mask)])
                    fates[np.flatnonzero(mask)[own]] = DUPLICATE

    def _records(self) -> Iterator[tuple[str, Array, Array, Array, Array, Array]]:
        """Yield runs of the records that a mixture draws from. Each is drawn whole, by its examples in train."""
        for file in self._files["train"]:
            for table, fates in zip(self._tables(file), self.fates[file], strict=True):
                left, columns = np.flatnonzero(fates >= NOT_DRAWN), (_variants(table)[:, 0], table.sizes)
                for source, own in by_source(file, table.sources and table.sources.take(left)).items():
                    starts = _record_starts(table, rows := left[own])
                    hashes, sizes = (np.add.reduceat(each[rows], starts) for each in columns)
                    yield source, hashes, sizes, np.diff(starts, append=len(rows)), rows, fates

    def _count(self, *fates: int) -> None:
        """Move the records with these fates from `kept` to their reasons, in the place of any earlier count."""
        for fate in fates:
            self._reading.recount(self._counted.pop(fate, 0), _REASONS[fate], "kept")
        for file in self.fates:
            its_fates = [each - earlier for earlier, each in self.ranges(file)]
            if any(each.min(initial=1) <= 0 for each in its_fates):
                for table, each in zip(self._tables(file), its_fates, strict=True):
                    best = np.maximum.reduceat(each, _record_starts(table, np.arange(len(each))))
                    self._counted.update({fate: int(np.count_nonzero(best == fate)) for fate in fates})
        for fate in fates:
            self._reading.recount(self._counted[fate], "kept", _REASONS[fate])


def _variants(table: Table) -> Array:
    return table.hashes if table.variants is None else table.variants


def _record_starts(table: Table, rows: Array) -> Array:
    """Return where among these examples each record starts."""
    return np.arange(len(rows)) if table.records is None else np.flatnonzero(np.diff(table.records[rows], prepend=-1))
