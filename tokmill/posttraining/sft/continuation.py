"""Encodes a text that goes on from another, without the space that some tokenizers put before a text."""

import functools
from collections import Counter

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.tokenizer import Tokenizer

_PRIVATE = "\U000f0000"


def encode_after(tokenizer: Tokenizer, before: Texts, texts: Texts, *, specials: bool) -> Ragged:
    """The ids of each text where it follows its row of `before`: `blue` after `Colour:` is not `▁blue`.

    A character that merges with nothing takes the space, and is dropped with it.
    """
    lead = _lead(tokenizer)
    if lead is None:
        return tokenizer.encode(texts, specials=specials)
    lead_ids = tokenizer.encode(Texts.of([lead])).values
    led = tokenizer.encode(Texts.join([np.frombuffer(lead.encode(), np.uint8), texts]), specials=specials)
    intact = np.array([np.array_equal(row[: len(lead_ids)], lead_ids) for row in led.rows()], bool)
    dropped = np.where(intact, len(lead_ids), 0)
    ids = Ragged.from_runs(led.values, led.offsets[:-1] + dropped, led.lengths - dropped)
    anew = np.flatnonzero(~intact | _starts_a_word(tokenizer, before))
    return ids.replace(anew, tokenizer.encode(texts.take(anew), specials=specials))


def _starts_a_word(tokenizer: Tokenizer, before: Texts) -> Array:
    """True where nothing comes before, or a space that the tokenizer gives only as part of the next word."""
    lasts = [row[-4:].tobytes().decode(errors="ignore")[-1:] for row in before.rows()]

    def ids(text: str) -> list[int]:
        return list(tokenizer.reference(specials=True).encode(text, add_special_tokens=False).ids)

    waiting = {last for last in set(lasts) if ids(f"a{last}") == ids("a") and ids(f"a{last}a") != ids("aa")}
    return np.array([not last or last in waiting for last in lasts], bool)


@functools.lru_cache(4)
def _lead(tokenizer: Tokenizer) -> str | None:
    """A character that is in no longer token, or None for a tokenizer that puts nothing before a text."""
    reference = tokenizer.reference(specials=True)

    def prepared(text: str) -> str:
        text = text if reference.normalizer is None else reference.normalizer.normalize_str(text)
        words = [(text, None)] if reference.pre_tokenizer is None else reference.pre_tokenizer.pre_tokenize_str(text)
        return "".join(word for word, _ in words)

    prefix = prepared("1").removesuffix("1")
    if not prefix or not prepared("1").endswith("1"):
        return None
    uses = Counter("".join(tokenizer.vocabulary))
    # In a byte-level vocabulary, only the control characters stand a chance.
    for character in (*map(chr, range(1, 9)), *sorted(c for c, count in uses.items() if count == 1 and c.isalpha())):
        symbol = prepared(character).removeprefix(prefix)
        if uses[symbol] == 1 and tokenizer.vocabulary.get(symbol) not in (None, *tokenizer.added):
            return character
    return _PRIVATE
