"""Whether the programs that load a model's folder split text as its tokenizer.json does."""

from typing import Any

from tokmill.core.base.errors import DataError, printable
from tokmill.core.encode.agreement import NAMED_SPLITS, SPLITS, loaded_steps
from tokmill.core.encode.model_folder import forced_class
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text.tokenizer_json import DIGITS, regexes_of
from tokmill.models.configs import Config

# The split and the normalisers that each of these classes of `transformers` builds, whatever tokenizer.json says.
_REBUILT = {
    "GPT2Tokenizer": ("gpt-2", []),
    "Qwen2Tokenizer": ("qwen2", ["NFC"]),
    "Qwen3_5Tokenizer": ("qwen35", ["NFC"]),
}


def check_auto_tokenizer(tokenizer: Tokenizer, config: Config) -> None:
    """Refuse a tokenizer whose ids `AutoTokenizer` would not give, beside this config.json."""
    if (forced := forced_class(config)) is None:
        return
    reference = tokenizer.reference(specials=True)
    if (_split_name(reference), _normalizers(reference)) != _REBUILT.get(forced) or reference.model.ignore_merges:
        alike = ", or train one with --pattern qwen2 --normalize nfc and no superwords" * (forced == "Qwen2Tokenizer")
        raise DataError(
            f"{tokenizer.label}: for a model of type {printable(config['model_type'])}, AutoTokenizer always takes "
            f"{forced}, which has its own normaliser and split, and would give other ids than this tokenizer; "
            f"extend the model's own with `train --extend`{alike}"
        )


def llama_cpp_name(tokenizer: Tokenizer) -> str | None:
    """Return the pre-tokenizer with which llama.cpp splits text as this byte-level BPE does, if it has one."""
    reference = tokenizer.reference(specials=True)
    split = _split_name(reference) if set(_normalizers(reference)) <= {"NFC"} else None
    return "llama-bpe" if split == "dbrx" and reference.model.ignore_merges else split  # the two differ in that alone


def _normalizers(reference: Any) -> list[str]:
    return [step["type"] for step in loaded_steps(reference.normalizer)]


def _split_name(reference: Any) -> str | None:
    """Return llama.cpp's name for a byte-level BPE's split, or None for another split or another kind of tokenizer."""
    if type(reference.model).__name__ != "BPE":
        return None
    steps = loaded_steps(reference.pre_tokenizer)
    if len(steps) == 2 and steps[0] == DIGITS and regexes_of(steps[1:]):
        return "smollm"
    return NAMED_SPLITS.get(SPLITS.get(regexes_of(steps), ()))
