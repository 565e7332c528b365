"""`shard` as a mixture and by file, and the way back from a token to its row."""

import json
import pickle
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import tokenizers
import zstandard

import tokmill
from tests.every_job import FORMATS as STORED
from tests.pretraining.sharded import FORMATS, read_documents, read_files, reference_ids
from tests.support import SENTENCES, folder_bytes, read_json, write_jsonl
from tokmill import DataError, SettingsError
from tokmill.corpus.selection.mixture import MixSettings
from tokmill.outputs.show import summary
from tokmill.pretraining.job import JOB

ROWS = {
    "web/a.jsonl": [{"id": f"w{at}", "text": f"{SENTENCES[at % 5][: 9 + at % 30]} {at}"} for at in range(200)],
    "web/b.parquet": [{"id": at, "text": f"{at} {SENTENCES[0][: at % 40]}" * (at != 1)} for at in range(100)],
    "wiki.jsonl": [{"text": f"wiki {at} {SENTENCES[1][: at % 20]}"} for at in range(60)],
}


@pytest.fixture
def corpus(tmp_path):
    for name, rows in ROWS.items():
        path = write_jsonl(tmp_path / "in" / name, rows)
        if name.endswith(".parquet"):
            pyarrow.parquet.write_table(pa.Table.from_pylist(rows), path)
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def shard(corpus, small_tokenizer, out):
    return lambda **options: tokmill.shard(corpus, **{"tokenizer": small_tokenizer, "out": out} | options)


def origins(data):
    return [data.origin(at) for at in range(data.document_count)]


@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": 1, "shard_tokens": 999}, {"per_file": True, "shuffle": 2}, {"temperature": 9, "shuffle": 3}],
)
def test_each_document_leads_back_to_its_row(shard, out, small_tokenizer, options, monkeypatch):
    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "2000")
    metrics = shard(holdout=0.2, **options)
    for split in ("train", "validation"):
        data = tokmill.Tokens(out, split)
        rows = [ROWS[origin["file"]][origin["row"] - 1] for origin in origins(data)]
        assert reference_ids(small_tokenizer, [row["text"] for row in rows]) == [d.tolist() for d in data.documents()]
        assert [origin["id"] for origin in origins(data)] == [row.get("id") for row in rows]
    data, tokens = tokmill.Tokens(out), Counter()
    for origin, document in zip(origins(data), data.documents(), strict=True):
        tokens[origin["source"]] += len(document)
    assert {name: each["tokens"] for name, each in metrics["sources"].items()} == tokens and tokmill.verify(out)["ok"]


def test_an_output_of_the_first_release_has_no_origin():
    assert tokmill.Tokens(STORED / "v1/shard-npy").origin(0) is tokmill.show(STORED / "v1/shard-npy")["origin"] is None


def test_show_finds_a_token_and_lists_a_step(shard, out):
    shard(shuffle=0, shard_tokens="0.5k")
    data = tokmill.Tokens(out, context=32)
    owners = np.repeat(np.arange(data.document_count), list(map(len, data.documents())))
    for token in (0, 499, 500, 3000, len(owners) - 1):
        shown = tokmill.show(out, token=token)
        assert (shown["index"], shown["origin"]) == (owners[token], data.origin(owners[token]))
    assert f"from {shown['origin']['file']}:{shown['origin']['row']}" in summary(shown)
    with pytest.raises(DataError, match="token"):
        tokmill.show(out, token=len(owners))

    batches = data.batches(3, seed=5, epoch=2, rank=1, world_size=2)
    listed = tokmill.show(out, step=2 * len(batches) + 4, batch_size=3, context=32, seed=5, world_size=2)
    wanted = [index for item in batches.order[4] for index in np.unique(owners[32 * item : 32 * item + 32])]
    assert [each["index"] for each in listed["documents"] if each["rank"] == 1] == wanted
    assert (listed["epoch"], listed["step"]) == (2, 4) and "rank 0" in summary(listed)
    with pytest.raises(SettingsError, match="step needs batch_size"):
        tokmill.show(out, step=1)


@pytest.mark.parametrize("format", [name for name in FORMATS if name != "nanogpt"])
def test_a_new_file_changes_no_other_token_file(shard, corpus, out, format):
    options = {"per_file": True, "format": format, "holdout": 0.2, "shuffle": 1}
    shard(**options)
    before = folder_bytes(out, ("manifest.json", "lengths.csv", "shares.csv"))
    write_jsonl(corpus / "web/0 new.jsonl", [{"text": f"new {at}"} for at in range(20)])
    metrics, after = shard(**options), folder_bytes(out, ("manifest.json", "lengths.csv", "shares.csv"))
    assert before.items() < after.items() and all("-web-0_new" in name for name in after.keys() - before.keys())
    documents = {split: sorted(map(list, tokmill.Tokens(out, split).documents())) for split in ("train", "validation")}
    assert shard(**options | {"per_file": False})["records"] == metrics["records"]
    assert documents == {split: sorted(read_documents(out, format, split)) for split in documents}


def test_by_file_copies_are_dropped_across_files_and_like_names_stay_apart(shard, corpus, out):
    write_jsonl(corpus / "web/a.txt", [ROWS["wiki.jsonl"][0]["text"], "other"])
    assert shard(per_file=True, dedup=True)["records"] == {"read": 362, "kept": 360, "duplicate": 1, "empty": 1}
    assert len(list(out.glob("train-web-a-*-00000.npy"))) == 2 and tokmill.Tokens(out).origin(-1)["row"] == 60


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_file": True, "format": "nanogpt"}, "one train.bin"),
        ({"per_file": True, "tokens": "1k"}, "takes no mix"),
        ({"mix": "web=1,wiki=1", "temperature": 2}, "keep one"),
        ({"mix": "web=1"}, "does not name 'wiki'"),
    ],
)
def test_settings_that_cannot_go_together(shard, options, message):
    with pytest.raises(SettingsError, match=message):
        shard(**options)


@pytest.mark.parametrize("shuffle", [None, 7])
def test_a_mixture_repeats_a_source_epoch_by_epoch_and_holds_out_the_same_text(shard, out, shuffle):
    plain = shard(holdout=0.1, shuffle=shuffle)
    held = read_files(out, "npy", "validation")
    budget = 5 * plain["sources"]["wiki"]["tokens"]
    metrics = shard(holdout=0.1, shuffle=shuffle, mix="web=0.5,wiki=0.5", tokens=budget)
    assert read_files(out, "npy", "validation") == held
    wiki, web = metrics["sources"]["wiki"], metrics["sources"]["web"]
    assert (wiki["epochs"], wiki["share"]) == pytest.approx((2.5, 0.5), abs=0.02)
    assert metrics["records"]["not_drawn"] == plain["sources"]["web"]["documents"] - web["documents"] > 0

    stream = origins(tokmill.Tokens(out))
    rows, once = (
        [origin["row"] for origin in stream if origin["source"] == "wiki"],
        plain["sources"]["wiki"]["documents"],
    )
    assert [len(set(rows[at : at + once])) for at in (0, once, 2 * once)] == [once, once, len(rows) - 2 * once]
    if shuffle:
        shares = [np.mean([origin["source"] == "wiki" for origin in part]) for part in np.array_split(stream, 3)]
        assert np.ptp(shares) < 0.25 and rows[:once] != rows[once : 2 * once]


def test_one_sources_validation_text(shard, out):
    shard(holdout=0.3, shuffle=1, shard_tokens=300)
    whole, wiki = tokmill.Tokens(out, "validation"), tokmill.Tokens(out, "validation", 7, source="wiki")
    ids = np.concatenate([whole.document(at) for at, origin in enumerate(origins(whole)) if origin["source"] == "wiki"])
    items = [item["input_ids"] for item in pickle.loads(pickle.dumps(wiki))]
    assert np.concatenate(items).tolist() == ids[: len(ids) // 7 * 7].tolist() and wiki.origin(0)["source"] == "wiki"
    with pytest.raises(DataError, match="did you mean 'wiki'"):
        tokmill.Tokens(out, "validation", source="wikki")


def test_a_saved_state_resumes_and_one_from_other_data_is_refused(shard, out):
    shard()
    batches = tokmill.Tokens(out, context=16).batches(40, seed=1)
    whole, steps = list(batches), iter(batches)
    next(steps), next(steps)
    state, resumed = batches.state_dict(), tokmill.Tokens(out, context=16).batches(40, seed=1)
    resumed.load_state_dict(state)
    np.testing.assert_equal([list(resumed), list(resumed)], [whole[2:], whole])
    with pytest.raises(SettingsError, match="saved with seed=1"):
        tokmill.Tokens(out, context=16).batches(40).load_state_dict(state)
    shard(shuffle=1)
    with pytest.raises(DataError, match="other data"):
        tokmill.Tokens(out, context=16).batches(40, seed=1).load_state_dict(state)


@pytest.mark.full
@pytest.mark.parametrize("workers", [0, 2])
def test_torchdatas_loader_resumes(shard, out, workers):
    from torchdata.stateful_dataloader import StatefulDataLoader

    def loader():
        return StatefulDataLoader(tokmill.Tokens(out, context=16).batches(40), batch_size=None, num_workers=workers)

    shard()
    first, resumed = loader(), loader()
    steps = iter(first)
    next(steps), next(steps), next(steps)
    resumed.load_state_dict(state := first.state_dict())
    assert [batch["input_ids"].tolist() for batch in resumed] == [batch["input_ids"].tolist() for batch in steps] != []
    shard(shuffle=1)
    (other := loader()).load_state_dict(state)
    with pytest.raises(DataError, match="other data"):
        list(other)


@pytest.mark.parametrize("format", FORMATS)
def test_an_open_loader_gives_its_own_data_or_stops_when_the_folder_is_rebuilt(shard, out, format):
    shard(format=format)
    reading, unread, idle = (tokmill.Tokens(out, context=8) for _ in range(3))
    items, pickled = list(reading), pickle.dumps(reading)
    shard(format=format)  # the same bytes in new files
    np.testing.assert_equal([list(unread), list(pickle.loads(pickled))], [items, items])
    shard(format=format, shuffle=1)
    np.testing.assert_equal(list(reading), items)
    for use in (lambda: idle[0], lambda: pickle.loads(pickled)):
        with pytest.raises(DataError, match="has changed since it was opened"):
            use()


def test_a_loader_stops_when_its_file_is_written_over_in_place(shard, out, tmp_path):
    shard(), shard(shuffle=1, out=tmp_path / "other")
    data = tokmill.Tokens(out, context=8)
    data[0]
    shutil.copyfile(tmp_path / "other/train-00000.npy", out / "train-00000.npy")
    with pytest.raises(DataError, match="has changed since it was opened"):
        data[1]


def test_llmcs_last_file_can_be_kept_from_being_a_remnant(shard, out, caplog):
    most = shard(format="llmc")["tokens"] - 5
    shard(format="llmc", shard_tokens=most)
    documents = read_documents(out, "llmc")
    assert "llm.c needs over a batch in each file" in caplog.text
    caplog.clear()
    shard(format="llmc", shard_tokens=most, min_shard_tokens=1025)
    assert [1025 <= sum(map(len, file)) <= most for file in read_files(out, "llmc")] == [True, True]
    assert read_documents(out, "llmc") == documents and not caplog.text and tokmill.verify(out)["ok"]


def test_nanotron_gets_a_folder_for_each_split_and_the_tokenizers_name(shard, out, caplog):
    shard(format="datatrove", holdout=0.2)
    assert "--tokenizer-name" in caplog.text and not list(out.glob("*.ds"))
    train = read_documents(out, "datatrove")
    caplog.clear()
    shard(format="datatrove", holdout=0.2, tokenizer_name="me/mine")
    assert read_documents(out / "train", "datatrove") == train == [d.tolist() for d in tokmill.Tokens(out).documents()]
    assert [path.name for path in (out / "train").glob("*.ds")] == ["train-00000.ds"] and not caplog.text
    assert (out / "train/train-00000.ds.metadata").read_text().startswith("me/mine|2") and tokmill.verify(out)["ok"]
    shard(format="datatrove", tokenizer="gpt2")
    assert (out / "train-00000.ds.metadata").read_text().startswith("openai-community/gpt2|2")


@pytest.mark.corpora
def test_shares_of_the_polish_corpus_counted_from_the_files(corpora, polish_tokenizer, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    mix = {"wikipedia": 0.15, "novels": 0.45, "law": 0.25, "drama": 0.1, "techdocs": 0.05}
    for format in FORMATS:
        options = {"format": format, "mix": mix, "tokens": "12M", "shuffle": 0, "holdout": 0.01}
        tokmill.shard(corpora / "polish", tokenizer=polish_tokenizer, out=tmp_path / format, **options)
        data, tokens = tokmill.Tokens(tmp_path / format), Counter()
        for index, document in enumerate(read_documents(tmp_path / format, format)):
            tokens[data.origin(index)["source"]] += len(document)
        assert tokens == pytest.approx({source: share * 12e6 for source, share in mix.items()}, abs=12e3)
        assert read_json(tmp_path / format / "manifest.json")["metrics"]["sources"]["wikipedia"]["epochs"] > 1


def test_a_source_may_be_named_by_a_year_that_yaml_reads_as_a_number(shard, corpus):
    (corpus / "web").rename(corpus / "2024")
    assert shard(mix={2024: 1, "wiki": 0})["sources"]["2024"]["share"] == 1


def test_sources_may_have_their_text_in_different_columns(shard, corpus, out):
    write_jsonl(corpus / "code.jsonl", [{"path": "a.py", "body": "pass"}])
    shard(text={"code": "{path}: {body}"})
    assert [tokmill.show(out, index=at)["text"][:10] for at in (0, 1)] == ["a.py: pass", "The mill  "]


def test_show_spells_an_added_token_as_it_is(small_tokenizer, tmp_path, out):
    tokenizer = tokenizers.Tokenizer.from_file(str(small_tokenizer / "tokenizer.json"))
    tokenizer.add_tokens(["góra"])
    tokenizer.save(str(tmp_path / "added.json"))
    tokmill.shard(write_jsonl(tmp_path / "a.txt", ["ta góra"]), tokenizer=tmp_path / "added.json", out=out)
    assert tokmill.show(out)["text"] == "ta góra<|end|>" and "góra" in tokmill.show(out)["tokens"]


def rows_by_id(out):
    return {each["id"]: (each["file"], each["row"]) for each in origins(tokmill.Tokens(out))}


def test_the_records_of_a_json_array_on_one_line_have_rows_of_their_own(small_tokenizer, tmp_path, out):
    (tmp_path / "a.json").write_text(json.dumps([{"id": name, "text": name * (name != "b")} for name in "abc"]))
    tokmill.shard(tmp_path / "a.json", tokenizer=small_tokenizer, out=out)
    assert rows_by_id(out) == {"a": ("a.json", 1), "c": ("a.json", 3)}


def test_an_origin_leads_through_clean_only_while_the_cleaned_file_is_as_it_was(small_tokenizer, tmp_path, out, caplog):
    def found(input):
        tokmill.shard(input, tokenizer=small_tokenizer, out=out)
        return rows_by_id(out)

    rows = [{"id": "none", "text": ""}, {"id": "x", "text": SENTENCES[0]}]
    cleaned = tmp_path / "cleaned" / "web"
    tokmill.clean(write_jsonl(tmp_path / "raw.jsonl", rows), out=cleaned)
    file = cleaned / "raw.jsonl.zst"
    for input in (cleaned, cleaned.parent, file, cleaned.as_uri(), cleaned.parent.as_uri()):
        assert found(input) == {"x": ("raw.jsonl", 2)}
    assert ".origins" not in caplog.text

    as_cleaned = file.read_bytes()
    file.write_bytes(zstandard.compress(b'{"id": "new", "text": "added"}\n') + as_cleaned)
    assert found(cleaned) == {"new": (file.name, 1), "x": (file.name, 2)} and "not as tokmill wrote it" in caplog.text
    file.write_bytes(as_cleaned)
    shutil.rmtree(cleaned / ".origins")  # as after `cp cleaned/*`
    assert found(cleaned) == {"x": (file.name, 1)}


def test_a_source_of_several_files_is_named_once():
    with pytest.raises(SettingsError, match="does not name 'web';"):
        MixSettings(mix={"wiki": 1}).groups(["web", "web", "wiki"])


def test_a_mix_may_name_one_source_and_the_summary_names_the_one_that_limits(shard):
    metrics = shard(mix="wiki=0.6")
    assert metrics["sources"]["web"]["share"] == pytest.approx(0.4, abs=0.02)
    assert "limited by wiki:" in JOB.summary(metrics)
    assert "limited" not in JOB.summary(shard(mix="wiki=0.6", tokens=999))
