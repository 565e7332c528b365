"""`@tokmill.pure` gives what the unmarked function gives, from other processes, and only once."""

import datetime
import decimal
import os
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

import tokmill
from tests.corpus.clean.cleaning import clean, prose
from tests.repository.helpers import edit, manual_blocks, stages_run
from tests.support import cli, folder_bytes, read_json, run, write_jsonl

RECORDS = [{"text": prose(n, 9), "n": n, "about": {"seen": 1}} for n in range(300)]
COUNTED = """
import os, pathlib, tokmill
@tokmill.pure(batch=7)
def rate(records):
    print("rating")
    with open({log!r}, "a") as log:
        log.write(f"{{os.getpid()}}\\n" * len(records))
    shift = int(pathlib.Path(__file__).with_name("shift.txt").read_text())
    return [each | {{"grade": each["n"] + shift, "first": records[0]["n"]}} for each in records]
"""


def counted(folder, log):
    folder.mkdir(exist_ok=True)
    (folder / "mine.py").write_text(COUNTED.format(log=str(log)))
    (folder / "shift.txt").write_text("0")
    return f"{folder}/mine.py:rate"


def calls(log):
    """The process of each record's call since the last look."""
    found = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return found


def test_it_writes_the_bytes_of_the_unmarked_function(tmp_path):
    def varied(record):
        record["about"]["seen"] = 1.0
        dated = {"day": datetime.date(2020, 1, 1), "raw": b"\xff", "price": decimal.Decimal("1.5"), **record}
        forms = [True, False, (False, "odd"), [], dated, [record, {"text": "More."}], tokmill.Drop("late")]
        return forms[record["n"] % 7]

    write_jsonl(tmp_path / "in/a.jsonl", RECORDS)
    pyarrow.parquet.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "in/b.parquet")
    (tmp_path / "in/c.jsonl").write_text('{"text": \n')
    tokmill.map_records(varied, tmp_path / "in", out=tmp_path / "plain", max_bad=1)
    tokmill.map_records(tokmill.pure(varied), tmp_path / "in", out=tmp_path / "pure", max_bad=1)
    assert folder_bytes(tmp_path / "pure") == folder_bytes(tmp_path / "plain")


def test_it_is_called_again_only_for_a_new_file_a_change_in_its_folder_or_a_damaged_part(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "1000")
    files, name = {"a.jsonl": RECORDS[:290]}, counted(tmp_path / "mine", log := tmp_path / "log")

    def cleaned(least):
        return clean(tmp_path, files, filter=name, rules=f"min_grade={least}", workers=2).kept

    assert [each["first"] for each in cleaned(0)] == [n // 7 * 7 for n in range(290)]
    assert len(pids := calls(log)) == 290 and len(set(pids) - {str(os.getpid())}) == 2
    tokmill.parts(prune=True)
    assert (len(cleaned(100)), calls(log)) == (190, [])
    files["b.jsonl"] = RECORDS[290:]
    assert (len(cleaned(100)), len(calls(log))) == (200, 10)
    (tmp_path / "mine/shift.txt").write_text("5")
    assert (len(kept := cleaned(100)), len(calls(log))) == (205, 300)
    for part in (tmp_path / "parts").glob("*-part"):
        part.write_bytes(part.read_bytes().replace(b"K\xfa", b"K\x00"))  # a grade of 250
    assert (cleaned(100), len(calls(log))) == (kept, 290)


def test_an_edit_of_the_function_counts_when_the_input_is_whole_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    (source := tmp_path / "in/notes").mkdir(parents=True)
    (code := tmp_path / "mine/mine.py").parent.mkdir()
    for word in ("apples", "pears"):
        (source / f"{word}.txt").write_text(f"A note on {word}.")
    for word in ("apples", "pears"):
        code.write_text(f"import tokmill\nkeep = tokmill.pure(lambda record: {word!r} in record['text'])")
        clean(tmp_path, source, filter=f"{code}:keep", whole_files=True, rules="none")
        assert [each["text"] for each in tokmill.read_records(tmp_path / "out")] == [f"A note on {word}."]


def test_a_worker_that_outlives_a_run_forgets_its_function_and_exits_quietly(tmp_path):
    write_jsonl(tmp_path / "in.jsonl", RECORDS[:3])
    (tmp_path / "mine.py").write_text("import tokmill\nkeep = tokmill.pure(lambda record: True)")
    script = (  # this process is the worker, and ends as one of Ray's does
        "import operator, tokmill; from tokmill.core.engine.processes import Processes\n"
        "Processes.__call__ = staticmethod(operator.call)\n"
        "for out in 'ab': tokmill.clean('in.jsonl', filter='mine.py:keep', rules='none', workers=1, out=out)"
    )
    assert "Exception" not in run(sys.executable, "-c", script, cwd=tmp_path, check=True).stderr


@pytest.mark.parametrize("removed", ["a", "b", "c"])
def test_a_stored_result_goes_with_any_one_of_its_whole_files(tmp_path, monkeypatch, removed):
    monkeypatch.setenv("TOKMILL_PARTS", str(store := tmp_path / "parts"))
    (source := tmp_path / "in/notes").mkdir(parents=True)
    for name in "abc":
        (source / f"{name}.txt").write_text(f"A note from {name}@example.com")
    (tmp_path / "mine.py").write_text("import tokmill\nrate = tokmill.pure(lambda r: {'text': r['text'].upper()})")
    clean(tmp_path, source.parent, filter=f"{tmp_path}/mine.py:rate", whole_files=True, rules="none", dedup="none")
    address = f"{removed}@example".upper().encode()
    tokmill.parts(prune=True)
    assert any(address in content for content in folder_bytes(store).values())
    (source / f"{removed}.txt").unlink()
    tokmill.parts(prune=True)
    assert not any(address in content for content in folder_bytes(store).values())


def test_a_stored_result_goes_with_its_input(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(store := tmp_path / "parts"))
    (tmp_path / "mine.py").write_text("import tokmill\nrate = tokmill.pure(lambda r: {'text': r['text'].upper()})")
    clean(tmp_path, ["Write to ann@example.com"], filter=f"{tmp_path}/mine.py:rate", redact=["email"])
    assert sum(b"ANN@" in content for content in folder_bytes(store).values()) == 1
    (tmp_path / "in.jsonl").unlink()
    tokmill.parts(prune=True)
    assert not any(b"ANN@" in content for content in folder_bytes(store).values())


@pytest.mark.parametrize(
    ("batch", "function", "message"),
    [
        (None, lambda record: 1 / (200 - record["n"]) != 0, "in.jsonl:201: the function raised ZeroDivisionError"),
        (5, lambda records: records[1:], "in.jsonl:1: the function returned .*; return a list of 5 results"),
        (5, lambda records: [r["n"] != 7 or "no" for r in records], "in.jsonl:8: the function returned 'no'"),
        (None, lambda record: {"text": object()}, "in.jsonl:1: the function returned what cannot be stored"),
        (None, lambda record: os._exit(3), "the function did not return: a worker ended with status 3"),
        (0, lambda record: True, "with a whole number from 1"),
    ],
)
def test_a_fault_is_named(tmp_path, batch, function, message):
    source = write_jsonl(tmp_path / "in.jsonl", RECORDS)
    with pytest.raises(tokmill.TokmillError, match=message):
        tokmill.map_records(tokmill.pure(function, batch=batch), source, out=tmp_path / "out", workers=1)
    assert not (tmp_path / "out").exists()


def test_a_script_needs_no_guard_and_the_values_that_it_uses_count(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    write_jsonl(tmp_path / "in.jsonl", RECORDS)
    (tmp_path / "mine.py").write_text(
        "import functools, sys, tokmill\nLEAST = int(sys.argv[1])\n@functools.cache\ndef least():\n    return LEAST\n"
        "print(tokmill.map_records(tokmill.pure(lambda r: r['n'] >= least()), 'in.jsonl', out='out')['written'])"
    )
    for least, reused in ((10, 0), (20, 0), (10, 1)):
        done = run(sys.executable, "mine.py", str(least), cwd=tmp_path, check=True)
        assert done.stdout == f"{300 - least}\n" and f"{reused} of 1 files reused" in done.stderr


@pytest.mark.full
def test_in_a_repository_a_new_limit_calls_nothing_and_an_untracked_import_is_refused(tmp_path, monkeypatch):
    monkeypatch.delenv("TOKMILL_PARTS")
    cli("init", root := tmp_path / "data", check=True)
    write_jsonl(root / "raw/a.jsonl", RECORDS)
    counted(root / "cleaning", log := tmp_path / "log")
    for least, called in ((100, 300), (200, 0)):
        job = f"{{input: raw, filter: 'mine.py:rate', rules: {{min_grade: {least}}}}}"
        (root / "params.yaml").write_text(f"cleaned:\n  a: {job}\n")
        assert (stages_run(cli("repro", cwd=root, check=True)), len(calls(log))) == ({"clean@a"}, called)
        assert read_json(root / "metrics/cleaned/a.json")["written"] == 300 - least
    (root / "outside.py").touch()
    edit(root / "cleaning/mine.py", 'print("rating")', "import outside")
    assert "it imports outside, where DVC would miss" in run(sys.executable, "-m", "stages.clean", "a", cwd=root).stderr


@pytest.mark.full
def test_the_manuals_neural_scorer(tmp_path):
    import transformers

    config = transformers.BertConfig(
        vocab_size=5, hidden_size=4, num_hidden_layers=1, num_attention_heads=1, intermediate_size=4, num_labels=1
    )
    model = transformers.BertForSequenceClassification(config)
    model.classifier.bias.data.fill_(3)
    model.save_pretrained(tmp_path / "scorer/model")
    transformers.BertTokenizer().save_pretrained(tmp_path / "scorer/model")
    (tmp_path / "scorer/rate.py").write_text(manual_blocks("learned-filters.md", "A model of your own")[0])
    done = clean(tmp_path, RECORDS[:40], filter=f"{tmp_path}/scorer/rate.py:rate", rules="min_edu=2.5")
    assert [round(record["edu"]) for record in done.kept] == [3] * 40
