"""The tokenizers on which gigatoken is known to give the ids of `tokenizers`, in the form to hand to it.

gigatoken loads more than it encodes rightly: of a `Split` it reads only the regular expression, and it passes over
most of a model's options. So this is a list of what is allowed, and all else is refused with a reason.
"""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from tokmill.core.encode.phrases import Junctions
from tokmill.core.text.byte_alphabet import SYMBOLS
from tokmill.core.text.patterns import MOST_DIGITS, PATTERNS, before_superwords, name_and_digits
from tokmill.core.text.pretokenize_gpt2 import NUMBER, classes
from tokmill.core.text.tokenizer_json import DIGITS, regexes_of, steps_of

_MOST_IDS = 2**21
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_CL100K, _O200K = PATTERNS["cl100k"], PATTERNS["o200k"]
_QWEN2 = _CL100K.replace(r"\p{N}{1,3}", r"\p{N}")
_QWEN35 = _QWEN2.replace(r"?\p{L}+", r"?[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")
_TEKKEN = _O200K.replace(r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "").replace(r"\p{N}{1,3}", r"\p{N}")
_GPT2 = PATTERNS["gpt2"].replace("'s|'t|'re|'ve|'m|'ll|'d", "'(?:[sdmt]|ll|ve|re)")
_DEEPSEEK = (
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|"""
    + rf"[^\r\n\p{{L}}\p{{P}}\p{{S}}]?[\p{{L}}\p{{M}}]+| ?[\p{{P}}\p{{S}}]+[\r\n]*|{_SPACES}".replace(r"\r\n", "\r\n"),
)

# The regular expressions of a pre-tokenizer's `Split` steps, and gigatoken's spelling of the same split. It also takes
# tiktoken's spelling of cl100k, but `tokenizers` reads `{1,3}+` and `$` otherwise than both.
SPLITS: dict[tuple[str, ...], tuple[str, ...]] = {
    **{(regex,): (regex,) for regex in (_GPT2, _CL100K, _QWEN2, _QWEN35, _O200K, _TEKKEN)},
    (PATTERNS["gpt2"],): (_GPT2,),
    (_CL100K.replace(r"\s*[\r\n]+", r"\s*[\r\n]"),): (_CL100K,),
    _DEEPSEEK: _DEEPSEEK,
}
# The name under which llama.cpp's src/llama-vocab.cpp has each of those splits.
_NAMES = {_GPT2: "gpt-2", _CL100K: "dbrx", _QWEN2: "qwen2", _QWEN35: "qwen35", _O200K: "gpt-4o", _TEKKEN: "tekken"}
NAMED_SPLITS: dict[tuple[str, ...], str] = {_DEEPSEEK: "deepseek-v3", **{(key,): name for key, name in _NAMES.items()}}

_MARK = "▁"
_PREPEND = {"type": "Prepend", "prepend": _MARK}
_REPLACE = {"type": "Replace", "pattern": {"String": " "}, "content": _MARK}
_IDLE_SPLIT = {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
_BYTE_TOKENS = [f"<0x{byte:02X}>" for byte in range(256)]
_LIKE_BYTE_TOKEN = re.compile("<0x[0-9a-fA-F+]{2}>")
_FOREIGN = re.compile(f"[^{re.escape(SYMBOLS)}]")


class NotKnownToAgree(Exception):
    """Keeps a tokenizer off the fast path. Its text says why, as in "its normaliser is NFKC"."""


@dataclass(frozen=True)
class Agreed:
    document: dict[str, Any]  # a tokenizer.json, less its added tokens
    byte_level: bool  # or else SentencePiece's kind of BPE, with byte fallback
    composes: bool  # under NFC
    cuts_digits: bool
    suspect_ids: list[int]  # a text for which gigatoken gives one of these goes through `tokenizers`
    free_id: int
    most_digits: int = 0  # where the pattern is a named one but for this limit, which we apply by cutting the text
    sets_numbers_apart: bool = False  # as the named pattern would cut them shorter
    junctions: Junctions | None = None  # with superwords, whose pattern we apply by cutting the text


class _Model(msgspec.Struct):
    vocab: msgspec.Raw
    merges: msgspec.Raw


class _File(msgspec.Struct):
    model: _Model


def agreed(
    reference: Any, text: str, vocabulary: dict[str, int], added: dict[int, Any], junctions: Junctions | None
) -> Agreed:
    """Return the form to hand to gigatoken, or raise `NotKnownToAgree`. `reference` is `text`, loaded."""
    model = reference.model
    _require(type(model).__name__ == "BPE", f"it is a {type(model).__name__} model")
    _require(not model.continuing_subword_prefix and not model.end_of_word_suffix, "it marks the parts of a word")
    ids = set(vocabulary.values())
    _require(len(ids) == len(vocabulary), "two of its tokens have one id")
    _require(len(ids) > 0 and max(ids) < _MOST_IDS, "its ids are out of range")
    stored = msgspec.json.decode(text, type=_File).model
    merges, results = _merges(stored.merges)
    fields = {"vocab": stored.vocab, "merges": merges, "byte_fallback": model.byte_fallback}
    normalizers, steps = loaded_steps(reference.normalizer), loaded_steps(reference.pre_tokenizer)
    document: dict[str, Any] = {"model": {"type": "BPE", "ignore_merges": model.ignore_merges, **fields}}
    suspect, free_id = _suspect_tokens(added, reference.normalizer), max(ids) + 1

    if model.byte_fallback:
        _check_byte_fallback(model, vocabulary, normalizers, steps, stored.merges, results)
        document["normalizer"] = {"type": "Sequence", "normalizers": normalizers}
        document["pre_tokenizer"] = steps[0] if steps else None
        return Agreed(document, False, False, False, suspect, free_id)

    kinds = [step["type"] for step in normalizers]
    _require(set(kinds) <= {"NFC"}, f"its normaliser is {' and '.join(kinds)}")
    if junctions:
        # As SentencePiece's kind of BPE, gigatoken takes any characters, and cuts only at a mark that we put in.
        _require(not any(map(_LIKE_BYTE_TOKEN.fullmatch, vocabulary)), "it has superwords and byte tokens")
        own = {token: id for token, id in msgspec.json.decode(stored.vocab).items() if not _FOREIGN.search(token)}
        document["model"] |= {"byte_fallback": True, "vocab": own | {_MARK: free_id, _BYTE_TOKENS[0]: free_id + 1}}
        document["pre_tokenizer"] = {"type": "Metaspace", "prepend_scheme": "never", "split": True}
        return Agreed(document, True, bool(kinds), False, suspect, free_id, junctions=junctions)
    contents = [token.content for token in added.values()]
    cuts_digits = _isolates_digits(steps, contents)
    steps, digits, apart = _with_own_digits(steps)
    document["pre_tokenizer"] = _byte_level_split(steps[1:] if cuts_digits else steps, contents)

    # gigatoken needs all 256 bytes: those that the vocabulary lacks get ids that are suspect. And it would take a token
    # that is not written in the byte alphabet, which no text reaches, for its UTF-8.
    missing = [symbol for symbol in SYMBOLS if model.token_to_id(symbol) is None]
    lacking = {symbol: id for id, symbol in enumerate(missing, free_id)}
    if lacking or _FOREIGN.search("".join(vocabulary)):
        own = msgspec.json.decode(stored.vocab)
        document["model"]["vocab"] = {token: id for token, id in own.items() if not _FOREIGN.search(token)} | lacking
    suspect += lacking.values()
    return Agreed(document, True, bool(kinds), cuts_digits, suspect, free_id + len(lacking), digits, apart)


def junctions_of(reference: Any) -> Junctions | None:
    """Return the junctions of a tokenizer with superwords as tokmill trains it, or None for any other."""
    model, regexes = reference.model, regexes_of(loaded_steps(reference.pre_tokenizer))
    if len(regexes) != 1 or not (pattern := before_superwords(regexes[0])) or type(model).__name__ != "BPE":
        return None
    has_options = model.ignore_merges or model.continuing_subword_prefix or model.end_of_word_suffix
    if has_options or None in map(model.token_to_id, SYMBOLS):
        return None
    return Junctions(pattern, _pairs(msgspec.json.decode(model.__getstate__(), type=_Model).merges))


def loaded_steps(part: Any) -> list[dict[str, Any]]:
    """Return the steps of a loaded normaliser or pre-tokenizer, as tokenizer.json has them."""
    return [] if part is None else steps_of(json.loads(part.__getstate__()))


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise NotKnownToAgree(reason)


def _pairs(stored: msgspec.Raw) -> list[tuple[str, str]]:
    listed: list[Any] = msgspec.json.decode(stored, type=list[tuple[str, str] | str])
    if listed and isinstance(listed[0], str):  # as older files have them
        return [line.partition(" ")[::2] for line in listed if not line.startswith("#version")]
    return listed


def _merges(stored: msgspec.Raw) -> tuple[Any, set[str]]:
    """Return the merges for gigatoken, and the tokens that they make."""
    pairs = _pairs(stored)
    results = set(map("".join, pairs))
    if len(results) == len(pairs):
        return stored, results
    # Of a merge that is listed twice, `tokenizers` takes the last place and gigatoken the first. And while the merges'
    # ids never fall, gigatoken ranks by id, so that two ways to one token tie. The first merge again makes them fall.
    distinct = list(dict.fromkeys(reversed(pairs)))[::-1]
    _require(len(results) > 1 or len(distinct) == 1, "all its merges make one token")
    return [*distinct, distinct[0]], results


def _isolates_digits(steps: list[dict[str, Any]], added: Iterable[str]) -> bool:
    """Tell whether the first step is a `Digits` that we can apply ourselves, without cutting an added token."""
    if len(steps) != 2 or steps[0] != DIGITS or steps[1].get("add_prefix_space", True):
        return False
    return not any(classes()[ord(character)] == NUMBER for token in added for character in token)


def _with_own_digits(steps: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], int, bool]:
    """Undo `--digits`: return the named pattern's steps, the limit or else 0, and whether that is above its own."""
    regex = steps[0].get("pattern", {}).get("Regex", "") if len(steps) == 2 else ""
    if (regex,) in SPLITS or regex in PATTERNS or not (named := name_and_digits(regex)):
        return steps, 0, False
    name, digits = named
    return [steps[0] | {"pattern": {"Regex": PATTERNS[name]}}, steps[1]], digits, digits > MOST_DIGITS[name]


def _byte_level_split(steps: list[dict[str, Any]], added: list[str]) -> dict[str, Any]:
    _require(steps and steps[-1]["type"] == "ByteLevel", "it is a BPE with neither a byte alphabet nor byte fallback")
    *splits, last = steps
    if last["add_prefix_space"]:
        _require(not splits, "it puts a space before every word")
        _require(not any(token.startswith(" ") for token in added), "it adds a space that may make an added token")
    if not splits and last["use_regex"]:
        return last
    # Each of the single patterns matches all of any text, so keeping the matches is the same as isolating them.
    keeping = [("Isolated", False), *([("Removed", True)] if len(splits) == 1 else [])]
    regexes = tuple(
        step["pattern"].get("Regex", "")
        if step["type"] == "Split" and (step["behavior"], step["invert"]) in keeping
        else ""
        for step in splits
    )
    _require(regexes in SPLITS and not last["use_regex"], "it splits words by a pattern that gigatoken lacks")
    known = [{"type": "Split", "pattern": {"Regex": regex}} for regex in SPLITS[regexes]]
    return {"type": "Sequence", "pretokenizers": [*known, last]}


def _check_byte_fallback(
    model: Any,
    vocabulary: dict[str, int],
    normalizers: list[dict[str, Any]],
    steps: list[dict[str, Any]],
    merges: msgspec.Raw,
    results: set[str],
) -> None:
    match normalizers, steps:
        case [], [{"type": "Metaspace", "replacement": "▁"}]:  # Mistral
            pass
        case _:
            known = [([_PREPEND, _REPLACE], []), ([_REPLACE], []), ([_REPLACE], [_IDLE_SPLIT])]  # Llama 2, Gemma
            _require((normalizers, steps) in known, "it does more to a text than mark its spaces")
    _require(not model.ignore_merges, "it has byte fallback and ignore_merges")
    spellings = [[name, chr(byte)] if byte < 128 else [name] for byte, name in enumerate(_BYTE_TOKENS)]
    complete = all(any(model.token_to_id(token) is not None for token in either) for either in [*spellings, [_MARK]])
    _require(complete, "its vocabulary lacks a byte, or the mark of a space")
    # gigatoken takes `<0x41>` and `A` for one token.
    alike = {token for token in vocabulary if token.startswith("<0x") and _LIKE_BYTE_TOKEN.fullmatch(token)}
    merged = b"<0x" in bytes(merges) and any(part in alike for pair in _pairs(merges) for part in pair)
    _require(alike <= set(_BYTE_TOKENS) and alike.isdisjoint(results) and not merged, "it merges its byte tokens")


def _suspect_tokens(added: dict[int, Any], normalizer: Any) -> list[int]:
    """Return the added tokens that `tokenizers` may match otherwise than by the leftmost and longest text.

    It looks for those marked `normalized` last, between the others, and in the normalised text.
    """
    first = [token.content for token in added.values() if not token.normalized]
    beginnings = {token[:end] for token in first for end in range(1, len(token))}
    suspect = []
    for id, token in added.items():
        text, doubtful = token.content, token.lstrip or token.rstrip or token.single_word
        if token.normalized:
            changed = text if normalizer is None else normalizer.normalize_str(text)
            marks = normalizer is not None and _MARK in normalizer.normalize_str(" ")
            found_as_it_is = changed.removeprefix(_MARK) == text and _MARK not in text if marks else changed == text
            _require(found_as_it_is, f"its normaliser bears on its added token {text!r}")
            overlaps = any(text[at:] in beginnings for at in range(1, len(text))) or any(map(text.__contains__, first))
            doubtful = doubtful or marks or overlaps
        if doubtful:
            suspect.append(id)
    return suspect
