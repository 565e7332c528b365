"""The distinct words end to end, one symbol a cell, as merges are learned on them.

A cell is two bytes where the ids allow, so that most corpora fit the processor's cache. Words of one count lie
together, so a cell's count is that of its block.
"""

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, offsets_of

BLOCK_BITS = 8


def laid_out(words: Ragged, symbols: Array, counts: Array, gap: int) -> tuple[Array, Array]:
    """Return the cells, with `gap` round each word, and each block's count. `symbols` turns `words` into ids."""
    distinct, _ = np.unique(counts, return_counts=True)
    groups = np.searchsorted(distinct, counts)
    sizes = np.bincount(groups, words.lengths + 1, len(distinct)).astype(np.int64)
    blocks = (sizes >> BLOCK_BITS) + 1
    starts = offsets_of(blocks) << BLOCK_BITS
    if starts[-1] >= 2**31:
        raise DataError("the distinct words come to over 2 GiB; train on a sample, with --max-memory")
    cells = np.full(starts[-1], gap, np.uint16 if gap < 2**16 else np.int32)
    _fill(words.values, words.offsets, symbols, groups, starts, cells)
    return cells, np.repeat(distinct, blocks)


@kernel
def _fill(values: Array, offsets: Array, symbols: Array, groups: Array, starts: Array, cells: Array) -> int:
    for word in range(len(groups)):
        at = starts[groups[word]] + 1
        for place in range(offsets[word], offsets[word + 1]):
            cells[at] = symbols[values[place]]
            at += 1
        starts[groups[word]] = at
    return 0
