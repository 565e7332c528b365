"""Distinct words and how often each occurs: all that BPE needs to know of a corpus."""

import math
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.kernel_intrinsics import load64, prefetch
from tokmill.core.base.ragged import Texts

# A word of up to 15 bytes is its own key, so finding it touches one cache line. A longer one is keyed by a hash.
_SLOT = np.dtype([("head", np.uint64), ("tail", np.uint64), ("count", np.int64), ("word", np.int64)], align=True)
_SHORT = 15
_BLOCK = 32  # words whose slots are fetched from memory at once
_ODD = np.uint64(0x9E3779B97F4A7C15)
_MASKS = (np.tri(16, 16, -1, np.uint8) * np.uint8(255)).view(np.uint64)  # by length: the bytes of a word among 16
_LONG = np.uint64(255 << 56)
_ONES = np.ones(1, np.int64)


@dataclass(frozen=True)
class WordCounts:
    words: Texts  # in the order first met
    counts: Array  # int64


class WordTable:
    def __init__(self, words: int = 0) -> None:
        """Make an empty table, which takes no memory until its first words, and then has room for `words`."""
        self._room = words
        self._only: WordCounts | None = None  # a table that is not hashed unless more is added to it
        self._slots, self._text, self._offsets = _free_slots(0), np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._size = np.zeros(1, np.int64)
        # No text can be made to collide under a seed that it cannot know. The result does not depend on it.
        self._seed = secrets.randbits(63) | 1

    def __len__(self) -> int:
        return len(self._only.counts) if self._only else int(self._size[0])

    @property
    def text_bytes(self) -> int:
        return len(self._only.words.values) if self._only else int(self._offsets[len(self)])

    def join(self, table: WordCounts) -> None:
        if not len(self):
            self._only = table
        elif len(table.counts):
            self.add(table.words, table.counts)

    def add(self, words: Texts, counts: Array = _ONES) -> None:
        """Count each word once, or as often as `counts` says. No word may be empty."""
        if (only := self._only) is not None:
            self._only, self._room = None, max(self._room, 2 * len(only.counts))
            self.add(only.words, only.counts)
        done, keys = 0, np.empty(_BLOCK, _SLOT)  # `word` holds the place to look
        while done < len(words):
            self._make_room(len(words.row(done)))
            state = (self._slots, self._text, self._offsets, self._size, self._seed)
            done = _add(words.values, words.offsets, counts, done, keys, *state)

    def counted(self) -> WordCounts:
        if self._only:
            return self._only
        counts = np.empty(len(self), np.int64)
        _collect(self._slots, counts)
        return WordCounts(Texts(self._text[: self.text_bytes], self._offsets[: len(self) + 1]), counts)

    def _make_room(self, word_bytes: int) -> None:
        if self.text_bytes + word_bytes > len(self._text):
            self._text = _longer(self._text[: self.text_bytes], 2 * (self.text_bytes + word_bytes) + 12 * self._room)
        if len(self) + 1 == len(self._offsets):
            self._room = max(self._room, 2 * len(self), 1)
            old, self._slots = self._slots, _free_slots(2 ** (2 * self._room - 1).bit_length())
            self._offsets = _longer(self._offsets, len(self._slots) // 2 + 1)
            _rehash(old, self._slots, self._seed)


def count_words(windows: Iterable[Texts], text_bytes: int) -> WordCounts:
    table = WordTable(min(2**17, text_bytes // 64 + 64))  # natural text has a new word about every hundred bytes
    for words in windows:
        table.add(words)
    return table.counted()


def whole_weights(weights: Sequence[float]) -> tuple[list[int], int]:
    """Return whole numbers in the same proportion, and what weight 1 has become: 3 and 0.5 give 6 and 1, and 2."""
    fractions = [_fraction(weight) for weight in weights]
    unit = math.lcm(*(fraction.denominator for fraction in fractions))
    return [int(fraction * unit) for fraction in fractions], unit


def pooled(tables: Sequence[WordCounts], factors: Sequence[int]) -> WordCounts:
    """Return the sources' tables as one, each count times its factor. Whole numbers keep every tie exact."""
    scaled = [(table, factor) for table, factor in zip(tables, factors, strict=True) if factor]
    if any(factor > 1 for _, factor in scaled):
        # No pair occurs more often than there are bytes.
        most = sum(factor * max(1, int(np.dot(table.counts, table.words.lengths))) for table, factor in scaled)
        if most >= 2**63:
            raise SettingsError("weights this large or this precise overflow the 64-bit counts; round them")
    pool = WordTable(max(len(table.counts) for table, _ in scaled) * 3 // 2)
    for table, factor in scaled:
        pool.join(WordCounts(table.words, table.counts * factor))
    return pool.counted()


def _fraction(weight: float) -> Fraction:
    """Return the fraction that the user meant: 0.1 is a tenth, and 1 / 3 a third."""
    simple = Fraction(weight).limit_denominator(10**6)
    return simple if float(simple) == weight else Fraction(str(weight))


def _free_slots(count: int) -> Array:
    """Return empty slots, aligned so that none lies across two cache lines."""
    raw = np.zeros((count + 2) * _SLOT.itemsize, np.uint8)
    return raw[-raw.ctypes.data % 64 :][: count * _SLOT.itemsize].view(_SLOT)


def _longer(array: Array, length: int) -> Array:
    longer = np.empty(length, array.dtype)
    longer[: len(array)] = array
    return longer


@kernel
def _add(
    data: Array, bounds: Array, counts: Array, first: int, keys: Array,
    slots: Array, text: Array, offsets: Array, size: Array, seed: int
) -> int:  # fmt: skip
    """Count the words from `first` on, and return the index of the first for which there was no room."""
    mask, step = np.uint64(len(slots) - 1), 1 if len(counts) > 1 else 0
    for block in range(first, len(bounds) - 1, _BLOCK):
        ends, start = bounds[block + 1 : block + 1 + _BLOCK], bounds[block]
        for turn in range(len(ends)):
            key = keys[turn]
            key["head"], key["tail"] = _key(data, start, ends[turn] - start, seed)
            key["word"], start = _place(key["head"], key["tail"], seed, mask), ends[turn]
            prefetch(slots, key["word"])
        for turn in range(len(ends)):
            head, tail, place = keys[turn]["head"], keys[turn]["tail"], np.uint64(keys[turn]["word"])
            index = np.uint64(block + turn)
            while True:
                slot = slots[place]
                if slot["head"] == head and slot["tail"] == tail:
                    if tail < _LONG or _same(data[bounds[index] : ends[turn]], text[offsets[slot["word"]] :]):
                        slot["count"] += counts[index * np.uint64(step)]
                        break
                elif slot["tail"] == 0:
                    new, word = data[bounds[index] : ends[turn]], size[0]
                    room = text[offsets[word] :]
                    if word + 1 == len(offsets) or len(new) > len(room):
                        return block + turn
                    for at in range(len(new)):
                        room[at] = new[at]
                    offsets[word + 1], size[0] = offsets[word] + len(new), word + 1
                    slot["head"], slot["tail"], slot["word"] = head, tail, word
                    slot["count"] = counts[index * np.uint64(step)]
                    break
                place = (place + np.uint64(1)) & mask
    return len(bounds) - 1


def _key(data: Array, start: int, length: int, seed: int) -> tuple[np.uint64, np.uint64]:
    """Return a word's key. Its top byte is the length, or 255 for a long word, so never the 0 of a free slot."""
    if length > _SHORT:
        digest = np.uint64(seed)
        for group in range(length >> 3):
            digest = _mix(digest ^ load64(data, start + 8 * group))
        return _mix(digest ^ load64(data, start + length - 8)), np.uint64(length) | _LONG
    head, tail = np.uint64(0), np.uint64(0)
    if start + 16 <= len(data):
        head = load64(data, start) & _MASKS[np.uint64(length), 0]
        tail = load64(data, start + 8) & _MASKS[np.uint64(length), 1]
    else:
        for at in range(length):
            if at < 8:
                head |= np.uint64(data[start + at]) << np.uint64(8 * at)
            else:
                tail |= np.uint64(data[start + at]) << np.uint64(8 * at - 64)
    return head, tail | np.uint64(length) << np.uint64(56)


def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ value >> np.uint64(32)) * _ODD
    return value ^ value >> np.uint64(29)


def _place(head: np.uint64, tail: np.uint64, seed: int, mask: np.uint64) -> np.uint64:
    """Return a key's first slot: the high bits of its hash, so that a table keeps its order when it grows."""
    digest = head * np.uint64(seed) + tail * (np.uint64(seed) * _ODD)
    return ((digest ^ digest >> np.uint64(32)) * _ODD >> np.uint64(32)) * (mask + np.uint64(1)) >> np.uint64(32)


def _same(word: Array, text: Array) -> bool:
    """Tell whether `text` starts with `word`, which has more than eight bytes."""
    differs = load64(word, len(word) - 8) ^ load64(text, len(word) - 8)
    for group in range(len(word) >> 3):
        differs |= load64(word, 8 * group) ^ load64(text, 8 * group)
    return bool(differs == 0)


@kernel
def _rehash(old: Array, slots: Array, seed: int) -> int:
    mask = np.uint64(len(slots) - 1)
    for index in range(len(old)):
        if old[index]["tail"]:
            place = _place(old[index]["head"], old[index]["tail"], seed, mask)
            while slots[place]["tail"]:
                place = (place + np.uint64(1)) & mask
            slots[place] = old[index]
    return 0


@kernel
def _collect(slots: Array, counts: Array) -> int:
    for index in range(len(slots)):
        if slots[index]["tail"]:
            counts[slots[index]["word"]] = slots[index]["count"]
    return 0
