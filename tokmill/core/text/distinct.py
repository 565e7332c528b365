"""Doing costly work once for each distinct text."""

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts


def distinct(texts: Texts) -> tuple[Texts, Array]:
    """Return the distinct texts, and the index of each text among those."""
    encoded = texts.to_arrow().dictionary_encode()
    return Texts.from_arrow(encoded.dictionary), np.frombuffer(encoded.indices.buffers()[1], np.int32, len(texts))
