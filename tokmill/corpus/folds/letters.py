"""What each code point is to a word or a sentence, in Unicode 14.0 whatever the interpreter's version."""

import functools
import json
import unicodedata
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.utf8 import load_table

# A VOWEL_SIGN is a mark of an Indic or Southeast Asian script, where marks tell words apart. A SIGN is one of a sum.
OTHER, SPACE, LINE_BREAK, STOP, MARK, VOWEL_SIGN, DIGIT, SIGN, LETTER, GREEK_LETTER = range(10)
HANGUL = range(0xAC00, 0xD7A4)
PART_BITS = 21


@functools.cache
def kinds() -> Array:
    return load_table(Path(__file__).with_name("kinds.json"))


@functools.cache
def spellings() -> Array:
    """How each letter is compared: as up to three code points of PART_BITS each, the first one lowest."""
    changed: dict[str, str] = json.loads(Path(__file__).with_name("spellings.json").read_bytes())
    # Syllables decompose by arithmetic, so the file need not list them.
    changed |= {chr(point): unicodedata.normalize("NFD", chr(point)) for point in HANGUL}
    table = np.arange(np.flatnonzero(kinds() >= LETTER)[-1] + 1, dtype=np.uint64)
    parts = np.array(list(changed.values()), "U3").view(np.uint32).reshape(-1, 3).astype(np.uint64)
    table[list(map(ord, changed))] = (parts << np.arange(3, dtype=np.uint64) * np.uint64(PART_BITS)).sum(axis=1)
    return table
