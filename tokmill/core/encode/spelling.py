"""What each id of a tokenizer stands for."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text import tokenizers_api as tokenizers
from tokmill.core.text.byte_alphabet import SYMBOLS, token_bytes

_FALLBACK_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


@dataclass(frozen=True)
class Spelling:
    tokens: Texts  # each id's raw bytes
    blank: Array  # by id: whitespace alone
    partial: Array  # by id: not UTF-8 on its own
    unknown_id: int | None
    drops: bool  # it has no token for some characters, not even an unknown one
    literal: bool  # decoding joins the tokens' bytes, and does nothing else


def bytes_of(tokenizer: Tokenizer) -> Callable[[int], bytes]:
    """Return a function from an id to the raw bytes of the text that it stands for."""
    reference = tokenizer.reference(specials=True)
    steps = f"{reference.normalizer} {reference.pre_tokenizer} {reference.decoder}"
    byte_level, marks_spaces = "ByteLevel" in steps, "▁" in steps
    byte_fallback = "ByteFallback" in steps or getattr(reference.model, "byte_fallback", False)

    def spelled(id: int) -> bytes:
        token: str | None = reference.id_to_token(id)
        if token is None:
            raise DataError(f"{tokenizer.label}: has no id {id}, so the folder is damaged; run `tokmill verify` on it")
        if id in tokenizer.added:
            return str(tokenizer.added[id].content).encode()
        if byte_fallback and _FALLBACK_BYTE.fullmatch(token):
            return bytes.fromhex(token[3:5])
        if byte_level:
            return token_bytes(token) or token.encode()
        return (token.replace("▁", " ") if marks_spaces else token).encode()

    return spelled


def token_table(tokenizer: Tokenizer) -> list[bytes]:
    """Return the raw bytes of each id, which are empty for an id that no token has."""
    spelled, ids = bytes_of(tokenizer), set(tokenizer.vocabulary.values())
    return [spelled(id) if id in ids else b"" for id in range(tokenizer.highest_id + 1)]


def byte_counts(tokenizer: Tokenizer) -> Array:
    """Return how many bytes of text each id stands for. A special token has 0, as has an id that no token has."""
    known, counts = tokenizer.vocabulary, np.zeros(tokenizer.highest_id + 1, "<i4")
    counts[list(known.values())] = list(map(len, known))  # most have a character for each byte, and spelling is slow
    plain = re.escape(SYMBOLS) if "ByteLevel" in str(tokenizer.reference(specials=True).pre_tokenizer) else " -~"
    others = [*tokenizer.added, *map(known.__getitem__, filter(re.compile(f"[^{plain}]|<0x").search, known))]
    counts[others] = list(map(len, map(bytes_of(tokenizer), others)))
    counts[[known[token] for token in known.keys() & {*tokenizer.special_tokens, *tokenizer.named_tokens.values()}]] = 0
    return counts


def decode(tokenizer: Tokenizer, ids: Sequence[int]) -> str:
    """Return the text of `ids`, special tokens too. The byte-level decoder of `tokenizers` garbles an added `góra`."""
    reference = tokenizer.reference(specials=True)
    if isinstance(reference.decoder, tokenizers.decoders.ByteLevel):
        return b"".join(map(functools.cache(bytes_of(tokenizer)), ids)).decode(errors="replace")
    return str(reference.decode(ids, skip_special_tokens=False))


def spelling_of(tokenizer: Tokenizer) -> Spelling:
    reference, raw = tokenizer.reference(specials=True), token_table(tokenizer)
    whole = [token.decode(errors="ignore") for token in raw]
    partial = np.array([len(text.encode()) < len(token) for text, token in zip(whole, raw, strict=True)])
    # The byte-level decoder takes an added `é` for the one byte that this letter stands for.
    intact = all(token_bytes(token.content) in (None, raw[id]) for id, token in tokenizer.added.items())
    model = msgspec.json.decode(reference.model.__getstate__(), type=_Model)
    unknown_id = model.unk_id if model.unk_token is None else tokenizer.vocabulary.get(model.unk_token)
    has_all_bytes = "ByteLevel" in str(reference.pre_tokenizer) and tokenizer.vocabulary.keys() >= set(SYMBOLS)
    return Spelling(
        Texts.of_bytes(raw),
        np.array([text.isspace() for text in whole]) & ~partial,
        partial,
        unknown_id,
        drops=unknown_id is None and not has_all_bytes,
        literal=intact and isinstance(reference.decoder, tokenizers.decoders.ByteLevel),
    )


class _Model(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None
