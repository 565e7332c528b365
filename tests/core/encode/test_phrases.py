"""A tokenizer with superwords is given its lines in pieces, and the ids are those of `tokenizers` for the whole."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokmill
from tests.core.encode.test_agreement import (
    ADDED,
    BITS,
    added_token,
    assert_equal_ids,
    byte_level,
    made,
    random_merges,
    split,
)
from tests.support import SENTENCES, write_jsonl
from tokmill.core.base.errors import DataError
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.phrases import Junctions
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.text.byte_alphabet import SYMBOLS, token_text
from tokmill.core.text.patterns import PATTERNS, superword_pattern, with_digits


def random_case(rng, length, normalizers=None):
    texts = ["".join(rng.choices(rng.sample(BITS, rng.choice([3, 8, 40])), k=rng.randrange(length))) for _ in range(4)]
    merges = random_merges(rng, [list(token_text(text[:12].encode())) for text in texts])
    regex = superword_pattern(with_digits(rng.choice([*PATTERNS]), rng.choice([None, 1, 2, 5])))
    added = [added_token(token, special=rng.random() < 0.5) for token in rng.sample(ADDED[:5], rng.randrange(2))]
    return made(SYMBOLS, merges, [split(regex), byte_level()], normalizers, added), texts


def with_merges(merges, symbols=SYMBOLS, **options):
    return made(symbols, merges, [split(superword_pattern("o200k")), byte_level()], **options)


@given(st.integers(0, 2**32))
def test_the_fast_path_gives_the_ids_of_tokenizers(seed):
    rng = random.Random(seed)
    assert_equal_ids(*random_case(rng, 200, rng.choice([None, [{"type": "NFC"}]])))


@given(st.integers(0, 2**32))
def test_a_long_line_off_the_fast_path_has_the_ids_of_the_whole(seed):
    with pytest.MonkeyPatch.context() as patch:
        for name, size in (("PIECE_BYTES", 150), ("_SEARCHED_BYTES", 140), ("_MARGIN", 16)):
            patch.setattr(f"tokmill.core.encode.slow.{name}", size)
        assert_equal_ids(*random_case(random.Random(seed), 600, [{"type": "NFKC"}]))


@given(st.text("ab ", max_size=200), st.lists(st.tuples(*[st.text("abĠ", min_size=1, max_size=6)] * 2), max_size=6))
def test_cuts_equal_a_plain_twin(text, merges):
    junctions, word, cuts = Junctions("gpt2", merges), token_text(text.encode()), [0]
    for at in range(4, len(text) - 3):
        joins = junctions.joins(word[:at], word[at:])
        assert joins or not any(word[:at].endswith(left) and word[at:].startswith(right) for left, right in merges)
        if (text[at] == " " or at - cuts[-1] > 64) and not joins:
            cuts.append(at)
    assert junctions.cut(Texts.of([text]))[0].offsets.tolist() == sorted({*cuts, len(text)})


@pytest.mark.parametrize("line", ["the mill turns, ", "猫好", "ab", "a1"])
def test_a_long_line_is_cut_on_either_path(line, monkeypatch):
    monkeypatch.setattr("tokmill.core.encode.slow.PIECE_BYTES", 2**13)
    monkeypatch.setattr("tokmill.core.encode.phrases.LONGEST_PIECE", 2**15)
    for normalizers in (None, [{"type": "NFKC"}]):
        tokenizer = with_merges([("e", "Ġ"), ("eĠ", "m"), ("a", "b")], normalizers=normalizers)
        assert_equal_ids(tokenizer, ["", line * (40_000 // len(line.encode())), ""])
        assert tokenizer.is_fast == (normalizers is None)


@pytest.mark.parametrize("normalizers", [None, [{"type": "NFKC"}]])
def test_a_stretch_that_merges_may_join_everywhere_is_refused(normalizers, monkeypatch):
    monkeypatch.setattr("tokmill.core.encode.phrases.LONGEST_PIECE", 2**17)
    with pytest.raises(DataError, match=r"200,000 bytes with no place .* the limit is 131,072: 'aaa"):
        with_merges([("a", "a")], normalizers=normalizers).encode(Texts.of(["b", "a" * 200_000]))


@pytest.mark.parametrize("options", [{"ignore_merges": True}, {"symbols": SYMBOLS.replace("x", "")}])
def test_a_model_that_does_more_than_merge_is_not_cut(options):
    tokenizer = with_merges([("a", "Ġ")], **options)
    assert_equal_ids(tokenizer, ["aaaax aaaa"])
    assert not tokenizer.is_fast


def test_a_trained_tokenizer_is_on_the_fast_path(tmp_path):
    line = " ".join(random.Random(0).choices(" ".join(SENTENCES).split(), k=30_000))
    data = write_jsonl(tmp_path / "in.jsonl", [{"text": "".join(each for each in line if not each.isnumeric())}])
    trained = tokmill.train(data, out=tmp_path / "tok", vocab_size=600, superwords=0.2, holdout=0, sample_max=2**17)
    tokenizer = load_tokenizer(str(tmp_path / "tok"))
    assert trained["superwords"] and tokenizer.is_fast
    assert_equal_ids(tokenizer, [line])
