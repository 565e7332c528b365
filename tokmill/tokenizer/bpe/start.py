"""Where learning starts: from the bytes, or from an existing tokenizer whose every id and merge is kept."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
import tokenizers

from tokmill.core.base.errors import DataError
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.text.byte_alphabet import SYMBOLS, token_bytes
from tokmill.core.text.tokenizer_json import added_special, empty_byte_level_bpe, pre_tokenizer_steps
from tokmill.tokenizer.bpe.merges import Limits, learn_merges
from tokmill.tokenizer.bpe.pretokenizer import Splitter
from tokmill.tokenizer.bpe.replay import LONGEST, replayed
from tokmill.tokenizer.bpe.vocabulary import Pair, Vocabulary, byte_vocabulary, first_tokens, written
from tokmill.tokenizer.bpe.word_counts import WordCounts


@dataclass(frozen=True)
class Start:
    vocabulary: Vocabulary
    splitter: Splitter
    document: dict[str, Any]  # tokenizer.json, into which a grown vocabulary goes
    config: dict[str, Any] = field(default_factory=dict)  # what tokenizer_config.json inherits
    files: dict[str, bytes] = field(default_factory=dict)  # inherited as they are

    def learn(self, table: WordCounts, limits: Limits) -> list[Pair]:
        tokens = self.vocabulary.tokens
        if self.vocabulary.merges:
            return learn_merges(tokens, self.encoded(table.words), np.arange(len(tokens)), table.counts, limits)
        ids = {token: id for id, token in enumerate(tokens)}
        return learn_merges(tokens, table.words, np.array([ids[symbol] for symbol in SYMBOLS]), table.counts, limits)

    def encoded(self, words: Texts) -> Ragged:
        """The ids of each word. `tokenizers` gives those of the few that the kernel cannot."""
        ids, special_cases = replayed(self.vocabulary, words), words.lengths > LONGEST
        if self.document["model"].get("ignore_merges"):  # a word that is a token is not merged at all
            spelled = Texts.of_bytes([token_bytes(token) or b"" for token in self.vocabulary.tokens])
            special_cases |= np.isin(words.hashes(), spelled.hashes())
        if not special_cases.any():
            return ids
        model = tokenizers.Tokenizer.from_str(json.dumps({"model": self._model(self.vocabulary)}))
        theirs = [model.encode(word).ids for word in written(words.take(special_cases))]
        return ids.replace(np.flatnonzero(special_cases), Ragged.from_lists(theirs, np.int32))

    def tokenizer_json(self, vocabulary: Vocabulary) -> bytes:
        return msgspec.json.encode(self.document | {"model": self._model(vocabulary)})

    def _model(self, vocabulary: Vocabulary) -> dict[str, Any]:
        # Added tokens are in it too: `tokenizers` would renumber them to follow the last of its tokens.
        ids = {token: id for id, token in enumerate(vocabulary.tokens) if token}
        return dict(self.document["model"], vocab=ids, merges=vocabulary.merges)


def from_bytes(specials: Sequence[str], splitter: Splitter) -> Start:
    document = empty_byte_level_bpe(specials, splitter.normalizer, splitter.pre_tokenizer)
    return Start(byte_vocabulary(specials), splitter, document)


def from_tokenizer(base: Any, label: str, specials: Sequence[str], *, skip_special_text: bool) -> Start:
    """`base` is a `tokenizers.Tokenizer`. The `specials` and the bytes that it lacks take the first new ids."""
    document = json.loads(base.to_str())
    model, steps = document["model"], [step["type"] for step in pre_tokenizer_steps(document["pre_tokenizer"])]
    marks_pieces = model.get("continuing_subword_prefix") or model.get("end_of_word_suffix")
    if model["type"] != "BPE" or steps[-1:] != ["ByteLevel"] or marks_pieces:
        kind = "a BPE over other symbols than plain bytes" if model["type"] == "BPE" else f"a {model['type']} tokenizer"
        raise DataError(f"{label}: is {kind}; only a byte-level BPE, such as gpt2, can be extended")

    ids = base.get_vocab(with_added_tokens=True)
    tokens = [""] * (max(ids.values(), default=-1) + 1)
    for token, id in ids.items():
        if tokens[id]:
            raise DataError(f"{label}: gives id {id} to two tokens, so it cannot be extended; mend its vocabulary")
        tokens[id] = token
    tokens += [token for token in first_tokens(specials) if token not in ids]
    added = {token["content"]: token for token in document["added_tokens"]}
    added |= {token: added_special(token, tokens.index(token)) for token in specials if token not in added}

    breaks = tuple(text for text, token in added.items() if skip_special_text or not token["special"])
    vocabulary = Vocabulary(tokens, [(left, right) for left, right in model["merges"]], list(added))
    splitter = Splitter(document["normalizer"], document["pre_tokenizer"], breaks)
    return Start(vocabulary, splitter, document | {"added_tokens": sorted(added.values(), key=lambda t: t["id"])})
