"""Stages, params and packages of the user's own, and repositories that the first release made."""

import os
import re
import shutil
import sys

import pytest
import yaml

import tokmill
from tests.repository.helpers import commit, edit, manual_blocks, stages_run
from tests.support import ROOT, cli, folder_bytes, read_json, run, write_jsonl
from tokmill.core.base.pins import requirements_text
from tokmill.repository import init, upgrade
from tokmill.repository.pipeline import pipeline_files
from tokmill.stage import read_params

RELEASE = "639d81b0e4b2a7a9a0b66396ef654e76b8f3d0c1"
# It reads a job's output, and scribbles on a dep.
BY_HAND = """\
  # How large is the vocabulary?
  size:
    cmd: "wc -c < data/tokenizers/text/tokenizer.json > size.txt && echo ran >> notes/log.txt"  # in bytes
    deps: [data/tokenizers/text]
    outs: [{size.txt: {cache: false}}]
"""


@pytest.fixture
def new(tmp_path, monkeypatch):
    init.run(init.Settings(dir=str(tmp_path), recipe="greek"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.full
def test_the_manuals_stage_passes_check_gate_and_upgrade(new):
    script, params, commands = manual_blocks("repository.md", "Your own stages")
    (new / "stages/tidy.py").write_text(script)
    (new / "params.yaml").write_text(params)
    shutil.copytree(ROOT / "data/samples/text", new / "data/raw")
    assert "All 3 stages" in run("bash", "-ec", commands, cwd=new, check=True).stdout
    assert read_json(new / "metrics/corpora/text.json")["records"]["read"] == 215  # of 217

    (new / "notes").mkdir()
    with (new / "dvc.yaml").open("a") as pipeline, (new / "requirements.txt").open("a") as requirements:
        pipeline.write(BY_HAND)
        requirements.write("# for tidy\nftfy==6.3\n")
    assert stages_run(cli("repro", cwd=new, check=True)) == {"size"}
    commit(new)
    edit(new / "stages/tidy.py", '{"text": text}', '{"text": text.upper()}')
    before = folder_bytes(new)
    done = cli("check", cwd=new)
    assert done.returncode == 1 and "data/tidy" in done.stdout and "learn@text, size." in done.stdout
    cli("gate", cwd=new, check=True)
    assert "Nothing to renew" in cli("upgrade", cwd=new, check=True).stdout
    assert folder_bytes(new) == before


@pytest.mark.full
def test_a_repository_that_the_first_release_made_works_after_upgrade(tmp_path):
    run("git", "archive", "--prefix=release/", "-o", tmp_path / "release.tar", RELEASE, cwd=ROOT, check=True)
    run("tar", "xf", "release.tar", cwd=tmp_path, check=True)
    released, root = {"PYTHONPATH": str(tmp_path / "release")}, tmp_path / "mine"
    cli("init", root, cwd=tmp_path, env=released, check=True)
    (root / "params.yaml").write_text(
        "corpora:\n  text: {input: data/samples/text}\n"
        "tokenizers:\n  text: {corpus: data/corpora/text, vocab_size: 400}\n"
        "inspections:\n  pairs: {dataset: data/samples/preferences}\n"
        "gates:\n  corpora.text.records.kept: {max_fall: 0}\n"
    )
    (root / "notes").mkdir()
    with (root / "dvc.yaml").open("a") as pipeline:
        pipeline.write(BY_HAND)
    cli("repro", cwd=root, env=released, check=True)
    commit(root)
    assert (root / "stages/inspect.py").exists()
    tokenizer = (root / "data/tokenizers/text/tokenizer.json").read_bytes()

    assert "run `tokmill upgrade`" in cli("repro", cwd=root).stderr
    assert "`- metrics` in dvc.yaml to `- headlines`" in cli("upgrade", cwd=root, check=True).stdout
    assert "--accept-rules" in (root / ".github/workflows/data.yml").read_text()
    assert BY_HAND in (root / "dvc.yaml").read_text() and not (root / "stages/inspect.py").exists()
    cli("repro", cwd=root, check=True)
    commit(root)
    assert (root / "data/tokenizers/text/tokenizer.json").read_bytes() == tokenizer
    assert "All 4 stages" in cli("check", cwd=root, check=True).stdout
    cli("gate", "HEAD~", cwd=root, check=True)
    assert "metrics/corpora/text.json" in run("dvc", "metrics", "show", "--json", cwd=root, check=True).stdout
    edit(root / "dvc.yaml", "\n- metrics\n", "\n- headlines\n")
    assert "metrics/corpora" not in run("dvc", "metrics", "show", "--json", cwd=root, check=True).stdout


@pytest.mark.full
def test_check_rebuilds_from_the_shared_folders_and_leaves_them_alone(new, small_tokenizer):
    shutil.copytree(small_tokenizer, new / "tokenizer")
    write_jsonl(
        new / "data/chat.jsonl", [{"messages": [{"role": role, "content": role} for role in ("user", "assistant")]}]
    )
    (new / "templates/mine.jinja").write_text(
        "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
    )
    (new / "cleaning/helper.py").write_text("def same(record):\n    return record\n")
    (new / "cleaning/mine.py").write_text("from helper import same as keep\n")
    (new / "params.yaml").write_text(
        "cleaned:\n  a: {input: data/chat.jsonl, filter: 'cleaning/mine.py:keep'}\n"
        "sft:\n  a: {input: data/cleaned/a, tokenizer: tokenizer, end_token: <|end|>,\n"
        "    chat_template: templates/mine.jinja}\n"
    )
    cli("repro", cwd=new, check=True)
    commit(new)
    run("git", "clone", new, clone := new / "clone", check=True)
    before = folder_bytes(clone)
    assert "All 2 stages" in cli("check", cwd=clone, check=True).stdout and folder_bytes(clone) == before


@pytest.mark.full
def test_a_stage_runs_again_when_its_param_named_size_changes(new):
    """Before 3.68, DVC left that name out of its run cache's key, and gave back the earlier result."""
    with (new / "dvc.yaml").open("a") as pipeline:
        pipeline.write("  own: {cmd: cp params.yaml used.yaml, deps: [README.md], params: [mine], outs: [used.yaml]}\n")
    for size in (1, 2):
        (new / "params.yaml").write_text(f"mine: {{size: {size}}}\n")
        cli("repro", cwd=new, check=True)
        assert (new / "used.yaml").read_text() == f"mine: {{size: {size}}}\n"


def test_no_stage_script_hides_a_standard_module(new):
    assert not {name.removesuffix(".py") for name in os.listdir(new / "stages")} & sys.stdlib_module_names


@pytest.mark.parametrize(
    "stage",
    [
        "{cmd: x, params: [mine.size]}",
        "{cmd: x, params: [{params.yaml: [mine]}]}",
        "{cmd: x, params: [{params.yaml: null}]}",
        "{cmd: x, deps: [params.yaml]}",
        "{cmd: 'x ${mine.size}'}",
        "{foreach: '${mine}', do: {cmd: x}}",
    ],
)
@pytest.mark.parametrize("folder", [".", "pipelines/first"])
def test_a_key_that_a_stage_uses_is_the_users_and_a_typo_is_not(stage, folder, tmp_path):
    (tmp_path / "params.yaml").write_text("mine: {size: 1}\n")
    with pytest.raises(tokmill.SettingsError, match="needs a stage"):
        read_params(tmp_path)
    (tmp_path / folder).mkdir(parents=True, exist_ok=True)
    (tmp_path / folder / "dvc.yaml").write_text(f"stages:\n  own: {stage}\n")
    assert read_params(tmp_path) == {"mine": {"size": 1}}
    (tmp_path / "params.yaml").write_text("mine: {size: 1}\ntokenisers: {}\n")
    with pytest.raises(tokmill.SettingsError, match="did you mean 'tokenizers'"):
        read_params(tmp_path)


def test_renewing_the_pipeline_keeps_all_that_is_the_users(new):
    fresh = yaml.safe_load((new / "dvc.yaml").read_text())
    text = re.sub(r"(?s)  planes:\n    foreach.*", "", (new / "dvc.yaml").read_text()).replace("  planes: {}\n", "")
    text = text.replace("stages.count ${key}", "stages.old ${key}  # slow\n      desc: Words")
    text = text.replace("\n  learn:\n", f"\n{BY_HAND}  # Learns.\n  learn:\n")
    (new / "dvc.yaml").write_text(text.replace("metrics:\n- headlines", "metrics: [size.txt]") + "plots: [a.csv]")
    renewed = pipeline_files(new)["dvc.yaml"]
    assert f"{BY_HAND}  # Learns.\n  learn:" in renewed and "  # slow\n  count:" in renewed

    fresh["stages"]["count"]["do"]["desc"] = "Words"
    fresh["stages"] |= yaml.safe_load(BY_HAND)
    fresh["vars"].append({"planes": fresh["vars"][0].pop("planes")})
    assert yaml.safe_load(renewed) == fresh | {"metrics": ["size.txt", "headlines"], "plots": ["a.csv"]}


@pytest.mark.parametrize(("name", "text"), [("dvc.yaml", "stages:\n  shard: {cmd: x}\n"), ("stages/shard.py", "x = 1")])
def test_upgrade_does_not_take_a_name_that_the_user_has(new, name, text):
    (new / name).write_text(text)
    commit(new)
    before = folder_bytes(new)
    with pytest.raises(tokmill.SettingsError, match=r"of your own, .* rename it"):
        upgrade.run(upgrade.Settings())
    assert folder_bytes(new) == before


def test_renewing_the_pins_keeps_the_users_lines_extras_and_comments():
    renewed = requirements_text("# Mine\nftfy\ndvc[s3]==3.0  # for the remote\nnumpy-financial==1\n")
    assert re.match(r"# Mine\nftfy\ndvc\[s3\]==3\.[1-9]\S+  # for the remote\nnumpy-financial==1\ntokmill", renewed)
    assert "\nmsgspec==" in renewed and requirements_text(renewed) == renewed
