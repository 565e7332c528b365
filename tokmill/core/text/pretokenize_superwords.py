"""The splits of `SUPERWORD_PATTERNS` as a kernel."""

from collections.abc import Iterator
from typing import Any

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point
from tokmill.core.text.patterns import MOST_DIGITS
from tokmill.core.text.pretokenize_tiktoken import NEWLINE, NUMBER, cases, digits_end
from tokmill.core.text.windows import windows


def split_phrases(texts: Texts, pattern: str) -> Iterator[Texts]:
    """Yield numbers, and what lies between them up to the end of a line, a window at a time."""
    return windows(_split, texts, cases(), MOST_DIGITS[pattern], pattern == "gpt2")


@kernel
def _split(data: Array, ends: Array, bounds: Array, classes: Array, digits: int, spaced: int) -> int:
    count = at = 0
    for end in ends:
        while at < end:
            at = _phrase_end(data, at, end, classes, digits, spaced)
            count += 1
            bounds[count] = at
            if count + 1 == len(bounds):
                return count
    return count


def _phrase_end(data: Array, start: int, end: int, classes: Array, digits: int, spaced: int) -> Any:
    """With `spaced`, a number takes the space before it."""
    at = start
    while at < end:
        point, following = code_point(data, at)
        if classes[point] & NUMBER:
            first = at - 1 if spaced and at > start and data[at - 1] == 32 else at
            return first if first > start else digits_end(data, at, end, classes, digits)
        if classes[point] & NEWLINE:
            break
        at = following
    while at < end and (data[at] == 10 or data[at] == 13):
        at += 1
    return at
