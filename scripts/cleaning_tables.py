"""Write the code point tables of `tokmill clean`. Run `python -m scripts.cleaning_tables` on Python 3.11."""

import sys
import unicodedata

import regex

from scripts.unicode_tables import CHARACTERS, runs, write
from tokmill.corpus.signals import characters

IDEOGRAPHS = regex.compile(r"[\p{Script_Extensions=Han}\p{Script_Extensions=Hiragana}\p{Script_Extensions=Katakana}]")
UNSPACED = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
STOPS = regex.compile(r"[\p{Sentence_Terminal}\u037e\u0f0d\u17d4\u17d5]")
UNSEEN = regex.compile(r"\p{Default_Ignorable_Code_Point}")


def kind(character):
    category = unicodedata.category(character)
    is_letter = category[0] == "L" and character != "\u02bc"  # which stands for an apostrophe
    fits = {
        characters.SPACE: character.isspace() or character == "\u200b",
        characters.MARK: category[0] == "M" or category == "Cf",
        characters.DIGIT: category[0] == "N",
        characters.IDEOGRAPH: category == "Cn" or (is_letter and IDEOGRAPHS.match(character)),
        characters.UNSPACED: is_letter and UNSPACED.match(character),
        characters.LETTER: is_letter,
        characters.STOP: STOPS.match(character),
    }
    return next((kind for kind, does in fits.items() if does), characters.SIGN)


def spellings():
    for character in CHARACTERS[: characters.SPELLED]:
        if kind(character) >= characters.MARK and ord(character) not in characters.HANGUL:
            folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
            # In Turkish the capital of i has a dot, and the small letter of I has none.
            spelling = "i" if character in "İı" else "" if UNSEEN.match(character) else folded
            if spelling != character:
                yield character, spelling


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("run this on Python 3.11")
    write("corpus/signals/kinds.json", runs(map(kind, CHARACTERS)))
    write("corpus/signals/spellings.json", dict(spellings()))
