r"""GPT-2's split of text into words (pre-tokens), as `tokenizers` makes it:

's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
"""

import functools
from collections.abc import Iterator
from pathlib import Path

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point, load_table
from tokmill.core.text.windows import windows

OTHER, LETTER, NUMBER, SPACE = range(4)  # the values of classes.json


@functools.cache
def classes() -> Array:
    return load_table(Path(__file__).with_name("classes.json"))


def split_words(texts: Texts) -> Iterator[Texts]:
    """Yield all the words of all the texts, in order, a window at a time."""
    return windows(_split, texts, classes())


@kernel
def _split(data: Array, offsets: Array, at: int, bounds: Array, classes: Array) -> int:
    count = 0
    for end in offsets[1:]:
        while at < end:
            at = _word_end(data, at, end, classes)
            count += 1
            bounds[count] = at
            if count + 1 == len(bounds):
                return count
    return count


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
