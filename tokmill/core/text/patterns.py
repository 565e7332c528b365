"""The named split patterns, written so that `tokenizers` and tiktoken read them alike.

tiktoken's own spellings use `{1,3}+` and `$`, which mean something else to the engine within `tokenizers`.
"""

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
