"""`read_records` and `map_records`, for users' own scripts."""

import pytest

import tokmill
from tests.support import folder_bytes, write_jsonl
from tokmill import DataError, Drop, SettingsError


@pytest.fixture
def raw(tmp_path):
    write_jsonl(tmp_path / "raw/news/train.jsonl", [{"text": "a b", "n": 1}, "{broken", {"text": ""}, {"text": "c"}])
    write_jsonl(tmp_path / "raw/news/test.txt", ["d"])
    return tmp_path / "raw"


def words(record):
    return [{"word": word} for word in record["text"].split()] if record["text"] != "c" else Drop("too_short")


def test_read_records_tells_what_max_bad_left_out(raw, caplog):
    records = tokmill.read_records(raw, columns=["text"], max_bad=1)
    assert [record["text"] for record in records] == ["a b", "", "c"]
    assert records.counts == {"read": 4, "kept": 3, "bad": 1}
    assert [(reject["file"], reject["line"]) for reject in records.rejects] == [("news/train.jsonl", 2)]
    assert "1 bad record(s) were left out" in caplog.text


def test_a_mapped_dataset_keeps_its_splits_and_accounts_for_every_record(raw, tmp_path):
    metrics = tokmill.map_records(words, raw, out=tmp_path / "out", max_bad=1)
    assert metrics == {"records": {"read": 5, "kept": 2, "bad": 1, "empty": 1, "too_short": 1}, "written": 3}
    assert list(tokmill.read_records(tmp_path / "out")) == [{"word": "a"}, {"word": "b"}]
    assert list(tokmill.read_records(tmp_path / "out", "test")) == [{"word": "d"}]
    assert tokmill.verify(tmp_path / "out")["ok"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda record: record["n"], "test.txt:1: the function raised KeyError"),
        (lambda record: None, "test.txt:1: the function returned None"),
        (lambda record: {"text": object()}, "what JSON cannot hold"),
        (lambda record: Drop("all"), "the function dropped every one"),
    ],
)
def test_a_faulty_function_is_named_with_its_record_and_the_earlier_output_stays(raw, tmp_path, function, message):
    tokmill.map_records(words, raw, out=tmp_path / "out", max_bad=1)
    before = folder_bytes(tmp_path / "out")
    with pytest.raises(DataError, match=message):
        tokmill.map_records(function, raw, out=tmp_path / "out", max_bad=1)
    assert folder_bytes(tmp_path / "out") == before


@pytest.mark.parametrize("reason", ["kept", "", "a.b"])
def test_a_reason_must_be_fit_for_a_metric_key(reason):
    with pytest.raises(SettingsError, match="one word"):
        Drop(reason)
