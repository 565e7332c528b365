"""The parts of a `tokenizer.json` that tokmill writes and reads."""

import json
from collections.abc import Sequence
from typing import Any

from tokmill.core.text import tokenizers_api as tokenizers
from tokmill.core.text.patterns import PATTERNS

DIGITS = {"type": "Digits", "individual_digits": True}  # SmolLM's first step


def empty_byte_level_bpe(
    specials: Sequence[str], normalizer: dict[str, Any] | None, pre_tokenizer: dict[str, Any] | None
) -> dict[str, Any]:
    """Return a whole tokenizer.json but for its vocabulary and merges. The special tokens take the first ids."""
    empty = tokenizers.Tokenizer(tokenizers.models.BPE())
    empty.decoder = tokenizers.decoders.ByteLevel()
    added = [added_special(token, id) for id, token in enumerate(specials)]
    return dict(json.loads(empty.to_str()), normalizer=normalizer, pre_tokenizer=pre_tokenizer, added_tokens=added)


def added_special(token: str, id: int) -> dict[str, Any]:
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": id, "content": token, **flags, "special": True}


def adding_first(token: str, id: int) -> dict[str, Any]:
    """Return the post-processor that puts a special token before each text, as Llama 3's does."""
    first, second = (
        [{"SpecialToken": {"id": token, "type_id": type_id}}, {"Sequence": {"id": text, "type_id": type_id}}]
        for type_id, text in enumerate("AB")
    )
    described = {token: {"id": token, "ids": [id], "tokens": [token]}}
    return {"type": "TemplateProcessing", "single": first, "pair": first + second, "special_tokens": described}


def pre_tokenizer_for(pattern: str) -> dict[str, Any]:
    """Return the byte-level pre-tokenizer that splits by a named pattern or a regular expression."""
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": pattern == "gpt2"}
    if pattern == "gpt2":
        return byte_level
    regex = PATTERNS.get(pattern, pattern)
    split = {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, byte_level]}


def regexes_of(steps: list[dict[str, Any]]) -> tuple[str, ...]:
    """Return the regular expressions by which a byte-level pre-tokenizer splits text, or () if it does anything else.

    Every known pattern matches every character, so keeping only the matches is the same as isolating them.
    """
    keeping = (("Isolated", False), ("Removed", True))
    match steps:
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return (PATTERNS["gpt2"],)
        case [*splits, {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False}]:
            if all((step.get("behavior"), step.get("invert")) in keeping for step in splits):
                return tuple(step["pattern"].get("Regex", "") for step in splits)
    return ()


def steps_of(part: dict[str, Any] | None) -> list[dict[str, Any]]:
    """Return the steps of a normaliser or a pre-tokenizer, with each `Sequence` flattened."""
    if part and part["type"] == "Sequence":
        return [step for inner in part.get("pretokenizers", part.get("normalizers", ())) for step in steps_of(inner)]
    return [part] if part else []
