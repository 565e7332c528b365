"""The stated limits are refused, and hard shapes of text below them are not, under caps on memory and processor time.

The caps are many times what is needed, and a small part of what the unpacked file or a quadratic loop would take.
"""

import sys

import pytest
import zstandard

import tokmill
from tests.core.read.saved import save
from tests.support import read_json, refusal, run, write_jsonl

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
from tokmill.cli.main import main
main()
"""


def capped(*arguments, cwd):
    return run(sys.executable, "-c", CAPPED, *arguments, cwd=cwd, env={"TOKMILL_WORKERS": "2"})


@pytest.mark.parametrize(
    ("name", "start", "unit"),
    [
        ("a.txt", b"", b"a"),
        ("a.jsonl", b'{"text": "', b"a"),
        ("a.json", b'[{"text": "', b"a"),
        ("a.csv", b'text\n"', b"a\n"),
    ],
)
def test_a_small_file_that_unpacks_to_one_endless_record(name, start, unit, tmp_path):
    frame = zstandard.compress(unit * 2**24)
    (tmp_path / f"{name}.zst").write_bytes(zstandard.compress(start) + frame * 1024)  # 16 GiB or more
    message = refusal(capped("train", f"{name}.zst", "--out", "out", cwd=tmp_path))
    assert f"{name}.zst:" in message and "256MiB" in message and "max-record" in message.replace("_", "-")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_endless_nesting(name, tmp_path):
    write_jsonl(tmp_path / name, ["[" * name.endswith(".json") + '{"text": "a", "b": ' + "[" * 10**7])
    assert "max-depth" in refusal(capped("train", name, "--out", "out", cwd=tmp_path)).replace("_", "-")


def test_long_runs_of_letters_spaces_digits_or_marks_are_trained_on_and_encoded(tmp_path):
    texts = [unit * 400_000 for unit in ("a", " ", "7", "\u0301", "\n", "猫", "ab")]
    write_jsonl(tmp_path / "a.jsonl", [{"text": text} for text in texts])
    for command in (["train", "--out", "tok", "--holdout", "0"], ["shard", "--out", "out", "--tokenizer", "tok"]):
        done = capped(command[0], "a.jsonl", *command[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    metrics = read_json(tmp_path / "out/manifest.json")["metrics"]
    assert metrics["documents"] == len(texts) and metrics["tokens"] < 1000


def test_a_quoted_cell_over_many_units_is_whole_below_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "64")
    texts = ["first", 'a "line"\n' * 500, "\n" * 300 + "x", "last"]
    path = save(tmp_path, "commas-.csv", [{"note": "b\n" * 200, "n": 1, "text": text} for text in texts])
    assert tokmill.count(path, out=tmp_path / "out", holdout=0)["sources"]["data"]["bytes"] == len("".join(texts))
    with pytest.raises(tokmill.DataError, match=r"data.csv:203: a record is larger than 2KiB"):
        tokmill.count(path, out=tmp_path / "out", max_record="2KiB")
