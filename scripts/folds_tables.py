"""Write the tables of tokmill/corpus/folds: each code point's kind, and how each letter is compared."""

import unicodedata

import regex

from scripts.unicode_tables import CHARACTERS, runs, write
from tokmill.corpus.folds import letters

# Unicode's own, the further stops of Greek, Tibetan's shad, and the paragraph separator.
STOP = regex.compile(r"[\p{Sentence_Terminal};:\u00b7\u0387\u037e\u0f0d-\u0f12\u2029]")
GREEK = regex.compile(r"[\p{Greek}\u02b9\u02bc\u0374]")


def kind(character):
    category = unicodedata.category(character)
    fits = {
        letters.GREEK_LETTER: category[0] == "L" and GREEK.match(character),
        letters.LETTER: category[0] == "L",
        letters.VOWEL_SIGN: category[0] == "M" and "\u0900" <= character < "\u1ab0",
        letters.MARK: category[0] == "M",
        letters.DIGIT: category == "Nd",
        letters.STOP: category != "Cn" and STOP.match(character),
        letters.SIGN: category in ("Sm", "Sc") or character in "-*/%^",
        letters.LINE_BREAK: character == "\n",
        letters.SPACE: character.isspace(),
    }
    return next((kind for kind, does in fits.items() if does), letters.OTHER)


def spellings():
    """Marks go before case does, which would turn an iota subscript into a letter."""
    for character in CHARACTERS:
        if kind(character) >= letters.LETTER and ord(character) not in letters.HANGUL:
            bare = "".join(part for part in unicodedata.normalize("NFD", character) if part.isalpha())
            # Editions differ in the shape of sigma, and in whether their apostrophe is a letter.
            spelling = bare.casefold().replace("ϲ", "σ").replace("\u02bc", "")
            assert len(spelling) <= 3 and (spelling.isalpha() or character == "\u02bc")
            if spelling != character:
                yield character, spelling


if __name__ == "__main__":
    write("corpus/folds/kinds.json", runs(map(kind, CHARACTERS)))
    write("corpus/folds/spellings.json", dict(spellings()))
