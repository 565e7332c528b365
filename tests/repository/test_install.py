"""From an empty environment outside the checkout to a first result."""

import re
import shutil
import sys
import zipfile

import pytest
import yaml

from tests.repository.helpers import commit, manual_blocks
from tests.support import ROOT, folder_bytes, read_json, run
from tokmill.corpus.samples import job as unpack
from tokmill.repository.scaffold import WORKFLOW
from tokmill.versioning.pins import VERSIONS, WHEELS, code_hash, read_pins

pytestmark = pytest.mark.full


BARE = {"PATH": "/usr/bin:/bin", "PYTHONPATH": ""}  # not activated, and with no other environment on PATH


def install(origin, folder):
    """Returns the `tokmill` program of a new environment."""
    source = folder / "source"
    for name in run("git", "ls-files", "-z", "--cached", cwd=ROOT, check=True).stdout.split("\0")[:-1]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    if origin == "wheel":
        run("uv", "build", "--wheel", source, "--out-dir", folder, check=True)
        (package,) = folder.glob("*.whl")
    else:
        for arguments in (["init"], ["add", "-A"], ["commit", "-m", "All"]):
            run("git", *arguments, cwd=source, check=True)
        package = f"git+{source.as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", folder / "env", check=True)
    pinned = ["--constraint", ROOT / "requirements.txt"]
    run("uv", "pip", "install", "--python", folder / "env/bin/python", *pinned, package, check=True)
    shutil.rmtree(source)
    return folder / "env/bin/tokmill"


def test_installed_from_git_it_runs_the_starter(tmp_path):
    tokmill = install("git", tmp_path)
    run(tokmill, "init", "d", cwd=tmp_path, env=BARE, check=True)
    run(tokmill, "repro", cwd=tmp_path / "d", env=BARE, check=True)
    assert run(tokmill, "verify", cwd=tmp_path / "d", env=BARE, check=True).stdout.count(": ok") == 10
    assert read_pins(tmp_path / "d" / VERSIONS)["tokmill"].endswith(code_hash())

    # A runner has neither the source nor tokmill. To save time it has the libraries, and no index.
    commit(tmp_path / "d")
    run("git", "clone", "d", clone := tmp_path / "runner", cwd=tmp_path, check=True)
    run("uv", "pip", "uninstall", "--python", python := tokmill.with_name("python"), "tokmill", check=True)
    command = yaml.safe_load((clone / WORKFLOW).read_text())["jobs"]["check"]["steps"][2]["run"].split()
    run(command[0], "--python", python, *command[1:], "--no-index", cwd=clone, env={"PYTHONPATH": ""}, check=True)
    assert "Checked 1 of" in run(tokmill, "check", "count", cwd=clone, env=BARE, check=True).stdout
    run(tokmill, "init", "next", cwd=tmp_path, env=BARE, check=True)
    assert folder_bytes(tmp_path / "next/vendor") == folder_bytes(clone / "vendor") != {}


def test_the_wheel_takes_a_crawl_to_shards_once_it_has_the_extra(tmp_path):
    tokmill, root = install("wheel", tmp_path), tmp_path / "d"
    refused = run(tokmill, "count", ROOT / "data/samples/crawl", "--out", "counts", cwd=tmp_path, env=BARE)
    assert refused.returncode == 2 and "pip install '.[web]'" in refused.stderr
    extra = ["--constraint", ROOT / "requirements-test.txt", f"{next(tmp_path.glob('*.whl'))}[web]"]
    run("uv", "pip", "install", "--python", tokmill.with_name("python"), *extra, check=True)
    run(tokmill, "init", "d", "--recipe", "crawl", cwd=tmp_path, env=BARE, check=True)
    said = run(tokmill, "repro", cwd=root, env=BARE, check=True).stdout
    (quoted,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs/crawl.md").read_text("utf-8"), re.DOTALL)
    assert quoted in said
    assert run(tokmill, "verify", cwd=root, env=BARE, check=True).stdout.count(": ok") == 4
    assert "sample.warc.gz" in run(tokmill, "show", "data/shards/main", cwd=root, env=BARE, check=True).stdout
    assert "resiliparse" in read_pins(root / VERSIONS).keys() & read_pins(root / "requirements.txt").keys()


def test_the_wheel_takes_real_text_to_a_training_run_that_resumes(tmp_path):
    tokmill, root = install("wheel", tmp_path), tmp_path / "d"
    unpack.run(unpack.Settings(package="jupyterlab-language-pack-pl-pl", out=str(tmp_path / "unpacked")))
    shutil.copytree(tmp_path / "unpacked", tmp_path / "corpus", ignore=shutil.ignore_patterns("manifest.json"))
    run(tokmill, "init", "d", "--recipe", "pretraining", "--input", "corpus", cwd=tmp_path, env=BARE, check=True)
    run(tokmill, "repro", cwd=root, env=BARE, check=True)
    assert run(tokmill, "verify", cwd=root, env=BARE, check=True).stdout.count(": ok") == 6
    assert list(read_json(root / "metrics/shards/main.json")["sources"]) == ["core", "extensions", "git", "lsp"]
    assert read_pins(root / VERSIONS)["tokmill"].endswith(code_hash())
    built, kept = (zipfile.ZipFile(next(place.glob("*.whl"))).namelist() for place in (tmp_path, root / WHEELS))
    assert {name.partition("/")[2] for name in built} == {name.partition("/")[2] for name in kept}

    def losses(steps, *flags):
        command = [sys.executable, ROOT / "examples/train_language_model.py", root / "data/shards/main", *flags]
        return run(*command, "--steps", steps, env={"OMP_NUM_THREADS": "1"}, check=True).stdout.splitlines()

    whole, checkpoint = losses(50), ["--checkpoint", tmp_path / "run.pt"]  # which is more than an epoch
    assert losses(20, *checkpoint) + losses(50, *checkpoint) == whole
    assert float(whole[-1].split()[-1]) < float(whole[0].split()[-1]) - 1


def test_the_wheel_adapts_a_model_that_trainer_then_trains(tmp_path, monkeypatch):
    import torch

    tokmill, root, model = install("wheel", tmp_path), tmp_path / "d", "HuggingFaceTB/SmolLM2-135M-Instruct"
    unpack.run(unpack.Settings(package="jupyterlab-language-pack-pl-pl", out=str(tmp_path / "unpacked")))
    shutil.copytree(tmp_path / "unpacked", tmp_path / "corpus", ignore=shutil.ignore_patterns("manifest.json"))
    flags = ["--recipe", "adapt", "--model", model, "--input", "corpus"]
    run(tokmill, "init", "d", *flags, cwd=tmp_path, env=BARE, check=True)
    run(tokmill, "repro", cwd=root, env=BARE, check=True)
    commit(root)
    run(tokmill, "check", cwd=root, env=BARE, check=True)
    assert run(tokmill, "verify", cwd=root, env=BARE, check=True).stdout.count(": ok") == 6
    assert read_json(root / "metrics/models/main.json")["tokens"]["from_pieces"] > 500

    [snippet], names = manual_blocks("adapting.md", "4. Train"), {}
    for old, new in {"=1024": "=32", "=10000": "=4", "size=8": "size=2, save_strategy='no', use_cpu=True"}.items():
        assert old in snippet
        snippet = snippet.replace(old, new)
    monkeypatch.chdir(root)
    exec(snippet.replace("trainer.train()", ""), names)
    data = type(names["data"])("data/shards/main", "validation", context=32)
    held_out = {
        key: value for key, value in next(iter(data.batches(4, return_tensors="pt"))).items() if key != "weights"
    }
    with torch.no_grad():
        before = names["model"](**held_out).loss
    names["trainer"].train()
    with torch.no_grad():
        assert names["model"].eval()(**held_out).loss < before - 0.1
