r"""GPT-2's split of text into words (pre-tokens), as `tokenizers` makes it:

's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
"""

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point, load_table
from tokmill.core.text.windows import windows

# The bits of cases.json. Each code point has one of the first four. Marks and caseless letters are UPPER and LOWER.
OTHER, LETTER, NUMBER, SPACE, NEWLINE, UPPER, LOWER = (1 << bit for bit in range(7))

# The kinds of byte: a bit for a word's class, or one of these.
_BLANK = 0x0F  # one space, which any class may follow
_SECOND = 0xF0  # of a character, which keeps the class of the first
_ODD = 0  # an apostrophe, other white space, or a longer character


@functools.cache
def classes(bits: int = OTHER | LETTER | NUMBER | SPACE) -> Array:
    """Return these bits of each code point."""
    return load_table(Path(__file__).with_name("cases.json")) & np.uint8(bits)


@functools.cache
def _kinds() -> Array:
    """Return what each byte is to `_plain_words`, by that byte and the next."""
    kinds = np.full((256, 256), _ODD, np.uint8)
    bits = np.where(classes()[:0x800] == SPACE, _ODD, classes()[:0x800])
    kinds[:0x80], kinds[0xC2:0xE0, 0x80:0xC0] = bits[:0x80, None], bits[0x80:].reshape(-1, 64)
    kinds[0x80:0xC0], kinds[32], kinds[32, 32], kinds[39] = _SECOND, _BLANK, _ODD, _ODD
    return kinds.ravel()


def split_words(texts: Texts) -> Iterator[Texts]:
    """Yield all the words of all the texts, in order, a window at a time."""
    return windows(_split, texts, classes(), _kinds())


@kernel
def _split(data: Array, ends: Array, bounds: Array, classes: Array, kinds: Array) -> int:
    count: int = 0
    for end in ends:
        while bounds[count] < end:
            start = bounds[count]
            count += int(
                _plain_words(data[start : min(end, start + len(bounds) - 1 - count)], start, bounds[count:], kinds)
            )
            bounds[count + 1] = _word_end(data, bounds[count], end, classes)
            count += 1
            if count + 1 == len(bounds):
                return count
    return count


def _plain_words(text: Array, start: int, bounds: Array, kinds: Array) -> Any:
    """Note the ends of words up to the first odd byte. With no branch for each word, it takes half the time."""
    count, before = np.uint64(0), np.int64(_BLANK)
    for at in range(len(text) - 1):
        kind = np.int64(kinds[np.uint64(text[at]) << np.uint64(8) | np.uint64(text[at + 1])])
        if kind == _ODD:
            break
        bounds[count + np.uint64(1)] = start + at
        count += np.uint64(kind & _BLANK & ~before != 0)
        before = kind & _BLANK | before & kind >> 4
    return np.int64(count)


def _word_end(data: Array, start: int, end: int, classes: Array) -> int:
    if data[start] == 39 and start + 1 < end:  # an apostrophe
        second = data[start + 1]
        if second == 115 or second == 116 or second == 109 or second == 100:  # s t m d
            return start + 2
        third = data[start + 2] if start + 2 < end else 0
        if (third == 101 and (second == 114 or second == 118)) or (third == 108 and second == 108):  # re ve ll
            return start + 3
    # A space joins what follows it, which decides the word's class.
    last = start + 1 if data[start] == 32 and start + 1 < end else start
    point, at = code_point(data, last)
    kind = classes[point]
    while at < end:
        point, following = code_point(data, at)
        if classes[point] != kind:
            # A run of white space leaves its last character to the next word.
            return last if kind == SPACE and last > start else at
        last, at = at, following
    return at


def cut_at_digits(texts: Texts) -> tuple[Texts, Array]:
    """Return the pieces of `Digits`, and each text's first: ['a12', 'b'] -> ['a', '1', '2', 'b'] and [0, 3, 4]."""
    cuts = np.zeros(len(texts.values) + 1, bool)
    cuts[texts.offsets] = True
    _mark_digits(texts.values, classes(), cuts)
    offsets = np.flatnonzero(cuts)
    return Texts(texts.values, offsets), np.searchsorted(offsets, texts.offsets)


@kernel
def _mark_digits(data: Array, classes: Array, cuts: Array) -> int:
    at = 0
    while at < len(data):
        point, following = code_point(data, at)
        if classes[point] == NUMBER:
            cuts[at] = cuts[following] = True
        at = following
    return 0
