"""`--superwords`: what the tokens may be, that they equal a plain twin's, and the sample that they are learned from."""

import random
import re
from collections import Counter
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.support import ROOT, folder_bytes, multi_script, read_json, write_jsonl
from tests.tokenizer.test_train_options import SAMPLES, cased, load, model, their_split, trained
from tokmill.core.base.ragged import Texts
from tokmill.core.text.byte_alphabet import token_bytes
from tokmill.core.text.patterns import PATTERNS, SUPERWORD_PATTERNS
from tokmill.core.text.pretokenize_tiktoken import split_phrases
from tokmill.tokenizer.bpe.superwords import WINDOW, repeated
from tokmill.tokenizer.count.corpus import read_corpus

FORMATS = ROOT / "tests/formats"


def text_of(token):
    return token_bytes(token).decode(errors="replace")


def prose(count, seed=0):
    """Lines in which some words often follow each other."""
    chance = random.Random(seed)
    phrases = ["of the", "in the end", "as a rule of thumb we", "art. 12", "mill", "grain,", "żyto i\u00a0owies", "7b"]
    return [" ".join(chance.choices(phrases, k=12)) + ".\n/" + chance.choice(phrases) for _ in range(count)]


@given(st.lists(cased | multi_script | st.text(), max_size=6), st.sampled_from(list(PATTERNS)))
def test_phrases_equal_those_of_tokenizers(texts, pattern):
    ours = list(map(bytes, split_phrases(Texts.of(texts), pattern).views()))
    split = their_split(SUPERWORD_PATTERNS[pattern]).pre_tokenize_str
    assert ours == [token_bytes(phrase) for text in texts for phrase, _ in split(text)]


def plain_repeated(ids):
    met, mask = Counter(), [False] * len(ids)
    for end in range(WINDOW, len(ids) + 1):
        met[window := tuple(ids[end - WINDOW : end])] += 1
        if met[window] > 2:
            mask[end - WINDOW : end] = [True] * WINDOW
    return mask


@given(st.lists(st.sampled_from([[0] * 9, [1], [*range(20)], [2, 3] * 5]), max_size=30))
def test_repeats_are_those_of_a_plain_twin(runs):
    ids = [id for run in runs for id in run]
    assert repeated(np.array(ids, np.int32)).tolist() == plain_repeated(ids)


@settings(max_examples=max(12, settings.default.max_examples // 100))
@given(st.lists(multi_script, max_size=8), st.sampled_from(["gpt2", "o200k", "qwen2"]), st.integers(290, 320))
def test_the_last_merges_are_those_of_a_plain_twin(tmp_path_factory, texts, pattern, size):
    folder, options = tmp_path_factory.mktemp("super"), {"pattern": pattern, "normalize": "nfc"}
    ours = trained(folder, {"a": [*texts, *prose(6)]}, vocab_size=size, superwords=0.1, **options)
    tokmill.count(folder / "in", out=folder / "counts", holdout=0, **options)
    sample = read_corpus(str(folder / "counts"), with_sample=True)[0].sample["a"].tolist()
    assert sorted(sample) == sorted({*texts, *prose(6)} - {""})

    learned, words = model(ours), size - round(size / 10)
    vocab = {token: id for token, id in learned["vocab"].items() if id < words}
    merges = learned["merges"][: len(vocab) - 257]
    tokenizer = load(ours)
    tokenizer.model = tokenizers.models.BPE(vocab, list(map(tuple, merges)))
    encodings = tokenizer.encode_batch(sample)
    cells = [(at, *cell) for at, each in enumerate(encodings) for cell in zip(each.word_ids, each.tokens, strict=True)]
    phrases = []
    for at, dropped in enumerate(dropping := plain_repeated([token for *_, token in cells])):
        if not at or dropping[at - 1] or cells[at][:2] != cells[at - 1][:2]:
            phrases.append([])
        phrases[-1] += [] if dropped else [cells[at][2]]
    while len(vocab) < size:
        pairs = Counter(pair for phrase in phrases for pair in pairwise(phrase))
        texts = {pair: text_of("".join(pair)) for pair, count in pairs.items() if count > 1}
        allowed = [pair for pair, text in texts.items() if len(text.split()) <= 4 and text.splitlines() == [text]]
        if not allowed:
            break
        best = min(allowed, key=lambda pair: (-pairs[pair], vocab[pair[0]], vocab[pair[1]]))
        merges.append(list(best))
        vocab["".join(best)] = len(vocab)
        for phrase in phrases:
            for at in range(len(phrase)):
                if tuple(phrase[at : at + 2]) == best:
                    phrase[at : at + 2] = ["".join(best)]
    assert (learned["vocab"], learned["merges"]) == (vocab, merges)


@pytest.mark.parametrize("pattern", ["gpt2", "o200k", "llama3"])
def test_tokens_keep_their_bounds_and_text_comes_back(tmp_path, pattern):
    folder = trained(tmp_path, {"a": prose(300)}, vocab_size=420, superwords=0.25, pattern=pattern)
    tokens = list(map(text_of, model(folder)["vocab"]))
    lengths = Counter(len(token.split()) for token in tokens)
    assert max(lengths) == 4 and sum(lengths[words] for words in (2, 3, 4)) > 50
    assert read_json(folder / "manifest.json")["metrics"]["superwords"] == lengths[2] + lengths[3] + lengths[4]
    assert not [token for token in tokens if re.search(r"[\r\n][^\r\n]|\d\D|[^\d ] ?\d", token)]
    text = "\n".join(prose(5, seed=1)) + " 猫 \r\n\n 123456"
    ours, plain = load(folder), load(trained(tmp_path, {}, vocab_size=420, pattern=pattern))
    assert ours.decode(ours.encode(text).ids) == text and len(ours.encode(text)) < 0.7 * len(plain.encode(text))


def test_the_merges_before_them_are_those_of_plain_training(tmp_path):
    tokmill.train(SAMPLES, out=tmp_path / "plain", vocab_size=800)
    tokmill.train(SAMPLES, out=tmp_path / "super", vocab_size=1000, superwords=0.2)
    assert model(tmp_path / "super")["merges"][: 800 - 257] == model(tmp_path / "plain")["merges"]


def test_boilerplate_does_not_fill_the_vocabulary(tmp_path):
    chance = random.Random(0)
    footer = " ".join("".join(chance.choices("QXZ", k=3)) for _ in range(150))
    texts = [f"{text} {footer} {text[::-1]}" for text in prose(300)]
    tokens = map(text_of, model(trained(tmp_path, {"a": texts}, vocab_size=500, superwords=0.2))["vocab"])
    superwords = [token for token in tokens if len(token.split()) > 1]
    assert len(superwords) > 80 and sum(bool(re.search("[QXZ]", token)) for token in superwords) < 5


def test_a_weight_counts_for_superwords_too(tmp_path):
    sources = {"a": prose(200), "b": [text.upper() for text in prose(200)]}
    for weights, case in (("a=50", str.islower), ("b=50", str.isupper), ("b=0", str.islower)):
        tokens = map(
            text_of, model(trained(tmp_path, sources, vocab_size=380, superwords=0.05, weights=weights))["vocab"]
        )
        superwords = [token for token in tokens if len(token.split()) > 1]
        assert superwords and all(map(case, superwords))


def test_count_then_learn_and_each_size_of_a_sweep_equal_train(tmp_path):
    counting = {"pattern": "qwen2", "normalize": "nfkc", "holdout": 0.1, "sample_max": 9000}
    tokmill.count(SAMPLES, out=tmp_path / "counts", **counting)
    tokmill.sweep(SAMPLES, out=tmp_path / "sweep", vocab_sizes=[300, 600], superwords=0.1, **counting)
    for size in (300, 600):
        tokmill.train(SAMPLES, out=tmp_path / "trained", vocab_size=size, superwords=0.1, **counting)
        tokmill.learn(tmp_path / "counts", out=tmp_path / "learned", vocab_size=size, superwords=0.1)
        assert model(tmp_path / "trained") == model(tmp_path / "learned") == model(tmp_path / f"sweep/{size}")


def test_the_sample_is_bounded_spread_and_never_held_out(tmp_path, monkeypatch, caplog):
    books = [f"{number} " + "".join(f"żółw{number}x{word} " for word in range(4000)) for number in range(10)]
    write_jsonl(tmp_path / "in/books.txt", [*books, "猫" * 9000])
    tokmill.count(tmp_path / "in", out=tmp_path / "one", sample_max=80_000, holdout=0.3)
    sample = read_corpus(str(tmp_path / "one"), with_sample=True)[0].sample["books"]
    assert 80_000 <= len(sample.values) < 85_000
    held = pq.read_table(tmp_path / "one/heldout.parquet")["text"].to_pylist()
    origins = {next(book for book in [*books, "猫" * 9000] if passage in book) for passage in sample.tolist()}
    assert held and len(origins) > 4 and not origins & set(held)

    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "500")
    tokmill.count(tmp_path / "in", out=tmp_path / "two", sample_max=80_000, holdout=0.3, workers=3)
    assert folder_bytes(tmp_path / "one") == folder_bytes(tmp_path / "two")
    tokmill.learn(tmp_path / "one", out=tmp_path / "tok", vocab_size=1000, superwords=0.5)
    assert "count with sample_max 1MiB" in caplog.text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": r"\w+"}, "need a named pattern"),
        ({"objective": "parity"}, "drop one"),
        ({"extend": "gpt2"}, "own split"),
        ({"sample_max": 0}, "sample_max above 0"),
    ],
)
def test_what_superwords_cannot_go_with_is_refused(tmp_path, options, message):
    with pytest.raises(tokmill.SettingsError, match=message):
        tokmill.train(SAMPLES, out=tmp_path / "tok", superwords=0.2, **options)


def test_counts_of_the_first_release_must_be_made_again(tmp_path):
    with pytest.raises(tokmill.SettingsError, match="count the corpus again"):
        tokmill.learn(FORMATS / "v1/count", out=tmp_path, vocab_size=300, superwords=0.1)


@pytest.mark.corpora
def test_polish_held_out_by_work_takes_a_fifth_fewer_tokens(corpora, tmp_path):
    tokmill.count(corpora / "polish", out=tmp_path / "counts", pattern="o200k", group="work", holdout=0.05)
    tokmill.learn(tmp_path / "counts", out=tmp_path / "plain")
    tokmill.learn(tmp_path / "counts", out=tmp_path / "super", superwords=0.2)
    both = tokmill.compare(
        tmp_path / "counts/heldout.parquet", tokenizer=tmp_path / "super", baseline=tmp_path / "plain"
    )
    ours, plain = (both["tokenizers"][name] for name in ("super", "plain"))
    gains = {name: plain["sources"][name]["tokens"] / source["tokens"] for name, source in ours["sources"].items()}
    gains["all"] = plain["tokens"] / ours["tokens"]
    assert gains["all"] >= 1.25 and gains["novels"] >= 1.1 and ours["round_trip"] == 1
    docs = (ROOT / "docs/tokenizers.md").read_text("utf-8")
    assert "| " + " | ".join(f"{gain:.2f}" for gain in gains.values()) + " |" in docs
