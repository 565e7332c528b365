"""Special tokens: which play a role when none is named, and their text in a corpus."""

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.text.byte_alphabet import SYMBOLS, token_bytes


def default_eos(tokens: Container[str]) -> str | None:
    return next((token for token in ("<|end|>", "<|endoftext|>") if token in tokens), None)


def default_pad(tokens: Container[str]) -> str | None:
    return "<|pad|>" if "<|pad|>" in tokens else None


def check_specials(specials: Iterable[str], merges: Iterable[tuple[str, str]] = ()) -> None:
    """Refuse a special token of a byte-level BPE whose id ordinary text would get, or that decodes as other text."""
    ordinary = {*SYMBOLS, *(left + right for left, right in merges)}
    for token in specials:
        if token in ordinary:
            problem = f"spells a {'byte' if len(token) == 1 else 'merge'}, so ordinary text would get its id"
        elif (spelled := token_bytes(token)) not in (None, token.encode()):
            problem = f"would decode as the bytes {spelled!r}, since its letters stand for bytes in the vocabulary"
        else:
            continue
        raise SettingsError(f"special token {token!r} {problem}; choose another, in ASCII and brackets, as in <|name|>")


def stopping_at(token: str, roles: Mapping[str, Any]) -> dict[str, str]:
    """Return the keys of a tokenizer's config that make `token` its EOS, while documents end as they do in `roles`."""
    ends_documents = roles.get("eod_token") or roles.get("eos_token") or token
    return {"eos_token": token} | ({} if ends_documents == token else {"eod_token": ends_documents})


def cut_out(texts: Texts, specials: Sequence[str]) -> Texts:
    """Return the text between special tokens: ['a<s>b'] -> ['a', 'b']. The leftmost and longest token wins."""
    if not holding(texts, specials).any():
        return texts
    tokens = sorted((token.encode() for token in specials), key=len, reverse=True)
    data = texts.values.tobytes()
    pattern = re.compile(b"|".join(map(re.escape, tokens)))
    bounds: list[int] = []
    for start, end in zip(texts.offsets[:-1].tolist(), texts.offsets[1:].tolist(), strict=True):
        bounds += (start, *(at for found in pattern.finditer(data, start, end) for at in found.span()), end)
    spans: Array = np.array(bounds, np.int64).reshape(-1, 2)
    return Texts.from_runs(texts.values, spans[:, 0], spans[:, 1] - spans[:, 0])


def holding(texts: Texts, tokens: Collection[str]) -> Array:
    """Return a mask of the texts that have one of `tokens` in them."""
    spelled = [token.encode() for token in tokens if token]
    found = np.zeros(len(texts), bool)
    # A pattern holds the GIL, so it sees only the texts that have a token's first two bytes.
    suspects: set[int] = set()
    for lead in {token[0] for token in spelled}:
        places = np.flatnonzero(texts.values == lead)
        follows = np.zeros(256, bool)
        for token in spelled:
            if token[0] == lead:
                follows[token[1] if len(token) > 1 else slice(None)] = True
        places = places[follows[texts.values.take(places + 1, mode="clip")]]
        suspects.update((np.searchsorted(texts.offsets, places, "right") - 1).tolist())
    if suspects:
        pattern = re.compile(b"|".join(map(re.escape, spelled)))
        for row in suspects:
            found[row] = pattern.search(texts.row(row).data) is not None
    return found
