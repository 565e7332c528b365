import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tokmill.core.base.ragged import Ragged
from tokmill.core.store import partitions as module
from tokmill.core.store.partitions import divide, partitions, pieces_of

ROW = np.dtype([("key", np.uint64), ("number", np.int64)])
keys = st.one_of(st.integers(0, 2**64 - 1), st.integers(0, 2**34), st.sampled_from([0, 7 << 32, 2**64 - 1]))


@given(st.lists(st.lists(keys, max_size=6), max_size=6))
def test_ranges_rise_and_keep_the_order_of_their_rows(tmp_path_factory, lists):
    numbers, scratch = itertools.count(), tmp_path_factory.mktemp("scratch")
    parts = [np.array([(key, next(numbers)) for key in some], ROW) for some in lists]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "ROWS_AT_ONCE", 4)
        ranges = [each.tolist() for each in partitions(parts, scratch)]
    assert sorted(itertools.chain(*ranges)) == sorted(row for part in parts for row in part.tolist())
    assert all(max(one)[0] >> 32 < min(other)[0] >> 32 for one, other in itertools.pairwise(ranges))
    assert all(rows == sorted(rows, key=lambda row: row[1]) for rows in ranges)
    assert not list(scratch.iterdir())


def test_blocks_are_written_in_proportion_to_the_rows_and_no_range_is_large(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "ROWS_AT_ONCE", 500)  # of 16 bytes, and these have 8
    hashes = np.random.default_rng(0).integers(0, 2**64, 50_000, np.uint64)
    ranges = partitions(np.split(hashes, 5000), tmp_path)
    first = next(ranges)
    assert len(list(tmp_path.glob("*/*"))) == 50
    assert max(map(len, [first, *ranges])) <= 1000


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(0, 9), max_size=3)), max_size=5)))
def test_each_partition_gets_its_rows_in_order(tmp_path_factory, lists):
    parts = [(np.array([at for at, _ in rows]), Ragged.from_lists([row for _, row in rows])) for rows in lists]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "ROWS_AT_ONCE", 4)
        blocks = divide(parts, 3, tmp_path_factory.mktemp("blocks"))
    for partition in range(3):
        found = [row.tolist() for (rows,) in pieces_of(blocks, partition) for row in rows.rows()]
        assert found == [row for rows in lists for at, row in rows if at == partition]
