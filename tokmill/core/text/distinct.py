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


def firsts(wide: Array) -> Array:
    """Return the mask of the wide hashes that no earlier row has."""
    ordered, first = np.sort(wide[:, 0]), np.ones(len(wide), bool)
    rows = np.flatnonzero(among(wide[:, 0], sorted_once([ordered[1:][ordered[1:] == ordered[:-1]]])))
    rows = rows[np.lexsort(wide[rows].T)]  # which is too slow for all rows
    first[rows[1:]] = (wide[rows[1:]] != wide[rows[:-1]]).any(axis=1)
    return first


def wide_set(hashes: Iterable[Array]) -> Array:
    """Return the distinct wide hashes, in the order of their first halves."""
    wide = np.concatenate([np.zeros((0, 2), np.uint64), *hashes])
    wide = wide[np.argsort(wide[:, 0], kind="stable")]
    return np.asfortranarray(wide[firsts(wide)])  # or each search would copy the first halves


def in_wide_set(wide: Array, ordered: Array) -> Array:
    """Return the mask of the wide hashes that are in a `wide_set`. A second half of 0 is unknown, and equals any."""
    found, rows = np.zeros(len(wide), bool), np.flatnonzero(among(wide[:, 0], ordered[:, 0]))
    at = np.searchsorted(ordered[:, 0], wide[rows, 0])
    while len(rows):  # more than once only where first halves collide
        ours, theirs = wide[rows, 1], ordered[at, 1]
        found[rows] |= (ours == theirs) | (ours == 0) | (theirs == 0)
        goes_on = (at + 1 < len(ordered)) & (ordered[np.minimum(at + 1, len(ordered) - 1), 0] == wide[rows, 0])
        rows, at = rows[goes_on], at[goes_on] + 1
    return found
