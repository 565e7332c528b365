"""Count what the planes keep of a text and what they strip, for `stats.json`."""

import unicodedata
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.greek import tables

EMPTY, NON_GREEK = 0, -1  # in the place of a dropped record's length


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
