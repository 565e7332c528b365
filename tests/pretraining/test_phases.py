"""`shard` in phases, each of which goes on in every source where the last one stopped."""

import shlex
import shutil
import sys
from collections import Counter

import pytest
import yaml

import tokmill
from tests.pretraining.sharded import FORMATS
from tests.repository.helpers import commit
from tests.support import ROOT, SENTENCES, cli, folder_bytes, read_json, run, write_jsonl
from tokmill import DataError, SettingsError
from tokmill.cli import flags
from tokmill.core.store.manifest import sealed
from tokmill.pretraining.job import JOB
from tokmill.repository import card

MAIN = {"name": "main", "tokens": 3000, "mix": {"web": 0.8, "wiki": 0.2}}
ANNEAL = {"name": "anneal", "tokens": "2k", "mix": {"web": 0.3, "wiki": 0.7}}
SIZES = {"web": 300, "wiki": 60}


@pytest.fixture
def corpus(tmp_path):
    for name, size in SIZES.items():
        rows = [{"text": f"{name} {at} {SENTENCES[at % 5][: 9 + at % 30]}", "kind": name} for at in range(size)]
        write_jsonl(tmp_path / "in" / f"{name}.jsonl", rows)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def shard(corpus, small_tokenizer, out):
    return lambda *phases, **options: tokmill.shard(
        corpus, **{"tokenizer": small_tokenizer, "out": out, "phases": phases, "holdout": 0.1} | options
    )


def rows_of(folder, source, split="train"):
    data = tokmill.Tokens(folder, split)
    return [each["row"] for each in map(data.origin, range(len(data))) if each["source"] == source]


def card_of(folder):
    return card.card_text(card.run(card.Settings(dir=str(folder))))


@pytest.mark.parametrize("options", [{}, {"shuffle": 3}, {"shuffle": 0, "source_column": "kind", "seed": 2}])
def test_nothing_repeats_before_all_of_its_source_has_come(shard, out, options):
    pause = {"name": "pause", "tokens": 500, "mix": {"web": 1, "wiki": 0}}
    metrics = shard(MAIN, pause, ANNEAL, ANNEAL | {"name": "last"}, **options)
    assert 2 < metrics["sources"]["wiki"]["epochs"] < 4 and metrics["sources"]["web"]["epochs"] < 1
    drawn = 0
    for source, size in SIZES.items():
        rows = [row for phase in metrics["phases"] for row in rows_of(out / phase, source)]
        size -= len(rows_of(out / "main", source, "validation"))
        epochs = [rows[first : first + size] for first in range(0, len(rows), size)]
        assert all(len(set(epoch)) == len(epoch) for epoch in epochs)
        assert len(rows) == metrics["sources"][source]["documents"]
        assert metrics["phases"]["last"]["sources"][source]["epochs_so_far"] == metrics["sources"][source]["epochs"]
        drawn += len(set(rows))
    held = metrics["validation"]["documents"]
    assert metrics["records"] == {"read": 360, "kept": drawn, "held_out": held, "not_drawn": 360 - drawn - held}
    anneal = metrics["phases"]["anneal"]
    assert abs(anneal["sources"]["wiki"]["tokens"] - 1400) <= metrics["train"]["max_length"]
    assert anneal["records"]["kept"] == sum(len(set(rows_of(out / "anneal", source))) for source in SIZES)
    assert JOB.headline(metrics)["anneal_tokens"] == anneal["train"]["tokens"]


def test_phases_of_one_mix_draw_what_one_job_would_copies_included(shard, corpus, out, tmp_path):
    write_jsonl(corpus / "wiki.jsonl", [{"text": SENTENCES[at % 3]} for at in range(40)])
    phases = [MAIN | {"name": name, "tokens": tokens} for name, tokens in (("a", 1700), ("b", 900), ("c", 9000))]
    metrics = shard(*phases, holdout=0)
    whole = shard(mix=MAIN["mix"], tokens=11_600, out=tmp_path / "whole", holdout=0)
    assert [metrics[key] for key in ("sources", "records")] == [whole[key] for key in ("sources", "records")]
    for source in SIZES:
        drawn = Counter(row for name in "abc" for row in rows_of(out / name, source))
        assert drawn == Counter(rows_of(tmp_path / "whole", source))


@pytest.mark.parametrize("format", FORMATS)
def test_a_later_phase_changes_no_byte_of_an_earlier_one(shard, out, tmp_path, format):
    options = {"format": format, "shuffle": 1}
    shard(MAIN, ANNEAL, **options)
    assert list(tokmill.verify(out)["folders"].values()) == [[], [], []]
    first = folder_bytes(out / "main")
    held = [[ids.tolist() for ids in tokmill.Tokens(out / n, "validation").documents()] for n in ("main", "anneal")]
    assert held[0] == held[1] != []
    shard(MAIN, {"name": "other", "temperature": 3, "tokens": 900}, **options)
    assert folder_bytes(out / "main") == first and not (out / "anneal").exists()
    shard(mix=MAIN["mix"], tokens=3000, **options)
    assert folder_bytes(out, ["manifest.json"]) == {n: b for n, b in first.items() if "manifest" not in str(n)}


def test_flags_and_the_cards_command_give_the_same_bytes(shard, corpus, small_tokenizer, out, tmp_path):
    shard(MAIN, ANNEAL)
    given = ["main,tokens=3k,mix.wiki=0.2,mix.web=0.8", "name=anneal,mix.web=0.3,mix.wiki=0.7,tokens=2000"]
    commands = [["INPUT", "--tokenizer", "TOKENIZER", "--out", "OUT", "--holdout", "0.1", "--phases", *given]]
    commands.append(shlex.split(card_of(out / "anneal").split("tokmill shard ")[1].splitlines()[0]))
    for at, words in enumerate(commands):
        paths = {"INPUT": corpus, "TOKENIZER": small_tokenizer, "OUT": tmp_path / str(at)}
        JOB.run(flags.parse("shard", JOB, [str(paths.get(word, word)) for word in words])[0])
        assert folder_bytes(paths["OUT"]) == folder_bytes(out)


def test_the_card_and_max_epochs_count_over_all_phases(shard, out):
    metrics = shard(MAIN, ANNEAL)
    epochs, before = metrics["sources"]["wiki"]["epochs"], folder_bytes(out)
    assert metrics["phases"]["anneal"]["sources"]["wiki"]["epochs"] < epochs - 0.2
    assert all(f" {epochs:.2f} |" in card_of(folder) for folder in (out, out / "anneal"))
    with pytest.raises(DataError, match=r"anneal: 2,000 tokens would repeat 'wiki' .* with the earlier") as refused:
        shard(MAIN, ANNEAL, max_epochs=round(epochs - 0.1, 2))
    assert folder_bytes(out) == before
    most = int(str(refused.value).split("Set tokens to ")[1].split(",")[0])
    fitted = shard(MAIN, ANNEAL | {"tokens": most}, max_epochs=round(epochs - 0.1, 2))
    assert fitted["sources"]["wiki"]["epochs"] == pytest.approx(epochs - 0.1, abs=0.03)


def test_a_phase_with_no_budget_takes_what_is_left_unrepeated(shard):
    metrics = shard(MAIN, ANNEAL | {"tokens": None})
    assert metrics["sources"]["wiki"]["epochs"] == 1 and metrics["phases"]["anneal"]["limited_by"] == ["wiki"]
    with pytest.raises(DataError, match=r"more: earlier phases took 1 epoch\(s\) of 'wiki'.* give tokens"):
        shard(MAIN, ANNEAL | {"tokens": None}, "more")


@pytest.mark.parametrize(
    ("phases", "options", "message"),
    [
        ([MAIN, MAIN], {}, "has a name twice"),
        ([{"tokens": 5}], {}, "each has a name"),
        ([{"main": {"tokens": 5}}], {}, "must be a list"),
        (["../up,tokens=5"], {}, "not '../up'"),
        (["a,tokens=many"], {}, "a: tokens must be a count"),
        (["a,max_epochs=9"], {}, "a: takes only .*, not 'max_epochs'"),
        (["a,temperature=0"], {}, "a: temperature must be at least"),
        ([MAIN, "b,mix.wikki=0.5"], {}, "b: mix names 'wikki'.*did you mean 'wiki'"),
        ([MAIN], {"tokens": 5}, "move those into the phases"),
        ([MAIN], {"per_file": True}, "per_file writes every file whole"),
    ],
)
def test_bad_phases_are_refused(shard, out, phases, options, message):
    with pytest.raises(SettingsError, match=message):
        shard(*phases, **options)
    assert not out.exists()


def test_a_phase_that_fails_leaves_the_earlier_output(shard, out):
    shard(MAIN, ANNEAL)
    before = folder_bytes(out)
    with pytest.raises(DataError, match=r"phases: tiny: .*raise tokens"):
        shard({"name": "main"}, {"name": "tiny", "tokens": 1})
    assert folder_bytes(out) == before


def test_show_find_and_verify_take_a_phase_or_the_run(shard, out, tmp_path):
    shard(MAIN, ANNEAL)
    shown = tokmill.show(out / "anneal", index=3)
    passage = shown["text"].split("<|")[0]
    assert {"split": "train", "index": 3, "origin": shown["origin"]} in tokmill.find(passage, out / "anneal")["hits"]
    assert [(hit["path"], hit["index"]) for hit in tokmill.find(passage, out)["hits"]] == [(str(out / "anneal"), 3)]
    for opening in (tokmill.show, tokmill.Tokens):
        with pytest.raises(DataError, match="has the phases main, anneal; open the subfolder of one"):
            opening(out)
    assert tokmill.verify(shutil.copytree(out / "anneal", tmp_path / "alone"))["ok"]
    manifest = read_json(out / "manifest.json")
    shard(MAIN, ANNEAL | {"tokens": 900}, out=tmp_path / "other", seed=1)
    (out / "anneal/manifest.json").write_bytes(sealed(read_json(tmp_path / "other/anneal/manifest.json")))
    assert not tokmill.verify(out)["ok"]
    assert list(JOB.verify(out, manifest)) == [
        "train: its phases do not add up to it",
        "its phases do not hold out the same documents",
    ]


@pytest.mark.full
def test_phases_in_a_data_repository(corpus, small_tokenizer, tmp_path):
    cli("init", root := tmp_path / "d", "--recipe", "pretraining", "--input", corpus, check=True)
    shutil.copytree(corpus, root / "text")
    shutil.copytree(small_tokenizer, root / "tok")

    def repro(*phases):
        params = {"shards": {"run": {"input": "text", "tokenizer": "tok", "holdout": 0.1, "phases": list(phases)}}}
        (root / "params.yaml").write_text(yaml.safe_dump(params))
        cli("repro", cwd=root, check=True)

    repro(MAIN, ANNEAL)
    commit(root)
    for command in ("check", "verify", "gate"):
        cli(command, cwd=root, check=True)
    assert "The phase `main`" in cli("card", "data/shards/run/anneal", cwd=root, check=True).stdout
    first = folder_bytes(root / "data/shards/run/main")
    repro(MAIN, ANNEAL | {"tokens": 100})
    assert folder_bytes(root / "data/shards/run/main") == first
    assert "the text that is trained on fell" in cli("gate", cwd=root).stdout


@pytest.mark.full
def test_the_example_goes_from_phase_to_phase_and_resumes(shard, out, tmp_path):
    shard(MAIN, ANNEAL)

    def lines(*options):
        example = ROOT / "examples/train_language_model.py"
        return run(sys.executable, example, out, "--context", 16, *options, check=True).stdout.splitlines()

    whole, checkpoint = lines(), ["--checkpoint", tmp_path / "run.pt"]
    steps = len(tokmill.Tokens(out / "main", context=16).batches(8))
    assert [line for line in whole if "phase" in line] == [
        "phase main, from step 1",
        f"phase anneal, from step {steps + 1}",
    ]
    assert lines("--steps", 20, *checkpoint) + lines(*checkpoint) == whole
