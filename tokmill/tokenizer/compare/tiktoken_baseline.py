"""The encoder of comparisons. GPT-2 goes through tiktoken, so that the baseline is the figure that others quote."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.encode.ranks import Ranked
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text.byte_alphabet import token_bytes

# Of tokenizer.json at the pinned commit: this knows GPT-2 under any name, and in any folder.
_GPT2_SHA256 = "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6"


def counting_encoder(tokenizer: Tokenizer) -> Callable[[Texts], Ragged]:
    if tokenizer.fingerprint != _GPT2_SHA256:
        return tokenizer.encode
    return functools.partial(_through_tiktoken, _gpt2_encoding(tokenizer), tokenizer)


def _gpt2_encoding(gpt2: Tokenizer) -> Any:
    """What `tiktoken.get_encoding("gpt2")` gives, without its download."""
    from tiktoken_ext.openai_public import r50k_pat_str

    ranks = {token_bytes(token) or b"": id for token, id in gpt2.vocabulary.items() if id not in gpt2.added}
    return Ranked(ranks, r50k_pat_str, gpt2.special_tokens).encoding()


def _through_tiktoken(encoding: Any, tokenizer: Tokenizer, texts: Texts) -> Ragged:
    def encode(text: str) -> Array:
        try:
            ids: Array = encoding.encode_to_numpy(text, disallowed_special=())
        except ValueError:  # its regex gives up on a million spaces in a row
            return tokenizer.encode(Texts.of([text])).values
        return ids

    rows = [encode(text) for text in texts.tolist()]
    return Ragged(np.concatenate([np.zeros(0, np.uint32), *rows]), offsets_of(list(map(len, rows))))
