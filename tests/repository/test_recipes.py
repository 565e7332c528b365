"""The full-size recipes, through real DVC on the real corpora."""

import hashlib

import pyarrow.json
import pyarrow.parquet
import pytest

from tests.corpus.download.hub_stand_in import BRANCHES, serve_hub
from tests.support import cli, read_json, run
from tokmill.core.encode.sources import load_tokenizer

pytestmark = pytest.mark.corpora


def reproduce(tmp_path, recipe, *flags, env=None):
    repository = tmp_path / "repository"
    cli("init", repository, "--recipe", recipe, *flags, env=env, check=True)
    cli("repro", *["download"] * bool(env), cwd=repository, env=env, check=True)
    if env:  # the tokenizers come from the real Hub
        cli("repro", cwd=repository, check=True)
    assert run("dvc", "status", "--quiet", cwd=repository).returncode == 0
    cli("verify", cwd=repository, check=True)
    return repository


def test_polish_from_the_hub_and_check_does_not_fetch_it_again(corpora, tmp_path):
    for path in (corpora / "polish").glob("*/*.parquet"):
        link = tmp_path / "hub/data" / path.parent.name / path.name
        link.parent.mkdir(parents=True)
        link.symlink_to(path)
    with serve_hub({"SlayerLab/polish-dynaword": tmp_path / "hub"}) as hub:
        repository = reproduce(tmp_path, "polish", env=hub.env)
        assert BRANCHES["main"] in (repository / "params.yaml").read_text()
        sent = hub.sent
        load_tokenizer("gpt2")  # in the cache, at its pinned commit
        cli("check", cwd=repository, env=hub.env, check=True)
        assert hub.sent == sent

    measured = read_json(repository / "metrics/comparisons/polish.json")["tokenizers"]["polish"]
    assert measured["fewer_tokens_than_baseline"] > 2 and len(measured["sources"]) == 5
    assert read_json(repository / "metrics/tokenizers/polish.json")["vocab_size"] == 32768

    (repository / "data/downloads/dynaword/data/law/law.parquet").unlink()
    done = cli("check", cwd=repository)
    assert done.returncode == 1 and "data/downloads/dynaword: the files here differ" in done.stdout


def test_toolcalls(corpora, expected, tmp_path):
    repository = reproduce(tmp_path, "toolcalls", "--input", corpora / "sft")
    for split in ("train", "validation", "test"):
        ids = (repository / f"data/sft/toolcalls/{split}-ids.npy").read_bytes()
        assert hashlib.sha256(ids).hexdigest() == expected["toolcall_sft"][split]["ids_sha256"]


def test_greek(corpora, tmp_path):
    repository = reproduce(tmp_path, "greek", "--input", corpora / "greek/corpus.jsonl.zst")
    metrics = read_json(repository / "metrics/planes/greek.json")
    assert list(metrics) == [f"fold_{number}" for number in range(10)]
    assert all(
        fold["v1_punct"]["letters"] > 20e6 and fold["bronze_punct"]["letters"] > 4e6 for fold in metrics.values()
    )
    run("rm", "-rf", repository, check=True)  # 4 GB with DVC's cache


def test_summaries_from_the_hubs_parquet_conversion(corpora, tmp_path):
    for split in ("validation", "test"):
        (tmp_path / "hub/axis" / split).mkdir(parents=True)
        table = pyarrow.json.read_json(corpora / f"summaries/axis/{split}.jsonl.zst")
        pyarrow.parquet.write_table(table, tmp_path / f"hub/axis/{split}/0000.parquet")
    with serve_hub({"openai/summarize_from_feedback": tmp_path / "hub"}) as hub:
        repository = reproduce(tmp_path, "summaries", env=hub.env)
    assert BRANCHES["refs/convert/parquet"] in (repository / "params.yaml").read_text()
    assert read_json(repository / "metrics/scores/summaries.json")["records"] == {"read": 900, "kept": 900}
