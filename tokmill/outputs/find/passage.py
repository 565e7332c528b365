"""Search rows of tokens for a passage, whatever its case and spacing, without decoding them.

This is Shift-And: bit i of a state says that the text ends with the passage's first i + 1 characters. A whole token
moves the state by one shift and one mask. Only one that holds a part of a character is read byte by byte.
"""

import functools
import re
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.corpus.signals.characters import MARK, SPACE, kinds, spellings

_WIDTH = 32  # characters that a state follows. As many bits above them carry a match to its token's end
_LAST = 0x10FFFF
_BY_BYTES = 255  # in the place of a token's length
_ONE, _ALL = np.uint64(1), 2**64 - 1
_TYPOGRAPHY = dict(zip("‘’‚“”„‐‑–—−", "'''\"\"\"-----", strict=True))


@functools.cache
def _folding() -> dict[int, str]:
    table = {character: forms[0] for character, forms in spellings().items()} | _TYPOGRAPHY
    spaces = dict.fromkeys(np.flatnonzero(kinds() == SPACE).tolist(), "")
    kept = {point: chr(point) for point in range(0x1000)}  # `translate` is slow on what its table lacks
    return kept | {ord(character): re.sub(r"\s", "", form) for character, form in table.items()} | spaces


def folded(text: str) -> str:
    """Return a text without case or spaces, with its letters decomposed and its quotes and dashes plain."""
    return text.translate(_folding())


@dataclass(frozen=True)
class Passage:
    text: str  # folded
    tokens: Texts  # each id's bytes
    steps: tuple[Array, Array, Array, Array]  # each code point's mask and length, and then each id's

    @classmethod
    def of(cls, text: str, tokens: Texts) -> "Passage":
        start = (text := folded(text))[:_WIDTH]
        beyond = _ALL >> len(start) << len(start)
        own = {each: sum(1 << at for at, other in enumerate(start) if other == each) for each in start}
        masks, lengths = np.full(_LAST + 1, beyond, np.uint64), np.ones(_LAST + 1, np.uint8)
        for point, form in ({ord(each): each for each in start} | _folding()).items():
            mask = _ALL
            for character in form:
                mask = (mask << 1 | 1) & (beyond | own.get(character, 0))
            masks[point], lengths[point] = mask, len(form)
        steps = masks, lengths, np.empty(len(tokens), np.uint64), np.empty(len(tokens), np.uint8)
        _join_steps(tokens.values, tokens.offsets, *steps)
        return cls(text, tokens, steps)

    def rows_in(self, ids: Ragged) -> list[int]:
        """Return the rows that hold the passage."""
        starts, tokens = np.zeros(len(ids), bool), self.tokens
        last = min(len(self.text), _WIDTH) - 1
        _search(ids.values, ids.offsets, tokens.values, tokens.offsets, *self.steps, last, starts)
        return [row for row in np.flatnonzero(starts).tolist() if self._is_in(ids.row(row))]

    def _is_in(self, ids: Array) -> bool:
        spelled = self.tokens.take(np.minimum(ids.astype(np.int64), len(self.tokens) - 1)).values
        text = folded(spelled.tobytes().decode(errors="replace")) + " "
        at = text.find(self.text)
        while at >= 0 and kinds()[ord(text[at + len(self.text)])] == MARK:  # `kota` is not in `kotą`
            at = text.find(self.text, at + 1)
        return at >= 0


def _stepped(state: np.uint64, mask: np.uint64, length: np.uint8) -> np.uint64:
    return (((state + _ONE) << np.uint64(length)) - _ONE) & mask


def _read(byte: int, point: int, lacking: int) -> tuple[int, int]:
    """Return the code point so far after one more byte of UTF-8, and how many bytes it still lacks."""
    if lacking and byte & 0xC0 == 0x80:
        return min(point << 6 | byte & 0x3F, _LAST), lacking - 1
    if byte < 0xC0:
        return byte if byte < 0x80 else 0xFFFD, 0
    more = 1 + (byte >= 0xE0) + (byte >= 0xF0)
    return byte & (0x3F >> more), more


@kernel
def _join_steps(data: Array, offsets: Array, masks: Array, lengths: Array, id_masks: Array, id_lengths: Array) -> int:
    for id in range(len(offsets) - 1):
        mask, length, point, lacking = np.uint64(_ALL), 0, 0, 0
        for byte in data[offsets[id] : offsets[id + 1]]:
            length += _BY_BYTES * (not lacking and byte & 0xC0 == 0x80)
            point, lacking = _read(int(byte), point, lacking)
            if not lacking:
                mask, length = _stepped(mask, masks[point], lengths[point]), length + lengths[point]
        id_masks[id], id_lengths[id] = mask, _BY_BYTES if lacking or length > _WIDTH else length
    return 0


@kernel
def _search(
    ids: Array, rows: Array, data: Array, offsets: Array, masks: Array, lengths: Array, id_masks: Array,
    id_lengths: Array, last: int, starts: Array,
) -> int:  # fmt: skip
    """Mark in `starts` the rows that have the passage's first `last` + 1 characters."""
    found, highest = _ONE << np.uint64(last), np.uint64(len(id_masks) - 1)
    for row in range(len(rows) - 1):
        state, point, lacking = np.uint64(0), 0, 0
        for each in ids[rows[row] : rows[row + 1]]:
            id = min(np.uint64(each), highest)
            if id_lengths[id] != _BY_BYTES and not lacking:
                state = _stepped(state, id_masks[id], id_lengths[id])
            else:
                for byte in data[offsets[id] : offsets[id + _ONE]]:
                    point, lacking = _read(int(byte), point, lacking)
                    if not lacking and state < found:
                        state = _stepped(state, masks[point], lengths[point])
            if state >= found:
                starts[row] = True
                break
    return 0
