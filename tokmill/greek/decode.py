"""Turn planes back into polytonic text."""

import unicodedata

from tokmill.core.base.kernel import Array
from tokmill.greek.tables import ALPHABET

_ACCENTS = ("", "\u0301", "\u0300", "\u0342")
_BREATHINGS = ("", "\u0313", "\u0314")
_SIGNS = ("", ",", "\u00b7", ":", ".", ";")


def to_text(chars: Array, boundary: Array, dia: Array, cap: Array, punct: Array) -> str:
    """Return NFC text with capitals, final sigma and punctuation. What the planes strip, such as digits, is gone."""
    parts = []
    rows = zip(*(plane.tolist() for plane in (chars, boundary, dia, cap, punct)), strict=True)
    starts_word = True
    for char, ending, marks, capital, sign in rows:
        letter = ALPHABET[char].upper() if capital else ALPHABET[char]
        if letter == "σ" and ending and not starts_word:  # alone it is elided or a numeral, as in σ᾽
            letter = "ς"
        above = _BREATHINGS[marks // 4 % 3] + "\u0308" * (marks & 1) + _ACCENTS[marks // 12]
        parts.append(letter + above + "\u0345" * (marks >> 1 & 1) + _SIGNS[sign] + " " * bool(ending))
        starts_word = bool(ending)
    return unicodedata.normalize("NFC", "".join(parts).rstrip(" "))
