"""Turn text into the five planes, in one pass over UTF-8: decomposition is folded into the table of effects."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Texts
from tokmill.core.base.utf8 import code_point
from tokmill.greek import tables
from tokmill.greek.tables import (
    ACCENTS,
    BOUNDARY_SHIFT,
    BREATHINGS,
    CAPITAL,
    CHAR,
    LATIN_SHIFT,
    LETTER_SHIFT,
    LIMIT,
    MARK_SHIFT,
    PUNCT_SHIFT,
)

EMPTY, NON_GREEK = 0, -1  # in the place of a dropped record's length

# By byte of UTF-8: whether it starts a character, how far it shifts the earlier bits (out of 32), and its own bits.
_BYTES = np.arange(256, dtype=np.uint64)
_STARTS = (_BYTES >> 6 != 2).astype(np.uint64)
_SHIFTS = 6 + 26 * _STARTS
_PAYLOADS = _BYTES & np.repeat(np.array([0x7F, 0x3F, 0x1F, 0x0F, 0x07], np.uint8), [128, 64, 32, 16, 16])


@dataclass
class Stats:
    totals: Counter[str] = field(default_factory=Counter)
    met: Counter[int] = field(default_factory=Counter)  # code points of kept records, not yet decomposed
    leading: Counter[int] = field(default_factory=Counter)  # those before their record's first letter

    @classmethod
    def of(cls, lengths: Array, totals: Array, met: Array, leading: Array) -> "Stats":
        counts = {
            "records_in": len(lengths),
            "records_kept": (lengths > 0).sum(),
            "records_dropped_nongreek": (lengths == NON_GREEK).sum(),
            "records_dropped_empty": (lengths == EMPTY).sum(),
            "letters": lengths[lengths > 0].sum(),
            **dict(zip(("words", "sentences", "mark_conflicts"), totals, strict=True)),
        }
        return cls(Counter({key: int(count) for key, count in counts.items()}), _sparse(met), _sparse(leading))

    def add(self, other: "Stats") -> None:
        self.totals.update(other.totals)
        self.met.update(other.met)
        self.leading.update(other.leading)

    def report(self) -> dict[str, Any]:
        found, orphans = _by_class(self.met), _by_class(self.leading)[tables.MARK]
        stripped = {kind: found[kind].total() for kind in (0, 3, 4, 5, 6, 7)}
        attached = found[tables.MARK] - orphans
        counted = ("records_in", "records_kept", "records_dropped_nongreek", "records_dropped_empty")
        return {
            **{key: self.totals[key] for key in (*counted, "letters", "words", "sentences")},
            "stripped": {str(kind): count for kind, count in stripped.items() if count},
            "archaic": dict(sorted(found[tables.ARCHAIC].items())),
            "other_marks": {f"U+{ord(m):04X}": attached[m] for m in sorted(attached) if m not in tables.BITS_OF_SIGN},
            "mark_conflicts": self.totals["mark_conflicts"],
            "orphan_marks": orphans.total(),
        }


def _sparse(counts: Array) -> Counter[int]:
    points = np.flatnonzero(counts != 0)
    return Counter(dict(zip(points.tolist(), counts[points].tolist(), strict=True)))


def _by_class(points: Counter[int]) -> list[Counter[str]]:
    found: list[Counter[str]] = [Counter() for _ in range(tables.UNASSIGNED)]
    for point, count in points.items():
        if point >= tables.LIMIT or tables.classes()[point] == tables.UNASSIGNED:
            found[tables.IGNORED][chr(point)] += count
            continue
        # Unicode never changes how an assigned character decomposes, so any interpreter's NFD will do.
        for part in unicodedata.normalize("NFD", chr(point)):
            found[tables.classes()[ord(part)] if ord(part) < tables.LIMIT else tables.IGNORED][part] += count
    return found


class Encoded(NamedTuple):
    planes: list[Array]  # in the order of PLANES
    lengths: Array  # letters in each record, or EMPTY, or NON_GREEK
    stats: Stats


def to_planes(texts: Texts, rows: Array, min_greek: float) -> Encoded:
    """Return the planes of the texts at the indexes `rows`."""
    starts, ends = texts.offsets[:-1][rows], texts.offsets[1:][rows]
    sizes = ends - starts
    planes = np.empty((len(tables.PLANES), sizes.sum() // 2), np.uint8)  # a letter takes two bytes or more
    states = np.empty(sizes.max(initial=0) + 1, np.uint32)
    lengths, totals = np.empty(len(rows), np.int64), np.zeros(3, np.int64)
    met, leading = np.zeros(LIMIT + 1, np.int64), np.zeros(LIMIT + 1, np.int64)
    share = np.array([min_greek], np.float64)
    letters = _encode(
        texts.values, starts, ends, tables.effects(), share, states, planes, lengths, met, leading, totals
    )
    return Encoded(list(planes[:, :letters]), lengths, Stats.of(lengths, totals, met, leading))


@kernel
def _encode(
    data: Array, starts: Array, ends: Array, effects: Array, min_greek: Array,
    states: Array, planes: Array, lengths: Array, met: Array, leading: Array, totals: Array,
) -> int:  # fmt: skip
    """Fill in the planes and return their length. `met` counts kept code points, `leading` those before a letter."""
    filled = 0
    for row in range(len(starts)):
        text = data[starts[row] : ends[row]]
        letters, latin = _walk(text, effects, states, met, 1)
        if letters == 0 or letters / (letters + latin) < min_greek[0]:
            lengths[row] = NON_GREEK if letters else EMPTY
            _walk(text, effects, states, met, -1)
            continue
        lengths[row] = letters
        states[letters] |= 2 << BOUNDARY_SHIFT
        if _unpack(states[1 : letters + 1], planes, filled, totals):
            totals[2] += _conflicts(text, effects, states)
        filled += letters

        point, at = code_point(text, 0)
        while not effects[min(point, LIMIT)] >> LETTER_SHIFT:
            leading[min(point, LIMIT)] += 1
            point, at = code_point(text, at)
    return filled


def _walk(text: Array, effects: Array, states: Array, met: Array, weight: int) -> tuple[int, int]:
    """Put the nth letter's state in `states[n]`, and return how many Greek and Latin letters there are."""
    points, bits = np.uint64(0), np.uint64(0)
    for byte in text:  # no branch on a character's size, nor below on its class: both are unpredictable
        points += _STARTS[byte]
        bits = bits << _SHIFTS[byte] | _PAYLOADS[byte]
        states[points] = bits
    letters, latin, state = 0, 0, 0
    for held in states[1 : np.int64(points) + 1]:
        point = min(held, np.uint32(LIMIT))
        effect = int(np.int64(effects[point]))
        is_letter = effect >> LETTER_SHIFT
        letters += is_letter
        latin += effect >> LATIN_SHIFT & 1
        state = effect | state & is_letter - 1
        states[np.uint64(letters)] = state
        met[point] += weight
    return letters, latin


def _unpack(states: Array, planes: Array, first: int, totals: Array) -> bool:
    """Write states as plane bytes, in loops that vectorise. Return whether a letter has two accents or breathings."""
    chars, boundary, dia = planes[0, first:], planes[1, first:], planes[2, first:]
    cap, punct = planes[3, first:], planes[4, first:]
    for at in range(len(states)):
        chars[at] = states[at] & CHAR
        cap[at] = (states[at] & CAPITAL) != 0
    words, sentences, doubled = 0, 0, 0
    for at in range(len(states)):
        ending = states[at] >> BOUNDARY_SHIFT & 3
        boundary[at] = min(ending, 2)
        words += ending != 0
        sentences += ending >> 1
    for at in range(len(states)):
        signs = np.uint8(states[at] >> PUNCT_SHIFT & 31)
        punct[at] = (signs > 0) + (signs > 1) + (signs > 3) + (signs > 7) + (signs > 15)
    for at in range(len(states)):
        marks = states[at] >> MARK_SHIFT & 127
        accents, breathings = marks >> 4, marks >> 2 & 3
        dia[at] = 12 * (min(accents, 2) + (accents > 3)) + 4 * min(breathings, 2) + (marks & 3)
        doubled |= accents & accents - 1 | breathings & breathings - 1
    totals[0] += words
    totals[1] += sentences
    return doubled != 0


def _conflicts(text: Array, effects: Array, states: Array) -> int:
    """Count the accents and breathings whose letter also has a lower one of their group."""
    conflicts, letters, at = 0, 0, 0
    while at < len(text):
        point, at = code_point(text, at)
        effect = np.int64(effects[min(point, LIMIT)])
        letters += int(effect >> LETTER_SHIFT)
        for group in (ACCENTS, BREATHINGS):
            present = np.int64(states[letters]) & group
            higher = effect & present & present - 1 if letters else np.int64(0)
            while higher:
                conflicts += 1
                higher &= higher - 1
    return conflicts
