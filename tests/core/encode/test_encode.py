"""Ids equal those of `tokenizers`, whichever engine runs."""

import functools
import json
import pickle
import sys

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from tests.support import multi_script
from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.spelling import byte_counts
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.text.patterns import PATTERNS

ODD = ["<|endoftext|>", "<mask>", " <mask> ", "endoftext", "\u088f's", "\U0010ffff", "e\u0323\u0301", "\u212b", "각"]
pre = tokenizers.pre_tokenizers


def split_as_cl100k(tokenizer):
    split = pre.Split(tokenizers.Regex(PATTERNS["cl100k"]), "isolated")
    tokenizer.pre_tokenizer = pre.Sequence([split, pre.ByteLevel(add_prefix_space=False, use_regex=False)])


def split_digits(tokenizer, *added, individual=True):
    tokenizer.pre_tokenizer = pre.Sequence([pre.Digits(individual), pre.ByteLevel(add_prefix_space=False)])
    tokenizer.add_special_tokens(list(added))


# What is changed in GPT-2, and whether gigatoken is then expected to run.
VARIANTS = {
    "plain": (lambda t: None, True),
    "nfc": (lambda t: setattr(t, "normalizer", tokenizers.normalizers.NFC()), True),
    "cl100k": (split_as_cl100k, True),
    "digits": (split_digits, True),
    "runs of digits": (lambda t: split_digits(t, individual=False), False),
    "a digit in a token": (lambda t: split_digits(t, "<mask1>"), False),
    "stripping": (lambda t: t.add_special_tokens([tokenizers.AddedToken("<mask>", lstrip=True, rstrip=True)]), True),
    "added": (lambda t: t.add_tokens(["endoftext"]), True),
    "no_regex": (lambda t: setattr(t, "pre_tokenizer", pre.ByteLevel(add_prefix_space=False, use_regex=False)), False),
    "lowercase": (lambda t: setattr(t, "normalizer", tokenizers.normalizers.Lowercase()), False),
}


@functools.cache
def gpt2_json():
    return load_tokenizer("gpt2").files["tokenizer.json"].decode()


@functools.cache
def variant(name):
    theirs = tokenizers.Tokenizer.from_str(gpt2_json())
    VARIANTS[name][0](theirs)
    return Tokenizer(name, {"tokenizer.json": theirs.to_str().encode()}, name), theirs


@functools.cache
def smol():
    return load_tokenizer("HuggingFaceTB/SmolLM2-135M-Instruct")


def ids(tokenizer, texts, **options):
    return [row.tolist() for row in tokenizer.encode(Texts.of(texts), **options).rows()]


@pytest.mark.parametrize("name", VARIANTS)
@given(
    texts=st.lists(st.lists(multi_script | st.text() | st.sampled_from(ODD), max_size=4).map("".join), max_size=5),
    specials=st.booleans(),
)
def test_ids_equal_those_of_tokenizers(name, texts, specials):
    ours, theirs = variant(name)
    theirs.encode_special_tokens = not specials
    assert ids(ours, texts, specials=specials) == [theirs.encode(t, add_special_tokens=False).ids for t in texts]
    assert ours.is_fast == VARIANTS[name][1]


@given(texts=st.lists(multi_script | st.text(st.characters(max_codepoint=0x40)), max_size=5))
def test_a_vocabulary_that_lacks_some_bytes_is_fast_and_exact(texts):
    ours = smol()
    theirs = ours.reference(specials=False)
    assert ours.is_fast and theirs.encode("\x04").ids == []
    assert ids(ours, texts) == [theirs.encode(text, add_special_tokens=False).ids for text in texts]


def test_a_vocabulary_that_cannot_spell_the_probes_is_not_trusted_to_gigatoken():
    theirs = tokenizers.Tokenizer(tokenizers.models.BPE())
    theirs.pre_tokenizer = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    theirs.train_from_iterator(["x y x y"], tokenizers.trainers.BpeTrainer(show_progress=False))
    ours = Tokenizer("few", {"tokenizer.json": theirs.to_str().encode()}, "few")
    assert ids(ours, ["x y"]) == [theirs.encode("x y").ids]


@pytest.mark.full
@pytest.mark.parametrize("name", ["plain", "cl100k", "nfc", "digits"])
def test_ids_are_equal_for_every_assigned_code_point(name):
    import unicodedata

    ours, theirs = variant(name)
    theirs.encode_special_tokens = True
    points = [chr(p) for p in range(sys.maxunicode + 1) if unicodedata.category(chr(p)) not in ("Cn", "Cs", "Co")]
    texts = [f"a{point}'s 1{point}1" for point in points]
    assert ids(ours, texts) == [encoded.ids for encoded in theirs.encode_batch_fast(texts, add_special_tokens=False)]


@pytest.mark.parametrize(
    ("split", "sizes"),
    [
        (pre.ByteLevel(), {"ab": 2, "Ġé": 2, "▁ж": 5, "a b": 3, "<0x41>": 6}),
        (pre.Metaspace(), {"ab": 2, "Ġé": 4, "▁ж": 3, "a b": 3, "<0x41>": 1}),
    ],
)
def test_each_id_counts_the_bytes_that_it_stands_for(split, sizes):
    vocabulary = {token: id for id, token in enumerate(sizes)}
    made = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_fallback=sizes["<0x41>"] == 1))
    made.pre_tokenizer = split
    made.add_tokens(["góra"])
    made.add_special_tokens(["<s>"])
    tokenizer = Tokenizer("made", {"tokenizer.json": made.to_str().encode()}, "made")
    assert byte_counts(tokenizer).tolist() == [*sizes.values(), 5, 0]


def test_special_token_text_stays_text():
    assert ids(variant("plain")[0], ["Say <|endoftext|> now"]) == [[25515, 1279, 91, 437, 1659, 5239, 91, 29, 783]]


@pytest.mark.parametrize("name", ["plain", "lowercase"])
def test_saved_truncation_and_padding_are_not_applied(name, tmp_path):
    saved = tokenizers.Tokenizer.from_str(variant(name)[1].to_str())
    saved.enable_truncation(3)
    saved.enable_padding(length=9)
    saved.save(str(tmp_path / "tokenizer.json"))
    assert len(ids(load_tokenizer(str(tmp_path)), ["red green blue yellow pink"])[0]) == 5


def test_a_pickled_tokenizer_gives_the_same_ids(small_tokenizer):
    tokenizer = load_tokenizer(str(small_tokenizer))
    assert ids(pickle.loads(pickle.dumps(tokenizer)), ["a<|end|>ż"]) == ids(tokenizer, ["a<|end|>ż"])


def test_roles_come_from_the_config_and_else_from_the_usual_names(small_tokenizer):
    model = {"tokenizer.json": (small_tokenizer / "tokenizer.json").read_bytes()}
    bare = Tokenizer("t", model, "t")
    assert (bare.end_id(), bare.pad_id) == (4, 0)
    config = json.dumps({"eos_token": {"content": "<|user|>"}, "pad_token": "<|context|>"}).encode()
    named = Tokenizer("t", model | {"tokenizer_config.json": config}, "t")
    assert (named.end_id(), named.pad_id) == (2, 1)
    with pytest.raises(SettingsError, match="--end-token"):
        load_tokenizer("google-bert/bert-base-uncased").end_id()


def test_a_file_that_is_no_tokenizer_is_named(tmp_path):
    (tmp_path / "tokenizer.json").write_text('{"model": 3')
    with pytest.raises(DataError, match=r"not a tokenizer\.json"):
        load_tokenizer(str(tmp_path))
    with pytest.raises(DataError, match="no such tokenizer"):
        load_tokenizer(str(tmp_path / "other"))
