"""What each code point does to the planes, in Unicode 14.0 whatever the interpreter's version."""

import functools
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.utf8 import load_table

PLANES = ("chars", "boundary", "dia", "cap", "punct")
ALPHABET = "αβγδεζηθικλμνξοπρστυφχψω"
VARIANTS = dict(zip("ςϲϐϑϕϰϱϖ", "σσβθφκρπ", strict=True))
LIMIT = 0x20000  # all from here up is ignored

# Classes, by their numbers in stats.json. UNASSIGNED counts as IGNORED, and is never decomposed.
IGNORED, LETTER, MARK, SPACE, WORD_PUNCTUATION, SENTENCE_PUNCTUATION, LATIN, DIGIT, ARCHAIC, UNASSIGNED = range(10)

# An effect is a set of bits, so that a letter's state is its own effect OR those of its gap.
CHAR = 0b11111
CAPITAL = 1 << 5
MARK_SHIFT = 6  # seven bits: diaeresis, iota, two breathings, three accents
BREATHINGS = 0b11 << 8
ACCENTS = 0b111 << 10
PUNCT_SHIFT = 13  # five bits, for the values 1 to 5
BOUNDARY_SHIFT = 18  # two bits, for the values 1 and 2
LATIN_SHIFT = 20
LETTER_SHIFT = 21

BITS_OF_CLASS = {
    **dict.fromkeys((SPACE, WORD_PUNCTUATION, DIGIT, ARCHAIC), 1 << BOUNDARY_SHIFT),
    SENTENCE_PUNCTUATION: 2 << BOUNDARY_SHIFT,
    LATIN: 1 << BOUNDARY_SHIFT | 1 << LATIN_SHIFT,
    LETTER: 1 << LETTER_SHIFT,
}
BITS_OF_SIGN = {
    sign: 1 << shift + place
    for shift, groups in (
        (MARK_SHIFT, ("\u0308", "\u0345", "\u0313", "\u0314", "\u0301", "\u0300", "\u0342\u0302")),
        (PUNCT_SHIFT, (",", "\u00b7", ":", ".", ";?!")),
    )
    for place, signs in enumerate(groups)
    for sign in signs
}


@functools.cache
def classes() -> Array:
    return load_table(Path(__file__).with_name("classes.json"))


@functools.cache
def effects() -> Array:
    """Return each code point's effect. The last entry is for all from LIMIT up."""
    return load_table(Path(__file__).with_name("effects.json"), np.uint32)
