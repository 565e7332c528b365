"""One tokenizer's figures on one batch of texts."""

import functools
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.encode.spelling import spelling_of
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.tokenizer.compare.tiktoken_baseline import counting_encoder
from tokmill.tokenizer.compare.word_spans import Spans, continued_words, token_spans, word_spans, words_and_chars

_TRACED_BYTES = 2**18  # with offsets, `tokenizers` holds some hundred times the text that it is given


@dataclass(frozen=True)
class Detail:
    """What takes more than counting tokens. It adds up over batches."""

    uses: Array  # of each id
    continued_words: int
    round_trips: int

    def __add__(self, other: "Detail") -> "Detail":
        continued = self.continued_words + other.continued_words
        return Detail(self.uses + other.uses, continued, self.round_trips + other.round_trips)


@dataclass(frozen=True)
class Measured:
    tokens: Array  # of each text
    unknown: Array
    detail: Detail | None


class Meter:
    def __init__(self, tokenizer: Tokenizer, detailed: bool) -> None:
        self.tokenizer = tokenizer
        self.encode = counting_encoder(tokenizer)
        self.spelling = spelling_of(tokenizer) if detailed else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.tokenizer, self.spelling is not None)

    def measure(self, texts: Texts, words: Spans | None) -> Measured:
        """`words` are those of `texts`, and needed for detail."""
        if self.spelling is None or words is None:
            return Measured(self.encode(texts).lengths, np.zeros(len(texts), np.int64), None)
        ids, continued, round_trips = self._spell(texts, words) if self.spelling.literal else self._trace(texts)
        unknown = np.zeros(len(texts), np.int64)
        if self.spelling.unknown_id is not None:
            unknown = np.diff(np.searchsorted(np.flatnonzero(ids.values == self.spelling.unknown_id), ids.offsets))
        uses = np.bincount(ids.values, minlength=self.tokenizer.highest_id + 1)
        return Measured(ids.lengths, unknown, Detail(uses, continued, round_trips))

    def tokens(self, texts: Texts) -> list[list[bytes]]:
        spelled = (self.spelling or spelling_of(self.tokenizer)).tokens
        return [[spelled.row(id).tobytes() for id in row.tolist()] for row in self.encode(texts).rows()]

    def _spell(self, texts: Texts, words: Spans) -> tuple[Ragged, int, int]:
        """Where a text is its tokens' bytes end to end, their spans follow from the ids, and it decodes to itself."""
        assert self.spelling is not None
        ids = self.encode(texts)
        spans, exact = token_spans(texts, ids, self.spelling.tokens)
        continued = round_trips = 0
        if not exact.all():
            spans.ends[np.repeat(~exact, ids.lengths)] = 0
            _, continued, round_trips = self._trace(texts.take(~exact))
        continued += continued_words(words, spans, ids.values, self.spelling.blank)
        return ids, continued, round_trips + int(exact.sum())

    def _trace(self, texts: Texts) -> tuple[Ragged, int, int]:
        """The same for any tokenizer, from the offsets and the decoder of `tokenizers`."""
        assert self.spelling is not None
        reference = self.tokenizer.reference(specials=False)
        parts, continued, round_trips = [Ragged.from_lists([])], 0, 0
        for part in texts.pieces(_TRACED_BYTES):
            strings = part.tolist()
            with self.tokenizer.naming_faults():
                encodings = reference.encode_batch(strings, add_special_tokens=False)
            rows = [encoding.ids for encoding in encodings]
            ids, (words, chars) = Ragged.from_lists(rows), words_and_chars(part)
            bounds = chain.from_iterable(chain.from_iterable(encoding.offsets for encoding in encodings))
            in_chars = np.fromiter(bounds, np.int64, 2 * len(ids.values)).reshape(-1, 2).T
            char_starts = np.append(np.flatnonzero(part.values & 0xC0 != 0x80), len(part.values))
            starts, ends = np.ascontiguousarray(char_starts[in_chars + np.repeat(chars.cumsum() - chars, ids.lengths)])
            spans = word_spans(part, int(words.sum()))
            continued += continued_words(spans, Spans(starts, ends), ids.values, self.spelling.blank)
            round_trips += sum(map(str.__eq__, strings, reference.decode_batch(rows, skip_special_tokens=False)))
            parts.append(ids)
        return Ragged.stack(parts), continued, round_trips


@functools.lru_cache(8)
def _unpickle(tokenizer: Tokenizer, detailed: bool) -> Meter:
    return Meter(tokenizer, detailed)
