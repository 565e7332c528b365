"""The pairs that may be merged, best first: the highest count, then the lowest (left id, right id). For kernels."""

from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array

ENTRY = np.dtype([("count", np.int64), ("tokens", np.int64), ("pair", np.int64)], align=True)


def rise(heap: Array, at: int, count: int, tokens: int, pair: int) -> None:
    """Add an entry to a heap of `at` entries."""
    while at and _outranks(count, tokens, heap[(at - 1) >> 1]):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at]["count"], heap[at]["tokens"], heap[at]["pair"] = count, tokens, pair


def sink(heap: Array, size: int, count: int, tokens: int, pair: int) -> None:
    """Put an entry in the place of the top one."""
    at = 0
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _outranks(heap[child + 1]["count"], heap[child + 1]["tokens"], heap[child]):
            child += 1
        if _outranks(count, tokens, heap[child]):
            break
        heap[at] = heap[child]
        at = child
    heap[at]["count"], heap[at]["tokens"], heap[at]["pair"] = count, tokens, pair


def _outranks(count: int, tokens: int, entry: Any) -> Any:
    return count > entry["count"] or (count == entry["count"] and tokens < entry["tokens"])
