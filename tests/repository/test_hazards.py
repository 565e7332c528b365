"""What `repro` refuses or warns of before DVC runs."""

import pytest

import tokmill
from tests.support import ROOT, write_jsonl
from tokmill.repository import init, repro


@pytest.fixture
def warnings_of(tmp_path, monkeypatch):
    """Runs `repro` up to where DVC would start."""
    init.run(init.Settings(dir=str(tmp_path)))
    write_jsonl(tmp_path / "data/raw/a.txt", ["text"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(repro.dvc_adapter, "run", lambda *arguments: 0)
    monkeypatch.setattr("tokmill.repository.repro.warn", (warnings := []).append)

    def reproduced(params="corpora:\n  a: {input: data/raw}\n"):
        (tmp_path / "params.yaml").write_text(params)
        repro.run(repro.Settings())
        return "\n".join(warnings)

    return reproduced


@pytest.mark.parametrize(
    ("corpus", "shards", "differ"),
    [
        ("seed: 2", "input: data/raw, holdout: 0.02", "(seed 2 and 0)"),
        ("holdout: 0.01", "input: data/raw, holdout: 0.02", "(holdout 0.01 and 0.02)"),
        ("group: id", "input: data/raw/a.txt, holdout: 0.02", "(group id and None)"),
        ("holdout: 0.1", "input: data/raw, holdout: 0.02", None),
        ("seed: 2", "input: data/raw", None),
        ("seed: 2", "input: data/samples/text, holdout: 0.02", None),
    ],
)
def test_holdouts_that_differ_over_one_input(warnings_of, corpus, shards, differ):
    warned = warnings_of(f"corpora:\n  a: {{input: data/raw, {corpus}}}\nshards:\n  b: {{tokenizer: stages, {shards}}}")
    assert (
        f"corpora.a and shards.b hold out different documents of data/raw {differ}" in warned if differ else not warned
    )


def test_the_holdout_of_sft_is_compared_too(warnings_of):
    params = "corpora:\n  a: {input: data/raw}\nsft:\n  b: {input: data/raw, tokenizer: stages, holdout: 0.5}\n"
    assert "corpora.a and sft.b hold out different documents of data/raw" in warnings_of(params)


def test_a_linked_subfolder_is_refused(warnings_of, tmp_path):
    (tmp_path / "data/raw/more").symlink_to(tmp_path / "data/samples/text")
    with pytest.raises(tokmill.SettingsError, match=r"params.yaml:2: .* holds data/raw/more, a link to a folder"):
        warnings_of()


def test_an_input_file_that_dvc_ignores(warnings_of, tmp_path):
    assert not warnings_of()
    (tmp_path / ".dvcignore").write_text("a.txt\n")
    assert "data/raw/a.txt: DVC does not hash it" in warnings_of()


def test_a_tokenizer_json_with_files_beside_it(warnings_of, tmp_path):
    params = "exports:\n  a: {tokenizer: mine/tokenizer.json, format: tiktoken}\n"
    write_jsonl(tmp_path / "mine/tokenizer.json", [{}])
    assert not warnings_of(params)
    write_jsonl(tmp_path / "mine/tokenizer_config.json", [{}])
    assert "name mine instead" in warnings_of(params)


def test_a_users_file_in_an_out_is_copied_to_safety(warnings_of, tmp_path):
    tokmill.count(ROOT / "data/samples/text", out="data/corpora/a")
    assert not warnings_of()
    (tmp_path / "data/corpora/a/notes.md").write_text("mine")
    assert "data/corpora/a/notes.md: tokmill did not write this, and DVC deletes it" in warnings_of()
    assert (tmp_path / ".tokmill/rescued/data/corpora/a/notes.md").read_text() == "mine"


def test_a_removed_jobs_headline_leaves_dvcs_tables(warnings_of, tmp_path):
    for name in ("corpora/a", "corpora/removed", "mine/b"):
        write_jsonl(tmp_path / f"headlines/{name}.json", [{}])
    warnings_of()
    assert sorted(path.stem for path in tmp_path.glob("headlines/*/*")) == ["a", "b"]


def test_conflict_marks_in_the_params_are_named(warnings_of):
    with pytest.raises(tokmill.SettingsError, match=r"params.yaml:2: has a merge's conflict marks"):
        warnings_of("corpora:\n<<<<<<< HEAD\n")


def test_an_unquoted_date_gets_its_remedy(warnings_of):
    with pytest.raises(tokmill.SettingsError, match=r"sft.a.date.*put it in quotes"):
        warnings_of("sft:\n  a: {input: data/raw, tokenizer: stages, date: 2024-02-29}\n")
