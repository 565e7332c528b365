"""Seeded chance that depends on a record's content, not on its place, so that copies share a fate."""

import numpy as np
import xxhash

from tokmill.core.base.kernel import Array


def draws(hashes: Array, seed: int, purpose: str) -> Array:
    """Return a uniform uint64 for each hash (the SplitMix64 finaliser). Each purpose draws independently."""
    mixed = hashes ^ np.uint64(xxhash.xxh3_64_intdigest(f"{purpose}:{seed}".encode()))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    result: Array = mixed ^ (mixed >> np.uint64(31))
    return result


def within(drawn: Array, share: float) -> Array:
    """Return a mask of the lowest `share` of all possible draws."""
    return (drawn >> np.uint64(11)) < np.uint64(int(share * 2**53))
