"""Words as `str.split()` finds them, and the tokens that cover them."""

import functools
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.errors import ensure
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.utf8 import code_point

_LAST_SPACE = 0x3000


@dataclass(frozen=True)
class Spans:
    """Byte ranges within `Texts.values`, in order."""

    starts: Array
    ends: Array


def words_and_chars(texts: Texts) -> tuple[Array, Array]:
    """Return `len(text.split())` and `len(text)` of each text."""
    words, chars = np.zeros((2, len(texts)), np.int64)
    nowhere = np.zeros(0, np.int64)
    _find_words(texts.values, texts.offsets, _spaces(), words, chars, nowhere, nowhere)
    return words, chars


def word_spans(texts: Texts, words: int) -> Spans:
    """Return where each word lies. `words` is their number in all, from `words_and_chars`."""
    starts, ends = np.empty((2, words), np.int64)
    counts = np.zeros((2, len(texts)), np.int64)
    found = _find_words(texts.values, texts.offsets, _spaces(), counts[0], counts[1], starts, ends)
    ensure(found == words, "the words were miscounted")
    return Spans(starts, ends)


def token_spans(texts: Texts, ids: Ragged, spellings: Ragged) -> tuple[Spans, Array]:
    """Return where each token lies, and a mask of the texts where that holds: their tokens spell them exactly."""
    starts, ends = np.zeros((2, len(ids.values)), np.int64)
    exact = np.zeros(len(texts), bool)
    _lay_out(
        texts.values, texts.offsets, ids.values, ids.offsets, spellings.values, spellings.offsets, starts, ends, exact
    )
    return Spans(starts, ends), exact


def continued_words(words: Spans, tokens: Spans, ids: Array, blank: Array) -> int:
    """Count the words that two or more tokens overlap. `blank` flags the ids that are whitespace alone."""
    hits = np.zeros(len(words.starts), np.uint8)
    return _count_continued(words.starts, words.ends, tokens.starts, tokens.ends, ids, blank, hits)


@functools.cache
def _spaces() -> Array:
    return np.array([chr(point).isspace() for point in range(_LAST_SPACE + 1)], np.uint8)


@kernel
def _find_words(
    data: Array, offsets: Array, spaces: Array, words: Array, chars: Array, starts: Array, ends: Array
) -> int:
    found = 0
    for row in range(len(words)):
        at, end, before, length, inside = offsets[row], offsets[row + 1], found, 0, 0
        while at < end:
            point, following = code_point(data, at)
            letter = 1 - int(spaces[point]) if point <= _LAST_SPACE else 1
            if len(starts) and letter != inside:
                if letter and found < len(starts):
                    starts[found], ends[found] = at, end
                elif inside and found <= len(starts):
                    ends[found - 1] = at
            found += letter & (1 - inside)
            at, inside, length = following, letter, length + 1
        words[row], chars[row] = found - before, length
    return found


@kernel
def _lay_out(
    data: Array,
    offsets: Array,
    ids: Array,
    id_offsets: Array,
    spelled: Array,
    places: Array,
    starts: Array,
    ends: Array,
    exact: Array,
) -> int:
    for row in range(len(exact)):
        at, end, differing = offsets[row], offsets[row + 1], 0
        for token in range(id_offsets[row], id_offsets[row + 1]):
            place = places[ids[token]]
            length = places[ids[token] + 1] - place
            if at + length > end:
                differing = 1
                break
            for byte in range(length):
                differing |= int(data[at + byte] != spelled[place + byte])
            starts[token], ends[token] = at, at + length
            at += length
        exact[row] = at == end and not differing
    return 0


@kernel
def _count_continued(
    word_starts: Array, word_ends: Array, starts: Array, ends: Array, ids: Array, blank: Array, hits: Array
) -> int:
    first, continued = 0, 0
    for token in range(len(ids)):
        if blank[ids[token]] or ends[token] <= starts[token]:
            continue
        while first < len(hits) and word_ends[first] <= starts[token]:
            first += 1
        word = first
        while word < len(hits) and word_starts[word] < ends[token]:
            continued += int(hits[word] == 1)
            hits[word] = min(hits[word] + 1, 2)
            word += 1
    return continued
