"""What `tokenizers` needs before it encodes: long texts in pieces, and special tokens out of its model's reach.

It holds over a hundred times the text that it is given. And though it can be told not to match special tokens, a model
that has one in its own vocabulary, as a Unigram model has `</s>`, still finds that token by itself.
"""

import json
import re
from collections.abc import Collection, Iterable
from itertools import chain, islice
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.agreement import SPLITS, loaded_steps
from tokmill.core.encode.phrases import Junctions, within_limit
from tokmill.core.text import tokenizers_api as tokenizers
from tokmill.core.text.patterns import PATTERNS, SUPERWORD_PATTERNS, with_digits

PIECE_BYTES = 2**16
_SEARCHED_BYTES = 2**13
_MARGIN = 256  # characters on each side of a cut that are looked at
_TRIES = 4

# After a letter, before a space or a mark; failing that, between two ideographs.
_PLACES = [re.compile(place) for place in (r"(?<=[^\W\d_])(?= )", r"(?<=\S)(?=\s)|(?<=\n)(?=\S)", r"(?<=\w)(?=\W)")]
_PLACES.append(re.compile("(?<=[\u4e00-\u9fff])(?=[\u4e00-\u9fff])"))
_ANY_PLACE = re.compile("")  # for superwords, whose split looks at one character on each side, but in a number
# The regular expressions that are known to look no further than the words next to a place, with any digits.
_LOCAL = {
    with_digits(regex, 1) for regex in (" {2,}", *PATTERNS.values(), *SUPERWORD_PATTERNS.values(), *chain(*SPLITS))
}

# Two noncharacters between spaces: no word of a text ends so.
_OUT_OF_REACH = " \U0010ffff \U0010fffe"


class Cutter:
    """Cuts a text where the two sides give the words that they give together, as a model encodes each word alone."""

    def __init__(self, reference: Any, added: Iterable[str], junctions: Junctions | None) -> None:
        self._normalizer, self._splitter = reference.normalizer, reference.pre_tokenizer
        self._added, self._junctions = list(added), junctions
        steps = [*loaded_steps(self._normalizer), *loaded_steps(self._splitter)]
        self._is_local = self._splitter is not None and all(
            step["type"] != "FixedLength" and with_digits(step.get("pattern", {}).get("Regex", " {2,}"), 1) in _LOCAL
            for step in steps
        )

    def cut(self, texts: Texts) -> tuple[Texts, Array]:
        """Return the pieces, and the index of the piece at which each text starts."""
        cuts: list[int] = []
        for row in np.flatnonzero(texts.lengths > 2 * PIECE_BYTES).tolist() if self._is_local else ():
            starts = range(texts.offsets[row] + PIECE_BYTES, texts.offsets[row + 1] - PIECE_BYTES, PIECE_BYTES)
            cuts += filter(None, (self._place(texts.values, start) for start in starts))
        pieces = Texts(texts.values, np.sort(np.concatenate([texts.offsets, cuts]))) if cuts else texts
        firsts = np.arange(len(texts) + 1) + np.searchsorted(cuts, texts.offsets)
        return within_limit(pieces) if self._junctions else pieces, firsts

    def _place(self, data: Array, start: int) -> int | None:
        """Return a safe cut soon after byte `start`, or None."""
        while data[start] & 0xC0 == 0x80:
            start += 1
        text = data[start : start + _SEARCHED_BYTES].tobytes().decode(errors="ignore")
        for pattern in (*_PLACES, _ANY_PLACE) if self._junctions else _PLACES:
            for found in islice(pattern.finditer(text, _MARGIN, len(text) - _MARGIN), _TRIES):
                at = found.start()
                if self._is_safe(text[at - _MARGIN : at], text[at : at + _MARGIN]):
                    return start + len(text[:at].encode())
        return None

    def _is_safe(self, left: str, right: str) -> bool:
        reach = max(map(len, self._added), default=0) + 8
        near = left[-reach:] + right[:reach]
        normalized = self._normalized(near)
        if any(token in near or self._normalized(token) in normalized for token in self._added):
            return False
        before, after, whole = self._words(left), self._words(right), self._words(left + right)
        if self._junctions and self._normalized(right[0])[:1].isnumeric():  # where a number is cut depends on its start
            return False
        if self._junctions and before and after and not self._junctions.joins(before[-1], after[0]):
            return whole in (before + after, [*before[:-1], before[-1] + after[0], *after[1:]])
        return before + after == whole

    def _normalized(self, text: str) -> str:
        return text if self._normalizer is None else str(self._normalizer.normalize_str(text))

    def _words(self, text: str) -> list[str]:
        return [word for word, _ in self._splitter.pre_tokenize_str(self._normalized(text))]


def within_reach(reference: Any, specials: Collection[str]) -> set[str]:
    """Return the special tokens that the model could give for plain text, but for those of a single character."""
    model, splitter = reference.model, reference.pre_tokenizer
    found = {
        token
        for token in specials
        if len(token) > 1
        and model.token_to_id(token) is not None
        and (splitter is None or any(token in word for word, _ in splitter.pre_tokenize_str(token)))
    }
    if isinstance(model, tokenizers.models.BPE):
        return {token for token in found if [piece.value for piece in model.tokenize(token)] == [token]}
    return found


def out_of_reach(reference: Any, tokens: Collection[str]) -> str:
    """Return the tokenizer.json in which `tokens` keep their ids under other names."""

    def renamed(token: str) -> str:
        return token + _OUT_OF_REACH if token in tokens else token

    document = json.loads(reference.to_str())
    model = document["model"]
    if isinstance(model["vocab"], dict):
        model["vocab"] = {renamed(token): id for token, id in model["vocab"].items()}
    else:
        model["vocab"] = [(renamed(token), score) for token, score in model["vocab"]]
    if model.get("unk_token"):
        model["unk_token"] = renamed(model["unk_token"])
    if "merges" in model:
        start = len(model["continuing_subword_prefix"] or "")
        model["merges"] = [(a, b) for a, b in model["merges"] if not any(t in tokens for t in (a, b, a + b[start:]))]
    document["added_tokens"] = [token | {"content": renamed(token["content"])} for token in document["added_tokens"]]
    return json.dumps(document)
