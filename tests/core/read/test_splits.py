"""Splits are found as `datasets` finds them, and test data never gets into train unseen."""

import random
import re

import pytest

import tokmill
from tests.core.read.reading import folder_of, listing, splits
from tokmill import DataError, SettingsError
from tokmill.core.base.job import input_lines

SHARD = "-00000-of-00001-9f3a1c2b.jsonl"
# Train | validation | test. `datasets` gives just these splits.
AS_DATASETS = [
    "wiki.train.jsonl | wiki.valid.jsonl | wiki.test.jsonl",
    f"data/train{SHARD} | data/validation{SHARD} | data/test{SHARD}",
    "partial-train/0.jsonl | partial-dev/0.jsonl | partial-test/0.jsonl",
    "training.jsonl | val.jsonl | eval.jsonl evaluation.jsonl testing.jsonl",
    "train1.jsonl train2.jsonl | 2dev.jsonl | my_test_file.jsonl",
    "en/c4-train.00000-of-01024.jsonl | en/c4-validation.00000-of-00008.jsonl |",
    "de/train.jsonl en/train.jsonl | en/dev.jsonl | de/test.jsonl",
    "train/test_cases.jsonl train/wiki/a.jsonl | | test/a.jsonl",
    "train_de.jsonl train_en.jsonl | | test_de.jsonl test_en.jsonl",
    f"law_train{SHARD} wiki_train{SHARD} | | wiki_test{SHARD}",
    "contest.jsonl devices/a.jsonl latest.jsonl medieval.jsonl trains.jsonl | |",
]
# Here it would drop files, use other names, or train on test data.
BEYOND_DATASETS = [
    "law/a.jsonl wiki/train.jsonl wiki2/a.jsonl | | wiki/test.jsonl",
    "law.jsonl wiki.train.jsonl | | wiki.test.jsonl",
    "wiki/a.jsonl | | bench/test.jsonl",
    "split=train/part-0.jsonl | | split=test/part-0.jsonl",
    "training_data/train.jsonl | | training_data/test.jsonl",
    "train_test_split/train.jsonl | | train_test_split/test.jsonl",
    "Wiki_Train.jsonl | Dev/a.jsonl | TEST.jsonl",
    f"data/train_sft{SHARD} | | data/test_sft{SHARD}",
    f"data/law{SHARD} data/wiki{SHARD} | |",
    "Test_cricket.txt Turing-Test.txt Zebra.txt | |",
    "benchmark/train.jsonl wiki/a.jsonl | | benchmark/test.jsonl",
    "benches.jsonl strongholdout/a.jsonl | |",
    "news.jsonl train_times.jsonl | |",
]
CHATS = [f"{split}_{use}{SHARD}" for split in ("train", "test") for use in ("sft", "gen")]
CARD = """
configs:
- config_name: en
  default: true
  data_files:
  - {split: train, path: [en/a*.jsonl, ./more.jsonl]}
  - {split: test, path: "en/**/held.jsonl"}
- config_name: no
  data_dir: no
- config_name: 2020
  data_files: more.jsonl
"""
CARD_FILES = "en/a1.jsonl en/a_test.jsonl en/deep/held.jsonl more.jsonl no/train.jsonl no/dev.jsonl"


def laid_out(root, layout):
    named = zip(("train", "validation", "test"), layout.split("|"), strict=True)
    folder_of(root, layout.replace("|", ""))
    return {split: names.split() for split, names in named if names.split()}


@pytest.mark.parametrize("layout", AS_DATASETS + BEYOND_DATASETS)
def test_names_tell_the_splits(tmp_path, layout):
    expected = laid_out(tmp_path, layout)
    assert splits(tmp_path) == expected
    assert splits(tmp_path, splits="none") == {"train": sorted(layout.replace("|", "").split())}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("train.jsonl test.jsonl more.jsonl", "more.jsonl: cannot tell its split"),
        ("train.jsonl holdout.jsonl", "holdout.jsonl: cannot tell"),
        ("corpus.jsonl test.jsonl", "corpus.jsonl: cannot tell"),
        ("news.jsonl news_test.jsonl", "news.jsonl: cannot tell"),
        ("law/a.jsonl wiki/train.jsonl wiki/test.jsonl wiki/old/a.jsonl", "wiki/old/a.jsonl: cannot tell"),
        ("train_val.jsonl test.jsonl", "named for both train and validation"),
        (f"data/train{SHARD} data/test{SHARD} data/unsupervised{SHARD}", "test, train, unsupervised"),
        ("fold_0/train.jsonl fold_0/test.jsonl fold_1/train.jsonl fold_1/test.jsonl", "name one, such as fold_0/"),
        ("dev.jsonl test.jsonl", "no train split.*--splits none"),
    ],
)
def test_a_doubt_stops_only_the_jobs_that_keep_splits_apart(tmp_path, names, message):
    found = listing(folder_of(tmp_path, names))
    assert len(found.files) == len(names.split())
    with pytest.raises(DataError, match=message):
        found.with_train()


@pytest.mark.parametrize("within", ["data/", ""])
def test_splits_with_names_of_their_own_are_listed_and_chosen(tmp_path, within, caplog):
    folder_of(tmp_path, [within + name for name in CHATS] + ["law/a.jsonl"] * bool(within))
    with pytest.raises(DataError, match=r"test_gen, test_sft, train_gen, train_sft; .* --splits train=train_"):
        splits(tmp_path)
    assert list(tokmill.read_records(tmp_path, "test_gen")) == [{"text": within + CHATS[3]}]
    for chosen in ("train=train_sft,test=test_sft", ["train=train_sft", "test=test_sft"]):
        found = splits(tmp_path, splits=chosen)
        assert found == {"train": [within + CHATS[0]] + ["law/a.jsonl"] * bool(within), "test": [within + CHATS[2]]}
    assert CHATS[1] in caplog.text and CHATS[3] in caplog.text
    both = listing(tmp_path, splits={"train": ["train_sft", "train_gen"], "val": "test_sft"})
    metrics = both.metrics() | {"records": {"read": 1, "kept": 1}}
    assert input_lines(metrics).startswith(f"files: {2 + bool(within)} train, 1 validation, 1 left out\nrecords:")


@pytest.mark.parametrize(
    ("chosen", "expected"),
    [
        ("train=*,test=held*", {"train": ["dev.jsonl", "old/a.jsonl", "train.jsonl"], "test": ["held-1.jsonl"]}),
        ("train=train+old/,test=held", {"train": ["old/a.jsonl", "train.jsonl"], "test": ["held-1.jsonl"]}),
        ("train=old/a.jsonl,test=dev", {"train": ["old/a.jsonl"], "test": ["dev.jsonl"]}),
        (
            "test=held+old",
            {"train": ["train.jsonl"], "validation": ["dev.jsonl"], "test": ["held-1.jsonl", "old/a.jsonl"]},
        ),
    ],
)
def test_splits_settles_a_doubt_by_names_or_patterns(tmp_path, chosen, expected):
    assert splits(folder_of(tmp_path, "train.jsonl dev.jsonl held-1.jsonl old/a.jsonl"), splits=chosen) == expected


@pytest.mark.parametrize(
    ("chosen", "message"),
    [
        ("train=tarin", "no split, folder or file 'tarin'; its splits are test, train"),
        ("train=t*,test=test", "test.jsonl both train and test"),
        ("holdout=test", "splits must be none, or"),
        ("train", "splits must be none, or"),
        ("train=", "splits must be none, or"),
    ],
)
def test_a_mistaken_splits_is_refused(tmp_path, chosen, message):
    with pytest.raises(SettingsError, match=message):
        splits(folder_of(tmp_path, "train.jsonl test.jsonl"), splits=chosen)


HELD_OUT = [
    *("test", "Test", "TESTS", "testing", "TestSet", "Test_Set", "devtest", "validation", "Valid", "val", "dev", "DEV"),
    *("heldout", "held_out", "Held-Out", "Held Out", "holdout", "HoldOut", "hold_out_2", "benchmark", "Benchmarks"),
    *(
        "eval",
        "Eval",
        "evals",
        "Evaluation",
        "eval set",
        "law_heldout",
        "LAW_TEST",
        "law_Eval",
        "mt_bench",
        "a+b,holdout",
    ),
]


def by_remedy(root, **settings):
    """The splits that result from the `--splits` which the refusal names."""
    with pytest.raises(DataError, match="--splits none") as refused:
        splits(root, **settings)
    return splits(root, splits=re.search("--splits '(.*?)'", str(refused.value))[1])


@pytest.mark.parametrize("form", ["{}/a.jsonl", "{}.jsonl", "wiki/{}-00003.jsonl.gz", "law/{}/2024/a.txt"])
def test_what_sounds_held_out_stops_the_job_and_the_remedy_holds_it_out(tmp_path, form):
    for at, name in enumerate(map(form.format, HELD_OUT)):
        root = folder_of(tmp_path / str(at), ["law/a.jsonl", "wiki/a.jsonl", name])
        found = by_remedy(root)
        assert found.pop("train") == ["law/a.jsonl", "wiki/a.jsonl"] and list(found.values()) == [[name]]
        assert len(splits(root, splits="none")["train"]) == 3


@pytest.mark.parametrize(
    "layout",
    [
        "wiki/a.jsonl | dev/a.jsonl val/a.jsonl | benchmark/a.jsonl eval/a.jsonl heldout.jsonl test/a.jsonl",
        "law/train.jsonl | | heldout/a.jsonl law/test.jsonl",
        "train/a.jsonl | | test/a.jsonl train/holdout.jsonl train/test.jsonl",
        "training_data/a.jsonl | | training_data/wiki_heldout.jsonl",
        f"wiki/a.jsonl | | benchmark/data/train{SHARD}",
        f"data/wiki{SHARD} | | data/heldout{SHARD}",
        f"data/train_sft{SHARD} | | data/test_sft{SHARD} holdout/a.jsonl",
        "Wiki.txt | | Wiki_Test.txt",
    ],
)
def test_one_remedy_holds_out_all_that_is_in_doubt(tmp_path, layout):
    expected = laid_out(tmp_path, layout)
    assert by_remedy(tmp_path) == expected


def test_a_remedy_keeps_what_was_chosen_already(tmp_path):
    expected = laid_out(tmp_path, "wiki/a.jsonl | quiz/a.jsonl | benchmark/a.jsonl")
    assert by_remedy(tmp_path, splits="validation=quiz") == expected


def test_a_cards_only_split_may_sound_held_out(tmp_path):
    card = "configs: [{config_name: default, data_files: [{split: holdout, path: a.jsonl}]}]"
    folder_of(folder_of(tmp_path, "wiki/a.jsonl") / "quiz", "a.jsonl", card)
    assert by_remedy(tmp_path) == {"train": ["wiki/a.jsonl"], "test": ["quiz/a.jsonl"]}


@pytest.mark.parametrize("name", ["test/a.jsonl", "heldout.jsonl", f"data/test{SHARD}"])
def test_a_folder_with_one_held_out_file_is_not_train_but_that_file_by_name_is(tmp_path, name):
    with pytest.raises(DataError, match="--splits none"):
        listing(folder_of(tmp_path, name)).with_train()
    assert list(splits(tmp_path / name)) == ["train"]


def test_titles_stay_documents(tmp_path, caplog):
    titles = ["Turing Test.txt", "Turing.txt", "Japanese holdout.txt", "The Benchmark Years/1.md", "Val_Kilmer.txt"]
    assert splits(folder_of(tmp_path, titles), whole_files=True) == {"train": sorted(titles)} and not caplog.text


@pytest.mark.parametrize(
    "card", [None, "configs: [{config_name: default, data_files: [{split: train, path: 'data/**'}]}]"]
)
@pytest.mark.parametrize(
    ("names", "sources"),
    [
        ("data/pol/test/0.jsonl data/pol/train/0.jsonl data/szl/train/0.jsonl", "pol pol szl"),
        (f"data/de/train{SHARD} data/en/train{SHARD}", "de en"),
        (f"data/test{SHARD} data/train{SHARD}", "data data"),
        ("data/test/de/0.jsonl data/train/de/0.jsonl", "data data"),
        ("data/2023/a.jsonl data/2024/a.jsonl", "data data"),
    ],
)
def test_each_language_of_the_hubs_layout_is_a_source(tmp_path, names, sources, card):
    assert [file.source for file in listing(folder_of(tmp_path, names, card)).files] == sources.split()


def test_what_may_be_a_chance_word_brings_a_warning(tmp_path, caplog):
    folder_of(tmp_path / "b", "news.jsonl unit_test_docs.jsonl")
    assert splits(tmp_path / "b")["test"] == ["unit_test_docs.jsonl"]
    assert "unit_test_docs.jsonl is held out by its name" in caplog.text


def test_a_source_is_the_same_in_each_of_its_splits(tmp_path):
    names = f"a.train.jsonl a.test.jsonl b-train/0.jsonl b-test/0.jsonl c{SHARD} d/train.jsonl"
    assert [file.source for file in listing(folder_of(tmp_path, names)).files] == [*"aabbcd"]


def test_one_file_is_train_and_also_the_split_that_it_is_named_for(tmp_path):
    found = listing(folder_of(tmp_path, "wiki.test.jsonl") / "wiki.test.jsonl")
    assert found.split("test") == found.split("train") == found.files


@pytest.mark.parametrize("within", ["", "hub/"])
def test_a_card_says_which_files_are_which_config_and_split(tmp_path, within, caplog):
    folder_of(tmp_path / within, CARD_FILES, CARD)

    def own(**settings):
        found = splits(tmp_path, **settings)
        return {split: " ".join(name.removeprefix(within) for name in found[split]) for split in found}

    assert own() == {"train": "en/a1.jsonl en/a_test.jsonl more.jsonl", "test": "en/deep/held.jsonl"}
    assert "no/train.jsonl" in caplog.text
    assert own(config="no") == {"train": "no/train.jsonl", "validation": "no/dev.jsonl"}
    assert own(config="no+2020")["train"] == "more.jsonl no/train.jsonl"
    with pytest.raises(SettingsError, match="no config 'de'; its configs are en, no, 2020"):
        own(config="de")


def test_a_card_with_no_default_needs_a_config_unless_only_one_was_downloaded(tmp_path):
    card = CARD.replace("  default: true\n", "")
    assert list(splits(folder_of(tmp_path, "no/train.jsonl no/dev.jsonl", card))) == ["train", "validation"]
    with pytest.raises(SettingsError, match="has the configs en, no, 2020; choose with --config"):
        splits(folder_of(tmp_path, CARD_FILES))
    assert len(listing(tmp_path, config="*").files) == 6


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("configs:\n- config_name: [a", "README.md: its configs and splits cannot be read"),
        ("configs:\n- data_files: a.jsonl", "config_name"),
        ("configs: [{config_name: a, data_files: [{split: train, path: '*'}, {split: test, path: b*}]}]", "choose"),
    ],
)
def test_a_faulty_card_is_refused(tmp_path, card, message):
    with pytest.raises(DataError, match=message):
        splits(folder_of(tmp_path, "a.jsonl b.jsonl", card))


def test_map_records_keeps_the_splits_that_a_card_gave(tmp_path):
    tokmill.map_records(dict, folder_of(tmp_path / "raw", CARD_FILES, CARD), out=tmp_path / "out")
    assert splits(tmp_path / "out") == splits(tmp_path / "raw")


def splits_by_datasets(root):
    from datasets.data_files import DataFilesDict, get_data_patterns

    found = DataFilesDict.from_patterns(get_data_patterns(str(root)), base_path=str(root))
    return {str(split): sorted({name.removeprefix(f"{root}/") for name in found[split]}) for split in found}


@pytest.mark.full
def test_datasets_finds_the_same_splits(tmp_path):
    import datasets

    for at, layout in enumerate(AS_DATASETS):
        assert laid_out(tmp_path / str(at), layout) == splits_by_datasets(tmp_path / str(at))
    root = folder_of(tmp_path / "card", CARD_FILES, re.sub(r": (no|2020)\n", r": '\1'\n", CARD))
    for config in (None, "no", "2020"):
        loaded = datasets.load_dataset(str(root), config, cache_dir=str(tmp_path / "cache"))
        assert {split: sorted(rows["text"]) for split, rows in loaded.items()} == splits(
            root, config=config or "default"
        )


@pytest.mark.full
def test_every_word_and_separator_of_datasets_tells_the_same_split(tmp_path):
    from datasets.data_files import NON_WORDS_CHARS, SPLIT_KEYWORDS

    drawn, marks = random.Random(0), NON_WORDS_CHARS.replace("0-9", "07")
    for at in range(120):
        before, after = drawn.choice(["", f"a{drawn.choice(marks)}"]), drawn.choice(["", f"{drawn.choice(marks)}b"])
        form = drawn.choice(["", "data/", "x/y/"]) + f"{before}{{}}{after}" + drawn.choice([".jsonl", "/0.jsonl"])
        names = [form.format(drawn.choice(words)) for words in SPLIT_KEYWORDS.values()]
        root = folder_of(tmp_path / str(at), names)
        assert splits(root) == splits_by_datasets(root), names


@pytest.mark.full
def test_a_folder_that_datasets_saved_and_then_mapped(tmp_path):
    import datasets

    parts = {name: datasets.Dataset.from_dict({"text": [name]}) for name in ("train", "test", "holdout")}
    datasets.DatasetDict(parts).save_to_disk(tmp_path)
    datasets.load_from_disk(tmp_path).map(lambda row: row | {"n": 1}).shuffle(0)
    assert list(tmp_path.glob("train/cache-*.arrow"))
    for name in parts:
        assert list(tokmill.read_records(tmp_path, name)) == [{"text": name}]
    with pytest.raises(DataError, match="holdout, test, train"):
        splits(tmp_path)
