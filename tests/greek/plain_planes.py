"""The plane format, a character at a time, as docs/greek.md states it."""

import unicodedata
from collections import Counter

NAMES = ("chars", "boundary", "dia", "cap", "punct")
IDS = {letter: id for id, letter in enumerate("αβγδεζηθικλμνξοπρστυφχψω")}
IDS |= {variant: IDS[letter] for variant, letter in zip("ςϲϐϑϕϰϱϖ", "σσβθφκρπ", strict=True)}
ACCENTS = {"\u0301": 1, "\u0300": 2, "\u0342": 3, "\u0302": 3}
BREATHINGS = {"\u0313": 1, "\u0314": 2}
SIGNS = {",": 1, "\u00b7": 2, ":": 3, ".": 4, ";": 5, "?": 5, "!": 5}
COUNTS = ("records_in", "records_dropped_nongreek", "records_dropped_empty", "mark_conflicts", "orphan_marks")


def class_of(character):
    category = unicodedata.category(character)
    if ord(character) >= 0x20000:
        return 0
    if character.lower() in IDS:
        return 1
    if character in "ϝϜϙϘϟϞϡϠϛϚͱͰͳͲϻϺϸϷ":
        return 8
    if category in ("Mn", "Mc", "Me"):
        return 2
    if character.isspace():
        return 3
    if character in ".;!?\u061f":
        return 5
    if "a" <= character.lower() <= "z":
        return 6
    if character.isdigit():
        return 7
    return 4 if category[0] in "PS" or character == "\u02bc" else 0


def plain_planes(texts, min_greek=0.95):
    """The five planes as lists, the letters of each kept text by its index, and stats.json."""
    planes, lengths = {name: [] for name in NAMES}, {}
    stats = dict.fromkeys(COUNTS, 0) | {name: Counter() for name in ("stripped", "archaic", "other_marks")}
    for index, text in enumerate(texts):
        text = unicodedata.normalize("NFD", text)
        classes = [class_of(character) for character in text]
        letters = [at for at, kind in enumerate(classes) if kind == 1]
        stats["records_in"] += 1
        if not letters or len(letters) / (len(letters) + classes.count(6)) < min_greek:
            stats["records_dropped_nongreek" if letters else "records_dropped_empty"] += 1
            continue
        lengths[index] = len(letters)
        stats["stripped"].update(str(kind) for kind in classes if kind not in (1, 2, 8))
        stats["archaic"].update(character for character, kind in zip(text, classes, strict=True) if kind == 8)
        stats["orphan_marks"] += classes[: letters[0]].count(2)
        for at, end in zip(letters, [*letters[1:], len(text)], strict=True):
            values = _letter(text[at], text[at + 1 : end], end == len(text), stats)
            for name, value in zip(NAMES, values, strict=True):
                planes[name].append(value)
    boundary = planes["boundary"]
    stats |= {"records_kept": len(lengths), "letters": len(boundary)}
    return planes, lengths, stats | {"words": len(boundary) - boundary.count(0), "sentences": boundary.count(2)}


def _letter(letter, gap, last, stats):
    kinds = set(map(class_of, gap))
    accents, breathings = ([group[mark] for mark in gap if mark in group] for group in (ACCENTS, BREATHINGS))
    stats["mark_conflicts"] += sum(value > min(values) for values in (accents, breathings) for value in values)
    named = {*ACCENTS, *BREATHINGS, "\u0345", "\u0308"}
    stats["other_marks"].update(f"U+{ord(mark):04X}" for mark in gap if class_of(mark) == 2 and mark not in named)
    return (
        IDS[letter.lower()],
        2 if last or 5 in kinds else int(bool(kinds & {3, 4, 6, 7, 8})),
        12 * max(accents, default=0) + 4 * max(breathings, default=0) + 2 * ("\u0345" in gap) + ("\u0308" in gap),
        int(letter != letter.lower()),
        max((SIGNS.get(character, 0) for character in gap), default=0),
    )
