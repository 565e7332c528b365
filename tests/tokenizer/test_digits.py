"""`digits`: the split in counting and in encoding, against `tokenizers`."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokmill
from tests.support import folder_bytes
from tests.tokenizer.test_train_options import load, model, their_split, their_tokenizer, trained
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.core.text.patterns import PATTERNS, superword_pattern, with_digits
from tokmill.core.text.pretokenize_tiktoken import split_named, split_phrases

PIECES = [*"aB1٣½ \u00a0\t\r\n/.'s", "  ", "12", "1234", "9876543", "<|reserved_special_token_10|>"]
texts = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), max_size=5)
TEXT = [f"in {n}, a  {n * 7919}\n\t{n % 13}1234 of the {n % 7}9876543  12٣٣ ½" for n in range(300)]


@given(texts, st.sampled_from(list(PATTERNS)), st.integers(1, 5))
def test_words_and_phrases_equal_those_of_tokenizers(texts, name, digits):
    pattern = with_digits(name, digits)
    for split, regex in ((split_named, pattern), (lambda *given: [split_phrases(*given)], superword_pattern(pattern))):
        ours = [bytes(word) for window in split(Texts.of(texts), pattern) for word in window.views()]
        assert ours == [token_bytes(word) for text in texts for word, _ in their_split(regex).pre_tokenize_str(text)]
        assert not any(re.search(b"[0-9]{%d}" % (digits + 1), word) for word in ours)


@pytest.mark.parametrize(("name", "digits"), [("o200k", 1), ("o200k", 4), ("gpt2", 2), ("llama3", 2), ("qwen2", 5)])
def test_the_fast_path_gives_the_ids_of_tokenizers(tmp_path, name, digits):
    folder = trained(tmp_path, {"a": TEXT}, pattern=name, digits=digits, vocab_size=400, reserved=11)
    merges = model(folder)["merges"]
    their_tokenizer(TEXT, with_digits(name, digits), 389).save(str(tmp_path / "tokenizer.json"))
    assert merges == model(tmp_path)["merges"]
    assert (
        max(len(run) for token in model(folder)["vocab"] if "|" not in token for run in re.findall("[0-9]+", token))
        == digits
    )
    ours, theirs = load_tokenizer(str(folder)), load(folder)
    assert ours.is_fast

    @given(texts)
    def agree(texts):
        ids, doubtful = ours._fast.encode(Texts.of(texts), specials=True)
        assert doubtful.tolist() == [row for row, text in enumerate(texts) if PIECES[-1] in text]
        assert all(
            ids.row(at).tolist() == theirs.encode(text).ids for at, text in enumerate(texts) if at not in doubtful
        )

    agree()
    tokmill.export(folder, format="tiktoken", out=tmp_path / "tiktoken")


def test_superwords_keep_single_digits_also_from_stored_counts(tmp_path):
    folder = trained(tmp_path, {"a": TEXT}, pattern="o200k", digits=1, vocab_size=270, superwords=0.02)
    assert load(folder).encode("1234").tokens == list("1234") and "ĠofĠthe" in "".join(model(folder)["vocab"])
    tokmill.count(tmp_path / "in", out=tmp_path / "counts", pattern="o200k", digits=1, holdout=0)
    tokmill.learn(tmp_path / "counts", out=tmp_path / "learned", vocab_size=270, superwords=0.02)
    assert folder_bytes(tmp_path / "learned")["tokenizer.json"] == folder_bytes(folder)["tokenizer.json"]


@pytest.mark.parametrize(
    ("options", "problem"), [({"pattern": r"\w+|\W"}, "named pattern"), ({"extend": "gpt2"}, "drop")]
)
def test_digits_are_refused_where_the_split_is_not_ours(tmp_path, options, problem):
    with pytest.raises(tokmill.SettingsError, match=problem):
        trained(tmp_path, {"a": TEXT}, digits=1, **options)
