"""Each printed snippet, run with the real `datasets`, gives the rows that `convert` writes."""

import re

import pytest

import tokmill
from tests.core.read.saved import save
from tests.corpus.download.hub_stand_in import isolate_client
from tests.posttraining.post_training import ASK, FORMATS, GOOD, SHAREGPT, TOOLS, WITH_TOOLS, assistant, user, written
from tests.posttraining.viewer_stand_in import serve_viewer
from tests.support import write_jsonl
from tokmill.posttraining.inspect.report import report_text

pytestmark = pytest.mark.full


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)  # it would report each load
    datasets.disable_progress_bars()
    monkeypatch.chdir(tmp_path)  # a snippet writes a folder
    return datasets


def check_snippets(datasets, folder, dataset, **settings):
    printed = report_text(tokmill.inspect(dataset, **settings))
    snippets = dict(re.findall(r"^Mapping to (\w+).*?^```python\n(.*?)^```$", printed, re.M | re.S))
    assert snippets and len(snippets) == printed.count(": needs mapping: ")
    for method, code in snippets.items():
        names = {}
        exec(code, names)
        tokmill.convert(dataset, to=method.lower(), out=folder / method, **settings)
        converted = datasets.load_dataset(str(folder / method), split=settings.get("split", "train"))
        assert names["dataset"].features == converted.features
        assert list(names["dataset"]) == list(converted) != []


@pytest.mark.corpora
@pytest.mark.parametrize("name", [name for name, verdicts in FORMATS.items() if "map" in verdicts])
def test_real_formats(datasets, tmp_path, corpora, name):
    check_snippets(datasets, tmp_path, corpora / "formats" / name)


@pytest.mark.parametrize("form", ["lines-.jsonl", "groups-.parquet", "semicolons-.csv"])
def test_odd_names_stay_text(datasets, tmp_path, form):
    names = ['it\'s "the" {question} %s\\', "answer\n```\n']); raise SystemExit #", " turns(x) {0} ż"]
    rows = [dict(zip(names, (f"Sack {at}?", "007" * at, "NA"), strict=True)) for at in range(3)]
    check_snippets(datasets, tmp_path, save(tmp_path / "o'{clock}", form, rows))


@pytest.mark.parametrize(
    "rows",
    [
        [{"question": "When?", "answer": "2020-01-02"}],  # `load_dataset` would make it a timestamp
        [{"question": "Why?", "n": 1}, {"Question": "How?", "n": 0.5}],
        [{"dialog": WITH_TOOLS, "tools": TOOLS}, {"dialog": [ASK, GOOD]}],
        [{"chat": [user([{"type": "text", "text": "Six sevens?"}]), assistant("42")]}],
        [{"question": "Why?", "tests": ["a"], "reward": {"n": [1]}, "info": {key: 1}} for key in "ab"],
        [{"chat": [ASK, GOOD | {"train": False}, ASK, GOOD], "functions": [{"name": "f"}], "prompt": ASK["content"]}],
        [{"instruction": "Why?", "output": "So.", "history": [["a", "b"]], "label": label} for label in (1, -1)],
        [{"text": "### Human: Why?### Assistant: So."}],
        [
            {
                "system": "Be brief.",
                "chosen": [ASK, GOOD],
                "rejected": [ASK, assistant("No.")],
                "chat_template_kwargs": {"a": 1},
            }
        ],
        [{"question": "Why?", "answer": "So."}, {"conversations": SHAREGPT}],
    ],
)
def test_values_are_not_retyped(datasets, tmp_path, rows):
    check_snippets(datasets, tmp_path, write_jsonl(tmp_path / "rows.jsonl", rows))


def test_the_readers_settings_go_into_the_snippet(datasets, tmp_path):
    path = tmp_path / "rows [old].csv"
    path.write_bytes("question;n\nŻyto?;1\nbroken\nOwies?;2\n".encode("cp1250"))
    check_snippets(datasets, tmp_path, path, encoding="cp1250", max_bad=1)


def test_converted_tool_calls_map_again(datasets, tmp_path):
    path = write_jsonl(tmp_path / "rows.jsonl", [{"messages": WITH_TOOLS, "tools": TOOLS}])
    tokmill.convert(path, to="sft", out=tmp_path / "first")
    check_snippets(datasets, tmp_path, tmp_path / "first")
    assert tokmill.inspect(tmp_path / "first")["compatibility"]["SFT"]["ready"]


def test_class_labels_that_datasets_saved(datasets, tmp_path):
    rows = {"prompt": ["Why?", "How?"], "completion": ["So.", "No."], "label": [0, 1]}
    saved = datasets.Dataset.from_dict(rows).cast_column("label", datasets.ClassLabel(names=["good", "bad"]))
    saved.to_parquet(tmp_path / "rows.parquet")
    saved.save_to_disk(tmp_path / "saved")
    for dataset in ("rows.parquet", "saved"):
        check_snippets(datasets, tmp_path, tmp_path / dataset)
        assert [row["label"] for row in written(tmp_path / "KTO")] == [True, False]


def test_a_hub_dataset(datasets, tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    isolate_client(monkeypatch, tmp_path / "home")
    with serve_viewer({"owner/set": {"other": {"train_sft": [{"conversations": SHAREGPT}] * 7}}}) as viewer:
        check_snippets(datasets, tmp_path, "owner/set", split="train_sft", endpoint=viewer.url)
