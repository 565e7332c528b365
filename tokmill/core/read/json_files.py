"""JSON records: objects one after another, each on a line or pretty-printed, or the elements of an array.

An array of messages in the place of an object is the record {"messages": [...]}.
"""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, tee
from pathlib import PurePath

import msgspec
import numpy as np
import pyarrow as pa

from tokmill.core.base import utf8
from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts
from tokmill.core.read import record_ids
from tokmill.core.read.batch import Batch, Columns, Reject, Want, of_columns, of_records
from tokmill.core.read.files import InputFile
from tokmill.core.read.json_record import check_limits, opens_conversation, parse_record, too_deep, what_is_broken
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import TextStream, too_large
from tokmill.core.read.unit import Unit, UnitSize, cut_at, line_spans

# No JSON value has a closing bracket, a line break and an opening one in a row, so there the next record starts.
_BETWEEN_RECORDS = re.compile(rb"[\]}][ \t\r]*+\n\s*+(?=[\[{])")
_FEW_BYTES = 2**16
_NUMBER_ID = re.compile(rb'"id": ?\d')
_decode_lines = msgspec.json.Decoder(dict).decode_lines
_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode_lines  # 0.3 ms a megabyte, a fourth of Arrow's time

_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_THEN_OBJECT = re.compile(rb"\s*+\[[^\n]*\][ \t\r]*\n\s*+\{")
# Only the element's end is wanted here. Its faults are found when a worker parses it.
_skip_value = json.JSONDecoder(strict=False, parse_int=len, object_pairs_hook=len).raw_decode


@dataclass(frozen=True)
class JsonUnit(Unit):
    line: int
    data: bytes

    def load(self, want: Want) -> Batch:
        """Parse the unit: all at once if its lines are clean, or else one by one, to say what is wrong and where."""
        lines = self._clean_lines()
        batch = None
        if lines is not None and isinstance(want, Columns):
            batch = self._of_few(want, lines) or self._through_arrow(want, lines)
        if batch and not self._needs_rows(want):
            return batch
        records = None if lines is None else self._at_once(lines)
        if batch and records:
            return replace(batch, rows=[row for _, row in records])
        return of_records(self.file, records or list(self._records()), want)

    def _needs_rows(self, want: Want) -> bool:
        """Tell whether the records must be decoded: for `Columns.further`, or to find a fault that Arrow lets pass."""
        # Python refuses a number of over 4,300 digits, so a record with one is bad whichever columns are asked for.
        if b"\1" * 16 in (np.frombuffer(self.data, np.uint8)[::256] - np.uint8(ord("0")) < 10).tobytes():
            return True
        if not isinstance(want, Columns) or want.further is None:
            return False
        try:
            return bool(want.further(tuple(set[str]().union(*_decode_keys(self.data)))))
        except (msgspec.MsgspecError, RecursionError):
            return True

    def _clean_lines(self) -> Array | None:
        """Return the numbers of the lines that are not empty, if each looks like one object within the limits."""
        data = np.frombuffer(self.data, np.uint8)
        starts, ends = line_spans(data)
        lines = np.flatnonzero(ends > starts)
        starts, ends, lines = starts[lines], ends[lines], lines + self.line
        if not (len(lines) and (data[starts] == ord("{")).all() and (data[ends - 1] == ord("}")).all()):
            return None
        opened = np.empty(len(lines), np.int64)
        _count_brackets(data, starts, ends, opened)
        for at in np.flatnonzero((opened > self.settings.max_depth) | (ends - starts > self.settings.max_record)):
            check_limits(self.data[starts[at] : ends[at]], lines[at], self.file, self.settings)
        return lines

    def _at_once(self, lines: Array) -> list[tuple[int, Row]] | None:
        try:
            rows = _decode_lines(self.data)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
            return None
        return list(zip(lines.tolist(), rows, strict=True)) if len(rows) == len(lines) else None

    def _of_few(self, want: Columns, lines: Array) -> Batch | None:
        """Do as `_through_arrow`, for so little data that it is decoded before Arrow has started: in under 0.2 ms."""
        if len(self.data) + 256 * len(lines) > _FEW_BYTES or not (records := self._at_once(lines)):
            return None
        try:
            columns = {name: Texts.of([row[name] for _, row in records]) for name in want.names}
        except (KeyError, TypeError):
            return None
        ids = record_ids.of_values(row.get("id") for _, row in records) if want.with_ids else None
        return of_columns(self.file, lines, columns, want.names, ids)

    def _through_arrow(self, want: Columns, lines: Array) -> Batch | None:
        """Parse the wanted columns with Arrow, without the GIL. Return None unless each of their values is text."""
        import pyarrow.json

        if len(self.data) >= 2**30 or not utf8.is_valid(np.frombuffer(self.data, np.uint8)):
            return None
        kinds = dict.fromkeys(want.names, pa.string())
        for name, (outer, _, inner) in ((name, name.partition(".")) for name in want.names):
            if inner and outer not in (*want.names, "id") and name.encode() not in self.data:  # as `meta.url`
                kinds[outer] = pa.struct([*kinds.get(outer, ()), (inner, kinds.pop(name))])
        if want.with_ids:  # a wrong guess only sends the unit the slow way
            kinds.setdefault("id", pa.int64() if _NUMBER_ID.search(self.data, 0, 2**16) else pa.string())
        schema = pa.schema(kinds)
        try:
            table = pyarrow.json.read_json(
                pa.BufferReader(self.data),
                pyarrow.json.ReadOptions(use_threads=False, block_size=len(self.data) + 1),
                pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            ).flatten()
        except pa.ArrowException:
            return None
        # A null may be a key in another case.
        if len(table) != len(lines) or any(
            table[name].null_count or table[name].num_chunks != 1 for name in want.names
        ):
            return None
        columns = {name: Texts.from_arrow(table[name].chunk(0)) for name in want.names}
        return of_columns(
            self.file, lines, columns, want.names, record_ids.of_arrow(table["id"]) if want.with_ids else None
        )

    def _records(self) -> Iterator[tuple[int, Row | Reject]]:
        lines = self.data.split(b"\n")
        at = 0
        while at < len(lines):
            raw, line = lines[at], self.line + at
            at += 1
            if not raw or raw.isspace():
                continue
            record = parse_record(raw, line, self.file, self.settings)
            if isinstance(record, Reject) and (end := _end_of_object(lines, at - 1)) > at:
                record = parse_record(b"\n".join(lines[at - 1 : end]), line, self.file, self.settings)
                at = end
            yield line, record


def units(file: InputFile, settings: ReadSettings, want: Want, size: UnitSize) -> Iterator[Unit]:
    stream = TextStream(file, settings.encoding, size.bytes)
    blocks = iter(stream)
    head, first = b"", 1
    while len(head) < 2**16 and (block := next(blocks, None)) is not None:
        head += block
        if head.isspace():  # blank lines, however many, tell nothing
            first, head = first + head.count(b"\n"), head[head.rfind(b"\n") + 1 :]
    starts = range(0, len(head), size.bytes)
    rest: Iterator[bytes] = chain((head[at : at + size.bytes] for at in starts), blocks)
    if _starts_array(head):
        rest, probed = tee(rest)
        is_array = not _has_conversations(file, settings, head[: 2**16], probed, first)
        del probed  # it would keep every block
        if is_array:
            yield from _array_units(file, settings, stream, rest, size, first)
            return
    for line, data in cut_at(_BETWEEN_RECORDS, rest, file, settings.max_record, size, first):
        if not data.isspace():
            yield JsonUnit(file, settings, stream.position, line, data.rstrip() if data[-64:].isspace() else data)


@kernel
def _count_brackets(data: Array, starts: Array, ends: Array, opened: Array) -> int:
    for row in range(len(starts)):
        line, count = data[starts[row] : ends[row]], 0
        for at in range(len(line)):
            count += line[at] | 0x20 == 0x7B  # [ or {
        opened[row] = count
    return 0


def _end_of_object(lines: list[bytes], first: int) -> int:
    """Return the index of the line after the object that starts at line `first`, which may be pretty-printed."""
    previous = lines[first].strip()
    if not previous.startswith(b"{"):
        return first + 1
    end = first + 1
    for at in range(first + 1, len(lines)):
        line = lines[at].strip()
        if not line:
            continue
        goes_on = line.startswith((b'"', b"}", b",")) or lines[at][:1] in b" \t"
        if end == first + 1 and not goes_on:
            break
        # After a cut record, the next one is known by its brace in the first column.
        cut = lines[at].startswith(b"{") and not previous.endswith((b"[", b"},", b":"))
        if cut or (line.startswith((b"{", b"[")) and previous.endswith((b"}", b"]"))):
            break
        previous, end = line, at + 1
    return end


@dataclass(frozen=True)
class ArrayUnit(Unit):
    elements: list[tuple[int, bytes]]  # with the line of each

    def load(self, want: Want) -> Batch:
        records = [(line, parse_record(raw, line, self.file, self.settings)) for line, raw in self.elements]
        return of_records(self.file, records, want)


def _starts_array(head: bytes) -> bool:
    """Tell whether a file is a JSON array. One line of array before lines of objects is only a bad record."""
    return head.lstrip().startswith(b"[") and not _LINE_THEN_OBJECT.match(head)


def _has_conversations(
    file: InputFile, settings: ReadSettings, head: bytes, blocks: Iterator[bytes], line: int
) -> bool:
    """Tell whether each line is an array of messages. A `.json` file that is one such array has one in each record."""
    opening, _, others = head.lstrip().partition(b"\n")
    is_alone = not others.strip() and ".json" in PurePath(file.name.lower()).suffixes
    if is_alone or (others and opening.rstrip().endswith((b"[", b"{", b",", b"}"))):
        return False
    elements = islice(_ArrayScanner(file, settings, blocks, line).elements(), 1)
    return any(opens_conversation(parse_record(raw, at, file, settings)) for at, raw in elements)


def _array_units(
    file: InputFile, settings: ReadSettings, stream: TextStream, blocks: Iterator[bytes], size: UnitSize, first: int
) -> Iterator[Unit]:
    elements: list[tuple[int, bytes]] = []
    filled = 0
    for line, raw in _numbered(_ArrayScanner(file, settings, blocks, first).elements()):
        elements.append((line, raw))
        filled += len(raw)
        if filled >= size.bytes or len(elements) >= size.records:
            yield ArrayUnit(file, settings, stream.position, elements)
            elements, filled = [], 0
    if elements:
        yield ArrayUnit(file, settings, file.size, elements)


def _numbered(elements: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yield the elements with their lines or, if the array is written on one line, with their numbers from 1."""
    head = list(islice(elements, 2))
    whole = chain(head, elements)
    return enumerate((raw for _, raw in whole), 1) if head[1:] and head[0][0] == head[1][0] else whole


class _ArrayScanner:
    def __init__(self, file: InputFile, settings: ReadSettings, blocks: Iterator[bytes], line: int) -> None:
        self._file, self._settings = file, settings
        self._more = codecs.iterdecode(blocks, "utf-8", "surrogateescape")
        self._text, self._at, self._line = "", 0, line

    def elements(self) -> Iterator[tuple[int, bytes]]:
        while self._peek():  # joined files are one array after another
            self._expect("[")
            while self._peek() != "]":
                yield self._line, self._element().encode(errors="surrogateescape")
                if self._peek() != "]":
                    self._expect(",")
            self._expect("]")

    def _peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            assert space is not None
            self._advance(space.end())
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _expect(self, sign: str) -> None:
        if (found := self._peek()) != sign:
            raise self._broken(self._line, f"expected {sign!r} but found {found!r}" if found else "it is cut short")
        self._at += 1

    def _element(self) -> str:
        while True:
            try:
                end = _skip_value(self._text, self._at)[1]
            except RecursionError:
                raise too_deep(self._file, self._line, self._settings.max_depth) from None
            except json.JSONDecodeError as error:
                unfinished = error.pos > len(self._text) - 12 or error.msg.startswith("Unterminated")
                line = self._line + self._text.count("\n", self._at, error.pos)
                if unfinished and self._read_on():
                    continue
                raise self._broken(line, "it is cut short" if unfinished else what_is_broken(error)) from None
            if end < len(self._text) - 2 or not self._read_on():  # a number may go on in the next block
                element = self._text[self._at : end]
                self._advance(end)
                return element

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_on(self) -> bool:
        """Read more text, and tell whether there was any. It doubles what is left, so scanning takes linear time."""
        left = len(self._text) - self._at
        if left > self._settings.max_record + 2:
            raise too_large(self._file, self._line, self._settings.max_record)
        parts, added = [], 0
        for part in self._more:
            parts.append(part)
            added += len(part)
            if added > min(left, self._settings.max_record - left):
                break
        if added:
            self._text, self._at = "".join([self._text[self._at :], *parts]), 0
        return bool(added)

    def _broken(self, line: int, cause: str) -> DataError:
        return DataError(
            f"{self._file.location}:{line}: broken JSON array: {cause}; mend it, as nothing after it can be read"
        )
