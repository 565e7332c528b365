"""What a job is handed: the good records of one unit, and the account of what became of each."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, TypeVar, cast

import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, some_of
from tokmill.core.base.fields import Row, as_label, as_text, pick, plain_name
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.read import record_ids
from tokmill.core.read.files import InputFile

Parsed = TypeVar("Parsed")

# A record that has such a column in the place of `text` is not empty, and must not be dropped as that.
OF_TEXT = re.compile("(raw|page|full)?(text|content|body|document|article|markdown|message|conversation|prompt)s?")
_MOST_COLUMNS = 1000  # to remember for messages: some files have keys of their own in every record


@dataclass(frozen=True)
class Columns:
    """Ask for fields as `batch.columns[name]`, the fast way. Null or missing is the empty text."""

    text: tuple[str, ...]  # must be text, and must be in each file
    labels: tuple[str, ...] = ()  # may be numbers, and may be absent
    required: tuple[str, ...] = ()  # the labels that must be in each file
    only_where: tuple[str, tuple[str, ...]] | None = None  # a label and its values: other records' text may be anything
    text_setting: bool = False  # the job has a `text` setting, which can name another column
    with_ids: bool = False  # also give `batch.record_ids()`
    # Picks further columns among a unit's. If it picks any, `batch.rows` has the records too, with those at least.
    further: Callable[[tuple[str, ...]], tuple[str, ...]] | None = field(default=None, repr=False)

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.text + self.labels))

    @property
    def needed(self) -> tuple[str, ...]:
        return self.text + self.required


@dataclass(frozen=True)
class Rows:
    """Ask for whole records as `batch.rows`."""

    needed: tuple[str, ...] = ()  # must be in each file
    names: tuple[str, ...] = ()  # any of these marks a CSV's header
    text_setting: bool = False
    header_optional: bool = False  # a CSV's first row is a record, unless its cells read as names


Want = Columns | Rows


@dataclass(frozen=True)
class Reject:
    line: int
    id: str | None
    reason: str


@dataclass
class Tally:
    read: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # "kept", and each reason for leaving a record out
    rejects: list[Reject] = field(default_factory=list)
    found: dict[str, None] = field(default_factory=dict)  # column names, in order
    blank: Counter[str] = field(default_factory=Counter)  # for each needed column, the records with nothing in it
    instead: dict[str, dict[str, None]] = field(default_factory=dict)  # and the keys of those that lack it altogether
    warnings: list[str] = field(default_factory=list)  # the reader's, without the file's location
    skipped: Counter[str] = field(default_factory=Counter)  # by reason: read, but no job's to count, as a WARC request

    def add(self, other: "Tally") -> None:
        self.read += other.read
        self.counts.update(other.counts)
        self.skipped.update(other.skipped)
        self.rejects += other.rejects
        self.found |= other.found
        self.warnings += [warning for warning in other.warnings if warning not in self.warnings]
        self.blank.update(other.blank)
        for name, keys in other.instead.items():
            if len(known := self.instead.setdefault(name, {})) < _MOST_COLUMNS:
                known |= keys


@dataclass
class Batch:
    """The good records of one unit. The job must account for each once: by `drop`, `count` or `reject`."""

    file: InputFile
    lines: Array  # each good record's line in the file, or its row in a table, from 1
    places: Array  # its index among the unit's records, bad ones included
    tally: Tally
    columns: dict[str, Texts] = field(default_factory=dict)
    rows: list[Row] = field(default_factory=list)
    ids: Texts | None = None  # for `Columns.with_ids`
    skipped: dict[int, str] = field(default_factory=dict)  # the reason at each line that `tally.skipped` counts

    @classmethod
    def joined(cls, batches: Sequence["Batch"], tally: Tally) -> "Batch":
        """Return the records of several like files as one batch, as if the first file had them all."""
        first, lines = batches[0], np.concatenate([batch.lines for batch in batches])
        columns = {name: Texts.stack([batch.columns[name] for batch in batches]) for name in first.columns}
        ids = [batch.ids for batch in batches if batch.ids is not None]
        rows = [row for batch in batches for row in batch.rows]
        return cls(first.file, lines, np.arange(len(lines)), tally, columns, rows, Texts.stack(ids) if ids else None)

    def __len__(self) -> int:
        return len(self.lines)

    def count(self, reason: str, records: int | Array = 1) -> None:
        """Count a number of records, or those in a mask, as "kept" or under a reason for leaving them out."""
        self.tally.counts[reason] += int(np.count_nonzero(records) if isinstance(records, np.ndarray) else records)

    def drop(self, reason: str, mask: Array) -> Array:
        """Remove the records in `mask`, and count them under `reason`. Returns the mask of those that stay."""
        self.count(reason, mask)
        staying = ~mask
        if mask.any():
            self.lines, self.places = self.lines[staying], self.places[staying]
            self.columns = {name: texts.take(staying) for name, texts in self.columns.items()}
            self.rows = list(compress(self.rows, staying))
            self.ids = None if self.ids is None else self.ids.take(staying)
        return staying

    def reject(self, index: int, reason: str) -> None:
        self.tally.rejects.append(Reject(int(self.lines[index]), self.id(index), reason))

    def id(self, index: int) -> str | None:
        if "id" in self.columns:
            return self.columns["id"].row(index).tobytes().decode() or None
        return record_id(self.rows[index]) if self.rows else None

    def record_ids(self) -> Texts:
        """Return each record's `id`, as bytes that `record_ids.value_of` reads."""
        return record_ids.of_values(row.get("id") for row in self.rows) if self.ids is None else self.ids

    def parse(self, parser: Callable[[Row], Parsed]) -> Iterator[tuple[int, Parsed]]:
        """Yield the index and `parser(row)` of each row. Reject a row for which `parser` raises `BadRecord`."""
        for index, row in enumerate(self.rows):
            try:
                parsed = parser(row)
            except BadRecord as fault:
                self.reject(index, str(fault))
            else:
                yield index, parsed

    def first(self, count: int) -> "Batch":
        """Return the batch as if the file ended after `count` good records."""
        last = self.lines[count - 1]
        rejects = [reject for reject in self.tally.rejects if reject.line < last]
        self.tally.skipped = Counter(reason for line, reason in self.skipped.items() if line < last)
        self.tally.read, self.tally.rejects = count + len(rejects) + self.tally.skipped.total(), rejects
        columns = {name: texts.between(0, count) for name, texts in self.columns.items()}
        ids = None if self.ids is None else self.ids.between(0, count)
        return Batch(self.file, self.lines[:count], self.places[:count], self.tally, columns, self.rows[:count], ids)


class ColumnCheck:
    """Checks that a file has the needed columns, and says the reader's warnings. `add` each tally, then `close`."""

    def __init__(self, file: InputFile, want: Want) -> None:
        self._file, self._want, self._total = file, want, Tally()

    def add(self, tally: Tally) -> None:
        for warning in tally.warnings:
            self._file.warn_once(warning)
        self._total.add(tally)
        self._total.rejects.clear()
        if self._file.format != "json":  # elsewhere the first unit knows every column
            self._require_columns()

    def close(self) -> None:
        self._require_columns()
        total, wanted = self._total, {plain_name(name) for name in (*self._want.names, *self._want.needed, "id")}
        for name in self._want.needed:
            instead = [key for key in total.instead.get(name, ()) if plain_name(key) not in wanted]
            others = instead or [key for key in total.found if plain_name(key) not in wanted]
            if not instead and not (others and total.blank[name] * 2 > total.read):
                continue
            texts = [key for key in others if name == "text" and OF_TEXT.fullmatch(plain_name(key))]
            others = texts or others
            message = (
                f"{total.blank[name]:,} of {total.read:,} records have no {name!r}, "
                f"but there is {some_of(map(repr, others), 8)}; if that holds it, give both one name"
            )
            if (instead or texts) and self._is_text(name):
                message += f", or pass --text '{{{name}}}{{{others[0]}}}'"
            if texts:
                raise DataError(f"{self._file.location}: {message}; else remove those records")
            self._file.warn_once(message, topic=f"column {name}")

    def _is_text(self, name: str) -> bool:
        return self._want.text_setting and self._want.needed == (name,)

    def _require_columns(self) -> None:
        found = self._total.found
        there = {plain_name(name) for name in found}
        for name in self._want.needed if found else ():
            if plain_name(name) not in there and ("." not in name or plain_name(name.split(".")[0]) not in there):
                listed = ", ".join(map(repr, list(found)[:40]))
                how = " with --text (in params.yaml, `text:`)" if name == "text" and self._want.text_setting else ""
                raise DataError(
                    f"{self._file.location}: no column {name!r}; its columns are {listed}. Name one{how}, or rename it"
                )


def record_id(row: Any) -> str | None:
    try:
        value = pick(row, "id") if isinstance(row, dict) else None
    except BadRecord:
        return None
    return None if value in (None, "") else str(value).encode(errors="backslashreplace").decode()


def of_columns(
    file: InputFile, lines: Array, columns: dict[str, Texts], found: Sequence[str], ids: Texts | None = None
) -> Batch:
    """Make a batch from columns of text that hold no bad record."""
    blank = Counter({name: int(np.count_nonzero(texts.lengths == 0)) for name, texts in columns.items()})
    tally = Tally(len(lines), found=dict.fromkeys(found), blank=blank)
    return Batch(file, lines, np.arange(len(lines)), tally, columns, ids=ids)


def of_records(file: InputFile, records: Sequence[tuple[int, Row | Reject]], want: Want) -> Batch:
    """Make a batch from each record's line and its row, or what is wrong with it. Every format can come this way."""
    from_row = _cells(want) if isinstance(want, Columns) else None
    tally = Tally(len(records))
    good: list[Any] = []
    lines, places = [], []
    for place, (line, row) in enumerate(records):
        if isinstance(row, Reject):
            tally.rejects.append(row)
            continue
        if not row.keys() <= tally.found.keys() and len(tally.found) < _MOST_COLUMNS:
            tally.found.update(dict.fromkeys(row))
        try:
            good.append(from_row(row) if from_row else row)
        except BadRecord as fault:
            tally.rejects.append(Reject(line, record_id(row), str(fault)))
            continue
        lines.append(line)
        places.append(place)
    for name in want.needed:
        _note_lack(name, [row for _, row in records if isinstance(row, dict)], tally)
    batch = Batch(file, np.array(lines, np.int64), np.array(places, np.int64), tally)
    if isinstance(want, Columns):
        batch.columns = {name: Texts.of(cells[at] for cells in good) for at, name in enumerate(want.names)}
        rows = [cast(Row, records[place][1]) for place in places]
        if want.with_ids:
            batch.ids = record_ids.of_values(row.get("id") for row in rows)
        if want.further and want.further(tuple(set[str]().union(*rows))):
            batch.rows = rows
    else:
        batch.rows = good
    return batch


def _note_lack(name: str, rows: list[Row], tally: Tally) -> None:
    """Count the rows with nothing under `name`, and note what they may have in its place."""
    blank = [row for row in rows if row.get(name) in (None, "") and not _has(row, name)]
    if len(blank) < len(rows) and ("." in name or len(tally.found) >= _MOST_COLUMNS):
        tally.found[name] = None
    tally.blank[name] = len(blank)
    lacking = [row for row in blank if name not in row and name.partition(".")[0] not in row]
    if lacking:
        usual = next((row for row in rows if _has(row, name)), {})
        keys = (key for row in lacking for key, held in row.items() if held and isinstance(held, str | list | dict))
        others = [key for key in dict.fromkeys(keys) if key not in usual]
        tally.instead[name] = dict.fromkeys(others[:_MOST_COLUMNS])


def _has(row: Row, name: str) -> bool:
    try:
        return pick(row, name) not in (None, "")
    except BadRecord:
        return True


def _cells(want: Columns) -> Callable[[Row], list[str]]:
    readers = [(name, as_text if name in want.text else as_label) for name in want.names]

    def cells(row: Row) -> list[str]:
        if want.only_where:
            label, values = want.only_where
            if (value := as_label(pick(row, label), label)) not in values:
                row = {label: value}
        return [read(pick(row, name), name) for name, read in readers]

    return cells
