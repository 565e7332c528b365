"""How evenly tokens are used, and how evenly sources are served. What is undefined is NaN."""

import math
from collections.abc import Sequence

import numpy as np

from tokmill.core.base.kernel import Array

RENYI_ALPHA = 2.5


def renyi_efficiency(counts: Array, vocab_size: int, alpha: float = RENYI_ALPHA) -> float:
    """The Rényi entropy of the ids' shares over its highest possible value: [4, 2, 1, 1] of 4 -> 0.730167."""
    if not counts.any() or vocab_size < 2:
        return math.nan
    shares = counts[counts > 0] / counts.sum()
    entropy = -np.sum(shares * np.log2(shares)) if alpha == 1 else np.log2(np.sum(shares**alpha)) / (1 - alpha)
    return abs(float(entropy)) / math.log2(vocab_size)  # a single id would give -0.0


def gini(costs: Sequence[float]) -> float:
    """The mean difference between two costs over twice the mean cost: [1, 2, 3] -> 0.222222."""
    count = len(costs)
    if count < 2 or not any(costs):
        return math.nan
    gaps, below = np.diff(np.sort(costs)), np.arange(1, count)
    return float(np.sum(gaps * below * (count - below)) / (count * math.fsum(costs)))
