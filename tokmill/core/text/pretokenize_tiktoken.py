"""The splits of `patterns.py` as kernels, but for gpt2's words. Through `tokenizers` they take 0.8 s a megabyte."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.base.utf8 import code_point
from tokmill.core.text.patterns import MOST_DIGITS, name_and_digits
from tokmill.core.text.pretokenize_gpt2 import LETTER, LOWER, NEWLINE, NUMBER, OTHER, SPACE, UPPER, classes, split_words
from tokmill.core.text.windows import windows

_ALL = 255  # of the bits of a code point's class
_CUT, _APART = 1, 2
_CL100K, _O200K, _PHRASES, _SPACED_PHRASES = range(4)  # what `_split` makes


def split_named(texts: Texts, pattern: str) -> Iterator[Texts]:
    """Yield all the words of all the texts, in order, a window at a time."""
    name, digits = _named(pattern)
    if name == "gpt2":
        return split_words(texts if digits == MOST_DIGITS[name] else cut_numbers(texts, digits)[0])
    return windows(_split, texts, classes(_ALL), _O200K if name == "o200k" else _CL100K, digits)


def _named(pattern: str) -> tuple[str, int]:
    named = name_and_digits(pattern)
    assert named, "only named patterns have a kernel"
    return named


def cut_numbers(texts: Texts, most: int, *, apart: bool = False) -> tuple[Texts, Array, Array]:
    """Cut each number after every `most` digits: ['a 123b'] -> ['a 12', '3b'] for two.

    Return the pieces, each text's first piece, and the pieces that `apart` made. It sets each number of over three
    digits apart from the text round it, where cl100k and o200k would.
    """
    cuts = np.zeros(len(texts.values) + 1, np.uint8)
    cuts[texts.offsets] = _CUT
    _mark_numbers(texts.values, texts.offsets, classes(_ALL), most, apart, cuts)
    offsets = np.flatnonzero(cuts != 0)
    return (
        Texts(texts.values, offsets),
        np.searchsorted(offsets, texts.offsets),
        np.flatnonzero(cuts[offsets] == _APART),
    )


@kernel
def _mark_numbers(data: Array, offsets: Array, classes: Array, most: int, apart: int, cuts: Array) -> int:
    at = 0
    for end in offsets[1:]:
        space, in_number = -1, False
        while at < end:
            point, following = code_point(data, at)
            if classes[point] & NUMBER:
                following = _digits_end(data, at, end, classes, most)
                if apart and _digits_end(data, at, end, classes, 3) < following:
                    cuts[space if space >= 0 else at] = _CUT  # the last space before a number is a word of its own
                    cuts[at], cuts[following] = _APART, _CUT
                elif in_number:
                    cuts[at] = _CUT
            space = at if classes[point] & (SPACE | NEWLINE) == SPACE else -1
            at, in_number = following, classes[point] & NUMBER != 0
    return 0


def split_phrases(texts: Texts, pattern: str) -> Texts:
    """Return the numbers, and what lies between them up to the end of a line."""
    name, digits = _named(pattern)
    found = windows(_split, texts, classes(_ALL), _SPACED_PHRASES if name == "gpt2" else _PHRASES, digits)
    return Texts(texts.values, offsets_of(np.concatenate([np.zeros(0, np.int64), *(each.lengths for each in found)])))


@kernel
def _split(data: Array, ends: Array, bounds: Array, classes: Array, kind: int, digits: int) -> int:
    count, at, o200k = 0, 0, kind == _O200K
    for end in ends:
        while at < end:
            if kind >= _PHRASES:
                following = _phrase_end(data, at, end, classes, digits, kind == _SPACED_PHRASES)
            else:
                following = _o200k_letters(data, at, end, classes) if o200k else _cl100k_letters(data, at, end, classes)
            at = following if following > at else _no_letters(data, at, end, classes, o200k, digits)
            count += 1
            bounds[count] = at
            if count + 1 == len(bounds):
                return count
    return count


def _phrase_end(data: Array, start: int, end: int, classes: Array, digits: int, spaced: int) -> Any:
    """Return where the phrase or number at `start` ends. With `spaced`, a number takes the space before it."""
    at = start
    while at < end:
        point, following = code_point(data, at)
        if classes[point] & NUMBER:
            first = at - 1 if spaced and at > start and data[at - 1] == 32 else at
            return first if first > start else _digits_end(data, at, end, classes, digits)
        if classes[point] & NEWLINE:
            break
        at = following
    while at < end and (data[at] == 10 or data[at] == 13):
        at += 1
    return at


# Each of these gives the end of its match, which is its start where there is none.


def _cl100k_letters(data: Array, start: int, end: int, classes: Array) -> Any:
    at = _contraction(data, start, end)
    if at > start:
        return at
    point, second = code_point(data, start)
    if classes[point] & (NUMBER | NEWLINE):
        return start
    at = _run(data, second, end, classes, LETTER)
    return at if at > second or classes[point] & LETTER else start


def _o200k_letters(data: Array, start: int, end: int, classes: Array) -> Any:
    point, second = code_point(data, start)
    if classes[point] & (NUMBER | NEWLINE):
        return start
    first = start if classes[point] & LETTER else second
    # Where no small letter follows the capitals, the word falls back to the last character that may be either.
    at, fallback = first, second if classes[point] & LOWER else start
    while at < end:
        point, following = code_point(data, at)
        if not classes[point] & UPPER:
            break
        at = following
        if classes[point] & LOWER:
            fallback = at
    following = _run(data, at, end, classes, LOWER)
    if following == at and fallback > start:
        return _contraction(data, fallback, end)
    return _contraction(data, following, end) if following > first else start


def _no_letters(data: Array, start: int, end: int, classes: Array, with_slash: int, digits: int) -> Any:
    point, at = code_point(data, start)
    if classes[point] & NUMBER:
        return _digits_end(data, start, end, classes, digits)
    first = at if point == 32 else start
    at = _run(data, first, end, classes, OTHER)
    if at == first:
        return _spaces(data, start, end, classes)
    while at < end and (data[at] == 10 or data[at] == 13 or (with_slash and data[at] == 47)):
        at += 1
    return at


def _digits_end(data: Array, at: int, end: int, classes: Array, most: int) -> Any:
    while at < end and most:
        point, following = code_point(data, at)
        if not classes[point] & NUMBER:
            break
        at, most = following, most - 1
    return at


def _spaces(data: Array, start: int, end: int, classes: Array) -> Any:
    """Return where white space ends: at its last line break, or else before the character that joins the next word."""
    at, last, line_end = start, start, start
    while at < end:
        point, following = code_point(data, at)
        if not classes[point] & SPACE:
            break
        last, at = at, following
        if classes[point] & NEWLINE:
            line_end = at
    if line_end > start:
        return line_end
    return last if at < end and last > start else at


def _contraction(data: Array, start: int, end: int) -> Any:
    if start + 1 >= end or data[start] != 39:  # an apostrophe
        return start
    point, at = code_point(data, start + 1)
    second, third = point | 32, data[at] | 32 if at < end else 0
    if second == 115 or second == 116 or second == 109 or second == 100 or point == 0x17F:  # s t m d, and ſ as s
        return at
    if (third == 101 and (second == 114 or second == 118)) or (third == 108 and second == 108):  # re ve ll
        return at + 1
    return start


def _run(data: Array, at: int, end: int, classes: Array, bit: int) -> Any:
    while at < end:
        point, following = code_point(data, at)
        if not classes[point] & bit:
            break
        at = following
    return at
