"""Ragged arrays, the UTF-8 check, the kernel cache and the engine."""

import sys
import time

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import run
from tokmill.core.base import utf8
from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.engine.ordered import ordered_map

EDGE_BYTES = st.sampled_from(b"a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff")


@given(st.text(max_size=9), st.lists(st.lists(EDGE_BYTES, max_size=4).map(bytes), min_size=30, max_size=30))
def test_utf8_is_valid_just_where_python_decodes_it(text, pieces):
    for data in (text.encode() + piece + end for piece in pieces for end in (b"", b"12345678")):
        decodes = data.decode(errors="ignore").encode() == data
        assert utf8.is_valid(np.frombuffer(data, np.uint8)) == decodes


@given(st.lists(st.tuples(st.lists(st.integers(0, 9)), st.lists(st.integers(0, 9)), st.booleans())))
def test_ragged_rows_behave_as_lists(rows):
    left, right = (Ragged.from_lists([row[side] for row in rows]) for side in (0, 1))
    joined = Ragged.join([left, np.array([77], np.uint32), right]).take(np.array([row[2] for row in rows], bool))
    expected = [[*a, 77, *b] for a, b, kept in rows if kept]
    assert [row.tolist() for row in joined.rows()] == expected
    width = max(map(len, expected), default=0)
    assert joined.padded(width, 99).tolist() == [row + [99] * (width - len(row)) for row in expected]


@given(st.lists(st.text()), st.integers(0, 3), st.sampled_from([pa.string(), pa.large_string()]))
def test_texts_come_from_sliced_arrow_and_go_back(texts, start, kind):
    ours = Texts.from_arrow(pa.array(texts, kind)[start:])
    assert ours.tolist() == ours.to_arrow().to_pylist() == texts[start:]


def test_a_cached_kernel_runs_without_numba_and_a_damaged_one_is_made_again(tmp_path):
    program = (
        "import sys, numpy; from tokmill.core.base.utf8 import is_valid;"
        "print(is_valid(numpy.array([255], 'u1')), 'numba' in sys.modules)"
    )

    def output():
        environment = {"TOKMILL_CACHE": str(tmp_path), "NUMBA_BOUNDSCHECK": "0"}
        return run(sys.executable, "-c", program, env=environment, check=True).stdout.split()

    assert [output(), output()] == [["False", "True"], ["False", "False"]]
    (cached,) = (tmp_path / "kernels").iterdir()
    cached.write_bytes(cached.read_bytes()[:-9])
    assert output() == ["False", "True"]


def test_results_come_in_order_and_few_units_are_read_ahead():
    taken = []

    def units():
        for unit in range(40):
            taken.append(unit)
            yield unit

    def work(unit):
        time.sleep(0.002 * (unit % 3 == 0))
        return unit

    for place, result in enumerate(ordered_map(work, units(), workers=3)):
        assert result == place and len(taken) <= place + 5


def test_the_first_fault_is_reported_however_far_the_reader_is_ahead():
    def units():
        yield 1
        raise DataError("later")

    def work(unit):
        raise DataError("first")

    with pytest.raises(DataError, match="first"):
        list(ordered_map(work, units()))


@pytest.mark.parametrize("name", ["TOKMILL_ENGINE", "TOKMILL_WORKERS"])
def test_a_mistyped_variable_is_named(name, monkeypatch):
    monkeypatch.setenv(name, "many")
    with pytest.raises(SettingsError, match=name):
        list(ordered_map(str, [1]))
