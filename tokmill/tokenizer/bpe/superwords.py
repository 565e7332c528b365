"""Superwords: the last merges of a vocabulary, learned across spaces (Liu et al. 2025, "SuperBPE").

Words repeat, and so can be counted. Lines hardly do, so these merges are learned from a sample of the text itself.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.core.text.distinct import distinct
from tokmill.core.text.pretokenize_tiktoken import split_phrases
from tokmill.tokenizer.bpe.merges import Limits, Merges, learn_merges, uses_after
from tokmill.tokenizer.bpe.start import Start
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable

MOST_WORDS = 4

WINDOW = 16  # tokens in a row that make a stretch of boilerplate, about a dozen words
_ODD = np.uint64(0x9E3779B97F4A7C15)
_OLDEST = np.uint64(pow(int(_ODD), WINDOW + 1, 2**64))


def within_phrases(table: WordCounts, pattern: str) -> WordCounts:
    """Cut the few words that go on after a line break, as their tokens could never be used."""
    pieces = split_phrases(table.words, pattern)
    if len(pieces) == len(table.words):
        return table
    joined = WordTable(len(pieces))
    joined.add(pieces, table.counts[np.searchsorted(table.words.offsets, pieces.offsets[:-1], "right") - 1])
    return joined.counted()


def superword_merges(
    start: Start, pattern: str, weighted: Sequence[tuple[Texts, int]], limits: Limits, uses: dict[str, int]
) -> tuple[Merges, dict[str, int]]:
    """Learn the merges that follow those of `start`, from each source's sample and its weight.

    `uses` has how often each learned token occurs in the whole text. The same is returned for afterwards, as estimated
    from the sample.
    """
    samples, weights = [texts for texts, weight in weighted if weight], [weight for _, weight in weighted if weight]
    if not any(len(texts.values) for texts in samples):
        return {}, uses
    phrases = split_phrases(Texts.stack(samples), pattern)
    ids = _encoded(start, phrases)
    sources = np.searchsorted(offsets_of([len(sample.values) for sample in samples]), phrases.offsets[:-1], "right") - 1
    del phrases
    fresh, origins = _without(ids, repeated(ids.values))
    tokens = start.vocabulary.tokens
    limits = replace(limits, allows=functools.partial(_is_allowed, frozenset(tokens)))
    counts = np.array(weights)[sources[origins]]
    merges = learn_merges(tokens, fresh, np.arange(len(tokens)), counts, np.ones_like(counts), limits)

    sampled = dict(zip(tokens, np.bincount(fresh.values, minlength=len(tokens)).tolist(), strict=True))
    scale = sum(uses.values()) / max(1, sum(sampled[token] for token in uses))
    left = uses_after({(token, ""): sampled[token] for token in uses} | merges, {*uses, *map("".join, merges)})
    words = {token: round(n * left[token] / sampled[token]) if sampled[token] else n for token, n in uses.items()}
    return merges, {token: round(count * scale) for token, count in left.items()} | words


def count_superwords(tokens: Iterable[str]) -> int:
    return sum(len(_text(token).split()) > 1 for token in tokens)


def _is_allowed(known: frozenset[str], token: str) -> bool:
    text = _text(token)
    return len(text.split()) <= MOST_WORDS and text.splitlines() == [text] and token not in known


def _text(token: str) -> str:
    return (token_bytes(token) or b"").decode(errors="replace")


def _encoded(start: Start, phrases: Texts) -> Ragged:
    """Return each phrase's ids. It is cut where no token has two bytes side by side, and each piece encoded once."""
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


def repeated(ids: Array) -> Array:
    """Return a mask of boilerplate: the tokens within stretches that the text has had twice already."""
    bits = (3 * len(ids) // 2 + 1).bit_length()
    mask = np.zeros(len(ids), bool)
    _mark(ids, np.zeros(2**bits, np.uint64), 64 - bits, mask)
    return mask


@kernel
def _mark(ids: Array, slots: Array, shift: int, mask: Array) -> int:
    """Fill the mask of `repeated`. A slot holds a window's hash, and in its two lowest bits how often that was met."""
    digest, marked, three = np.uint64(0), 0, np.uint64(3)
    for at in range(len(ids)):
        digest = (digest + np.uint64(ids[at] + 1)) * _ODD
        if at >= WINDOW:
            digest -= np.uint64(ids[at - WINDOW] + 1) * _OLDEST
        place = np.int64(digest >> np.uint64(shift))
        while slots[place] and slots[place] | three != digest | three:
            place = (place + 1) & (len(slots) - 1)
        times = slots[place] & three
        if times < 2:
            slots[place] = digest & ~three | times + np.uint64(1)
        else:
            for within in range(max(marked, at + 1 - WINDOW), at + 1):
                mask[within] = True
            marked = at + 1
    return 0
