"""Learning merges from counted words, in the order that `tokenizers`' BpeTrainer learns them.

Each step merges the pair with the highest count; a tie goes to the lowest (left id, right id). All words lie end to
end in one array of cells, and each pair lists the cells where it starts, so a step touches only what it changes.
Every pair that a step makes holds the new token, and its count can only fall afterwards. So pairs need no hash
table, one too rare to merge is never stored, and the heap is corrected only when a stale entry comes to the top.
"""

from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array, kernel, prefetch
from tokmill.core.base.ragged import Ragged

# `pair` is the pair that starts here, 0 for none. Words are parted by a cell with no token. The word's count is
# `counts[weight]`, in a table small enough for the processor's cache.
_CELL = np.dtype([("token", np.int32), ("before", np.int32), ("pair", np.int32), ("weight", np.int32)], align=True)
_PAIR = np.dtype([("count", np.int64), ("start", np.int64), ("end", np.int64)], align=True)  # a run of `places`
_ENTRY = np.dtype([("count", np.int64), ("tokens", np.int64), ("pair", np.int64)], align=True)
# A step's account of one neighbour of its token: 2 * id on the left, 2 * id + 1 on the right.
_NEIGHBOUR = np.dtype([("count", np.int64), ("cells", np.int32), ("pair", np.int32)], align=True)
_NO_TOKEN = -1
_SMALL = 2**12
_AHEAD = 12  # cells to fetch early: nearly every one is a cache miss
_BASE = 0x9E3779B97F4A7C15
_PAIRS, _PLACES, _HEAP, _LEAST = range(4)  # the entries of `state`: three fill levels, and the lowest count to merge

Merge = tuple[int, int, int]
"""The ids of the left, the right and the merged token."""

BYTES_PER_SYMBOL = 48
"""The memory that learning takes at most, about, for each byte of the distinct words."""


def learn_merges(
    words: Ragged, counts: Array, tokens: dict[int, bytes], first_id: int, most: int, min_count: int
) -> list[Merge]:
    """Merges until `most` ids from `first_id` are given out, or no pair occurs `min_count` times.

    `words` holds ids of `tokens`. A merge that spells one of those, such as a special token `ab`, takes its id.
    """
    size = len(words.values) + len(words) + 1
    if size >= 2**31:
        raise DataError("the distinct words come to over 2 GiB; train on a sample, with --max-memory")
    most = min(most, size)
    ids = first_id + most
    cells, state = np.empty(size, _CELL), np.array([1, 0, 0, max(1, min_count)], np.int64)
    # A merge removes a cell and makes two pairs at most. What is never touched of these takes no memory.
    pairs, places, heap = np.zeros(3 * size, _PAIR), np.empty(3 * size, np.int32), np.empty(3 * size, _ENTRY)
    spans = np.ones(ids, np.int32)  # cells that each token covers
    neighbours, touched = np.zeros(2 * ids, _NEIGHBOUR), np.empty(2 * ids, np.int64)
    weights, counts = _as_table(counts)
    arrays = (cells, counts, spans, pairs, places, heap, neighbours, touched, state)

    order, ends = np.empty(size, np.int32), np.zeros(ids + 1, np.int64)
    _lay_out(words.values.astype(np.int32, copy=False), words.offsets, weights, cells, order, ends)
    _index_all(order, ends, *arrays)
    del order

    hashes, powers = _polynomial_hashes(tokens, ids)
    known = np.array([id for id, token in tokens.items() if len(token) > 1], np.int64)
    known = known[np.argsort(hashes[known], kind="stable")]
    made = np.empty((most + len(known), 3), np.int64)
    steps = _merge_all(made, first_id, ids, known, hashes, powers, *arrays)
    return [(left, right, merged) for left, right, merged in made[:steps].tolist()]


def _as_table(counts: Array) -> tuple[Array, Array]:
    """`table[weights]` is `counts`. Most counts are small, and are their own index."""
    large = counts >= _SMALL
    weights = np.where(large, _SMALL - 1 + np.cumsum(large), counts).astype(np.int32)
    return weights, np.concatenate([np.arange(_SMALL), counts[large]]).astype(np.int64)


def _polynomial_hashes(tokens: dict[int, bytes], ids: int) -> tuple[Array, Array]:
    """A 64-bit hash of each token and the base to the power of its length, from which a merged token's follow."""
    hashes, powers = np.zeros(ids, np.uint64), np.ones(ids, np.uint64)
    for id, token in tokens.items():
        digest = 0
        for byte in token:
            digest = (digest * _BASE + byte + 1) % 2**64
        hashes[id], powers[id] = digest, pow(_BASE, len(token), 2**64)
    return hashes, powers


@kernel
def _lay_out(tokens: Array, offsets: Array, weights: Array, cells: Array, order: Array, starts: Array) -> int:
    """Fill the cells, and list them in `order` by token: those of token t end at `starts[t]`."""
    for token in tokens:
        starts[token + 1] += 1
    for token in range(len(starts) - 1):
        starts[token + 1] += starts[token]
    at = 0
    for word in range(len(offsets)):
        cells[at]["token"], cells[at]["pair"] = _NO_TOKEN, 0
        at += 1
        for token in tokens[offsets[word] : offsets[min(word + 1, len(offsets) - 1)]]:
            cell = cells[at]
            cell["token"], cell["before"], cell["pair"], cell["weight"] = token, at - 1, 0, weights[word]
            order[starts[token]] = at
            starts[token] += 1
            at += 1
    return 0


@kernel
def _index_all(
    order: Array, ends: Array,
    cells: Array, counts: Array, spans: Array, pairs: Array, places: Array, heap: Array,
    neighbours: Array, touched: Array, state: Array,
) -> int:  # fmt: skip
    start = 0
    for token in range(len(ends) - 1):
        found = order[start : ends[token]]
        _index(token, found, False, cells, counts, spans, pairs, places, heap, neighbours, touched, state)
        start = ends[token]
    return 0


@kernel
def _merge_all(
    made: Array, next_id: int, last_id: int, known: Array, hashes: Array, powers: Array,
    cells: Array, counts: Array, spans: Array, pairs: Array, places: Array, heap: Array,
    neighbours: Array, touched: Array, state: Array,
) -> int:  # fmt: skip
    steps = 0
    while next_id < last_id and steps < len(made) and state[_HEAP]:
        pair, tokens, count = heap[0]["pair"], heap[0]["tokens"], pairs[heap[0]["pair"]]["count"]
        if count != heap[0]["count"] and count >= state[_LEAST]:
            _sink(heap, state[_HEAP], count, tokens, pair)
            continue
        state[_HEAP] -= 1
        last = heap[state[_HEAP]]
        _sink(heap, state[_HEAP], last["count"], last["tokens"], last["pair"])
        if count < state[_LEAST]:
            continue

        left, right = tokens >> 32, tokens & 0xFFFFFFFF
        digest = hashes[left] * powers[right] + hashes[right]
        token = _known_id(digest, powers[left] * powers[right], known, hashes, powers)
        if token < 0:
            token, next_id = next_id, next_id + 1
        hashes[token], powers[token] = digest, powers[left] * powers[right]
        spans[token] = spans[left] + spans[right]
        made[steps, 0], made[steps, 1], made[steps, 2] = left, right, token
        steps += 1

        found = places[pairs[pair]["start"] : pairs[pair]["end"]]
        found = found[: _join(pair, token, spans[left], spans[token], found, cells, counts, pairs)]
        _index(token, found, True, cells, counts, spans, pairs, places, heap, neighbours, touched, state)
    return steps


def _known_id(digest: int, power: int, known: Array, hashes: Array, powers: Array) -> Any:
    low, high = 0, len(known)
    while low < high:
        middle = (low + high) >> 1
        if hashes[known[middle]] < digest:
            low = middle + 1
        else:
            high = middle
    return known[low] if low < len(known) and hashes[known[low]] == digest and powers[known[low]] == power else -1


def _join(
    pair: int, token: int, left_span: int, span: int, found: Array, cells: Array, counts: Array, pairs: Array
) -> int:
    """Merge from left to right, ending the pairs that overlap. Leaves the merged cells at the front of `found`."""
    merged = 0
    for place, at in enumerate(found):
        _fetch_ahead(cells, found, place)
        cell = cells[at]
        if cell["pair"] != pair:
            continue
        before, second = cells[cell["before"]], cells[at + left_span]
        pairs[before["pair"]]["count"] -= counts[cell["weight"]]
        pairs[second["pair"]]["count"] -= counts[cell["weight"]]
        before["pair"], cell["pair"], second["pair"] = 0, 0, 0
        cell["token"] = token
        cells[at + span]["before"] = at
        found[merged] = at
        merged += 1
    return merged


def _index(
    token: int, found: Array, both_sides: bool,
    cells: Array, counts: Array, spans: Array, pairs: Array, places: Array, heap: Array,
    neighbours: Array, touched: Array, state: Array,
) -> None:  # fmt: skip
    """Record the pairs that `token`, standing at the cells `found`, makes with its neighbours."""
    kinds = 0
    for place, at in enumerate(found):
        _fetch_ahead(cells, found, place)
        for side in range(0 if both_sides else 1, 2):
            key, _ = _neighbour(token, at, side, cells, spans)
            if key >= 0:
                if not neighbours[key]["cells"]:
                    touched[kinds] = key
                    kinds += 1
                neighbours[key]["cells"] += 1
                neighbours[key]["count"] += counts[cells[at]["weight"]]

    for key in touched[:kinds]:
        neighbour = neighbours[key]
        neighbour["pair"] = 0
        if neighbour["count"] >= state[_LEAST]:
            pair = pairs[state[_PAIRS]]
            pair["count"], pair["start"], pair["end"] = neighbour["count"], state[_PLACES], state[_PLACES]
            tokens = np.int64(token) << 32 | key >> 1 if key & 1 else (key >> 1) << 32 | np.int64(token)
            _rise(heap, state[_HEAP], neighbour["count"], tokens, state[_PAIRS])
            neighbour["pair"] = state[_PAIRS]
            state[_PAIRS] += 1
            state[_HEAP] += 1
            state[_PLACES] += neighbour["cells"]
        neighbour["cells"], neighbour["count"] = 0, 0

    for place, at in enumerate(found):
        _fetch_ahead(cells, found, place)
        for side in range(0 if both_sides else 1, 2):
            key, start = _neighbour(token, at, side, cells, spans)
            if key >= 0 and neighbours[key]["pair"]:
                cells[start]["pair"] = neighbours[key]["pair"]
                pair = pairs[neighbours[key]["pair"]]
                places[pair["end"]] = start
                pair["end"] += 1


def _fetch_ahead(cells: Array, found: Array, place: int) -> None:
    at = found[min(place + _AHEAD, len(found) - 1)]
    prefetch(cells, at - 2)
    prefetch(cells, at + 2)


def _neighbour(token: int, at: int, side: int, cells: Array, spans: Array) -> tuple[Any, Any]:
    """The key of the neighbour on the left (0) or right (1), negative for none, and where their pair starts."""
    if side:
        return 2 * np.int64(cells[at + spans[token]]["token"]) + 1, np.int64(at)
    before = cells[at]["before"]
    other = np.int64(cells[before]["token"])
    return -1 if other == token else 2 * other, np.int64(before)  # twins are counted from the left one


def _outranks(count: int, tokens: int, entry: Any) -> Any:
    return count > entry["count"] or (count == entry["count"] and tokens < entry["tokens"])


def _rise(heap: Array, at: int, count: int, tokens: int, pair: int) -> None:
    while at and _outranks(count, tokens, heap[(at - 1) >> 1]):
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at]["count"], heap[at]["tokens"], heap[at]["pair"] = count, tokens, pair


def _sink(heap: Array, size: int, count: int, tokens: int, pair: int) -> None:
    """Put this entry in the place of the top one."""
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
