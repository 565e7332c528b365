"""`count` from stored parts: the bytes of a run with none, for the work of what changed."""

import os
import random
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.support import folder_bytes, write_jsonl
from tests.tokenizer.test_train import documents
from tokmill.core.engine import joined_parts
from tokmill.tokenizer.count import job
from tokmill.tokenizer.count.totals import Bounds, UnitCount


def write(path, seed, count=12):
    chance = random.Random(seed)
    texts = [text[: chance.randrange(99)] for text in documents(count, seed)]
    write_jsonl(
        path, [{"text": text, "from": chance.choice(["x", "y", None]), "work": len(text) % 7} for text in texts]
    )


def count(folder, store, **options):
    with mock.patch.dict(os.environ, TOKMILL_PARTS=str(store)):
        tokmill.count(folder / "in", out=folder / "out", **options)
    return folder_bytes(folder / "out")


@pytest.fixture
def calls(monkeypatch):
    """The name of the file for each unit that is counted, and None for each join that is made."""
    made, count_unit, join = [], UnitCount.__call__, Bounds.__call__
    monkeypatch.setattr(
        UnitCount, "__call__", lambda self, batch, *a: made.append(batch.file.name) or count_unit(self, batch, *a)
    )
    monkeypatch.setattr(Bounds, "__call__", lambda self, chunks: made.append(None) or join(self, chunks))
    return made


@settings(max_examples=max(12, settings.default.max_examples // 100))
@given(
    st.lists(st.sampled_from(["x", "y", "z"]), min_size=1, max_size=14),
    st.fixed_dictionaries(
        {"holdout": st.just(0.3)},
        optional={
            "heldout_max": st.sampled_from([1, 200]),
            "sample_max": st.sampled_from([0, 60, 900]),
            "source_column": st.just("from"),
            "group": st.just("work"),
            "cap_per_source": st.sampled_from([300, 1500, 99999]),
            "sampling": st.just("head"),
            "max_memory": st.sampled_from([320 * 2**20 + 60_000, 2**30]),
        },
    ),
    st.booleans(),
)
def test_parts_change_no_byte(tmp_path_factory, sources, options, has_splits):
    folder = tmp_path_factory.mktemp("parts")
    for number, source in enumerate(sources):
        write(folder / f"in/{'train/' * has_splits}{source}/{number}.jsonl", number % 9)
    if has_splits:
        write(folder / "in/test/x/0.jsonl", 99)
    with (
        mock.patch.dict(os.environ, TOKMILL_UNIT_BYTES="400"),
        mock.patch.object(joined_parts, "_BRANCHES", 2),
        mock.patch.object(job, "TRIAL_BYTES", 2000),
    ):
        first, again = (count(folder, folder / "store", **options) for _ in range(2))
    assert first == again == count(folder, "off", **options)


@pytest.mark.parametrize(
    "options", [{}, {"cap_per_source": "1MB"}, {"cap_per_source": "1MB", "sampling": "head"}, {"max_memory": "1GB"}]
)
def test_one_more_file_costs_itself_and_the_joins_above_it(tmp_path, capsys, calls, options):
    for number in range(60):
        write(tmp_path / f"in/web/{number:02}.jsonl", number, count=4)
    options = options | {"sample_max": 100}
    count(tmp_path, tmp_path / "store", **options)
    calls.clear()
    write(tmp_path / "in/web/30b.jsonl", 99)
    os.rename(tmp_path / "in/web", tmp_path / "in/crawl")
    grown = count(tmp_path, tmp_path / "store", **options)
    assert "60 of 61 files reused" in capsys.readouterr().err
    assert set(calls) == {"crawl/30b.jsonl", None} and calls.count(None) <= 8
    assert grown == count(tmp_path, "off", **options)


@pytest.mark.parametrize("limit", [{"cap_per_source": 500}, {"max_memory": 320 * 2**20 + 60_000}])
def test_a_limit_that_bites_does_without_parts_and_says_so(tmp_path, capsys, limit):
    write(tmp_path / "in/a.jsonl", 0, count=50)
    assert count(tmp_path, tmp_path / "store", **limit) == count(tmp_path, "off", **limit)
    assert f"parts: not used, as {next(iter(limit))} chooses" in capsys.readouterr().err


@pytest.mark.parametrize("is_long", [False, True])
def test_a_head_cap_still_reads_no_further(tmp_path, monkeypatch, is_long):
    monkeypatch.setattr(job, "TRIAL_BYTES", 1 if is_long else 2**30)
    write_jsonl(tmp_path / "in/big/1.txt", documents(50))
    write_jsonl(tmp_path / "in/big/2.parquet", ["corrupt"])
    options = {"cap_per_source": 990, "sampling": "head"}
    assert count(tmp_path, tmp_path / "store", **options) == count(tmp_path, "off", **options)
    assert any(tmp_path.glob("store/*part")) != is_long


def test_damaged_parts_and_joins_are_made_again(tmp_path):
    for number in range(20):
        write(tmp_path / f"in/web/{number}.jsonl", number)
    whole = count(tmp_path, tmp_path / "store")
    for path in tmp_path.glob("store/*part"):
        path.write_bytes(b"\xff" * 8 + path.read_bytes()[8:])
    assert count(tmp_path, tmp_path / "store") == whole


def test_a_store_that_cannot_be_written_changes_nothing(tmp_path, caplog):
    write(tmp_path / "in/a.jsonl", 0)
    assert count(tmp_path, tmp_path / "in/a.jsonl/store") == count(tmp_path, "off") and "keeps none" in caplog.text


def test_train_and_sweep_use_the_parts_of_count(tmp_path, capsys, monkeypatch):
    write(tmp_path / "in/a.jsonl", 0, count=50)
    count(tmp_path, tmp_path / "store", holdout=0.2)
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "store"))
    tokmill.train(tmp_path / "in", out=tmp_path / "tok", holdout=0.2, superwords=0.1, vocab_size=300)
    tokmill.sweep(tmp_path / "in", out=tmp_path / "sweep", holdout=0.2, vocab_sizes=[300])
    tokmill.train(tmp_path / "in", out=tmp_path / "tok", holdout=0.2, pattern="o200k")
    assert [line[7] for line in capsys.readouterr().err.splitlines() if line.startswith("parts:")] == list("0110")
