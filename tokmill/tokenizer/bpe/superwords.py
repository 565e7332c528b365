"""Superwords: the last merges of a vocabulary, learned across spaces (Liu et al. 2025, "SuperBPE").

Words repeat, and so can be counted. Lines hardly do, so these merges are learned from a sample of the text itself.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.core.text.distinct import distinct
from tokmill.core.text.pretokenize_superwords import split_phrases
from tokmill.tokenizer.bpe.merges import Limits, learn_merges
from tokmill.tokenizer.bpe.repeats import repeated
from tokmill.tokenizer.bpe.start import Start
from tokmill.tokenizer.bpe.vocabulary import Pair
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable

MOST_WORDS = 4


def within_phrases(table: WordCounts, pattern: str) -> WordCounts:
    """Cut the few words that go on after a line break, as their tokens could never be used."""
    pieces = _phrases(table.words, pattern)
    if len(pieces) == len(table.words):
        return table
    joined = WordTable(len(pieces))
    joined.add(pieces, table.counts[np.searchsorted(table.words.offsets, pieces.offsets[:-1], "right") - 1])
    return joined.counted()


def superword_merges(start: Start, pattern: str, weighted: Sequence[tuple[Texts, int]], limits: Limits) -> list[Pair]:
    """Learn the merges that follow those of `start`, from each source's sample and its weight."""
    samples, weights = [texts for texts, weight in weighted if weight], [weight for _, weight in weighted if weight]
    if not any(len(texts.values) for texts in samples):
        return []
    phrases = _phrases(Texts.stack(samples), pattern)
    ids = _encoded(start, phrases)
    sources = np.searchsorted(offsets_of([len(sample.values) for sample in samples]), phrases.offsets[:-1], "right") - 1
    del phrases
    fresh, origins = _without(ids, repeated(ids.values))
    tokens = start.vocabulary.tokens
    limits = replace(limits, allows=functools.partial(_is_allowed, frozenset(tokens)))
    return learn_merges(tokens, fresh, np.arange(len(tokens)), np.array(weights)[sources[origins]], limits)


def count_superwords(tokens: Iterable[str]) -> int:
    return sum(len(_text(token).split()) > 1 for token in tokens)


def _is_allowed(known: frozenset[str], token: str) -> bool:
    text = _text(token)
    return len(text.split()) <= MOST_WORDS and text.splitlines() == [text] and token not in known


def _text(token: str) -> str:
    return (token_bytes(token) or b"").decode(errors="replace")


def _phrases(texts: Texts, pattern: str) -> Texts:
    lengths = [window.lengths for window in split_phrases(texts, pattern)]
    return Texts(texts.values, offsets_of(np.concatenate([np.zeros(0, np.int64), *lengths])))


def _encoded(start: Start, phrases: Texts) -> Ragged:
    """No merge crosses between two bytes that no token has side by side. Cut there, the pieces are about words."""
    spelled = Texts.of_bytes([token_bytes(left + right) or b"" for left, right in start.vocabulary.merges])
    is_cut = np.ones((256, 256), bool)
    inner = np.setdiff1d(np.arange(len(spelled.values)), spelled.offsets, assume_unique=True)
    is_cut[spelled.values[inner - 1], spelled.values[inner]] = False
    cuts = np.ones(len(phrases.values) + 1, bool)
    cuts[1:-1] = is_cut[phrases.values[:-1], phrases.values[1:]]
    cuts[phrases.offsets] = True
    pieces = Texts(phrases.values, np.flatnonzero(cuts))
    words, which = distinct(pieces)
    ids = start.encoded(words).take(which)
    return Ragged(ids.values, ids.offsets[np.searchsorted(pieces.offsets, phrases.offsets)])


def _without(rows: Ragged, dropped: Array) -> tuple[Ragged, Array]:
    """Return what is left of the rows, cut where values are dropped, and the row that each piece is from."""
    is_first = np.append(True, dropped[:-1])
    is_first[rows.offsets[:-1]] = True
    kept = ~dropped
    left = Ragged(rows.values[kept], np.flatnonzero(np.append(is_first[kept], True)))
    return left, np.searchsorted(rows.offsets, np.flatnonzero(is_first & kept), "right") - 1
