"""Running a split kernel over texts, a window of words at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tokmill.core.base.ragged import Texts

_WINDOW = 2**15  # words: they stay in the processor's cache, however long a document is


def windows(split: Callable[..., int], texts: Texts, *options: Any) -> Iterator[Texts]:
    """Yield all the words of all the texts, in order.

    `split(data, ends, bounds, *options)` writes where words end to `bounds[1:]`, and returns how many.
    """
    start = 0
    while start < len(texts.values):
        data, bounds = texts.values[start:], np.empty(_WINDOW + 1, np.int64)
        bounds[0], row = 0, int(np.searchsorted(texts.offsets, start, "right"))
        count = split(data, texts.offsets[row : row + _WINDOW] - start, bounds, *options)
        yield Texts(data[: bounds[count]], bounds[: count + 1])
        start += int(bounds[count])
