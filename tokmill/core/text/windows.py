"""Running a split kernel over texts, a window of words at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tokmill.core.base.ragged import Texts

_WINDOW = 2**15  # words: they stay in the processor's cache, however long a document is


def windows(split: Callable[..., int], texts: Texts, *options: Any) -> Iterator[Texts]:
    """Yield all the words of all the texts, in order.

    `split(data, offsets, start, bounds, *options)` writes where words end to `bounds[1:]`, and returns how many.
    """
    start = 0
    while start < len(texts.values):
        bounds = np.full(_WINDOW + 1, start)
        row = int(np.searchsorted(texts.offsets, start, "right")) - 1
        count = split(texts.values, texts.offsets[row:], start, bounds, *options)
        end = int(bounds[count])
        yield Texts(texts.values[start:end], bounds[: count + 1] - start)
        start = end
