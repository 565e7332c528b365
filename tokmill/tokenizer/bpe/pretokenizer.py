"""How a tokenizer turns text into words: the tokens that it cuts out, its normaliser and its pre-tokenizer."""

import functools
import json
import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, excerpt, first_line, suggest
from tokmill.core.base.ragged import Texts
from tokmill.core.text import tokenizers_api as tokenizers
from tokmill.core.text.byte_alphabet import SYMBOLS
from tokmill.core.text.normalize import FORMS, normalized
from tokmill.core.text.patterns import PATTERNS, name_and_digits
from tokmill.core.text.pretokenize_gpt2 import cut_at_digits
from tokmill.core.text.pretokenize_tiktoken import split_named
from tokmill.core.text.special_tokens import cut_out
from tokmill.core.text.tokenizer_json import DIGITS, pre_tokenizer_for, regexes_of, steps_of
from tokmill.tokenizer.bpe.byte_fallback import cut_at_spaces
from tokmill.tokenizer.bpe.word_counts import WordCounts, count_words

_TO_LATIN1 = {ord(symbol): byte for byte, symbol in enumerate(SYMBOLS)}


@dataclass(frozen=True)
class Splitter:
    normalizer: dict[str, Any] | None  # these two as tokenizer.json has them
    pre_tokenizer: dict[str, Any] | None  # None for byte fallback, whose words start at spaces
    breaks: tuple[str, ...] = ()  # tokens whose text is no word, and parts the words round it
    prepends_space: bool = False  # under byte fallback

    def count(self, texts: Texts) -> WordCounts:
        texts, steps = self.prepared(texts), steps_of(self.pre_tokenizer)
        if not steps:
            return count_words([cut_at_spaces(texts, prepend=self.prepends_space)], len(texts.values))
        cuts_digits = steps[0] == DIGITS
        pattern, *others = regexes_of(steps[cuts_digits:]) or [""]
        if others or pattern in PATTERNS or not name_and_digits(pattern):  # no kernel has it; `gpt2` would be a word
            return self._count_slowly(texts)
        texts = cut_at_digits(texts)[0] if cuts_digits else texts
        return count_words(split_named(texts, pattern), len(texts.values))

    def prepared(self, texts: Texts) -> Texts:
        """Return the text as the pre-tokenizer gets it: cut at the breaks, and normalised."""
        texts = cut_out(texts, self.breaks)
        if self.normalizer is None or self.normalizer.get("normalizers") == []:
            return texts
        if self.normalizer["type"] in FORMS:
            return normalized(texts, self.normalizer["type"])
        return Texts.of(map(self._library.normalizer.normalize_str, texts.tolist()))

    def _count_slowly(self, texts: Texts) -> WordCounts:
        split = self._library.pre_tokenizer.pre_tokenize_str
        try:
            counted = Counter(word for text in texts.tolist() if text for word, _ in split(text) if word)
        except BaseException as error:  # the library panics, which is no Exception, where a pattern backtracks too far
            if type(error).__name__ != "PanicException":
                raise
            raise DataError(f"the split pattern gave up on a document ({first_line(error)}); simplify it") from None
        words = Texts.of_bytes([word.translate(_TO_LATIN1).encode("latin-1") for word in counted])
        return WordCounts(words, np.fromiter(counted.values(), np.int64, len(counted)))

    @property
    def _library(self) -> Any:
        parts = {"normalizer": self.normalizer, "pre_tokenizer": self.pre_tokenizer}
        return _loaded(json.dumps(parts | {"model": {"type": "BPE", "vocab": {}, "merges": []}}))


def splitter_for(pattern: str, normalize: str, breaks: tuple[str, ...] = ()) -> Splitter:
    normalizer = None if normalize == "none" else {"type": normalize.upper()}
    return Splitter(normalizer, pre_tokenizer_for(pattern), breaks)


def check_pattern(pattern: str) -> None:
    if pattern in PATTERNS:
        return
    # As a regular expression, a mistyped name would match nothing and leave each document one word.
    if not pattern or pattern.replace("_", "").replace("-", "").isalnum():
        raise SettingsError(f"pattern {pattern!r} is no known name or regular expression; {suggest(pattern, PATTERNS)}")
    try:
        tokenizers.Regex(pattern)
    except Exception as error:  # it raises no finer kind
        raise SettingsError(f"pattern {excerpt(pattern)} is no regular expression: {first_line(error)}") from None


def is_cut_at_marks(table: WordCounts) -> bool:
    """Tell whether a tenth of the words start with a combining mark, going by the first ones met."""
    first = min(1000, len(table.counts))
    starts = (str(view[:4], "utf-8", "ignore")[:1] or " " for view in table.words.between(0, first).views())
    is_mark = np.array([unicodedata.category(start)[0] == "M" for start in starts], bool)
    return bool(10 * table.counts[:first][is_mark].sum() > table.counts[:first].sum())


@functools.lru_cache(4)
def _loaded(document: str) -> Any:
    return tokenizers.Tokenizer.from_str(document)
