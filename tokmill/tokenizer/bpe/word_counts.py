"""Distinct words and how often each occurs: all that BPE needs to know of a corpus."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array, kernel, load64, prefetch
from tokmill.core.base.ragged import Texts

# A word of up to 15 bytes is its own key, so finding it touches one cache line. A longer one is keyed by a hash.
_SLOT = np.dtype([("head", np.uint64), ("tail", np.uint64), ("count", np.int64), ("word", np.int64)], align=True)
_SHORT = 15
_BLOCK = 32  # words whose slots are fetched from memory at once
_ODD = np.uint64(0x9E3779B97F4A7C15)
_ALL = np.uint64(2**64 - 1)
_ONES = np.ones(1, np.int64)


@dataclass(frozen=True)
class WordCounts:
    words: Texts  # in the order first met
    counts: Array  # int64


class WordTable:
    def __init__(self, words: int = 0) -> None:
        """It takes no memory before the first words are added, and then has room for so many."""
        self._room = words
        self._only: WordCounts | None = None  # a table that is not hashed unless more is added to it
        self._slots, self._text, self._offsets = _free_slots(0), np.empty(0, np.uint8), np.zeros(1, np.int64)
        self._size = np.zeros(1, np.int64)
        # No text can be made to collide under a seed that it cannot know. The result does not depend on it.
        self._seed = secrets.randbits(63)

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
        done, keys = 0, np.empty((_BLOCK, 3), np.uint64)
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


def _free_slots(count: int) -> Array:
    """Aligned, so that no slot lies across two cache lines."""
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
    """Gives the index of the first word for which there was no room."""
    mask = np.uint64(len(slots) - 1)
    step = 1 if len(counts) > 1 else 0
    for index in range(first, len(bounds) - 1):
        turn = (index - first) % _BLOCK
        if turn == 0:
            for ahead in range(min(_BLOCK, len(bounds) - 1 - index)):
                start = bounds[index + ahead]
                head, tail = _key(data, start, bounds[index + ahead + 1] - start, seed)
                keys[ahead, 0], keys[ahead, 1], keys[ahead, 2] = head, tail, _place(head, tail, seed) & mask
                prefetch(slots, keys[ahead, 2])
        start, length = bounds[index], bounds[index + 1] - bounds[index]
        head, tail, place = keys[turn, 0], keys[turn, 1], keys[turn, 2]
        while True:
            slot = slots[place]
            if slot["head"] == head and slot["tail"] == tail:
                if length <= _SHORT or _same(data, start, text, offsets[slot["word"]], length):
                    slot["count"] += counts[index * step]
                    break
            elif slot["tail"] == 0:
                word = size[0]
                end = offsets[word] + length
                if word + 1 == len(offsets) or end > len(text):
                    return index
                for at in range(length):
                    text[offsets[word] + at] = data[start + at]
                offsets[word + 1], size[0] = end, word + 1
                slot["head"], slot["tail"], slot["count"], slot["word"] = head, tail, counts[index * step], word
                break
            place = (place + np.uint64(1)) & mask
    return len(bounds) - 1


def _key(data: Array, start: int, length: int, seed: int) -> tuple[np.uint64, np.uint64]:
    """The tail's top byte is the length, or 255 for a long word: so it is never 0, which marks a free slot."""
    if length > _SHORT:
        digest = np.uint64(seed)
        for group in range(length >> 3):
            digest = _mix(digest ^ load64(data, start + 8 * group))
        return _mix(digest ^ load64(data, start + length - 8)), np.uint64(length) | np.uint64(255) << np.uint64(56)
    head, tail = np.uint64(0), np.uint64(0)
    if start + 16 <= len(data):
        head = load64(data, start) & _ALL >> np.uint64(64 - 8 * min(length, 8))
        tail = load64(data, start + 8) & (np.uint64(1) << np.uint64(8 * max(length - 8, 0))) - np.uint64(1)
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


def _place(head: np.uint64, tail: np.uint64, seed: int) -> np.uint64:
    return _mix(_mix(head ^ np.uint64(seed)) ^ tail)


def _same(data: Array, start: int, text: Array, other: int, length: int) -> bool:
    differs = 0
    for at in range(length):
        differs |= data[start + at] ^ text[other + at]
    return differs == 0


@kernel
def _rehash(old: Array, slots: Array, seed: int) -> int:
    mask = np.uint64(len(slots) - 1)
    for index in range(len(old)):
        if old[index]["tail"]:
            place = _place(old[index]["head"], old[index]["tail"], seed) & mask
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
