import itertools
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus.folds.leaks import tokens_of
from tests.corpus.folds.plain_folds import joined, keys_of, runs_of, sentences_of, words_in_each
from tokmill.core.base.ragged import Texts
from tokmill.corpus.folds.buckets import deal
from tokmill.corpus.folds.cutting import Holders, entries_of, shared
from tokmill.corpus.folds.sentences import END, JOINED_WORDS, LETTERS, WORDS, scan
from tokmill.corpus.signals.minhash import NO_RUN

texts = st.lists(
    st.text("αΑάᾳσςΣaAé猫한ᄒ\u0301\u0345   \n\n\r\t.;!?:\u00b7\u0387\u037e।。,-+77😀[>\xad\u2010", max_size=30)
    | st.lists(st.sampled_from([*"ααaa -\n7[>|\xad", "-\n", "α ", "a "]), max_size=16).map("".join),
    max_size=6,
)


def alike_together(values, hashes):
    """Whether two values are equal just where their hashes are."""
    return len(set(values)) == len(set(hashes)) == len(set(zip(values, hashes, strict=True)))


@settings(max_examples=max(200, settings().max_examples))
@given(texts, st.integers(1, 4))
def test_words_runs_keys_and_sentences_equal_the_plain_twin(texts, ngram):
    scanned = scan(Texts.of(texts))
    words = [word for text in [*texts, *map(joined, texts)] for word in tokens_of(text)]
    assert alike_together(words, [*scanned.words.values.tolist(), *scanned.joined.values.tolist()])
    for half in scanned.keys.reshape(-1, 2).T.tolist():
        assert alike_together([key for text in texts for key in keys_of(text)], half)
    written, others = scanned.runs(ngram)
    plain, found = [], []
    for row, text in enumerate(texts):
        plain += sorted((row, first, last, run) for run, first, last in runs_of(text, ngram))
        own = [(row, at, at + ngram - 1, run) for at, run in enumerate(written.row(row)) if run != NO_RUN]
        found += sorted(own + [(row, *run["ends"], run["hash"]) for run in others.row(row)])
    assert [run[:3] for run in plain] == [run[:3] for run in found]
    assert alike_together([run[3] for run in plain], [run[3] for run in found])
    for text, found in zip(texts, scanned.sentences.rows(), strict=True):
        sentences = sentences_of(text)
        ends = itertools.accumulate(len(sentence.encode()) for sentence in sentences)
        counts = zip(words_in_each(sentences), (sum(map(str.isalpha, each)) for each in sentences), strict=True)
        assert found[:, [END, WORDS, LETTERS]].tolist() == [[end, *n] for end, n in zip(ends, counts, strict=True)]
        assert found[:, JOINED_WORDS].sum() == len(tokens_of(joined(text)))


@pytest.mark.parametrize(
    ("one", "other"),
    [("λόγος", "ΛΟΓΟΣ"), ("λόγος", "λογοϲ"), ("ᾠδῇ", "ωδη"), ("δ\u02bc ἦν", "δ\u2019 ην"), ("Straße", "STRASSE")],
)
def test_editions_of_a_word_are_alike(one, other):
    assert len(set(scan(Texts.of([one, other, unicodedata.normalize("NFD", one)])).keys.ravel())) == 2


@given(st.lists(st.tuples(st.integers(1, 12), st.integers(0, 10))), st.integers(2, 10), st.integers(1, 3))
def test_holders_equal_a_set(pairs, folds, span):
    def spread(numbers):
        return np.array([number * 0x9E3779B97F4A7C15 % 2**64 for number in numbers], np.uint64)

    pairs = [(number, bucket % (folds + 1)) for number, bucket in pairs]
    entries = entries_of(spread(number for number, _ in pairs), np.array([bucket for _, bucket in pairs]), folds)
    twice = {(number, bucket) for number, bucket in pairs if len({b for n, b in pairs if n == number}) > 1}
    asked = [*range(14), *[NO_RUN] * span]
    owners = np.arange(len(asked)) // 2
    held = Holders(shared(entries, folds), folds).of_spans(spread(asked), owners, owners[span - 1 :], len(asked))
    rows = {(row // 2, bucket) for number, bucket in twice for row in range(number, number + span)}
    assert set(map(tuple, np.argwhere(held).tolist())) == rows


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=40), st.integers(2, 6), st.integers(0, 9))
def test_buckets_differ_by_no_more_than_a_group(sizes, buckets, seed):
    sizes = np.array(sizes)
    dealt = deal(sizes, np.arange(len(sizes), dtype=np.uint64), buckets, seed)
    loads = np.bincount(dealt, sizes, buckets + 1)[:buckets]
    assert ((dealt == buckets) == (sizes == 0)).all() and np.ptp(loads) <= sizes.max()
    assert np.count_nonzero(loads) == min(buckets, np.count_nonzero(sizes))
