"""One tokenizer's figures on one batch of texts."""

import functools
from collections.abc import Callable
from itertools import chain, pairwise
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.encode.ranks import Ranked
from tokmill.core.encode.spelling import bytes_of, spelling_of
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.tokenizer.compare.word_spans import continued_words, token_spans, word_spans

_TRACED_BYTES = 2**18  # with offsets, `tokenizers` holds some hundred times the text that it is given
_CONTEXT = 8  # tokens that are decoded before a piece of a text, as a decoder treats the first apart
_SPACES = np.array([byte in b" \t\n\r" for byte in range(256)])

# Of tokenizer.json at the pinned commit: this knows GPT-2 under any name, and in any folder.
_GPT2_SHA256 = "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6"

# What is counted of each text. Without detail, all but the first are 0.
COUNTS = ("tokens", "unknown tokens", "lost bytes", "continued words", "round trips")


class Meter:
    def __init__(self, tokenizer: Tokenizer, detailed: bool) -> None:
        self.tokenizer = tokenizer
        self.encode = _counting_encoder(tokenizer)
        self.spelling = spelling_of(tokenizer) if detailed else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.tokenizer, self.spelling is not None)

    def measure(self, texts: Texts, words: Ragged) -> tuple[Array, Array]:
        """Encode the texts, given their words' spans. Return a row of `COUNTS` for each, and each id's uses."""
        counts = np.zeros((len(texts), len(COUNTS)), np.int64)
        if self.spelling is None:
            ids = self.encode(texts)
        else:
            ids, counts[:, 2:] = self._spell(texts, words) if self.spelling.literal else self._trace(texts, words)
            if self.spelling.unknown_id is not None:
                counts[:, 1] = _count(ids.values == self.spelling.unknown_id, ids.offsets)
        counts[:, 0] = ids.lengths
        return counts, np.bincount(ids.values, minlength=self.tokenizer.highest_id + 1)

    def tokens(self, texts: Texts) -> list[list[bytes]]:
        spelled = bytes_of(self.tokenizer)
        return [list(map(spelled, row.tolist())) for row in self.encode(texts).rows()]

    def superwords(self, uses: Array) -> list[tuple[bytes, int]]:
        """Return the tokens in use that span several words, commonest first, each with its count."""
        spelled, found = bytes_of(self.tokenizer), []
        for id in np.argsort(-uses, kind="stable")[: np.count_nonzero(uses)].tolist():
            text = (token := spelled(id)).decode(errors="ignore")
            if len(text.split()) > 1 and any(map(str.isalpha, text)):
                found.append((token, int(uses[id])))
        return found

    def _spell(self, texts: Texts, words: Ragged) -> tuple[Ragged, Array]:
        """Return what `_trace` does, from the ids alone for the texts that are their tokens' bytes end to end."""
        assert self.spelling is not None
        ids = self.encode(texts)
        spans, exact = token_spans(texts, ids, self.spelling.tokens)
        continued = continued_words(words, spans, ids.values, self.spelling.blank)
        detail = np.column_stack([np.zeros_like(continued), continued, exact])
        if not exact.all():
            others = texts.take(~exact)
            detail[~exact] = self._trace(others, word_spans(others)[0])[1]
        return ids, detail

    def _trace(self, texts: Texts, words: Ragged) -> tuple[Ragged, Array]:
        """Return the ids and the last three `COUNTS`, from the offsets and decoder of `tokenizers`, piece by piece."""
        assert self.spelling is not None
        reference, (pieces, firsts) = self.tokenizer.reference(specials=False), self.tokenizer.cutter.cut(texts)
        parts, lost, spans, done = [Ragged.from_lists([])], [np.zeros(0, np.int64)], [np.zeros((0, 2), np.int64)], 0
        for part in pieces.pieces(_TRACED_BYTES):
            with self.tokenizer.naming_faults():
                encodings = reference.encode_batch(part.tolist(), add_special_tokens=False)
            parts.append(ids := Ragged.from_lists([encoding.ids for encoding in encodings]))
            offsets = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
            in_chars = np.fromiter(offsets, np.int64, 2 * len(ids.values)).reshape(-1, 2)
            char_starts = np.append(np.flatnonzero(part.values & 0xC0 != 0x80), len(part.values))
            before = np.repeat(np.searchsorted(char_starts, part.offsets[:-1]), ids.lengths)
            in_bytes = char_starts[in_chars + before[:, None]]
            lost.append(self._lost_bytes(part, ids.values, in_bytes))
            spans.append(in_bytes + done)
            done += len(part.values)
        ids = Ragged.stack(parts)
        continued = continued_words(words, np.concatenate(spans), ids.values, self.spelling.blank)
        round_trips = _count(~self._decoding_back(pieces, ids, firsts), firsts) == 0
        detail = np.column_stack([Ragged(np.concatenate(lost), firsts).sums(), continued, round_trips])
        return Ragged(ids.values, ids.offsets[firsts]), detail

    def _lost_bytes(self, texts: Texts, ids: Array, spans: Array) -> Array:
        """Count each text's bytes under the unknown token or, if there is none, under no token. Spaces are left out."""
        assert self.spelling is not None
        starts, ends = (spans if self.spelling.drops else spans[ids == self.spelling.unknown_id]).T
        size = len(texts.values) + 1
        covered = np.cumsum(np.bincount(starts, minlength=size) - np.bincount(ends, minlength=size))[:-1] > 0
        return _count((covered != self.spelling.drops) & ~_SPACES[texts.values], texts.offsets)

    def _decoding_back(self, pieces: Texts, ids: Ragged, firsts: Array) -> Array:
        """Return a mask of the pieces that their ids decode to. `firsts` has the piece at which each text starts."""
        decode = functools.partial(self.tokenizer.reference(specials=True).decode, skip_special_tokens=False)
        text_starts = np.repeat(ids.offsets[firsts[:-1]], np.diff(firsts))
        leads = np.maximum(ids.offsets[:-1] - _CONTEXT, text_starts).tolist()
        same = [
            decode(ids.values[lead:end].tolist()) == decode(ids.values[lead:start].tolist()) + str(text, "utf-8")
            for text, lead, (start, end) in zip(pieces.views(), leads, pairwise(ids.offsets.tolist()), strict=True)
        ]
        return np.array(same, bool)


def _count(flags: Array, offsets: Array) -> Array:
    """Return how many flags are true in each row."""
    return np.diff(np.searchsorted(np.flatnonzero(flags), offsets))


@functools.lru_cache(8)
def _unpickle(tokenizer: Tokenizer, detailed: bool) -> Meter:
    return Meter(tokenizer, detailed)


def _counting_encoder(tokenizer: Tokenizer) -> Callable[[Texts], Ragged]:
    """Return the tokenizer's `encode`. GPT-2 goes through tiktoken, so that the baseline is what others quote."""
    if tokenizer.fingerprint != _GPT2_SHA256:
        return tokenizer.encode
    from tiktoken_ext.openai_public import r50k_pat_str

    ranks = {token_bytes(token) or b"": id for token, id in tokenizer.vocabulary.items() if id not in tokenizer.added}
    encoding = Ranked(ranks, r50k_pat_str, tokenizer.special_tokens).encoding()  # tiktoken's own, with no download

    def ids_of(text: str) -> Any:
        try:
            return encoding.encode_to_numpy(text, disallowed_special=())
        except ValueError:  # its regex gives up on a million spaces in a row
            return tokenizer.encode(Texts.of([text])).values

    def encode(texts: Texts) -> Ragged:
        rows = list(map(ids_of, texts.tolist()))
        return Ragged(np.concatenate([np.zeros(0, np.uint32), *rows]), offsets_of(list(map(len, rows))))

    return encode
