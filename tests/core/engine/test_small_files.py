"""Small files share a unit, and give the bytes and the messages that they give one by one."""

import csv
import json
import random
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokmill
from tests.support import folder_bytes, write_jsonl
from tests.tokenizer.test_train import documents
from tokmill.core.base.errors import DataError
from tokmill.core.engine import ordered
from tokmill.core.engine.reading import Reading
from tokmill.core.read import json_files
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.unit import UnitSize


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Runs of each format in two sources, with copies, empty texts, empty files, addresses and bad records."""
    folder, chance = tmp_path_factory.mktemp("small"), random.Random(5)
    texts = [*documents(60, 1), "", "Write to ola@example.org for the rest of it."]
    for number in range(40):
        ids = (number, None, f"{number}@example.org")
        rows = [{"text": chance.choice(texts), "id": ids[number % 3]} for _ in range(number % 7)]
        path = folder / f"{'ab'[number // 20]}/{number:02}.{('jsonl', 'parquet', 'csv', 'txt')[number // 5 % 4]}"
        path.parent.mkdir(exist_ok=True)
        with path.open("w") as file:
            if path.suffix == ".jsonl":
                rows[:0] = [{"text": 7, "id": "ala@example.org"}] * (number % 20 == 3)
                file.writelines(json.dumps(row) + "\n" for row in rows)
            elif path.suffix == ".csv":
                csv.writer(file).writerows([("text", "id"), *(row.values() for row in rows)])
            elif path.suffix == ".txt":
                file.writelines(row["text"] + "\n" for row in rows)
            else:
                pq.write_table(pa.Table.from_pylist(rows or [{"text": ""}]), path)
    return folder


@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("count", {"holdout": 0.2}),
        ("shard", {}),
        ("shard", {"holdout": 0.2, "per_file": True, "dedup": True}),
        ("clean", {"rules": "none", "repeated_lines": 3}),
        ("clean", {"rules": "none", "redact": ["email"]}),
    ],
)
def test_joined_files_give_the_bytes_of_single_ones(corpus, small_tokenizer, tmp_path, monkeypatch, job, options):
    def run(store):
        monkeypatch.setenv("TOKMILL_PARTS", str(store))
        tokenizer = {"tokenizer": small_tokenizer} if job == "shard" else {}
        getattr(tokmill, job)(corpus, out=tmp_path / "out", max_bad=9, **options, **tokenizer)
        return folder_bytes(tmp_path / "out")

    sizes, join = [], Batch.joined
    monkeypatch.setattr(ordered, "_MANY_FILES", 9)
    monkeypatch.setattr(Batch, "joined", lambda batches, tally: sizes.append(len(batches)) or join(batches, tally))
    joined, stored = run("off"), run(tmp_path / "parts")
    assert max(sizes) >= 5
    assert "redact" not in options or b"@example.org" not in b"".join(folder_bytes(tmp_path / "parts").values())
    monkeypatch.setattr(UnitSize, "is_small", lambda size, file: False)
    monkeypatch.setattr(json_files, "_FEW_BYTES", 0)
    monkeypatch.setattr(ordered, "_TINY_BYTES", 0)
    assert joined == stored == run("off")


@pytest.mark.parametrize("job", ["count", "clean"])
def test_the_first_fault_is_named_with_its_own_file_and_line(tmp_path, job):
    for name in "abc":
        write_jsonl(tmp_path / f"in/web/{name}.jsonl", [{"text": name}, {"text": 7 if name == "b" else "more"}])
    write_jsonl(tmp_path / "in/web/d.jsonl", [{"text": "short"}] * 200 + [{"text": "long " * 900}])
    with pytest.raises(DataError, match=r"b\.jsonl:2: "):
        getattr(tokmill, job)(tmp_path / "in", out=tmp_path / "out", max_record=2000)
    with pytest.raises(DataError, match=r"d\.jsonl:201: a record is larger"):
        getattr(tokmill, job)(tmp_path / "in", out=tmp_path / "out", max_record=2000, max_bad=1)


VALUES = st.sampled_from(
    ['"a"', '""', r'"\ud800"', r'"\u017c\n"', "null", "7", "1.5", "true", "9" * 30, '{"url": "u"}']
)
PAIRS = st.tuples(st.sampled_from(["text", "Text", "id", "meta", "meta.url"]), VALUES).map('"%s": %s'.__mod__)
LINES = st.lists(PAIRS, max_size=3).map(lambda pairs: "{" + ", ".join([*pairs, '"text": "b"']) + "}")


@given(st.lists(LINES, min_size=1, max_size=3), st.sampled_from([(), ("id",), ("meta.url",)]))
def test_a_few_json_records_are_read_as_many_are(lines, labels):
    def loaded():
        file = InputFile("a.jsonl", "a.jsonl", "json", None, 1, "a", "train")
        unit = json_files.JsonUnit(file, ReadSettings(input="a.jsonl"), 1, 1, "\n".join(lines).encode())
        batch = unit.load(Columns(("text",), labels, with_ids=True))
        return batch.tally.rejects, [each.tolist() for each in (batch.ids, *batch.columns.values())]

    with mock.patch.object(json_files, "_FEW_BYTES", 0):
        as_many = loaded()
    assert loaded() == as_many


@pytest.mark.parametrize("name", ["few.jsonl", "few.txt"])
def test_a_small_file_is_one_unit(tmp_path, name):
    write_jsonl(tmp_path / name, [{"text": "one of several"}] * 9)
    assert list(map(len, Reading(ReadSettings(input=str(tmp_path))).batches(Columns(("text",))))) == [9]
