"""Templates, tokenizers and checks for the tests of `sft`. The templates are model-written."""

import json
import re

import numpy as np
import tokenizers
from tokenizers import AddedToken, decoders, models, normalizers, pre_tokenizers, processors, trainers

import tokmill
from tests.support import SENTENCES
from tokmill.core.text.chat_template import CHATML

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SPECIALS = ["<s>", "</s>", "<|im_start|>", "<|im_end|>"]

_CALLS = "{% for call in m.tool_calls %}[{{ call.function | tojson }}]{% endfor %}"
TAGGED = {
    "chatml": CHATML,
    "no header": (
        "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}"
        "{% generation %} {{ m.content | trim }}" + _CALLS + "{{ eos_token }}{% endgeneration %}"
        "{% else %}[{{ m.role }}] {{ m.content | trim }} [/]{% endif %}{% endfor %}"
    ),
    "another last turn": (
        "{% set ns = namespace(turns=0) %}{% for m in messages[::-1] %}{% set ns.turns = ns.turns + 1 %}{% endfor %}"
        "{{ ns.turns }} turns{% for m in messages %}<|im_start|>{{ m.role }}{{ '\\n' }}"
        "{% if m.role != 'assistant' %}{{ m.content }}<|im_end|>{{ '\\n' }}{% continue %}{% endif %}"
        "{% generation %}{% if loop.last %}<think></think>{% endif %}{{ m.content }}" + _CALLS + "<|im_end|>"
        "{% endgeneration %}{{ '\\n' }}{% endfor %}"
    ),
    "macro and plain words": (
        "{% macro body(m) %}{{ m.content }}" + _CALLS + "{% endmacro %}"
        "{% if messages %}{% for m in messages %}### {{ m.role | title }}: {% if m.role == 'assistant' %}"
        "{% generation %}{{ body(m) }} END{% endgeneration %}{% else %}{{ body(m) }}{% endif %}"
        "{{ '\\n\\n' }}{% endfor %}{% endif %}"
    ),
}


def untagged(template):
    """With the same whitespace control, and so the same text."""
    return re.sub(r"\bgeneration %}", "if true %}", template).replace("endgeneration", "endif")


def chat(*contents, **more):
    """User and assistant by turns."""
    roles = ("user", "assistant")
    return {"messages": [{"role": roles[at % 2], "content": text} for at, text in enumerate(contents)], **more}


def calling(name, arguments, content=None):
    call = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"role": "assistant", "content": content, "tool_calls": [call]}


def make_tokenizer(folder, kind):
    """Each adds a BOS, and pads with its EOS. `stripping` and `metaspace` make a token's ids hang on its neighbours."""
    made = tokenizers.Tokenizer(models.BPE())
    if kind == "metaspace":
        made.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        made.decoder, alphabet = decoders.Metaspace(), [chr(point) for point in range(9, 127)]
    else:
        made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        made.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    if kind == "composing":
        made.normalizer = normalizers.NFC()
    specials = [AddedToken(text, special=True, rstrip=kind == "stripping") for text in SPECIALS]
    trainer = trainers.BpeTrainer(
        vocab_size=450, special_tokens=specials, initial_alphabet=alphabet, show_progress=False
    )
    made.train_from_iterator([*SENTENCES, *["a\n\n\na  a ab"] * 9], trainer)
    made.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
    folder.mkdir(parents=True)
    made.save(str(folder / "tokenizer.json"))
    named = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "</s>", "tokenizer_class": "PreTrainedTokenizerFast"}
    (folder / "tokenizer_config.json").write_text(json.dumps(named))
    return folder


def byte_tokenizer(folder, specials):
    """A token for each byte, so that no token hides where a mask starts or ends."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    made = tokenizers.Tokenizer(models.BPE({symbol: id for id, symbol in enumerate(alphabet)}, []))
    made.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    made.decoder = decoders.ByteLevel()
    made.add_special_tokens(sorted({"<s>", "</s>", *specials}))
    folder.mkdir()
    made.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps({"bos_token": "<s>", "eos_token": "</s>"}))
    return folder


def stored(folder, split="train"):
    """Each record's ids and mask, straight from unpacked arrays."""
    ids, mask = np.load(folder / f"{split}-ids.npy"), np.load(folder / f"{split}-mask.npy")
    lengths = np.load(folder / f"{split}-meta.npz")["lengths"]
    assert mask.dtype == bool and mask.shape == ids.shape
    return [(ids[at, :length].tolist(), mask[at, :length].tolist()) for at, length in enumerate(lengths)]


def loaded(folder, split="train"):
    data = tokmill.Supervised(folder, split)
    return [tuple(part.tolist() for part in data.record(at)) for at in range(data.record_count)]


def trained_text(folder, index=0):
    shown = tokmill.show(folder, index=index)
    return "".join(token for token, trained in zip(shown["tokens"], shown["trained"], strict=True) if trained)


def applied(tokenizer, row, template=None):
    """The ids and the assistant mask that `transformers` gives."""
    got = tokenizer.apply_chat_template(
        row["messages"], tools=row.get("tools"), chat_template=template, return_assistant_tokens_mask=bool(template)
    )
    return got["input_ids"], [bool(flag) for flag in got.get("assistant_masks", ())]
