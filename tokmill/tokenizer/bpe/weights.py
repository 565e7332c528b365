"""The sources' tables as one, each count times its source's weight. Whole numbers keep every tie exact."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable


def whole_weights(weights: Sequence[float]) -> tuple[list[int], int]:
    """Return whole numbers in the same proportion, and what weight 1 has become: 3 and 0.5 give 6 and 1, and 2."""
    fractions = [_fraction(weight) for weight in weights]
    unit = math.lcm(*(fraction.denominator for fraction in fractions))
    return [int(fraction * unit) for fraction in fractions], unit


def pooled(tables: Sequence[WordCounts], factors: Sequence[int]) -> WordCounts:
    scaled = [(table, factor) for table, factor in zip(tables, factors, strict=True) if factor]
    if any(factor > 1 for _, factor in scaled):
        # No pair occurs more often than there are bytes.
        most = sum(factor * max(1, int(np.dot(table.counts, table.words.lengths))) for table, factor in scaled)
        if most >= 2**63:
            raise SettingsError("weights this large or this precise overflow the 64-bit counts; round them")
    pool = WordTable(max(len(table.counts) for table, _ in scaled) * 3 // 2)
    for table, factor in scaled:
        pool.join(WordCounts(table.words, table.counts * factor))
    return pool.counted()


def _fraction(weight: float) -> Fraction:
    """What the user meant: 0.1 is a tenth, and 1 / 3 a third."""
    simple = Fraction(weight).limit_denominator(10**6)
    return simple if float(simple) == weight else Fraction(str(weight))
