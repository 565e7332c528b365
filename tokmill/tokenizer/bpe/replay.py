"""Counted words as the tokens of an existing vocabulary, from which further merges start."""

from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.text.byte_alphabet import SYMBOLS
from tokmill.tokenizer.bpe.vocabulary import Vocabulary

LONGEST = 128
"""The bytes of the longest word that is merged here, as the time grows with their square."""

_NO_RANK = 2**31 - 1


def replayed(vocabulary: Vocabulary, words: Texts) -> Ragged:
    """Each word after the vocabulary's merges, lowest rank and leftmost first. A long word stays its bytes."""
    ids = {token: id for id, token in enumerate(vocabulary.tokens)}
    merges = np.array([(ids[a], ids[b], ids[a + b]) for a, b in vocabulary.merges], np.int32).reshape(-1, 3)
    ranks = np.lexsort((merges[:, 1], merges[:, 0]))
    firsts = np.searchsorted(merges[ranks, 0], np.arange(len(vocabulary.tokens) + 1))
    tokens, lengths = np.array([ids[symbol] for symbol in SYMBOLS], np.int32)[words.values], words.lengths.copy()
    pending = np.empty(LONGEST, np.int64)
    _replay(tokens, words.offsets, lengths, firsts, merges[ranks, 1], ranks, merges[:, 2].copy(), pending)
    return Ragged.from_runs(tokens, words.offsets[:-1], lengths)


@kernel
def _replay(
    tokens: Array, offsets: Array, lengths: Array, firsts: Array, rights: Array, ranks: Array, merged: Array,
    pending: Array
) -> int:  # fmt: skip
    """In place. `pending[at]` is the rank of the word's pair that starts at `at`."""
    for word in range(len(lengths)):
        start, pairs = offsets[word], lengths[word] - 1
        if pairs >= LONGEST:
            continue
        for at in range(pairs):
            pending[at] = _rank(tokens[start + at], tokens[start + at + 1], firsts, rights, ranks)
        while pairs > 0:
            best = 0
            for at in range(1, pairs):
                best = at if pending[at] < pending[best] else best
            if pending[best] == _NO_RANK:
                break
            tokens[start + best] = merged[pending[best]]
            for at in range(best + 1, pairs):
                tokens[start + at], pending[at] = tokens[start + at + 1], pending[at + 1]
            pairs -= 1
            for at in range(max(best - 1, 0), min(best + 1, pairs)):
                pending[at] = _rank(tokens[start + at], tokens[start + at + 1], firsts, rights, ranks)
        lengths[word] = pairs + 1
    return 0


def _rank(left: int, right: int, firsts: Array, rights: Array, ranks: Array) -> Any:
    low, high = firsts[left], firsts[left + 1]
    while low < high:
        middle = (low + high) >> 1
        if rights[middle] < right:
            low = middle + 1
        else:
            high = middle
    return ranks[low] if low < firsts[left + 1] and rights[low] == right else _NO_RANK
