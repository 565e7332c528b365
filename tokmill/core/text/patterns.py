"""The named split patterns, written so that `tokenizers` and tiktoken read them alike.

tiktoken's own spellings use `{1,3}+` and `$`, which mean something else to the engine within `tokenizers`.
"""

import re

_CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
_PREFIX = r"[^\r\n\p{L}\p{N}]?"
_UPPER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]"
_LOWER = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
_CL100K = "|".join([_CONTRACTION, _PREFIX + r"\p{L}+", r"\p{N}{1,3}", r" ?[^\s\p{L}\p{N}]+[\r\n]*", _SPACES])

PATTERNS = {
    "gpt2": r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
    "cl100k": _CL100K,
    "o200k": "|".join(
        [
            f"{_PREFIX}{_UPPER}*{_LOWER}+{_CONTRACTION}?",
            f"{_PREFIX}{_UPPER}+{_LOWER}*{_CONTRACTION}?",
            r"\p{N}{1,3}",
            r" ?[^\s\p{L}\p{N}]+[\r\n/]*",
            _SPACES,
        ]
    ),
    "llama3": _CL100K,
    "qwen2": _CL100K.replace("{1,3}", ""),
}

MOST_DIGITS = {"gpt2": 2**62, "cl100k": 3, "o200k": 3, "llama3": 3, "qwen2": 1}
"""In one word."""

_PHRASE = r"[^\r\n\p{N}]+[\r\n]*|[\r\n]+"

SUPERWORD_PATTERNS = dict.fromkeys(PATTERNS, r"\p{N}{1,3}|" + _PHRASE) | {
    "gpt2": r" ?\p{N}+|[^\r\n\p{N}]+(?!(?<= )\p{N})[\r\n]*|[\r\n]+",
    "qwen2": r"\p{N}|" + _PHRASE,
}
"""For a tokenizer with superwords: numbers as the named pattern has them, and no other cut but after line breaks."""

NUMBER_RULE = re.compile(r"\\p\{N\}(?:\{1,([1-9]\d?)\}|\+)?(?=\|)")
"""Finds the part of each of these patterns that matches a number."""


def with_digits(pattern: str, digits: int | None) -> str:
    """Return the pattern that has at most `digits` digits in a word: the same name, or else a regular expression."""
    if digits is None or digits == MOST_DIGITS.get(pattern):
        return pattern
    return NUMBER_RULE.sub(r"\\p{N}" + (f"{{1,{digits}}}" if digits > 1 else ""), PATTERNS.get(pattern, pattern))


def name_and_digits(pattern: str) -> tuple[str, int] | None:
    """Return the named pattern and the digits that `with_digits` makes this pattern of, or None for any other."""
    regex = PATTERNS.get(pattern, pattern)
    if name := next((name for name in PATTERNS if PATTERNS[name] == regex), None):
        return name, MOST_DIGITS[name]
    digits = _digits_of(regex)
    return next(((name, digits) for name in PATTERNS if with_digits(name, digits) == regex), None)


def superword_pattern(pattern: str) -> str:
    """Return the regular expression of a tokenizer with superwords, given a pattern that `with_digits` made."""
    name, digits = name_and_digits(pattern) or (pattern, 0)
    return with_digits(SUPERWORD_PATTERNS[name], None if digits == MOST_DIGITS[name] else digits)


def before_superwords(regex: str) -> str | None:
    """Return a pattern that `superword_pattern` makes this regular expression of, or None if there is none."""
    patterns = (with_digits(name, digits) for digits in (None, _digits_of(regex)) for name in PATTERNS)
    return next((pattern for pattern in patterns if superword_pattern(pattern) == regex), None)


def _digits_of(regex: str) -> int:
    return int(found[1] or 1) if (found := NUMBER_RULE.search(regex)) else 1
