"""A byte-level BPE vocabulary: growing it from counted words, and its form in `tokenizers`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tokenizers

from tokmill.base.ragged import Ragged
from tokmill.bpe.alphabet import SYMBOLS, token_bytes
from tokmill.bpe.merges import learn_merges
from tokmill.bpe.words import WordCounts


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]  # by id, written in the byte alphabet
    merges: list[tuple[str, str]]
    specials: Sequence[str]


def first_tokens(specials: Sequence[str]) -> list[str]:
    """The special tokens, then the bytes in the order of their symbols."""
    return list(dict.fromkeys([*specials, *sorted(SYMBOLS)]))


def learn_vocabulary(table: WordCounts, specials: Sequence[str], size: int, min_count: int) -> Vocabulary:
    tokens = first_tokens(specials)
    byte_ids = np.array([tokens.index(symbol) for symbol in SYMBOLS], np.int32)
    words = Ragged(byte_ids[table.words.values], table.words.offsets)
    spelled = {id: raw for id, token in enumerate(tokens) if (raw := token_bytes(token))}
    merges = []
    for left, right, merged in learn_merges(words, table.counts, spelled, len(tokens), size - len(tokens), min_count):
        merges.append((tokens[left], tokens[right]))
        if merged == len(tokens):
            tokens.append(tokens[left] + tokens[right])
    return Vocabulary(tokens, merges, specials)


def as_tokenizer(vocabulary: Vocabulary) -> Any:
    ids = {token: id for id, token in enumerate(vocabulary.tokens)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(ids, vocabulary.merges))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(list(vocabulary.specials))
    return tokenizer
