"""Hash a text's words, whatever their case, spacing and punctuation, then its shingles, then their MinHash."""

import functools

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.seeded_hash import draws
from tokmill.core.base.utf8 import code_point
from tokmill.corpus.signals.characters import BASE, IDEOGRAPH, LETTER, MARK, SPELLED, UNSPACED, folding, kinds, stirred
from tokmill.corpus.signals.signs import roles, signs_between

WORDS = 5  # in a shingle
HASHES = 128  # in a signature
NO_RUN = 0

_HALF = np.uint64(32)


def words_of(texts: Texts, *, signed: bool = False, is_code: bool = False) -> Ragged:
    """Return a 64-bit hash of each word: a run of letters and digits, or one letter of a script without spaces.

    The lowest bit is set for a letter of Thai and its like, which is much less than a word.
    With `signed`, a hash also covers the signs before its word that carry meaning, as in `2x < 10` and `-3`.
    With `is_code` too, every operator and bracket does.
    """
    words, offsets = np.empty(len(texts.values), np.uint64), np.zeros(len(texts) + 1, np.int64)
    tables = kinds(), folding(), roles(is_code) if signed else np.zeros(len(kinds()), np.uint8)
    # For each byte: its folded letter or digit, 0 between words, or -1 where it needs a closer look.
    plain = np.where(
        (np.arange(256) < 128) & (tables[2][:256] == 0),
        folding()[:256, 1].astype(np.int64) * (kinds()[:256] > MARK),
        -1,
    )
    return Ragged(words[: _hash_words(texts.values, texts.offsets, *tables, plain, words, offsets)], offsets)


def shingles_of(words: Ragged, seeds: Array) -> Ragged:
    """Return a 32-bit hash of each run of five words. Texts with different seeds share none.

    A shorter text is one shingle. A lone shingle is stored as two hashes, as among millions one would match by chance.
    """
    shingles, offsets = np.empty(len(words.values) + len(words), np.uint32), np.zeros(len(words) + 1, np.int64)
    return Ragged(shingles[: _hash_shingles(words.values, words.offsets, seeds, shingles, offsets)], offsets)


def run_hashes(words: Ragged, length: int) -> Array:
    """Return, for each word, the hash of the `length` words from it on, or NO_RUN where its text ends sooner."""
    hashes = np.zeros(len(words.values), np.uint64)
    if 0 < length <= len(hashes):
        _hash_runs(words.values, words.offsets, length, hashes)
    return hashes


def signatures_of(shingles: Ragged) -> Array:
    """Return each text's MinHash signature. The share of places in which two agree estimates their Jaccard index."""
    lowest = np.empty((len(shingles), HASHES), np.uint32)
    _min_hash(shingles.values, shingles.offsets, permutations(), lowest)
    signatures: Array = (lowest ^ (lowest >> 16)).astype(np.uint16)
    return signatures


@functools.cache
def permutations() -> Array:
    """Return HASHES odd factors, each of which shuffles the 32-bit numbers."""
    factors: Array = draws(np.arange(HASHES, dtype=np.uint64), 0, "minhash").astype(np.uint32) | np.uint32(1)
    return factors


def gram(words: Array, first: int, count: int, seed: np.uint64) -> np.uint64:
    """Return the hash of the `count` words from `first` on. For use in kernels."""
    value = seed
    for at in range(count):
        value = value * BASE + words[np.uint64(first + at)]
    return stirred(value)


def _closed(word: np.uint64, kind: int) -> np.uint64:
    return stirred(word) << np.uint64(1) | np.uint64(kind == UNSPACED)


@kernel
def _hash_words(
    data: Array, offsets: Array, kinds: Array, folding: Array, roles: Array, plain: Array, words: Array, ends: Array
) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        at, end = offsets[row], offsets[row + 1]
        word, opened = np.uint64(0), 0  # the kind of the open word's last letter
        last, gap, has_signs = -1, at, 0  # where the last word starts and ends
        while at < end:
            # Plain ASCII takes no branch, as each word's end would be mispredicted. That halves the time of English.
            if opened < IDEOGRAPH and not has_signs:
                first, inside = count, -np.int64(opened > 0)  # all bits are set within a word
                while at < end and plain[data[np.uint64(at)]] >= 0:
                    letter = plain[data[np.uint64(at)]]
                    within = -letter >> 63
                    words[np.uint64(count)] = word
                    count -= inside & ~within
                    last = at if within & ~inside else last
                    gap = at if inside else gap
                    word, inside, at = (word * BASE + np.uint64(letter)) & np.uint64(within), within, at + 1
                for each in range(first, count):
                    words[np.uint64(each)] = _closed(words[np.uint64(each)], LETTER)
                opened = int(LETTER & inside)
            if at == end:
                break
            here = at
            point, at = code_point(data, at)
            kind = np.int64(kinds[np.uint64(point)])
            if opened and kind != MARK and (kind < MARK or kind >= IDEOGRAPH or opened >= IDEOGRAPH):
                words[count] = _closed(word, opened)
                count += 1
                word, opened, gap = np.uint64(0), 0, here
            if kind > MARK:
                if not opened:
                    if has_signs:
                        word = signs_between(data, last, gap, here, end, kinds, roles)
                    last, has_signs = here, 0
                opened = int(kind)
            else:
                has_signs |= roles[np.uint64(point)]
            if opened:
                if point < SPELLED:
                    word = word * folding[np.uint64(point), 0] + folding[np.uint64(point), 1]
                else:
                    word = word * BASE + np.uint64(point)
        if opened:
            words[count] = _closed(word, opened)
            count += 1
        elif has_signs:
            word = signs_between(data, last, gap, end, end, kinds, roles)
            if word and last < 0:  # signs alone, such as the reply `<`, are a word
                words[count] = stirred(word)
                count += 1
            elif word:
                words[count - 1] ^= stirred(word)
        ends[row + 1] = count
    return count


@kernel
def _hash_shingles(words: Array, offsets: Array, seeds: Array, shingles: Array, ends: Array) -> int:
    count = 0
    for row in range(len(offsets) - 1):
        first, length = offsets[row], offsets[row + 1] - offsets[row]
        if length > WORDS:
            for at in range(first, first + length - WORDS + 1):
                shingles[np.uint64(count)] = gram(words, at, WORDS, seeds[row]) >> _HALF
                count += 1
        elif length:
            whole = gram(words, first, length, seeds[row])
            shingles[count], shingles[count + 1] = whole >> _HALF, np.uint32(whole)
            count += 2
        ends[row + 1] = count
    return count


@kernel
def _hash_runs(words: Array, offsets: Array, length: int, hashes: Array) -> int:
    leaving = np.uint64(1)  # the factor of the word that has just left a run
    for _ in range(length):
        leaving *= BASE
    for row in range(len(offsets) - 1):
        value, first = np.uint64(0), offsets[row]
        for at in range(first, offsets[row + 1]):
            value = value * BASE + words[at] - (words[at - length] * leaving if at - length >= first else np.uint64(0))
            if at + 1 - length >= first:
                hashes[at + 1 - length] = stirred(value) | np.uint64(1)  # never NO_RUN
    return 0


@kernel
def _min_hash(shingles: Array, offsets: Array, factors: Array, lowest: Array) -> int:
    for row in range(len(offsets) - 1):
        own = shingles[offsets[row] : offsets[row + 1]]
        for place in range(HASHES):
            factor, least = factors[place], np.uint32(0xFFFFFFFF)
            for at in range(len(own)):
                least = min(least, np.uint32(own[at] * factor))
            lowest[row, place] = least
    return 0
