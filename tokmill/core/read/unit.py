"""A unit of work: a piece of one file that a worker, here or on another machine, can turn into a batch."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.kernel import Array
from tokmill.core.read.batch import Batch, Reject, Want
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import too_large

NOT_UTF8 = "the bytes are not valid UTF-8; for a legacy file pass --encoding, such as cp1250"

_TAIL = 2**15


@dataclass(frozen=True)
class Unit:
    file: InputFile
    settings: ReadSettings
    position: int  # how much of the stored file is done after this unit

    def load(self, want: Want) -> Batch:
        raise NotImplementedError


@dataclass(frozen=True)
class UnitSize:
    """The bytes and the records at which a unit ends. Neither changes a byte of any output."""

    bytes: int
    records: int

    @classmethod
    def of(cls, records: int | None = None) -> "UnitSize":
        named = os.environ.get("TOKMILL_UNIT_BYTES") or str(4 * 2**20)
        if not named.isdecimal() or int(named) < 1:
            raise SettingsError(f"TOKMILL_UNIT_BYTES must be a whole number from 1, not {named!r}")
        return cls(int(named), records or 40_000)

    def is_small(self, file: InputFile) -> bool:
        """Tell whether handing the file to a worker would cost more than parsing it: by default up to 128 KiB."""
        return 32 * file.size <= self.bytes and not (file.members or file.has_html)


def line_spans(data: Array) -> tuple[Array, Array]:
    """Return where each line starts and ends, less its line feed."""
    ends = np.flatnonzero(data == 10)
    if len(data) and data[-1] != 10:
        ends = np.append(ends, len(data))
    starts = np.concatenate([[0], ends + 1])[:-1]
    return starts, ends


def cut_at(
    boundary: re.Pattern[bytes], blocks: Iterable[bytes], file: InputFile, limit: int, size: UnitSize, line: int = 1
) -> Iterator[tuple[int, bytes]]:
    """Yield runs of whole records, each with its first line.

    A record may start where a match of `boundary` ends, or after a long stretch of blank lines.
    """
    pending: list[bytes | memoryview] = []
    waiting, blocks = 0, iter(blocks)
    for block in blocks:
        if 2 * len(block) < size.bytes:  # most likely the last, which needs no cut
            if (following := next(blocks, None)) is None:
                pending.append(block)
                break
            block += following
        if end := _last_cut(boundary, block):
            run = b"".join([*pending, memoryview(block)[:end]])
            pending, waiting = [memoryview(block)[end:]], 0
            for lines, piece in _pieces(run, boundary, size.records):
                yield line, piece
                line += lines
            continue
        pending.append(block)
        waiting += len(block)
        if waiting > limit + 2**16:  # records within a run are measured exactly when it is parsed
            head = bytes(pending[0])
            raise too_large(file, line + len([*boundary.finditer(head)]), limit)
    for lines, piece in _pieces(b"".join(pending), boundary, size.records):
        yield line, piece
        line += lines


def _last_cut(boundary: re.Pattern[bytes], block: bytes) -> int:
    """Return where the block can be cut, near its end if that can be, or 0."""
    tail = max(0, len(block) - _TAIL)
    if tail and block[tail:].isspace() and (end := block.rfind(b"\n", tail) + 1):
        return end
    found = boundary.search(block, tail) or boundary.search(block)
    return found.end() if found else 0


def _pieces(run: bytes, boundary: re.Pattern[bytes], most_lines: int) -> Iterator[tuple[int, bytes]]:
    is_break = np.frombuffer(run, np.uint8) == 10
    if run and ((lines := int(np.count_nonzero(is_break))) <= most_lines or run.isspace()):
        yield lines, run
        return
    breaks = np.flatnonzero(is_break)
    start, first = 0, 0
    while len(breaks) - first > most_lines:
        found = boundary.search(run, max(start, int(breaks[first + most_lines - 1]) - 2))
        if not found:
            break
        last = int(np.searchsorted(breaks, found.end()))
        yield last - first, run[start : found.end()]
        start, first = found.end(), last
    if start < len(run):
        yield len(breaks) - first, run[start:]


def not_utf8(line: int) -> Reject:
    return Reject(line, None, NOT_UTF8)
