"""Texts whose hashes are equal in their first 64 bits are no copies, in any job."""

import numpy as np
import pytest
import xxhash
from hypothesis import example, given
from hypothesis import strategies as st

import tokmill
from tests.support import SENTENCES, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.core.text.distinct import in_wide_set, wide_set
from tokmill.corpus.selection.copies import repeats

ONE, OTHER = "blcnpolnlbjooogi", "ppaoaghpefcloljc"  # found by a search for a collision of XXH3-64
HEAD = {"cap_per_source": 40, "sampling": "head"}  # which counts unit by unit, with no parts

hashes = st.lists(st.tuples(st.sampled_from([0, 1, 2**40, 2**63, 2**64 - 1]), st.integers(0, 3)), max_size=12)


def wide(pairs):
    return np.array(pairs, np.uint64).reshape(-1, 2)


def corpus(folder, **splits):
    for name, texts in splits.items():
        write_jsonl(folder / f"{name}.jsonl", [{"text": text} for text in texts])
    return folder


@pytest.fixture
def colliding(monkeypatch):
    """Make all wide hashes equal in their first half."""
    real = Texts.wide_hashes
    monkeypatch.setattr(Texts, "wide_hashes", lambda texts: real(texts) * wide([(0, 1)]) + wide([(7, 0)]))


@given(st.lists(st.sampled_from([0, 1, 16, 17, 128, 239, 240, 241, 1025, 9000]), max_size=5))
def test_a_wide_hash_starts_with_the_hash_that_keys_and_draws_use(lengths):
    rows = [np.random.default_rng(at).bytes(length) for at, length in enumerate(lengths)]
    expected = [[xxhash.xxh3_64_intdigest(row), xxhash.xxh3_128_intdigest(row) >> 64] for row in rows]
    assert Texts.of_bytes(rows).wide_hashes().tolist() == expected
    assert Texts.of_bytes(rows).hashes().tolist() == [first for first, _ in expected]


@given(hashes, hashes)
def test_a_wide_set_is_a_set_in_which_an_unknown_half_equals_any(held, asked):
    ordered = wide_set([wide(held)])
    expected = [any(a == c and (b == d or not b or not d) for c, d in held) for a, b in asked]
    assert len(ordered) == len(set(held)) and in_wide_set(wide(asked), ordered).tolist() == expected


@given(st.lists(hashes, max_size=5), st.sampled_from([4, 100]))
@example([], 4)
def test_repeats_are_the_same_for_any_partitions(units, at_once):
    joined = [pair for unit in units for pair in unit]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tokmill.core.store.partitions.ROWS_AT_ONCE", at_once)
        assert repeats(map(wide, units)).tolist() == [pair in joined[:at] for at, pair in enumerate(joined)]


@pytest.mark.parametrize("is_cleaned", [False, True])
@pytest.mark.parametrize(
    ("job", "settings"),
    [("shard", {}), ("shard", {"dedup": True}), ("count", {}), ("count", HEAD), ("train", {})],
)
@pytest.mark.parametrize("copies", [0, 1])
def test_a_real_collision_with_a_held_out_text_stays_in_train(
    job, settings, is_cleaned, copies, small_tokenizer, tmp_path
):
    assert xxhash.xxh3_64_intdigest(ONE.encode()) == xxhash.xxh3_64_intdigest(OTHER.encode())
    data = corpus(tmp_path / "in", train=[*[ONE] * copies, OTHER, SENTENCES[0]], validation=[ONE])
    if is_cleaned:
        tokmill.clean(data, out=(data := tmp_path / "cleaned"), rules="none", dedup="none")
    own = {"shard": {"tokenizer": small_tokenizer}, "train": {"vocab_size": 258, "min_frequency": 1}}.get(job, {})
    records = getattr(tokmill, job)(data, out=tmp_path / "out", holdout=0, **settings, **own)["records"]
    assert records["kept"] == 2 + (job == "shard") and records.get("held_out_copy", 0) == copies


def test_a_real_collision_is_no_duplicate(small_tokenizer, tmp_path):
    data = corpus(tmp_path / "in", train=[ONE, OTHER, ONE, OTHER, ONE])
    records = tokmill.shard(data, out=tmp_path / "shards", tokenizer=small_tokenizer, dedup=True)["records"]
    assert (records["kept"], records["duplicate"]) == (2, 3)
    assert tokmill.clean(data, out=tmp_path / "cleaned", rules="none", dedup="exact")["records"]["kept"] == 2


def test_a_real_collision_is_not_counted_among_the_copies_that_are_kept(small_tokenizer, tmp_path):
    data = corpus(tmp_path / "in", train=[OTHER, SENTENCES[0]], validation=[ONE, SENTENCES[0]])
    metrics = tokmill.shard(data, out=tmp_path / "out", tokenizer=small_tokenizer, held_out_copies="keep")
    assert metrics["validation"]["copies_in_train"] == 1


def test_classify_learns_from_both_texts_of_a_real_collision(tmp_path):
    texts = [ONE, OTHER, ONE, *SENTENCES[:4]]
    rows = [{"text": text, "good": 1} for text in texts] + [{"text": text[::-1], "good": 0} for text in texts]
    metrics = tokmill.classify(write_jsonl(tmp_path / "in.jsonl", rows), out=tmp_path / "out", label="good")
    assert (metrics["positive"], metrics["negative"], metrics["records"]["duplicate"]) == (6, 6, 2)


def test_examples_are_told_apart_by_the_second_half(colliding, small_tokenizer, tmp_path):
    rows = [{"prompt": text[:20], "response": text[20:40]} for text in SENTENCES[:5]]
    write_jsonl(tmp_path / "in/train.jsonl", [*rows[:4], rows[0]])
    write_jsonl(tmp_path / "in/validation.jsonl", rows[3:])
    records = tokmill.sft(tmp_path / "in", out=tmp_path / "sft", tokenizer=small_tokenizer, dedup=True)["records"]
    assert (records["kept"], records["held_out_copy"], records["duplicate"]) == (5, 1, 1)
    records = tokmill.convert(tmp_path / "in", out=tmp_path / "converted", to="sft")["records"]
    assert (records["kept"], records["held_out_copy"]) == (6, 1)
    assert tokmill.inspect(tmp_path / "in")["checks"]["duplicates"] == 1


def test_folds_tell_records_apart_by_the_second_half(colliding, tmp_path):
    words = ["alpha", "beta", "gamma", "delta", "epsilon", "alpha"]
    data = write_jsonl(tmp_path / "in.jsonl", [{"text": word, "work": at} for at, word in enumerate(words)])
    metrics = tokmill.folds(data, out=tmp_path / "out", folds=6)
    # One of the two copies leaves in each fold that has the other in test or val.
    assert sum(metrics[f"fold_{fold}"]["records"].get("duplicate", 0) for fold in range(6)) in (3, 4)
