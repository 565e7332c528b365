"""Write the code point tables that the package ships. Run it on Python 3.11, whose Unicode is 14.0.

The tables are files so that no output depends on the interpreter's Unicode version.
"""

import itertools
import json
import sys
import unicodedata
from pathlib import Path

from tokmill.core.encode import fast
from tokmill.core.text.normalize import FORMS
from tokmill.greek import tables as greek

PACKAGE = Path(__file__).parent.parent / "tokmill"
CHARACTERS = [chr(point) for point in range(sys.maxunicode + 1)]


def write(name, value):
    (PACKAGE / name).write_text(json.dumps(value, separators=(",", ":")) + "\n")


def runs(values):
    grouped = [(value, len(list(run))) for value, run in itertools.groupby(values)]
    return {"values": [value for value, _ in grouped], "lengths": [length for _, length in grouped]}


def unstable(form):
    """For each character, whether the form may change it, move it, or join it to the one before."""
    decompositions = (unicodedata.decomposition(character).split() for character in CHARACTERS)
    seconds = {int(parts[1], 16) for parts in decompositions if len(parts) == 2 and not parts[0].startswith("<")}
    seconds |= set(range(0x1161, 0x11C3))  # Hangul vowels and finals
    for point, character in enumerate(CHARACTERS):
        yield bool(
            point in seconds or unicodedata.combining(character) or not unicodedata.is_normalized(form, character)
        )


def unstable_forms():
    return map(sum, zip(*([bit * flag for flag in unstable(form)] for form, bit in FORMS.items()), strict=True))


def doubts():
    for character, composable in zip(CHARACTERS, unstable("NFC"), strict=True):
        yield fast.UNASSIGNED * (unicodedata.category(character) == "Cn") + fast.COMPOSABLE * composable


def greek_class(character):
    lower, category = character.lower(), unicodedata.category(character)
    fits = {
        greek.LETTER: greek.VARIANTS.get(lower, lower) in set(greek.ALPHABET),
        greek.ARCHAIC: character in "ϝϜϙϘϟϞϡϠϛϚͱͰͳͲϻϺϸϷ",
        greek.MARK: category.startswith("M"),
        greek.SPACE: character.isspace(),
        greek.SENTENCE_PUNCTUATION: character in ".;!?\u061f",
        greek.LATIN: "a" <= lower <= "z",
        greek.DIGIT: character.isdigit(),
        greek.WORD_PUNCTUATION: category[0] in "PS" or character == "\u02bc",
        greek.UNASSIGNED: category == "Cn",
    }
    return next((kind for kind, does in fits.items() if does), greek.IGNORED)


def greek_effect(character):
    """What a code point does once it is decomposed. Only its first part can be a letter, so the parts' bits add up."""
    effect = 0
    for part in unicodedata.normalize("NFD", character):
        kind, lower = greek_class(part), part.lower()
        bits = greek.BITS_OF_CLASS.get(kind, 0) | greek.BITS_OF_SIGN.get(part, 0)
        if kind == greek.LETTER:
            bits |= greek.ALPHABET.index(greek.VARIANTS.get(lower, lower)) | greek.CAPITAL * (part != lower)
        assert not effect & bits & (greek.ACCENTS | greek.BREATHINGS), "mark_conflicts would miss a repeated mark"
        effect |= bits
    return effect


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("run this on Python 3.11")
    write("core/text/unstable.json", runs(unstable_forms()))
    write("core/encode/doubtful.json", runs(doubts()))
    write("greek/classes.json", runs(map(greek_class, CHARACTERS[: greek.LIMIT])))
    write("greek/effects.json", runs([*map(greek_effect, CHARACTERS[: greek.LIMIT]), 0]))
