"""The manual's page on a growing corpus, with real DVC and a real remote."""

import re
import shutil

import pytest

from tests.support import ROOT, cli, folder_bytes, run, write_jsonl

pytestmark = pytest.mark.full

TRAINING = """\
corpora:
  main: {input: data/raw}
tokenizers:
  main: {corpus: data/corpora/main, vocab_size: 400}
"""


def test_with_the_tokenizer_fixed_a_new_file_is_the_only_one_encoded_and_pushed(tmp_path):
    page, root, remote = (ROOT / "docs/growing.md").read_text("utf-8"), tmp_path / "data", tmp_path / "remote"
    fixing, params = (re.search(f"```{kind}\n(.*?)```", page, re.DOTALL)[1] for kind in ("sh", "yaml"))
    here = {"cwd": root, "env": {"TOKMILL_PARTS": ""}, "check": True}
    cli("init", root, "--recipe", "greek", check=True)
    shutil.copytree(ROOT / "data/samples/text", root / "data/raw")
    (root / "params.yaml").write_text(TRAINING)
    cli("repro", **here)
    run("bash", "-c", fixing, **here)
    (root / "params.yaml").write_text(params.replace("data/cleaned/main", "data/raw"))  # nothing is cleaned here
    cli("repro", **here)
    run("dvc", "remote", "add", "--default", "--local", "store", remote, **here)
    run("dvc", "push", **here)
    before = folder_bytes(remote)

    write_jsonl(root / "data/raw/news.jsonl", [{"text": f"News of day {day}."} for day in range(400)])
    assert "parts: 2 of 3 files reused" in cli("repro", **here).stderr
    run("dvc", "push", **here)
    sent = {content for name, content in folder_bytes(remote).items() if name not in before}
    shards = folder_bytes(root / "data/shards/main")
    changed = {name for name, content in shards.items() if content in sent}
    assert {name for name in changed if "-news" not in name} == {"manifest.json", "lengths.csv", "shares.csv"}
    assert {"train-news-00000.npy", "validation-news-00000.npy"} <= changed and "train-polish-00000.npy" in shards
    assert len(sent) == len(changed) + 1  # and the folder's listing
