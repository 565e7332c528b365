"""Write the code point tables of `clean` and `folds`. Run `python -m scripts.character_tables` on Python 3.11."""

import sys
import unicodedata

import regex

from scripts.unicode_tables import CHARACTERS, runs, write
from tokmill.corpus.signals import characters, language

IDEOGRAPHS = regex.compile(r"[\p{Script_Extensions=Han}\p{Script_Extensions=Hiragana}\p{Script_Extensions=Katakana}]")
UNSPACED = regex.compile(r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]")
GREEK = regex.compile(r"[\p{Greek}\u02b9\u02bc\u0374]")
STOPS = regex.compile(r"[\p{Sentence_Terminal}\u037e\u0f0d\u17d4\u17d5]")
# Unicode's own stops, the further ones of Greek, Tibetan's shads, and the paragraph separator.
CLAUSE_ENDS = regex.compile(r"[\p{Sentence_Terminal};:\u00b7\u0387\u037e\u0f0d-\u0f12\u2029]")
UNSEEN = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# With what typesetters and OCR put in a hyphen's place, but not the long dashes, which stand between words.
HYPHENS = regex.compile(r"[[\p{Pd}\u00ad\u00ac\u2027\u2043\u2212]--[\u2014\u2015\u2e3a\u2e3b]]", regex.VERSION1)
# Brackets, the New Testament's critical signs, the bars that mark a line or page of the source, and the obelus.
EDITORIAL = regex.compile(r"[\p{Ps}\p{Pe}<>‹›\u2e00-\u2e0d\u2e1c\u2e1d\u2e20\u2e21|‖†]")
SCRIPTS = [regex.compile(rf"\p{{Script={name}}}") for name in ("Common", "Latin", *language.LANGUAGES)]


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


def properties(character):
    category = unicodedata.category(character)
    has = {
        characters.ALPHABETIC: category[0] == "L",
        characters.GREEK: category[0] == "L" and GREEK.match(character),
        characters.COMBINING: category[0] == "M",
        characters.VOWEL_SIGN: category[0] == "M" and "\u0900" <= character < "\u1ab0",
        characters.DECIMAL: category == "Nd",
        characters.OPERATOR: category in ("Sm", "Sc") or character in "-*/%^",
        characters.CLAUSE_END: CLAUSE_ENDS.match(character),
        characters.WHITESPACE: character.isspace() and not CLAUSE_ENDS.match(character),
        characters.HYPHEN: HYPHENS.match(character),
        characters.PARTS_WORDS: category[0] not in "LM" and not (UNSEEN.match(character) or EDITORIAL.match(character)),
    }
    return characters.PARTS_WORDS if category == "Cn" else sum(bit for bit, does in has.items() if does)


def script(character):
    """Return a letter's index in SCRIPTS, or one more than the last. All that is no letter is Common."""
    if not character.isalpha():
        return 0
    return next((at for at, pattern in enumerate(SCRIPTS) if pattern.match(character)), len(SCRIPTS))


def folded(character):
    if kind(character) < characters.MARK or ord(character) >= characters.SPELLED:
        return character
    if character in "İı":  # in Turkish the capital of i has a dot, and the small letter of I has none
        return "i"
    decomposed = unicodedata.normalize("NFKD", character)
    return "" if UNSEEN.match(character) else unicodedata.normalize("NFKD", decomposed.casefold())


def bare(character):
    if not character.isalpha():
        return character
    # Marks go before case does, which would turn an iota subscript into a letter.
    letters = "".join(filter(str.isalpha, unicodedata.normalize("NFD", character)))
    # Editions differ in the shape of sigma, and in whether their apostrophe is a letter.
    spelling = letters.casefold().replace("ϲ", "σ").replace("\u02bc", "")
    assert len(spelling) <= 3 and (spelling.isalpha() or character == "\u02bc")
    return spelling


def spellings():
    """Yield each character that has another spelling, with its folded one and, where that differs, its bare one."""
    for character in CHARACTERS:
        forms = list(dict.fromkeys([folded(character), bare(character)]))
        if forms != [character] and ord(character) not in characters.HANGUL:
            yield character, forms


if __name__ == "__main__":
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("run this on Python 3.11")
    write("corpus/signals/kinds.json", runs(kind(character) | properties(character) for character in CHARACTERS))
    write("corpus/signals/spellings.json", dict(spellings()))
    write("corpus/signals/writing_systems.json", runs(map(script, CHARACTERS)))
