"""Groups dealt into buckets of near equal size."""

import heapq

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.seeded_hash import draws


def number_groups(names: Array, named: Array) -> tuple[Array, Array]:
    """Each record's group, from 0, and each group's hash. A record that is not `named` is a group of its own."""
    known, numbers = np.unique(names[named], return_inverse=True)
    groups = len(known) - 1 + np.cumsum(~named)
    groups[named] = numbers
    return groups, np.concatenate([known, names[~named]])


def deal(sizes: Array, hashes: Array, buckets: int, seed: int) -> Array:
    """Each group's bucket: large groups first, each into the lightest. One of size 0 gets none, written `buckets`.

    For that order the seed scales each size by up to a quarter. If it only broke ties, it would seldom change a thing.
    """
    drawn = draws(hashes, seed, "folds")
    scaled = sizes * (768 + (drawn % np.uint64(512)).astype(np.int64))
    order = np.lexsort((drawn, -scaled))[: np.count_nonzero(sizes)]
    names = np.argsort(draws(np.arange(buckets, dtype=np.uint64), seed, "buckets"))
    loads = [(0, place) for place in range(buckets)]
    dealt = np.full(len(sizes), buckets, np.int16)
    for group in order:
        load, lightest = loads[0]
        heapq.heapreplace(loads, (load + int(sizes[group]), lightest))
        dealt[group] = names[lightest]
    return dealt
