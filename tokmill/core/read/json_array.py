"""A JSON array of records, read an element at a time."""

import codecs
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tokmill.core.base.errors import DataError
from tokmill.core.read.batch import Batch, Want, of_records
from tokmill.core.read.files import InputFile
from tokmill.core.read.json_record import parse_record, too_deep, what_is_broken
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import TextStream, too_large
from tokmill.core.read.unit import Unit, UnitSize

_SPACE = re.compile(r"[ \t\r\n]*")
_LINE_THEN_OBJECT = re.compile(rb"\s*+\[[^\n]*\][ \t\r]*\n\s*+\{")
# Only the element's end is wanted here. Its faults are found when a worker parses it.
_skip_value = json.JSONDecoder(strict=False, parse_int=len, object_pairs_hook=len).raw_decode


@dataclass(frozen=True)
class ArrayUnit(Unit):
    elements: list[tuple[int, bytes]]  # with the line of each

    def load(self, want: Want) -> Batch:
        records = [(line, parse_record(raw, line, self.file, self.settings)) for line, raw in self.elements]
        return of_records(self.file, records, want)


def starts_array(head: bytes) -> bool:
    """Tell whether a file is a JSON array. One line of array before lines of objects is only a bad record."""
    return head.lstrip().startswith(b"[") and not _LINE_THEN_OBJECT.match(head)


def units(
    file: InputFile, settings: ReadSettings, stream: TextStream, blocks: Iterator[bytes], size: UnitSize, first: int
) -> Iterator[Unit]:
    elements: list[tuple[int, bytes]] = []
    filled = 0
    for line, raw in _numbered(_Scanner(file, settings, blocks, first).elements()):
        elements.append((line, raw))
        filled += len(raw)
        if filled >= size.bytes or len(elements) >= size.records:
            yield ArrayUnit(file, settings, stream.position, elements)
            elements, filled = [], 0
    if elements:
        yield ArrayUnit(file, settings, file.size, elements)


def _numbered(elements: Iterator[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Yield the elements with their lines or, if the array is written on one line, with their numbers from 1."""
    head = list(itertools.islice(elements, 2))
    whole = itertools.chain(head, elements)
    return enumerate((raw for _, raw in whole), 1) if head[1:] and head[0][0] == head[1][0] else whole


class _Scanner:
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
