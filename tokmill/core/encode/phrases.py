"""Where a tokenizer with superwords may be given a line in pieces, though to it the line is one word.

A merge joins two tokens at a *junction*. Where the bytes round a place are those of no junction, no merge can ever join
its two sides, so each side gets the same ids alone. That holds at about every second space.
"""

from collections.abc import Iterable

import numpy as np

from tokmill.core.base.errors import DataError, excerpt
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.kernel_intrinsics import load64
from tokmill.core.base.ragged import Texts
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.core.text.pretokenize_tiktoken import split_phrases

LONGEST_PIECE = 2**23  # bytes, for which `tokenizers` needs a gigabyte
_ODD = np.uint64(0x9E3779B97F4A7C15)
# A junction is known by up to four bytes on each side. These keep so many of the eight bytes round a place.
_MASKS = np.array([256 ** (4 + right) - 256**left for left in range(4) for right in range(1, 5)], np.uint64)


class Junctions:
    def __init__(self, pattern: str, merges: Iterable[tuple[str, str]]) -> None:
        self._pattern = pattern
        windows = np.array([_window(*ends) for ends in {(left[-4:], right[:4]) for left, right in merges}], np.uint64)
        self._shift = 57 - len(windows).bit_length()  # where two slots collide, a cut is lost and no more
        self._slots = np.zeros(2 ** (64 - self._shift), bool)
        self._slots[windows * _ODD >> np.uint64(self._shift)] = True

    def joins(self, left: str, right: str) -> bool:
        """Tell whether a merge may join two parts of a word, which are written in the byte alphabet."""
        return bool(self._slots[(_MASKS & np.uint64(_window(left, right))) * _ODD >> np.uint64(self._shift)].any())

    def cut(self, texts: Texts) -> tuple[Texts, Array]:
        """Return pieces that each get their ids as one word, and the index of the piece at which each text starts."""
        cuts = np.zeros(len(texts.values) + 1, bool)
        cuts[split_phrases(texts, self._pattern).offsets] = True
        _mark_cuts(texts.values, _MASKS, self._slots, self._shift, cuts)
        pieces = within_limit(Texts(texts.values, np.flatnonzero(cuts)))
        return pieces, np.searchsorted(pieces.offsets, texts.offsets)


def within_limit(pieces: Texts) -> Texts:
    """Return the pieces, or stop at one that is too long to encode."""
    for piece in pieces.take(np.flatnonzero(pieces.lengths > LONGEST_PIECE)[:1]).views():
        raise DataError(
            f"a line has {len(piece):,} bytes with no place where superwords let it be cut, and the limit is "
            f"{LONGEST_PIECE:,}: {excerpt(str(piece[:200], 'utf-8', 'ignore'))}; remove it, or give it line breaks"
        )
    return pieces


def _window(left: str, right: str) -> int:
    return int.from_bytes((token_bytes(left[-4:]) or b"").rjust(4, b"\0") + (token_bytes(right[:4]) or b""), "little")


@kernel
def _mark_cuts(data: Array, masks: Array, slots: Array, shift: int, cuts: Array) -> int:
    """Add the cuts that no merge joins: before spaces, and anywhere once a piece is long."""
    last = 0
    for at in range(4, len(data) - 3):
        if not cuts[at] and (data[at] == 32 or at - last > 64):
            window, joined = load64(data, at - 4), False
            for mask in masks:
                joined |= slots[(window & mask) * _ODD >> np.uint64(shift)]
            cuts[at] = not joined
        last = at if cuts[at] else last
    return 0
