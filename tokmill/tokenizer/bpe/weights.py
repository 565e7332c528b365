"""The sources' tables as one, each count times its source's weight. Whole numbers keep every tie exact."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable


def pooled(tables: Sequence[WordCounts], weights: Sequence[float]) -> tuple[WordCounts, int]:
    """The table, and what one occurrence at weight 1 counts in it: weights 3 and 0.5 become 6 and 1, and it is 2."""
    fractions = [_fraction(weight) for weight in weights]
    unit = math.lcm(*(fraction.denominator for fraction in fractions))
    scaled = [(table, int(f * unit)) for table, f in zip(tables, fractions, strict=True) if f]
    if any(factor > 1 for _, factor in scaled):
        # No pair occurs more often than there are bytes.
        most = sum(factor * max(1, int(np.dot(table.counts, table.words.lengths))) for table, factor in scaled)
        if most >= 2**63:
            raise SettingsError("weights this large or this precise overflow the 64-bit counts; round them")
    if len(scaled) == 1:
        ((table, factor),) = scaled
        return WordCounts(table.words, table.counts * factor), unit
    pool = WordTable(2 ** max(len(table.counts) * 2 for table, _ in scaled).bit_length() * 2)
    for table, factor in scaled:
        pool.add(table.words, table.counts * factor)
    return pool.counted(), unit


def _fraction(weight: float) -> Fraction:
    """What the user meant: 0.1 is a tenth, and 1 / 3 a third."""
    simple = Fraction(weight).limit_denominator(10**6)
    return simple if float(simple) == weight else Fraction(str(weight))
