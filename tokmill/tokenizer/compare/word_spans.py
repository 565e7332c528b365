"""Words as `str.split()` finds them, and the tokens that cover them.

A *span* is a range of bytes within `Texts.values`: a start and an end, as one row of an array.
"""

import functools

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.utf8 import code_point

_LAST_SPACE = 0x3000


def word_spans(texts: Texts) -> tuple[Ragged, Array]:
    """Return the spans of each text's words, and each text's number of characters."""
    bounds = np.empty(len(texts.values) + len(texts) + 1, np.int64)  # the part that is not written takes no memory
    offsets, chars = np.zeros(len(texts) + 1, np.int64), np.zeros(len(texts), np.int64)
    found = _find_words(texts.values, texts.offsets, _spaces(), bounds, offsets, chars)
    return Ragged(bounds[:found].reshape(-1, 2), offsets), chars


def token_spans(texts: Texts, ids: Ragged, spellings: Ragged) -> tuple[Array, Array]:
    """Return each token's span, and a mask of the texts where those hold: their tokens spell them exactly."""
    spans, exact = np.zeros((len(ids.values), 2), np.int64), np.zeros(len(texts), bool)
    _lay_out(texts.values, texts.offsets, ids.values, ids.offsets, spellings.values, spellings.offsets, spans, exact)
    return spans, exact


def continued_words(words: Ragged, tokens: Array, ids: Array, blank: Array) -> Array:
    """Count each text's words that two or more tokens overlap. `blank` flags the ids that are whitespace alone."""
    hits = np.zeros(len(words.values), np.int64)
    _count_overlaps(words.values, tokens, ids, blank, hits)
    return Ragged(np.clip(hits - 1, 0, 1), words.offsets).sums()


@functools.cache
def _spaces() -> Array:
    return np.array([chr(point).isspace() for point in range(_LAST_SPACE + 1)], np.uint8)


@kernel
def _find_words(data: Array, offsets: Array, spaces: Array, bounds: Array, word_offsets: Array, chars: Array) -> int:
    """Write to `bounds` each place where a word starts or ends, and return how many there are."""
    found = 0
    for row in range(len(chars)):
        at, end, length, inside = offsets[row], offsets[row + 1], 0, 0
        while at < end:
            point, following = code_point(data, at)
            letter = 1 - int(spaces[point]) if point <= _LAST_SPACE else 1
            bounds[found] = at
            found += letter ^ inside
            at, inside, length = following, letter, length + 1
        bounds[found] = end
        found += inside
        word_offsets[row + 1], chars[row] = found // 2, length
    return found


@kernel
def _lay_out(
    data: Array, offsets: Array, ids: Array, firsts: Array, spelled: Array, places: Array, spans: Array, exact: Array
) -> int:
    for row in range(len(exact)):
        at, end, differing = offsets[row], offsets[row + 1], 0
        for token in range(firsts[row], firsts[row + 1]):
            place = places[ids[token]]
            length = places[ids[token] + 1] - place
            if at + length > end:
                differing = 1
                break
            for byte in range(length):
                differing |= int(data[at + byte] != spelled[place + byte])
            spans[token, 0], spans[token, 1] = at, at + length
            at += length
        exact[row] = at == end and not differing
    return 0


@kernel
def _count_overlaps(words: Array, tokens: Array, ids: Array, blank: Array, hits: Array) -> int:
    first = 0
    for token in range(len(ids)):
        start, end = tokens[token, 0], tokens[token, 1]
        if blank[ids[token]] or end <= start:
            continue
        while first < len(hits) and words[first, 1] <= start:
            first += 1
        word = first
        while word < len(hits) and words[word, 0] < end:
            hits[word] += 1
            word += 1
    return 0
