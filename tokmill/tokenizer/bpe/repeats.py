"""Boilerplate: the stretches of a text that it has had twice already."""

import numpy as np

from tokmill.core.base.kernel import Array, kernel

WINDOW = 16  # tokens in a row that make a stretch, about a dozen words
_ODD = np.uint64(0x9E3779B97F4A7C15)
_OLDEST = np.uint64(pow(int(_ODD), WINDOW + 1, 2**64))


def repeated(ids: Array) -> Array:
    """Return a mask of the tokens within such stretches."""
    bits = (3 * len(ids) // 2 + 1).bit_length()
    mask = np.zeros(len(ids), bool)
    _mark(ids, np.zeros(2**bits, np.uint64), 64 - bits, mask)
    return mask


@kernel
def _mark(ids: Array, slots: Array, shift: int, mask: Array) -> int:
    """A slot holds a window's hash, and in its two lowest bits how often that was met."""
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
