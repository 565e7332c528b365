"""A search of finished folds for leaks. It imports nothing from tokmill, and reads only the files."""

import functools
import itertools
import json
import re
import unicodedata

import numpy as np
import zstandard

PARTS = ("train", "val", "test")


def lines_of(folder, fold, part):
    with zstandard.ZstdDecompressor().stream_reader((folder / f"fold_{fold}/{part}.jsonl.zst").read_bytes()) as reader:
        return reader.readall().split(b"\n")[:-1]


class _Letters(dict):
    """For `str.translate`: letters stay, marks go, and all else becomes a space."""

    def __missing__(self, point):
        self[point] = {"L": point, "M": None}.get(unicodedata.category(chr(point))[0], " ")
        return self[point]


_LETTERS = _Letters()


def words_of(text):
    return unicodedata.normalize("NFD", text).translate(_LETTERS).lower().replace("ς", "σ").split()


def tokens_of(text):
    """Its words, and its numbers where fewer than half of the letters before them are Greek."""
    tokens, greek_lead = [], 0
    for piece in re.split(r"(\d+)", text):
        tokens += [piece] * (greek_lead < 0) if piece.isdecimal() else words_of(piece)
        greek_lead += greek_lead_of(piece)
    return tokens


def greek_lead_of(text):
    return sum(1 if "GREEK" in unicodedata.name(c) else -1 for c in text if c.isalpha())


def find_leaks(folder, folds, ngram=8):
    """Each (fold, part, part, "group" or "run") that shares one, and each fold's records by part."""
    numbers = {}  # most lines are in every fold, and are parsed once
    members = [
        {part: [numbers.setdefault(line, len(numbers)) for line in lines_of(folder, fold, part)] for part in PARTS}
        for fold in range(folds)
    ]
    records = [json.loads(line) for line in numbers]
    texts = [record["text"] for record in records]
    mended = {
        at: whole
        for at, text in enumerate(texts)
        if (whole := re.sub(r"[][()<>\xad]", "", text).replace("-\n", "")) != text
    }
    runs, owners = _repeated_runs([*texts, *mended.values()], [*range(len(texts)), *mended], ngram)
    leaks = []
    for fold, parts in enumerate(members):
        held = {
            part: {"group": {records[at]["work"] for at in some}, "run": set(runs[np.isin(owners, some)].tolist())}
            for part, some in parts.items()
        }
        for (one, other), kind in itertools.product(itertools.combinations(PARTS, 2), ("group", "run")):
            if held[one][kind] & held[other][kind]:
                leaks.append((fold, one, other, kind))
    return leaks, [{part: [records[at] for at in some] for part, some in parts.items()} for parts in members]


def _repeated_runs(texts, records, ngram):
    """A number for each run that occurs in two records or more, and each such record.

    Equal runs always get equal numbers, so a collision could raise a false alarm but never hide a leak.
    """
    vocabulary = {}

    @functools.cache
    def spelt(token):
        return np.array([vocabulary.setdefault(word, len(vocabulary)) for word in words_of(token)], np.int32).tobytes()

    rows = [b"".join(map(spelt, text.split())) for text in texts]
    owners = np.repeat(np.array(records, np.int32), [len(row) // 4 for row in rows])
    words, runs = np.frombuffer(b"".join(rows), np.int32), np.zeros(len(owners) - ngram + 1, np.int64)
    for place, weight in enumerate(np.random.default_rng(0).integers(2**63, size=ngram)):
        runs += words[place : place + len(runs)] * weight
    whole = owners[: len(runs)] == owners[ngram - 1 :]
    runs, owners = runs[whole], owners[: len(runs)][whole]
    order = np.argsort(runs)
    alike = np.flatnonzero((np.diff(runs[order]) == 0) & (np.diff(owners[order]) != 0))
    repeated = np.append(order[alike], order[alike + 1])
    return runs[repeated], owners[repeated]
