"""Two texts as one sequence, cut and marked as `tokenizers` does it, and padded as `transformers` does."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text import tokenizers_api as tokenizers

_MARKERS = {"first": 2**32 - 2, "second": 2**32 - 1}  # ids that no vocabulary has
_REMEMBERED_TEXTS = 2**15
_REMEMBERED_IDS = 2**23


@dataclass(frozen=True)
class Pairs:
    ids: Ragged
    types: Ragged
    first_cut: Array  # a mask
    second_cut: Array


class PairEncoder:
    """Encodes pairs, and remembers up to a bound the texts that it has met. Safe to share between threads."""

    def __init__(self, tokenizer: Tokenizer, max_length: int, truncation: str) -> None:
        self._tokenizer, self._max_length, self._truncation = tokenizer, max_length, truncation
        self._template = _template(tokenizer)
        added = sum(id not in _MARKERS.values() for id, _ in self._template)
        self._room = max_length - added
        if self._room < 2:
            raise SettingsError(
                f"max_length must be at least {added + 2}, not {max_length}: {tokenizer.label} adds {added} tokens"
            )
        self._cuts_left = tokenizer.config.get("truncation_side") == "left"
        self._known: dict[int, tuple[int, Array]] = {}  # by a text's hash: its length, and the ids that could be kept
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self._tokenizer, self._max_length, self._truncation)

    @property
    def has_types(self) -> bool:
        """Tell whether the model takes `token_type_ids`: as its config says, or else if its template is BERT's."""
        if isinstance(names := self._tokenizer.config.get("model_input_names"), list):
            return "token_type_ids" in names
        last_id, last_type = self._template[-1]
        return last_type != 0 and last_id not in _MARKERS.values()

    def encode(self, firsts: Sequence[str], seconds: Sequence[str]) -> Pairs:
        (first, first_lengths), (second, second_lengths) = self._encoded(firsts), self._encoded(seconds)
        first_kept, second_kept = _kept_lengths(first_lengths, second_lengths, self._room, self._truncation)
        texts = {_MARKERS["first"]: self._cut(first, first_kept), _MARKERS["second"]: self._cut(second, second_kept)}
        ids: list[Ragged | Array] = []
        types: list[Ragged | Array] = []
        for id, type in self._template:
            text = texts.get(id)
            ids.append(np.array([id], np.uint32) if text is None else text)
            marks = np.full(1 if text is None else len(text.values), type, np.uint8)
            types.append(marks if text is None else Ragged(marks, text.offsets))
        return Pairs(Ragged.join(ids), Ragged.join(types), first_kept < first_lengths, second_kept < second_lengths)

    def _encoded(self, texts: Sequence[str]) -> tuple[Ragged, Array]:
        hashes = {text: xxhash.xxh3_128_intdigest(text.encode()) for text in dict.fromkeys(texts)}
        with self._lock:  # the encoders have threads of their own
            if len(self._known) > min(_REMEMBERED_TEXTS, _REMEMBERED_IDS // self._room):
                self._known.clear()
            new = [text for text, key in hashes.items() if key not in self._known]
            for text, ids in zip(new, self._tokenizer.encode(Texts.of(new), specials=True).rows(), strict=True):
                kept = ids[-self._room :] if self._cuts_left else ids[: self._room]
                self._known[hashes[text]] = len(ids), kept.copy()
            found = [self._known[hashes[text]] for text in texts]
        lengths = np.array([length for length, _ in found], np.int64)
        values = np.concatenate([np.zeros(0, np.uint32), *(ids for _, ids in found)])
        return Ragged(values, offsets_of(np.minimum(lengths, self._room))), lengths

    def _cut(self, texts: Ragged, kept: Array) -> Ragged:
        return Ragged.from_runs(texts.values, texts.offsets[1:] - kept if self._cuts_left else texts.offsets[:-1], kept)


def padding_id(tokenizer: Tokenizer) -> int | None:
    """Return the id of the pad token, or else the EOS. A lone tokenizer.json names neither, so usual names count."""
    usual = [token for token in ("[PAD]", "<pad>") if token in tokenizer.special_tokens]
    for token in (tokenizer.named_token("pad"), *usual, tokenizer.named_token("eos"), "</s>"):
        if token in tokenizer.vocabulary:
            return tokenizer.vocabulary[token]
    return None


def _template(tokenizer: Tokenizer) -> list[tuple[int, int]]:
    """Return the id and type of each part of a pair, as the tokenizer's own post-processor lays out two markers."""
    probe = tokenizers.Tokenizer(tokenizers.models.WordLevel(_MARKERS, "first"))
    if (processor := tokenizer.reference(specials=True).post_processor) is not None:
        probe.post_processor = processor
    pair = probe.encode("first", "second")
    return list(zip(pair.ids, pair.type_ids, strict=True))


def _kept_lengths(first: Array, second: Array, room: int, truncation: str) -> tuple[Array, Array]:
    """Return the tokens kept of each text: the shorter gets up to half the room. Of equals, the first is shorter."""
    shorter = np.minimum(np.minimum(first, second), room // 2)
    longer = np.minimum(np.maximum(first, second), room - shorter)
    first_kept, second_kept = np.where(first > second, longer, shorter), np.where(first > second, shorter, longer)
    if truncation == "longest_first":
        return first_kept, second_kept
    fits = second < room  # `tokenizers` will not cut the first text to nothing
    return np.where(fits, np.minimum(first, room - second), first_kept), np.where(fits, second, second_kept)


@functools.lru_cache(2)
def _unpickle(tokenizer: Tokenizer, max_length: int, truncation: str) -> PairEncoder:
    return PairEncoder(tokenizer, max_length, truncation)
