"""Where learning starts: from the bytes, or from an existing tokenizer whose ids and merges are kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.text import tokenizers_api as tokenizers
from tokmill.core.text.byte_alphabet import SYMBOLS, token_bytes, token_text
from tokmill.core.text.tokenizer_json import added_special, empty_byte_level_bpe, steps_of
from tokmill.tokenizer.bpe import byte_fallback
from tokmill.tokenizer.bpe.merges import Limits, Merges, Vocabulary, learn_merges
from tokmill.tokenizer.bpe.pretokenizer import Splitter
from tokmill.tokenizer.bpe.word_counts import WordCounts

_LONGEST = 128  # symbols of a word that the kernel merges, as its time grows with their square
_NO_RANK = 2**31 - 1
_GEMMA_SPLIT = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}


@dataclass(frozen=True)
class Start:
    vocabulary: Vocabulary
    splitter: Splitter
    document: dict[str, Any]  # tokenizer.json, into which a grown vocabulary goes
    new_specials: Sequence[str]  # those that the settings add
    config: dict[str, Any] = field(default_factory=dict)  # what tokenizer_config.json inherits
    files: dict[str, bytes] = field(default_factory=dict)  # inherited as they are
    bos: str | None = None  # what its post-processor puts before a text
    inherited: int = 0  # the number of ids that an extended tokenizer had

    @property
    def falls_back(self) -> bool:
        """Tell whether it is a BPE over characters with byte fallback, and not one over bytes."""
        return self.splitter.pre_tokenizer is None

    def spelled(self, token: str) -> bytes:
        return byte_fallback.token_bytes(token) if self.falls_back else token_bytes(token) or b""

    def learn(self, table: WordCounts, limits: Limits, plain: Array) -> Merges:
        """Learn merges from counted words. `plain` has their counts without weights."""
        tokens = self.vocabulary.tokens
        if self.inherited:
            words, symbols = self.encoded(table.words), np.arange(len(tokens))
        else:
            words, symbols = table.words, byte_ids(self.vocabulary.ids())
        return learn_merges(tokens, words, symbols, table.counts, plain, limits, self.spelled)

    def encoded(self, words: Texts) -> Ragged:
        """Return the ids of each word. `tokenizers` encodes the few words that the kernel cannot."""
        known = self.vocabulary.ids()
        if self.falls_back:
            symbols, written = byte_fallback.character_ids(words, known), byte_fallback.token_text
        else:
            symbols, written = Ragged(byte_ids(known)[words.values], words.offsets), token_text
        ids, special_cases = _replayed(self.vocabulary, known, symbols), symbols.lengths > _LONGEST
        if self.document["model"].get("ignore_merges"):  # a word that is a token is not merged at all
            spelled = Texts.of_bytes(list(map(self.spelled, self.vocabulary.tokens)))
            special_cases |= np.isin(words.hashes(), spelled.hashes())
        if not special_cases.any():
            return ids
        model = tokenizers.Tokenizer.from_str(json.dumps({"model": self._model(known)}))
        theirs = [model.encode(written(word)).ids for word in words.take(special_cases).views()]
        return ids.replace(np.flatnonzero(special_cases), Ragged.from_lists(theirs, np.int32))

    def uses(self, table: WordCounts) -> Array:
        """Return how often each id occurs when the counted words are encoded."""
        ids = self.encoded(table.words)
        uses = np.zeros(len(self.vocabulary.tokens), np.int64)
        np.add.at(uses, ids.values, np.repeat(table.counts, ids.lengths))
        return uses

    def tokenizer_json(self) -> bytes:
        ids = self.vocabulary.ids()
        added = [token | {"id": ids[token["content"]]} for token in self.document["added_tokens"]]
        processor = _renumbered(self.document["post_processor"], ids)
        parts = {"added_tokens": added, "post_processor": processor, "model": self._model(ids)}
        return msgspec.json.encode(self.document | parts)

    def _model(self, ids: dict[str, int]) -> dict[str, Any]:
        # Added tokens are in it too: `tokenizers` would renumber them to follow the last of its tokens.
        return dict(self.document["model"], vocab=ids, merges=self.vocabulary.merges)


def from_bytes(specials: Sequence[str], splitter: Splitter) -> Start:
    document = empty_byte_level_bpe(specials, splitter.normalizer, splitter.pre_tokenizer)
    return Start(Vocabulary(_first_tokens(specials), [], specials), splitter, document, specials)


def from_tokenizer(base: Any, label: str, specials: Sequence[str], *, skip_special_text: bool) -> Start:
    """Start from `base`, a `tokenizers.Tokenizer`. The `specials` and bytes that it lacks take the first new ids."""
    document = json.loads(base.to_str())
    model, steps = document["model"], steps_of(document["pre_tokenizer"])
    marks_pieces = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    byte_level = [step["type"] for step in steps[-1:]] == ["ByteLevel"]
    if model["type"] != "BPE" or not (byte_level or model["byte_fallback"]) or marks_pieces:
        kind = "a BPE over other symbols than plain bytes" if model["type"] == "BPE" else f"a {model['type']} tokenizer"
        raise DataError(f"{label}: is {kind}; only a BPE over bytes, or with byte fallback, can be extended")

    ids = base.get_vocab(with_added_tokens=True)
    tokens = [""] * (max(ids.values(), default=-1) + 1)
    for token, id in ids.items():
        if tokens[id]:
            raise DataError(f"{label}: gives id {id} to two tokens, so it cannot be extended; mend its vocabulary")
        tokens[id] = token
    inherited = len(tokens)
    # Gemma has a token for the tab, and so none for its byte.
    fallback = [token for byte, token in enumerate(byte_fallback.BYTE_TOKENS) if byte > 127 or chr(byte) not in ids]
    first = _first_tokens(specials) if byte_level else dict.fromkeys([*specials, *fallback])
    tokens += [token for token in first if token not in ids]
    added = {token["content"]: token for token in document["added_tokens"]}
    new = [token for token in specials if not added.get(token, {}).get("special")]
    added |= {token: added_special(token, tokens.index(token)) for token in new}

    breaks = tuple(text for text, token in added.items() if skip_special_text or not token["special"])
    vocabulary = Vocabulary(tokens, [(left, right) for left, right in model["merges"]], list(added))
    if byte_level:
        splitter = Splitter(document["normalizer"], document["pre_tokenizer"], breaks)
    else:
        splitter = _at_spaces(steps_of(document["normalizer"]), steps, breaks, label)
    document["added_tokens"] = sorted(added.values(), key=lambda token: token["id"])
    return Start(vocabulary, splitter, document, new, inherited=inherited)


def _at_spaces(normalizers: list[Any], splits: list[Any], breaks: tuple[str, ...], label: str) -> Splitter:
    """Return the splitter for a BPE with byte fallback, given the steps of its normaliser and its pre-tokenizer."""
    marking = list(filter(byte_fallback.marks_spaces, normalizers + splits))
    if not marking or any(step not in (*marking, _GEMMA_SPLIT) and step["type"] != "Digits" for step in splits):
        raise DataError(f"{label}: has byte fallback, but splits text unlike SentencePiece, so it cannot be extended")
    normalizer = {"type": "Sequence", "normalizers": [step for step in normalizers if step not in marking]}
    return Splitter(normalizer, None, breaks, any(map(byte_fallback.prepends_space, marking)))


def _renumbered(processor: Any, ids: dict[str, int]) -> Any:
    """Return a post-processor whose tokens have the ids that `ids` gives them."""
    match processor:
        case {"processors": inner}:
            return processor | {"processors": [_renumbered(each, ids) for each in inner]}
        case {"sep": [sep, _], "cls": [cls, _]}:
            return processor | {"sep": [sep, ids[sep]], "cls": [cls, ids[cls]]}
        case {"special_tokens": named}:
            named = {name: each | {"ids": [ids[token] for token in each["tokens"]]} for name, each in named.items()}
            return processor | {"special_tokens": named}
    return processor


def byte_ids(ids: dict[str, int]) -> Array:
    return np.array([ids[symbol] for symbol in SYMBOLS], np.int32)


def _first_tokens(specials: Sequence[str]) -> list[str]:
    """Return the special tokens, then the bytes in the order of their symbols."""
    return list(dict.fromkeys([*specials, *sorted(SYMBOLS)]))


def _replayed(vocabulary: Vocabulary, ids: dict[str, int], words: Ragged) -> Ragged:
    """Return each word's ids after the merges, lowest rank and leftmost first. A long word stays as it is."""
    merges = np.array([(ids[a], ids[b], ids[a + b]) for a, b in vocabulary.merges], np.int32).reshape(-1, 3)
    ranks = np.lexsort((merges[:, 1], merges[:, 0]))
    firsts = np.searchsorted(merges[ranks, 0], np.arange(len(vocabulary.tokens) + 1))
    tokens, lengths = words.values.copy(), words.lengths.copy()
    pending = np.empty(_LONGEST, np.int64)
    _replay(tokens, words.offsets, lengths, firsts, merges[ranks, 1], ranks, merges[:, 2].copy(), pending)
    return Ragged.from_runs(tokens, words.offsets[:-1], lengths)


@kernel
def _replay(
    tokens: Array, offsets: Array, lengths: Array, firsts: Array, rights: Array, ranks: Array, merged: Array,
    pending: Array
) -> int:  # fmt: skip
    """Merge each word in place. `pending[at]` is the rank of the word's pair that starts at `at`."""
    for word in range(len(lengths)):
        start, pairs = offsets[word], lengths[word] - 1
        if pairs >= _LONGEST:
            continue
        for at in range(pairs):
            pending[at] = _rank(tokens[start + at], tokens[start + at + 1], firsts, rights, ranks)
        while pairs > 0:
            best = 0
            for at in range(1, pairs):
                best = at if pending[at] < pending[best] else best
            if pending[best] == _NO_RANK:
                break
            tokens[start + best] = merged[pending[best]]
            for at in range(best + 1, pairs):
                tokens[start + at], pending[at] = tokens[start + at + 1], pending[at + 1]
            pairs -= 1
            for at in range(max(best - 1, 0), min(best + 1, pairs)):
                pending[at] = _rank(tokens[start + at], tokens[start + at + 1], firsts, rights, ranks)
        lengths[word] = pairs + 1
    return 0


def _rank(left: int, right: int, firsts: Array, rights: Array, ranks: Array) -> Any:
    low, high = firsts[left], firsts[left + 1]
    at = low + np.searchsorted(rights[low:high], right)
    return ranks[at] if at < high and rights[at] == right else _NO_RANK
