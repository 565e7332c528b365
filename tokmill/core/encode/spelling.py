"""What each id of a tokenizer stands for."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.tokenizer import MODEL, Tokenizer
from tokmill.core.text.byte_alphabet import token_bytes

_FALLBACK_BYTE = re.compile(r"<0x[0-9A-F]{2}>")


@dataclass(frozen=True)
class Spelling:
    tokens: Texts  # each id's raw bytes
    blank: Array  # by id: whitespace alone
    partial: Array  # by id: not UTF-8 on its own
    unknown_id: int | None
    literal: bool  # decoding joins the tokens' bytes, and does nothing else


class _Model(msgspec.Struct):
    unk_token: str | None = None
    unk_id: int | None = None
    byte_fallback: bool | None = None


class _Outline(msgspec.Struct):
    model: _Model
    pre_tokenizer: Any = None
    decoder: dict[str, Any] | None = None


def spelling_of(tokenizer: Tokenizer) -> Spelling:
    outline = msgspec.json.decode(tokenizer.files[MODEL].decode("utf-8-sig"), type=_Outline)
    model, steps = outline.model, msgspec.json.encode([outline.pre_tokenizer, outline.decoder])
    byte_level, marks_spaces = b'"ByteLevel"' in steps, "▁".encode() in steps
    raw = [b""] * (tokenizer.highest_id + 1)
    for token, id in tokenizer.vocabulary.items():
        if id in tokenizer.added:
            raw[id] = token.encode()
        elif model.byte_fallback and _FALLBACK_BYTE.fullmatch(token):
            raw[id] = bytes.fromhex(token[3:5])
        elif byte_level:
            raw[id] = token_bytes(token) or token.encode()
        else:
            raw[id] = (token.replace("▁", " ") if marks_spaces else token).encode()
    whole = [spelled.decode(errors="ignore") for spelled in raw]
    partial = np.array([len(text.encode()) < len(spelled) for text, spelled in zip(whole, raw, strict=True)])
    # The byte-level decoder takes an added `é` for the one byte that this letter stands for.
    intact = all(token_bytes(token.content) in (None, raw[id]) for id, token in tokenizer.added.items())
    return Spelling(
        Texts.of_bytes(raw),
        np.array([text.isspace() for text in whole]) & ~partial,
        partial,
        model.unk_id if model.unk_token is None else tokenizer.vocabulary.get(model.unk_token),
        literal=intact and (outline.decoder or {}).get("type") == "ByteLevel",
    )
