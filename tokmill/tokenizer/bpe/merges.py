"""Learning merges from counted words, in the order that `tokenizers`' BpeTrainer learns them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.tokenizer.bpe import merge_steps as steps
from tokmill.tokenizer.bpe.cells import laid_out
from tokmill.tokenizer.bpe.heap import ENTRY
from tokmill.tokenizer.bpe.vocabulary import Pair

_BASE = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Limits:
    size: int  # of the vocabulary
    min_count: int
    max_length: int | None = None  # as BpeTrainer's: a token is shorter than this, unless it has just two bytes
    allows: Callable[[str], bool] | None = None  # is asked about each token before it is made


def learn_merges(start: list[str], words: Ragged, symbols: Array, counts: Array, limits: Limits) -> list[Pair]:
    """Merge the most frequent pair, and of equals that with the lowest ids, until a limit is reached.

    `words` are distinct, and `symbols[words.values]` are ids of the tokens `start`. A merge that spells one of those,
    such as a special token `ab`, takes its id.
    """
    most = min(limits.size - len(start), len(words.values))
    gap = len(start) + most  # the id of no token
    tokens = _described(start, gap + 1)
    known = np.flatnonzero(tokens["bytes"] > 1)
    known = known[np.argsort(tokens["hash"][known], kind="stable")]
    made = np.empty((most + len(known), 3), np.int64)
    least = max(1, limits.min_count, 0 if limits.max_length or limits.allows else _floor(words, counts, len(made)))
    longest = max(2, limits.max_length - 1) if limits.max_length else 2**62
    state = np.array([1, 1, 0, 0, len(start), least, longest], np.int64)

    cells, block_counts = laid_out(words, symbols, counts, gap)
    # A merge removes a cell and makes two pairs at most. What is never touched of these takes no memory.
    room = 1 + 3 * len(words.values)
    pairs, places, heap = np.empty(room, steps.PAIR), np.empty(room, np.int32), np.empty(room, ENTRY)
    buckets = np.zeros(min(len(cells), 2**16 + 4 * most + len(cells) // least // 2), np.uint32)
    arrays = (cells, block_counts, gap, buckets, pairs, places, heap, state)
    steps.index_pairs(*arrays)

    neighbours, touched = np.zeros(2 * len(tokens), steps.NEIGHBOUR), np.empty(2 * len(tokens) + 1, np.int64)
    spelled, merges = list(start), list[Pair]()
    order: int = steps.FIND if limits.allows else steps.MERGE_ALL
    while True:
        best = steps.merge(order, made, tokens, known, neighbours, touched, *arrays)
        for left, right, merged in made[len(merges) : state[steps.STEPS]].tolist():
            merges.append((spelled[left], spelled[right]))
            if merged == len(spelled):
                spelled.append(spelled[left] + spelled[right])
        if best < 0 or limits.allows is None:
            return merges
        order = steps.MERGE_ONE if limits.allows(spelled[best >> 32] + spelled[best & 0xFFFFFFFF]) else steps.SKIP_ONE


def _floor(words: Ragged, counts: Array, merges: int) -> int:
    """A count that every merge will reach. Each makes at most one word whole, and the other words still have pairs."""
    unmerged = counts[words.lengths > 1]
    return int(np.partition(unmerged, -merges - 1)[-merges - 1]) if merges < len(unmerged) else 0


def _described(start: list[str], ids: int) -> Array:
    rows = []
    for token in start:
        spelled, digest = token_bytes(token) or b"", 0
        for byte in spelled:
            digest = (digest * _BASE + byte + 1) % 2**64
        rows.append((1, len(spelled), digest, pow(_BASE, len(spelled), 2**64)))
    tokens = np.zeros(ids, steps.TOKEN)
    tokens[: len(rows)] = rows
    return tokens
