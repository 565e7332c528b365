"""The worked examples of the definitions that need no tokenizer, and the kernels against plain twins."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import multi_script
from tokmill.core.base.ragged import Texts
from tokmill.tokenizer.compare.bootstrap import Rows, ratio_interval, resampled_sums
from tokmill.tokenizer.compare.evaluation import gini, renyi_efficiency
from tokmill.tokenizer.compare.word_spans import word_spans

# A row a document: tokens of A, tokens of B, words.
FOUR = np.array([[12, 10, 8], [30, 27, 20], [9, 9, 6], [22, 18, 16]])


def near(value):
    return pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("counts", "size", "alpha", "efficiency"),
    [
        ([2] + [1] * 15, 2, 2.5, 3.900072),  # the entropy itself
        ([2] + [1] * 15, 16, 2.5, 0.975018),
        ([2] + [1] * 15, 50257, 2.5, 0.249732),
        ([2] + [1] * 15, 16, 3, 0.967353),
        ([2] + [1] * 15, 50257, 3, 0.247769),
        ([4, 2, 1, 1], 4, 2.5, 0.730167),
        ([4, 2, 1, 1], 4, 3, 0.697637),
        ([4, 2, 0, 1, 1], 4, 1, 0.875),
    ],
)
def test_renyi_efficiency(counts, size, alpha, efficiency):
    assert renyi_efficiency(np.array(counts), size, alpha) == near(efficiency)


def test_gini():
    assert gini([1, 2, 3]) == near(0.222222)
    assert gini([52567, 141182, 343953]) == near(0.361273)
    assert gini([52567 / 259396, 141182 / 292098, 343953 / 562986]) == near(0.209876)
    assert (gini([5, 5]), gini([0, 0, 0, 1])) == (0, 0.75)
    assert math.isnan(gini([1])) and math.isnan(renyi_efficiency(np.zeros(3), 3))


def test_intervals_over_every_possible_draw():
    a, b, words = np.array([FOUR[list(rows)].sum(0) for rows in itertools.product(range(4), repeat=4)]).T
    assert ratio_interval(a - b, words) == near((0.078947, 0.25))
    assert ratio_interval(a, words) == near((1.392857, 1.5))
    assert ratio_interval(b, words) == near((1.166667, 1.421053))
    assert ratio_interval(a, b) == near((1.055556, 1.214286))
    assert (ratio_interval(a - a, words), ratio_interval(a, a)) == ((0, 0), (1, 1))


def test_draws_are_paired_and_the_same_on_every_run():
    a, b, words = resampled_sums(FOUR).T
    assert len(a) == 1000 and np.array_equal(a, resampled_sums(FOUR)[:, 0])
    # Independent draws would give 0.036765 to 0.308824.
    assert ratio_interval(a - b, words) == pytest.approx((0.078947, 0.25), abs=0.02)


def test_a_draw_with_an_empty_denominator_is_drawn_again():
    above, below = resampled_sums(np.array([[3, 0], [4, 2]])).T
    assert np.count_nonzero(below) >= 1000 and ratio_interval(above, below) == (2, 3.5)
    assert np.isnan(ratio_interval(above, 0 * below)).all()


def test_many_documents_take_bounded_rows_and_keep_their_interval():
    random = np.random.default_rng(0)
    words = random.integers(5, 200, 6000)
    table = np.column_stack([random.poisson(words * np.repeat([1, 3], 3000)), words])  # two unlike sources
    at_once, in_parts = Rows(2, most=500), Rows(2, most=500)
    at_once.add(table)
    for part in np.array_split(table, 37):
        in_parts.add(part)
    assert in_parts.table.shape == (500, 2) and np.array_equal(in_parts.table, at_once.table)
    assert np.array_equal(in_parts.table.sum(0), table.sum(0))
    grouped, plain = (np.diff(ratio_interval(*resampled_sums(rows).T))[0] for rows in (in_parts.table, table))
    assert grouped == pytest.approx(plain, rel=0.15)


@given(st.lists(multi_script | st.text("a\u200b\u00a0\x1c\x1f\u3000\u3001\u2028", max_size=8), max_size=5))
def test_words_are_those_of_str_split(strings):
    texts = Texts.of(strings)
    spans, chars = word_spans(texts)
    found = [[texts.values[start:end].tobytes().decode() for start, end in row] for row in spans.rows()]
    assert (found, chars.tolist()) == ([text.split() for text in strings], list(map(len, strings)))
