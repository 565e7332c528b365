"""Distinct texts, so that costly work is done once for each, and sets of hashes as sorted arrays."""

from collections.abc import Iterable

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts


def distinct(texts: Texts) -> tuple[Texts, Array]:
    """Return the distinct texts, and the index of each text among those."""
    encoded = texts.to_arrow().dictionary_encode()
    return Texts.from_arrow(encoded.dictionary), np.frombuffer(encoded.indices.buffers()[1], np.int32, len(texts))


def sorted_once(hashes: Iterable[Array]) -> Array:
    """Return the distinct hashes in order. `numpy.unique` would import numpy.ma, and hash before it sorts."""
    ordered = np.concatenate([np.zeros(0, np.uint64), *hashes])
    ordered.sort()
    once: Array = ordered[np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]]
    return once


def among(hashes: Array, ordered: Array) -> Array:
    """Return the mask of the `hashes` that are in the sorted array."""
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    found: Array = ordered.take(np.searchsorted(ordered, hashes), mode="clip") == hashes
    return found
