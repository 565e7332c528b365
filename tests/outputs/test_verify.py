"""What `verify` finds beyond one folder's own files: lost manifests, the lock, and a changed input."""

import shutil

import pytest

import tokmill
from tests.every_job import FORMATS
from tests.support import ROOT, SENTENCES, cli, run, write_jsonl


def failed(*folders, **settings):
    return {name: faults for name, faults in tokmill.verify(list(folders), **settings)["folders"].items() if faults}


@pytest.mark.parametrize("name", ["train", "sft", "shard-npy", "scores", "folds", "planes", "compare", "export"])
def test_an_output_whose_manifest_is_empty_or_gone_fails_among_sound_ones(name, tmp_path):
    shutil.copytree(FORMATS / "v1/count", tmp_path / "count")
    manifest = shutil.copytree(FORMATS / "v1" / name, tmp_path / name) / "manifest.json"
    write_jsonl(tmp_path / "raw/a.jsonl", [{}])
    assert failed(tmp_path) == {} and tokmill.verify(tmp_path)["unchecked"] == [str(tmp_path / "raw")]
    manifest.write_bytes(b"")
    assert list(failed(tmp_path)) == [str(tmp_path / name)]
    manifest.unlink()
    assert list(failed(tmp_path)) == [str(tmp_path / name)]


def test_a_file_that_was_added_to_the_input_fails_unless_the_job_would_not_read_it(tmp_path):
    corpus = write_jsonl(tmp_path / "in/news/b.txt", SENTENCES).parents[1]
    tokmill.count(corpus, out=tmp_path / "all", holdout=0)
    tokmill.count(corpus, out=tmp_path / "head", holdout=0, cap_per_source=10, sampling="head")
    assert failed(tmp_path / "all", tmp_path / "head", input=corpus) == {}
    write_jsonl(corpus / "news/c.txt", ["more"])
    added = [f"the input {corpus}/news/c.txt: was added"]
    assert failed(tmp_path / "all", tmp_path / "head", input=corpus) == {str(tmp_path / "all"): added}
    write_jsonl(corpus / "news/a.txt", ["more"])
    assert failed(tmp_path / "head", input=corpus)


def test_planes_of_folds_miss_only_an_added_train_file(tmp_path):
    folds = shutil.copytree(FORMATS / "v1/folds", tmp_path / "folds", ignore=shutil.ignore_patterns("manifest.json"))
    tokmill.planes(folds, out=tmp_path / "planes")
    assert failed(tmp_path / "planes", input=folds) == {}
    shutil.copytree(folds / "fold_0", folds / "fold_9")
    assert failed(tmp_path / "planes", input=folds) == {
        str(tmp_path / "planes"): [f"the input {folds}/fold_9/train.jsonl.zst: was added"]
    }


@pytest.mark.full
def test_in_a_repository_the_outputs_must_be_those_of_the_lock(tmp_path, monkeypatch):
    root = tmp_path / "data"
    cli("init", root, "--recipe", "greek", check=True)
    shutil.copytree(ROOT / "data/samples/text", root / "data/raw")
    for seed in (1, 2):
        (root / "params.yaml").write_text(f"corpora:\n  a: {{input: data/raw, seed: {seed}}}\n")
        cli("repro", cwd=root, check=True)
        run("git", "add", "-A", cwd=root, check=True)
        run("git", "commit", "-m", "Results", cwd=root, check=True)
    monkeypatch.chdir(root / "metrics")
    assert tokmill.verify()["folders"] == {"../data/corpora/a": []}
    run("git", "checkout", "HEAD~", cwd=root, check=True)
    assert "not the output that dvc.lock names" in failed()["../data/corpora/a"][0] and failed(root / "data/corpora/a")
    run("dvc", "checkout", cwd=root, check=True)
    assert failed() == {}
    shutil.rmtree(root / "data/corpora")
    assert "in dvc.lock but not here" in failed()["../data/corpora/a"][0]
