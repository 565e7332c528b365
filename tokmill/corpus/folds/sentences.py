"""Text as hashed words and as sentences, in one pass over UTF-8."""

from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.seeded_hash import draws
from tokmill.core.base.utf8 import code_point
from tokmill.corpus.folds import letters
from tokmill.corpus.folds.letters import (
    DIGIT,
    GREEK_LETTER,
    LETTER,
    LINE_BREAK,
    MARK,
    OTHER,
    PART_BITS,
    SIGN,
    SPACE,
    STOP,
    VOWEL_SIGN,
)

END, WORDS, LETTERS = range(3)  # the columns of a sentence: the byte of its text at which it ends, and two counts
NO_RUN = 0

_ODD = np.uint64(0x9E3779B97F4A7C15)
_STARTS_NUMBER = 2**PART_BITS
_PART_MASK = np.uint64(2**PART_BITS - 1)


@dataclass(frozen=True)
class Scanned:
    words: Ragged  # a hash for each
    sentences: Ragged  # at least one a text
    keys: Array  # alike for texts with just the same words and numbers; a text with no word is known by its bytes

    def runs(self, length: int) -> Ragged:
        """For each word, the hash of the `length` words from it on, or NO_RUN where its text ends sooner."""
        words, offsets = self.words.values, self.words.offsets
        hashes = np.zeros(len(words), np.uint64)
        if 0 < length <= self.words.lengths.max(initial=0):
            starting = hashes[: len(words) - length + 1]
            for place in range(length):
                starting += words[place : place + len(starting)]
                starting *= _ODD
            hashes |= np.uint64(1)  # never NO_RUN
            hashes[np.arange(len(words)) + length > np.repeat(offsets[1:], self.words.lengths)] = NO_RUN
        return Ragged(hashes, offsets)


def scan(texts: Texts) -> Scanned:
    most = len(texts.values) + len(texts)
    hashes, sentences = np.empty(most, np.uint64), np.empty((most, 3), np.int64)
    word_offsets, sentence_offsets = np.zeros((2, len(texts) + 1), np.int64)
    tables, numbers = (letters.kinds(), letters.spellings()), np.empty(len(texts), np.uint64)
    _scan(texts.values, texts.offsets, *tables, hashes, word_offsets, sentences, sentence_offsets, numbers)
    words = Ragged(draws(hashes[: word_offsets[-1]], 0, "words"), word_offsets)

    keys = Texts(words.values.view(np.uint8), 8 * word_offsets).hashes() ^ numbers
    wordless = words.lengths == 0
    keys[wordless] = texts.take(wordless).hashes()
    return Scanned(words, Ragged(sentences[: sentence_offsets[-1]].copy(), sentence_offsets), keys)


@kernel
def _scan(
    data: Array, offsets: Array, kinds: Array, spellings: Array,
    hashes: Array, word_offsets: Array, sentences: Array, sentence_offsets: Array, numbers: Array,
) -> int:  # fmt: skip
    """A number is a word, but not in Greek text, whose editions number their lines within it."""
    words, ended = 0, 0
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        at, first_word, letters_seen, state = 0, words, 0, _ODD
        previous, greek_lead = OTHER, 0  # Greek letters so far, less the others
        in_word, line_is_blank, digits, with_signs = False, False, np.uint64(0), _ODD
        while at < len(text):
            point, following = code_point(text, at)
            kind = kinds[point]
            if (previous == STOP and kind != STOP) or (line_is_blank and kind == LINE_BREAK):
                _end_sentence(sentences, ended, at, words - first_word, letters_seen)
                ended, first_word, letters_seen = ended + 1, words, 0
            if kind >= LETTER:
                state = _extended(state if in_word else _ODD, spellings[point])
                words += not in_word
                hashes[words - 1] = state
                letters_seen, greek_lead = letters_seen + 1, greek_lead + (1 if kind == GREEK_LETTER else -1)
            elif kind == VOWEL_SIGN and in_word:
                hashes[words - 1] = state = _extended(state, np.uint64(point))
            elif kind == DIGIT:
                spelled = np.uint64(point + (previous != DIGIT) * _STARTS_NUMBER)
                digits, with_signs = _extended(digits, spelled), _extended(with_signs, spelled)
                if greek_lead < 0:
                    words += previous != DIGIT
                    hashes[words - 1] = state = _extended(state if previous == DIGIT else _ODD, spelled)
            elif kind == SIGN:
                with_signs = _extended(with_signs, np.uint64(point))
            in_word = kind >= LETTER or (in_word and MARK <= kind <= VOWEL_SIGN)
            line_is_blank = kind == LINE_BREAK or (line_is_blank and kind == SPACE)
            previous, at = kind, following
        _end_sentence(sentences, ended, at, words - first_word, letters_seen)
        ended += 1
        word_offsets[row + 1], sentence_offsets[row + 1] = words, ended
        numbers[row] = digits if greek_lead > 0 or not digits else with_signs  # in Greek, signs are the editor's
    return 0


def _extended(state: np.uint64, spelling: np.uint64) -> np.uint64:
    while spelling:
        state = (state ^ (spelling & _PART_MASK)) * _ODD
        state ^= state >> np.uint64(32)
        spelling >>= np.uint64(PART_BITS)
    return state


def _end_sentence(sentences: Array, index: int, end: int, words: int, letters_seen: int) -> None:
    sentences[index, END], sentences[index, WORDS], sentences[index, LETTERS] = end, words, letters_seen
