"""What each code point is to a word, in Unicode 14.0 whatever the interpreter's version."""

import functools
import json
import unicodedata
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.base.utf8 import load_table

# A STOP ends a sentence. The last two are of scripts without spaces, where each letter stands for a word.
SPACE, SIGN, STOP, MARK, DIGIT, LETTER, IDEOGRAPH, UNSPACED = range(8)
SPELLED = 0x20000  # later code points are compared as they are
HANGUL = range(0xAC00, 0xD7A4)

BASE = np.uint64(0x9E3779B97F4A7C15)  # of the polynomial that hashes a word
_STIR = np.uint64(0xD6E8FEB86659FD93)
_HALF = np.uint64(32)


@functools.cache
def kinds() -> Array:
    return load_table(Path(__file__).with_name("kinds.json"))


@functools.cache
def folding() -> Array:
    """For each code point, a factor and a term that add it to a word's hash as if it were decomposed and case-folded.

    Marks stay, unlike in `folds`: without them, different words of Hindi, Thai and Vietnamese would be one.
    """
    changed: dict[str, str] = json.loads(Path(__file__).with_name("spellings.json").read_bytes())
    changed |= {chr(point): unicodedata.normalize("NFD", chr(point)) for point in HANGUL}
    lengths = np.fromiter(map(len, changed.values()), np.int64)
    points = np.frombuffer("".join(changed.values()).encode("utf-32-le"), "<u4")
    parts = Ragged(points, np.append(0, np.cumsum(lengths)))
    steps = np.zeros((len(changed), 2), np.uint64)
    steps[:, 0] = 1
    for place in range(lengths.max()):
        longer = np.flatnonzero(lengths > place)
        steps[longer] *= BASE
        steps[longer, 1] += parts.values[parts.offsets[longer] + place]
    table = np.stack([np.full(SPELLED, BASE), np.arange(SPELLED, dtype=np.uint64)], axis=1)
    table[list(map(ord, changed))] = steps
    return table


def stirred(value: np.uint64) -> np.uint64:
    """For kernels: a hash in which each bit depends on all of `value`."""
    value = (value ^ (value >> _HALF)) * _STIR
    value = (value ^ (value >> _HALF)) * _STIR
    return value ^ (value >> _HALF)


def table_size(entries: int) -> int:
    """The slots of an open-addressing table that is at most half full: a power of two."""
    size = 4
    while size < 2 * entries:
        size *= 2
    return size
