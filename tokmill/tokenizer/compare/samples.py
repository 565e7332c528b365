"""The sentences that a report shows token by token: those of lowest hash, so that no unit's bounds show."""

import re
from itertools import chain, zip_longest

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts

Candidate = tuple[bool, int, str]  # too short, the document's hash, its opening

_SHOWN = 6
_LEAST_BYTES, _MOST_CHARS = 40, 150
_SENTENCE = re.compile(r".{50,}?(?:[.!?؟।](?=\s)|。)|.{50,}(?=\s)", re.DOTALL)


def candidates(texts: Texts, hashes: Array, rows: Array) -> list[Candidate]:
    """The best among the texts at the indexes `rows`."""
    rows = rows[np.unique(hashes[rows], return_index=True)[1]]
    short = texts.offsets[rows + 1] - texts.offsets[rows] < _LEAST_BYTES
    best = np.argsort(short, kind="stable")[:_SHOWN]
    return [(bool(short[at]), int(hashes[rows[at]]), _opening(texts.row(rows[at]))) for at in best]


def best_of(earlier: list[Candidate], later: list[Candidate]) -> list[Candidate]:
    return sorted({*earlier, *later})[:_SHOWN]


def in_turn(sources: dict[str, list[Candidate]]) -> list[tuple[str, str]]:
    """A sentence from each source in turn, with the source's name."""
    rounds = zip_longest(*([(name, text) for _, _, text in found] for name, found in sources.items()))
    return list(filter(None, chain.from_iterable(rounds)))[:_SHOWN]


def _opening(document: Array) -> str:
    text = document[: 4 * _MOST_CHARS + 4].tobytes().decode(errors="ignore")
    if len(text) <= _MOST_CHARS:
        return text
    sentence = _SENTENCE.match(text[:_MOST_CHARS])
    return sentence[0] if sentence else text[:_MOST_CHARS]
