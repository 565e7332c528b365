"""A byte-level BPE vocabulary, and growing it from counted words."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.text.byte_alphabet import SYMBOLS, token_bytes, token_text
from tokmill.tokenizer.bpe.merges import learn_merges
from tokmill.tokenizer.bpe.word_counts import WordCounts

Pair = tuple[str, str]


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]  # by id, written in the byte alphabet; "" for an id that an extended tokenizer skips
    merges: list[Pair]
    specials: Sequence[str]

    def grown(self, merges: Iterable[Pair], size: int) -> "Vocabulary":
        """With these merges after its own, until it has `size` ids. A merge that spells a token keeps that one's id."""
        tokens, known, pairs = list(self.tokens), set(self.tokens), dict.fromkeys(self.merges)
        for pair in merges:
            if len(tokens) >= size:
                break
            pairs[pair] = None
            if (token := pair[0] + pair[1]) not in known:
                known.add(token)
                tokens.append(token)
        return replace(self, tokens=tokens, merges=list(pairs))


def first_tokens(specials: Sequence[str]) -> list[str]:
    """The special tokens, then the bytes in the order of their symbols."""
    return list(dict.fromkeys([*specials, *sorted(SYMBOLS)]))


def byte_vocabulary(specials: Sequence[str]) -> Vocabulary:
    return Vocabulary(first_tokens(specials), [], specials)


def merges_from_bytes(start: Vocabulary, table: WordCounts, size: int, min_count: int) -> list[Pair]:
    byte_ids = np.array([start.tokens.index(symbol) for symbol in SYMBOLS], np.int32)
    words = Ragged(byte_ids[table.words.values], table.words.offsets)
    return further_merges(start, words, table.counts, size, min_count)


def further_merges(start: Vocabulary, words: Ragged, counts: Array, size: int, min_count: int) -> list[Pair]:
    """`words` holds ids of `start`."""
    tokens = list(start.tokens)
    spelled = {id: raw for id, token in enumerate(tokens) if (raw := token_bytes(token))}
    merges = []
    for left, right, merged in learn_merges(words, counts, spelled, len(tokens), size - len(tokens), min_count):
        merges.append((tokens[left], tokens[right]))
        if merged == len(tokens):
            tokens.append(tokens[left] + tokens[right])
    return merges


def written(words: Texts) -> Iterator[str]:
    """In the byte alphabet, which has no white space."""
    return map(token_text, words.views())
