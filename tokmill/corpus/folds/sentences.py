"""Split texts into sentences and hashed words, in one pass over UTF-8.

Each text is read in two ways. *As written*, a word is a run of letters, so `bro[k]en` is three words. *Joined*, a word
goes on across a line-end hyphen, a soft hyphen or an editor's brackets. Both readings are matched against both.
"""

from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.base.seeded_hash import draws
from tokmill.core.base.utf8 import code_point
from tokmill.corpus.signals import characters
from tokmill.corpus.signals.characters import BASE, PART_BITS
from tokmill.corpus.signals.minhash import NO_RUN, run_hashes

END, WORDS, JOINED_WORDS, LETTERS = range(4)  # a sentence's columns: the byte of its text where it ends, and counts
# A run of joined words: its hash, and where it starts and ends among its text's words as written.
JOINED_RUN = np.dtype([("hash", np.uint64), ("ends", np.int64, 2)])

_STARTS_NUMBER = 2**PART_BITS
_PART_MASK = np.uint64(2**PART_BITS - 1)
_LINE_FEED = 10
# A gap is the properties of all that follows a word's last letter, or else one of these two.
_HYPHENATED, _NO_WORD = 0, -1


@dataclass(frozen=True)
class Scanned:
    words: Ragged  # a hash for each, as written
    joined: Ragged  # a hash for each joined word
    firsts: Array  # each joined word's first index in `words.values`
    sentences: Ragged  # at least one a text
    keys: Array  # [text, reading] is a wide hash, alike for just the same words and numbers; with no word, of its bytes

    def runs(self, length: int) -> tuple[Ragged, Ragged]:
        """Return the hash of the run of `length` words at each word as written, and the joined runs that differ."""
        written, joined = run_hashes(self.words, length), run_hashes(self.joined, length)
        new = np.flatnonzero((joined != NO_RUN) & (joined != written[self.firsts]))
        offsets, others = np.searchsorted(new, self.joined.offsets), np.empty(len(new), JOINED_RUN)
        ends = np.stack([self.firsts[new], np.append(self.firsts, len(written))[new + length] - 1], axis=1)
        text_starts = np.repeat(self.words.offsets[:-1], np.diff(offsets))
        others["hash"], others["ends"] = joined[new], ends - text_starts[:, None]
        return Ragged(written, self.words.offsets), Ragged(others, offsets)


def scan(texts: Texts) -> Scanned:
    most = len(texts.values) + len(texts)
    (hashes, wholes), sentences = np.empty((2, most), np.uint64), np.empty((most, 4), np.int64)
    word_offsets, sentence_offsets = np.zeros((2, len(texts) + 1), np.int64)
    tables, keys = (characters.properties(), characters.bare_letters()), np.empty((len(texts), 2), np.uint64)
    count = _scan(texts.values, texts.offsets, *tables, hashes, wholes, word_offsets, sentences, sentence_offsets, keys)
    words, firsts = Ragged(draws(hashes[:count], 0, "words"), word_offsets), np.flatnonzero(wholes[:count])
    joined = Ragged(draws(wholes[firsts], 0, "words"), np.searchsorted(firsts, word_offsets))

    wide = [Texts(reading.values.view(np.uint8), 8 * reading.offsets).wide_hashes() for reading in (words, joined)]
    keys = keys[:, :, None] ^ np.stack(wide, axis=1)
    wordless = words.lengths == 0
    keys[wordless] = texts.take(wordless).wide_hashes()[:, None]
    sentences = sentences[: sentence_offsets[-1]].copy()
    sentences[:, JOINED_WORDS] = np.diff(np.searchsorted(firsts, offsets_of(sentences[:, WORDS])))
    return Scanned(words, joined, firsts, Ragged(sentences, sentence_offsets), keys)


@kernel
def _scan(
    data: Array, offsets: Array, properties: Array, spellings: Array, hashes: Array, joined: Array,
    word_offsets: Array, sentences: Array, sentence_offsets: Array, numbers: Array,
) -> int:  # fmt: skip
    """Fill in the words, the sentences and a hash of each text's numbers, and return how many words there are.

    `joined` gets a joined word's hash at its first piece, and 0 at the others. A number is a word, but not in Greek
    text, whose editions number their lines within it.
    """
    words, ended = 0, 0
    for row in range(len(offsets) - 1):
        text = data[offsets[row] : offsets[row + 1]]
        at, first_word, letters_seen, state, whole, head = 0, words, 0, BASE, BASE, 0
        previous, greek_lead, gap = 0, 0, _NO_WORD  # the lead is the Greek letters so far, less the others
        in_word, line_is_blank = False, False
        sums = joined_sums = sums_before_gap = (np.uint64(0), BASE)
        while at < len(text):
            point, following = code_point(text, at)
            has = int(np.int64(properties[point]))
            if previous & ~has & characters.CLAUSE_END or (line_is_blank and point == _LINE_FEED):
                _end_sentence(sentences, ended, at, words - first_word, letters_seen)
                ended, first_word, letters_seen = ended + 1, words, 0
            if has & characters.ALPHABETIC:
                if not in_word:
                    if gap & characters.PARTS_WORDS:
                        whole, head = BASE, words
                    else:
                        joined[words], joined_sums = 0, sums_before_gap
                    state, words, sums_before_gap = BASE, words + 1, joined_sums
                hashes[words - 1] = state = _extended(state, spellings[point])
                joined[head] = whole = _extended(whole, spellings[point])
                letters_seen, greek_lead = letters_seen + 1, greek_lead + (1 if has & characters.GREEK else -1)
            elif has & characters.VOWEL_SIGN:
                if in_word:
                    hashes[words - 1] = state = _extended(state, np.uint64(point))
                if not gap & characters.PARTS_WORDS:
                    joined[head] = whole = _extended(whole, np.uint64(point))
            elif has & (characters.DECIMAL | characters.OPERATOR):
                is_digit, goes_on = has & characters.DECIMAL != 0, previous & characters.DECIMAL != 0
                spelled = np.uint64(point + (is_digit and not goes_on) * _STARTS_NUMBER)
                sums, joined_sums = _summed(sums, spelled, is_digit), _summed(joined_sums, spelled, is_digit)
                if is_digit and greek_lead < 0:
                    words, gap = words + (not goes_on), _NO_WORD
                    hashes[words - 1] = joined[words - 1] = state = _extended(state if goes_on else BASE, spelled)
            gap = has if has & characters.ALPHABETIC else _widened(gap, has, point)
            in_word = has & (characters.ALPHABETIC | in_word * characters.COMBINING) != 0
            line_is_blank = point == _LINE_FEED or (line_is_blank and has & characters.WHITESPACE != 0)
            previous, at = has, following
        _end_sentence(sentences, ended, at, words - first_word, letters_seen)
        ended += 1
        word_offsets[row + 1], sentence_offsets[row + 1] = words, ended
        for column, (digits, with_signs) in enumerate((sums, joined_sums)):
            numbers[row, column] = digits if greek_lead > 0 or not digits else with_signs  # Greek's are the editor's
    return words


def _widened(gap: int, has: int, point: int) -> int:
    """Return the gap after one more character. A hyphen before its first space, or before a line feed, hyphenates."""
    if gap in (_HYPHENATED, _NO_WORD):
        return gap
    ends_line = point == _LINE_FEED or has & ~gap & characters.WHITESPACE
    return _HYPHENATED if gap & characters.HYPHEN and ends_line else gap | has


def _summed(sums: tuple[np.uint64, np.uint64], spelled: np.uint64, is_digit: bool) -> tuple[np.uint64, np.uint64]:
    """Add a digit or an operator to two hashes: that of a text's digits, and that of its digits and operators."""
    return _extended(sums[0], spelled) if is_digit else sums[0], _extended(sums[1], spelled)


def _extended(state: np.uint64, spelling: np.uint64) -> np.uint64:
    while spelling:
        state = (state ^ (spelling & _PART_MASK)) * BASE
        state ^= state >> np.uint64(32)
        spelling >>= np.uint64(PART_BITS)
    return state


def _end_sentence(sentences: Array, index: int, end: int, words: int, letters_seen: int) -> None:
    sentences[index, END], sentences[index, WORDS], sentences[index, LETTERS] = end, words, letters_seen
