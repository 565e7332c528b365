"""Keeps a model from spelling a special token out of plain text.

`tokenizers` can be told not to match special tokens. But where one is also in the model's own vocabulary, as `</s>` is
in a Unigram model's, the model then finds it by itself.
"""

import json
from collections.abc import Collection
from typing import Any

import tokenizers

# Two noncharacters between spaces: no word of a text ends so.
_OUT_OF_REACH = " \U0010ffff \U0010fffe"


def within_reach(reference: Any, specials: Collection[str]) -> set[str]:
    """The special tokens that the model could give for plain text. One of a single character is that character."""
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
    """The tokenizer.json in which `tokens` keep their ids under other names."""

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
