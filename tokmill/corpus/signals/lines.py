"""Split texts into lines, and count the lines and paragraphs of each kind."""

from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.kernel_intrinsics import load64
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point
from tokmill.corpus.signals.characters import BASE, LETTER, SPACE, STOP, kinds, stirred, table_size

COUNTS = (
    *("chars", "line_breaks", "all_lines", "lines", "bullet_lines", "ellipsis_lines", "punctuated_lines"),
    *("short_lines", "repeated_lines", "repeated_line_chars", "paragraphs", "repeated_paragraphs"),
    "repeated_paragraph_chars",
)
_CHARS, _BREAKS, _ALL, _LINES, _BULLETS, _ELLIPSES, _PUNCTUATED, _SHORT = range(8)
_REPEATED, _REPEATED_CHARS, _PARAGRAPHS, _REPEATED_PARAGRAPHS, _REPEATED_PARAGRAPH_CHARS = range(8, 13)
SHORT_LINE = 30  # characters

_POINT, _DASH, _BULLET, _ELLIPSIS = map(ord, ".-•…")


@dataclass(frozen=True)
class Lines:
    """The pieces between the line breaks of all texts, in order."""

    firsts: Array  # each text's first line, and then the number of lines
    starts: Array  # in the texts' bytes
    ends: Array  # before the LF
    hashes: Array  # of the line less the space around it, or 0 where that leaves nothing
    has_letter: Array

    @property
    def texts(self) -> Array:
        """Return, for each line, the index of its text: ['a\\nb', 'c'] -> [0, 0, 1]."""
        return np.repeat(np.arange(len(self.firsts) - 1), np.diff(self.firsts))


def lines_of(texts: Texts) -> Lines:
    breaks = np.flatnonzero(texts.values == 10)
    before = np.searchsorted(breaks, texts.offsets)
    starts, ends = (
        np.insert(breaks + 1, before[:-1], texts.offsets[:-1]),
        np.insert(breaks, before[1:], texts.offsets[1:]),
    )
    hashes, has_letter = np.zeros(len(starts), np.uint64), np.zeros(len(starts), bool)
    _hash_lines(texts.values, starts, ends, kinds(), hashes, has_letter)
    return Lines(before + np.arange(len(before)), starts, ends, hashes, has_letter)


def count_lines(texts: Texts) -> dict[str, Array]:
    """Return each of COUNTS for each text. `lines` leaves out the blank ones, and CRLF counts as one line break."""
    lines = lines_of(texts)
    counts = np.zeros((len(texts), len(COUNTS)), np.int64)
    seen = np.empty((2, table_size(int(np.diff(lines.firsts).max(initial=0)))), np.uint64)
    _count(texts.values, lines.firsts, lines.starts, lines.ends, lines.hashes, kinds(), seen, counts)
    return dict(zip(COUNTS, counts.T, strict=True))


@kernel
def _hash_lines(data: Array, starts: Array, ends: Array, kinds: Array, hashes: Array, has_letter: Array) -> int:
    for line in range(len(starts)):
        start, end = _trimmed(data, starts[line], ends[line], kinds)
        at = start
        while at < end and not has_letter[line]:
            point, at = code_point(data, at)
            has_letter[line] = kinds[point] >= LETTER
        value, at = np.uint64(end - start), start
        while at + 8 <= end:
            value, at = stirred(value ^ load64(data, at)), at + 8
        while at < end:
            value, at = value * BASE + np.uint64(data[at]), at + 1
        if start < end:
            hashes[line] = stirred(value) | np.uint64(1)
    return 0


@kernel
def _count(
    data: Array, firsts: Array, starts: Array, ends: Array, hashes: Array, kinds: Array, seen: Array, counts: Array
) -> int:
    for row in range(len(firsts) - 1):
        own, last = counts[row], firsts[row + 1] - 1
        size = table_size(last + 1 - firsts[row])
        for slot in range(size):
            seen[0, slot] = seen[1, slot] = 0
        own[_BREAKS] = own[_CHARS] = last - firsts[row]
        own[_ALL] = own[_BREAKS] + (ends[last] > starts[last])
        paragraph, paragraph_chars = np.uint64(0), -1
        for line in range(firsts[row], last + 1):
            start, end = starts[line], ends[line]
            end -= end > start and data[end - 1] == 13
            chars, content = 0, data[start:end]
            for at in range(len(content)):
                chars += content[at] & 0xC0 != 0x80
            own[_CHARS] += chars
            if hashes[line]:
                own[_LINES] += 1
                own[_SHORT] += chars <= SHORT_LINE
                own[_PUNCTUATED] += kinds[_last_point(data, end)[0]] == STOP
                start, end = _trimmed(data, start, end, kinds)
                opening = code_point(data, start)[0]
                own[_BULLETS] += (opening == _DASH) | (opening == _BULLET)
                dots = end - start > 2 and data[end - 1] == data[end - 2] == data[end - 3] == _POINT
                own[_ELLIPSES] += dots or _last_point(data, end)[0] == _ELLIPSIS
                if _was_seen(hashes[line], seen[0], size):
                    own[_REPEATED] += 1
                    own[_REPEATED_CHARS] += chars
                paragraph, paragraph_chars = stirred(paragraph ^ hashes[line]), paragraph_chars + chars + 1
            if paragraph_chars > 0 and (line == last or not hashes[line]):
                own[_PARAGRAPHS] += 1
                if _was_seen(paragraph | np.uint64(1), seen[1], size):
                    own[_REPEATED_PARAGRAPHS] += 1
                    own[_REPEATED_PARAGRAPH_CHARS] += paragraph_chars
                paragraph, paragraph_chars = np.uint64(0), -1
    return 0


def _trimmed(data: Array, start: int, end: int, kinds: Array) -> tuple[int, int]:
    while start < end and kinds[code_point(data, start)[0]] == SPACE:
        start = code_point(data, start)[1]
    while start < end and kinds[_last_point(data, end)[0]] == SPACE:
        end = _last_point(data, end)[1]
    return start, end


def _last_point(data: Array, end: int) -> tuple[int, int]:
    """Return the code point that ends at `end`, and where it starts."""
    start = end - 1
    while data[start] & 0xC0 == 0x80:
        start -= 1
    return code_point(data, start)[0], start


def _was_seen(key: np.uint64, table: Array, size: int) -> bool:
    slot = np.int64(key >> np.uint64(32)) & (size - 1)
    while table[slot] and table[slot] != key:
        slot = (slot + 1) & (size - 1)
    found = table[slot] == key
    table[slot] = key
    return bool(found)
