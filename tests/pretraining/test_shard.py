import csv
import gzip
import hashlib
import json
import pickle
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
import tokenizers
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.pretraining.sharded import (
    END,
    FORMATS,
    read_documents,
    read_files,
    reference_ids,
    word_tokenizer,
    write_texts,
)
from tests.resealing import faults_once_resealed
from tests.support import SENTENCES, folder_bytes, multi_script, read_json, write_jsonl
from tokmill import DataError, SettingsError
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.seeded_hash import draws
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.store.manifest import sealed
from tokmill.core.text.special_tokens import holding
from tokmill.pretraining import formats as token_layouts
from tokmill.pretraining import shuffle, token_files
from tokmill.pretraining.job import summary

TEXTS = [f"{number} {SENTENCES[number % 5][: 5 + number]}" for number in range(60)]
ORIGINS = ("train.parquet", "validation.parquet")  # they name the input file


@pytest.fixture
def shard(small_tokenizer, tmp_path):
    """Shards texts, or the input at a path, into tmp_path / "out"."""

    def run(given=TEXTS, **options):
        input = write_texts(tmp_path / "in.jsonl", given) if isinstance(given, list) else given
        return tokmill.shard(input, **{"tokenizer": small_tokenizer, "out": tmp_path / "out"} | options)

    return run


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_holds_every_document(shard, small_tokenizer, tmp_path, format, monkeypatch):
    for module in (token_files, token_layouts):
        monkeypatch.setattr(module, "BLOCK", 7)  # indexes take several blocks
    shard(format=format)
    assert read_files(tmp_path / "out", format) == [reference_ids(small_tokenizer, TEXTS, format)]
    assert (tmp_path / "out/tokenizer/tokenizer.json").read_bytes() == (small_tokenizer / "tokenizer.json").read_bytes()
    assert tokmill.verify(tmp_path / "out")["ok"]


@pytest.mark.parametrize("format", ["npy", "llmc", "megatron", "datatrove"])
def test_files_are_filled_with_whole_documents_up_to_the_bound(shard, small_tokenizer, tmp_path, format, caplog):
    texts = [*TEXTS[:30], "mill " * 200, *TEXTS[30:]]
    files = [[]]
    for document in reference_ids(small_tokenizer, texts, format):
        if sum(map(len, files[-1])) + len(document) > 100:
            files.append([])
        files[-1].append(document)
    assert shard(texts, format=format, shard_tokens=100)["train"]["files"] == len(files)
    assert read_files(tmp_path / "out", format) == files
    assert "1 document(s) of up to" in caplog.text
    assert tokmill.verify(tmp_path / "out")["ok"]


def test_nanogpt_gets_the_two_files_that_it_reads(shard, tmp_path):
    metrics = shard(format="nanogpt", holdout=0.2)
    sizes = {path.name: path.stat().st_size // 2 for path in (tmp_path / "out").glob("*.bin")}
    assert sizes == {"train.bin": metrics["train"]["tokens"], "val.bin": metrics["validation"]["tokens"]}
    assert not (tmp_path / "out/meta.pkl").exists()
    with pytest.raises(SettingsError, match=r"one train\.bin"):
        shard(format="nanogpt", shard_tokens=100)


def test_nanogpt_is_told_of_a_large_vocabulary_and_refuses_a_larger(shard, tmp_path):
    shard(["top"], format="nanogpt", tokenizer=word_tokenizer(tmp_path / "t.json", 65_535))
    assert pickle.loads((tmp_path / "out/meta.pkl").read_bytes()) == {"vocab_size": 65_536}
    with pytest.raises(SettingsError, match=r"too large for the format nanogpt.*65,536.*npy, llmc"):
        shard(["top"], format="nanogpt", tokenizer=word_tokenizer(tmp_path / "t.json", 65_536))
    assert read_documents(tmp_path / "out", "nanogpt") == [[65_535, 0]]


@pytest.mark.parametrize(
    ("format", "highest", "dtype"),
    [
        *((format, 70_000, "<u4") for format in ("npy", "llmc", "datatrove")),
        *((format, 65_535, "<u2") for format in ("npy", "llmc", "datatrove")),
        ("megatron", 70_000, "<i4"),
        ("megatron", 65_499, "<i4"),
        ("megatron", 65_498, "<u2"),
    ],
)
def test_the_highest_id_decides_the_width_and_reads_back(shard, tmp_path, format, highest, dtype):
    shard(["red top", "top"], format=format, tokenizer=word_tokenizer(tmp_path / "t.json", highest))
    documents = [[0, 1, highest], [0, highest]] if format == "llmc" else [[1, highest, 0], [highest, 0]]
    assert read_documents(tmp_path / "out", format) == documents
    loaded = list(tokmill.Tokens(tmp_path / "out").documents())
    assert [document.tolist() for document in loaded] == documents and loaded[0].dtype == dtype


def test_saved_truncation_cuts_nothing_and_special_text_stays_text(shard, tmp_path):
    gpt2 = tokenizers.Tokenizer.from_str(load_tokenizer("gpt2").files["tokenizer.json"].decode())
    gpt2.enable_truncation(3)
    gpt2.enable_padding(length=16)
    gpt2.save(str(tmp_path / "gpt2.json"))
    metrics = shard(["red green blue yellow pink", "Say <|endoftext|> now"], tokenizer=tmp_path / "gpt2.json")
    colours, said = read_documents(tmp_path / "out", "npy")
    assert len(colours) == 5 + 1
    assert said == [25515, 1279, 91, 437, 1659, 5239, 91, 29, 783, 50256]
    assert metrics["train"]["special_text"] == 1


def test_empty_texts_are_counted_and_index_and_data_agree(shard, tmp_path):
    rows = [{"text": ""}, {"text": "red"}, {"text": None}, {"other": 1}, {"text": "  "}]
    metrics = shard(write_jsonl(tmp_path / "in.jsonl", rows), tokenizer=word_tokenizer(tmp_path / "t.json", 3))
    assert metrics["records"] == {"read": 5, "kept": 1, "empty": 4}
    assert read_documents(tmp_path / "out", "npy") == [[1, 0]]
    with pytest.raises(DataError, match="no usable record"):
        shard([""])


def test_a_lone_surrogate_is_a_bad_record(shard, tmp_path):
    input = write_jsonl(tmp_path / "in.jsonl", [{"text": "a"}, r'{"text":"x\ud83dy"}', {"text": "b"}])
    with pytest.raises(DataError, match=r"in\.jsonl:2"):
        shard(input)
    assert shard(input, max_bad=1)["records"] == {"read": 3, "kept": 2, "bad": 1}
    assert read_json(tmp_path / "out/rejects.jsonl")["line"] == 2


def test_a_cut_file_stops_the_job_and_leaves_the_earlier_shards(shard, tmp_path):
    shard()
    earlier = folder_bytes(tmp_path / "out")
    whole = zstandard.compress(write_texts(tmp_path / "in.jsonl", map(str, range(5000))).read_bytes())
    (tmp_path / "cut.jsonl.zst").write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(DataError, match=r"cut\.jsonl\.zst"):
        shard(tmp_path / "cut.jsonl.zst")
    assert folder_bytes(tmp_path / "out") == earlier


def test_a_template_and_another_end_token(shard, small_tokenizer, tmp_path):
    shard(write_jsonl(tmp_path / "in.jsonl", [{"a": "mill", "b": "river"}]), text="{a}: {b}", end_token="<|user|>")
    (ids,) = reference_ids(small_tokenizer, ["mill: river"])
    assert read_documents(tmp_path / "out", "npy") == [[*ids[:-1], 2]]
    with pytest.raises(SettingsError, match="has no token '</s>'"):
        shard(end_token="</s>")


def test_the_held_out_documents_are_those_that_train_holds_out(shard, small_tokenizer, tmp_path):
    input = write_jsonl(tmp_path / "in.jsonl", [{"text": text, "book": at // 3} for at, text in enumerate(TEXTS)])
    choice = {"holdout": 0.3, "seed": 5, "group": "book"}
    tokmill.train(input, out=tmp_path / "tok", vocab_size=260, save_heldout=tmp_path / "held.parquet", **choice)
    held = pyarrow.parquet.read_table(tmp_path / "held.parquet")["text"].to_pylist()
    assert shard(input, **choice)["records"] == {"read": 60, "kept": 60 - len(held), "held_out": len(held)}
    for split, is_held in (("validation", True), ("train", False)):
        texts = [text for text in TEXTS if (text in held) == is_held]
        assert read_documents(tmp_path / "out", "npy", split) == reference_ids(small_tokenizer, texts)


def test_copies_of_held_out_documents_leave_train_unless_kept(shard, small_tokenizer, tmp_path, caplog):
    for name, texts in (("train", "a b c a d"), ("dev", "b e b"), ("test", "c")):
        write_texts(tmp_path / f"splits/{name}.jsonl", texts.split())
    metrics = shard(tmp_path / "splits")
    assert metrics["records"] == {"read": 9, "kept": 7, "held_out_copy": 2}
    assert read_documents(tmp_path / "out", "npy") == reference_ids(small_tokenizer, "aad")
    metrics = shard(tmp_path / "splits", holdout=0.5, held_out_copies="keep")
    assert [metrics[split]["copies_in_train"] for split in ("validation", "test")] == [2, 1]
    assert "also in train" in caplog.text and "holdout is not used" in caplog.text
    metrics = shard(tmp_path / "splits", dedup=True, held_out_copies="keep")
    assert metrics["records"] == {"read": 9, "kept": 5, "duplicate": 4}
    metrics = shard(tmp_path / "splits", dedup=True)
    assert metrics["records"] == {"read": 9, "kept": 5, "duplicate": 2, "held_out_copy": 2}
    assert metrics["validation"]["copies_in_train"] == 0
    for split, texts in (("train", "ad"), ("validation", "be"), ("test", "c")):
        assert read_documents(tmp_path / "out", "npy", split) == reference_ids(small_tokenizer, texts)


def test_an_empty_validation_split_has_no_file_and_no_train_split_is_refused(shard, tmp_path):
    assert shard(["a"], holdout=1e-9, format="megatron")["validation"]["files"] == 0
    assert len(tokmill.Tokens(tmp_path / "out", "validation", 8)) == 0
    for name in ("validation", "test"):
        write_texts(tmp_path / f"splits/{name}.jsonl", "a")
    with pytest.raises(DataError, match="no train split"):
        shard(tmp_path / "splits")
    with pytest.raises(DataError, match="60 held_out"):
        shard(holdout=1)


def test_the_metrics_describe_the_documents(shard, small_tokenizer, tmp_path):
    lengths = np.array([len(ids) for ids in reference_ids(small_tokenizer, TEXTS)])
    assert shard()["train"] == pytest.approx(
        {
            "documents": 60,
            "tokens": lengths.sum(),
            "files": 1,
            "bytes_per_token": len("".join(TEXTS).encode()) / (lengths.sum() - 60),
            "length_p50": np.quantile(lengths, 0.5),
            "length_p95": np.quantile(lengths, 0.95),
            "max_length": lengths.max(),
            "special_text": 0,
        }
    )
    rows = np.loadtxt(tmp_path / "out/lengths.csv", int, delimiter=",", skiprows=1)
    assert rows[:, 1].sum() == 60
    for low, documents, tokens in rows:
        within = lengths[(low <= lengths) & (lengths < 2 * low)]
        assert (documents, tokens) == (len(within), within.sum())


def test_a_seed_fixes_the_shuffle_and_copies_are_scattered(shard, small_tokenizer, tmp_path):
    texts, orders = ["same"] * 20 + TEXTS, []
    for seed in (0, 1, 0):
        shard(texts, shuffle=seed)
        orders.append(read_documents(tmp_path / "out", "npy"))
    plain = reference_ids(small_tokenizer, texts)
    assert plain != orders[0] == orders[2] != orders[1] and sorted(orders[0]) == sorted(plain)
    assert np.ptp([at for at, ids in enumerate(orders[0]) if ids == plain[0]]) > 40


@given(st.lists(st.lists(st.integers(1, 40), max_size=12), max_size=6), st.sampled_from([0, 200, 10**6]))
def test_shuffling_on_disk_equals_one_sort(tmp_path_factory, units, held_bytes):
    scratch, documents = tmp_path_factory.mktemp("scratch"), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shuffle, "HELD_BYTES", held_bytes)
        sorter = shuffle.Sorter(scratch / "train")
        for lengths in units:
            rows = [[len(documents) + at] * length for at, length in enumerate(lengths)]
            columns = Ragged.from_lists(rows, "<u2"), Ragged.from_lists([row[:1] for row in rows], np.uint8)
            sorter.add(columns, shuffle.shuffle_keys(np.arange(len(rows), dtype=np.uint64) + sorter.count, 3))
            documents += rows
        parts = list(sorter.drain())
    shuffled, firsts = ([row.tolist() for part in parts for row in part[at].rows()] for at in range(2))
    keys = draws(np.arange(len(documents), dtype=np.uint64), 3, "shuffle")
    assert shuffled == [documents[at] for at in np.argsort(keys)]
    assert firsts == [row[:1] for row in shuffled]
    assert not list(scratch.iterdir())


def test_shuffling_holds_little_of_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "HELD_BYTES", 2**19)
    unit = Ragged.from_lists([[1] * 1000] * 50, "<u2")

    def shuffled_bytes(units):
        sorter = shuffle.Sorter(tmp_path / str(units))
        for _ in range(units):
            keys = shuffle.shuffle_keys(np.arange(len(unit), dtype=np.uint64) + sorter.count, 0)
            sorter.add([Ragged(unit.values.copy(), unit.offsets)], keys)
        return sum(part.values.nbytes for (part,) in sorter.drain())

    assert shuffled_bytes(10) == 1_000_000  # loads the kernels, and what spilling imports
    tracemalloc.start()
    total = shuffled_bytes(200)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 20_000_000 and peak < total / 6


@given(
    st.lists(st.text("<|s>ż", max_size=8), max_size=6), st.sets(st.text("<|s>ż", min_size=1, max_size=3), max_size=3)
)
def test_special_text_is_found_within_texts_and_not_across_them(texts, tokens):
    assert holding(Texts.of(texts), tokens).tolist() == [any(token in text for token in tokens) for text in texts]


@settings(max_examples=20)
@given(
    st.lists(multi_script | st.sampled_from(["", None, "copy", "a <|end|>"]), min_size=4, max_size=25),
    st.sampled_from(FORMATS),
    st.fixed_dictionaries({}, optional={"shuffle": st.just(1), "dedup": st.just(True), "shard_tokens": st.just(60)}),
)
def test_dirty_input_is_accounted_for_and_gives_the_same_bytes(
    small_tokenizer, tmp_path_factory, texts, format, options
):
    place, texts = tmp_path_factory.mktemp("same"), [*texts, *SENTENCES]
    if format == "nanogpt":
        options.pop("shard_tokens", None)
    lines = [json.dumps({"text": text}) for text in texts]
    dirty = "\ufeff" + "\r\n".join([*lines[:2], '{"text": [1]}', "", *lines[2:]])
    (place / "a.jsonl.gz").write_bytes(gzip.compress(dirty.encode()))
    pyarrow.parquet.write_table(pa.table({"text": texts}), place / "a.parquet", row_group_size=3)
    with (place / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([["text", "n"], *([text, 1] for text in texts)])

    options |= {"tokenizer": small_tokenizer, "out": place / "out", "format": format, "holdout": 0.2, "max_bad": 1}
    results = []
    for name, unit_bytes, workers in (("a.parquet", 2**22, 1), ("a.csv", 200, 2), ("a.jsonl.gz", 64, 3)):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TOKMILL_UNIT_BYTES", str(unit_bytes))
            metrics = tokmill.shard(place / name, workers=workers, **options)
        results.append(folder_bytes(place / "out", ("manifest.json", "rejects.jsonl", *ORIGINS)))
    assert results[0] == results[1] == results[2]

    filled = [text for text in texts if text]
    kept = list(dict.fromkeys(filled)) if options.get("dedup") else filled
    stored = [ids for split in ("train", "validation") for ids in read_documents(place / "out", format, split)]
    assert sorted(stored) == sorted(reference_ids(small_tokenizer, kept, format))
    counts = {"read": len(texts) + 1, "bad": 1, "empty": len(texts) - len(filled), "duplicate": len(filled) - len(kept)}
    counts |= {"kept": metrics["train"]["documents"], "held_out": metrics["validation"]["documents"]}
    assert metrics["records"] == {reason: count for reason, count in counts.items() if count}


@pytest.mark.parametrize(
    ("format", "name", "at", "data", "fault"),
    [
        ("llmc", "train-00000.bin", 8, b"\1\0", "header"),
        ("npy", "train-00000.npy", 128, b"\xff\xff", "outside the vocabulary"),
        ("nanogpt", "train.bin", -2, bytes([END + 1, 0]), "lacks its end token"),
        ("datatrove", "train-00000.ds.index", 8, bytes(8), "does not rise"),
        ("datatrove", "train-00000.ds.index", -8, b"\1\0", "does not describe"),
        ("megatron", "train-00000.idx", 34, b"\x7f", "does not describe"),
    ],
)
def test_verify_finds_a_broken_rule_under_sound_hashes(shard, tmp_path, format, name, at, data, fault):
    shard(format=format)
    out = tmp_path / "out"
    with (out / name).open("r+b") as file:
        file.seek(at, 2 if at < 0 else 0)
        file.write(data)
    manifest = read_json(out / "manifest.json")
    manifest["outputs"][name]["sha256"] = hashlib.sha256((out / name).read_bytes()).hexdigest()
    (out / "manifest.json").write_bytes(sealed(manifest))
    ((found,),) = tokmill.verify(out)["folders"].values()
    assert fault in found


@pytest.mark.corpora
def test_the_polish_corpus_gives_datatroves_tokens(corpora, polish_tokenizer, expected, tmp_path):
    metrics = tokmill.shard(corpora / "polish", tokenizer=polish_tokenizer, out=tmp_path, format="datatrove")
    (file,) = tmp_path.glob("*.ds")
    found = {"tokens_sha256": hashlib.sha256(file.read_bytes()).hexdigest()} | metrics["train"]
    assert all(found[key] == expected["polish_shard"][key] for key in ("documents", "tokens", "tokens_sha256"))


@pytest.fixture(scope="module")
def with_bos(tmp_path_factory):
    """A tokenizer that adds the BOS 0. Its end token is 1."""
    folder = tmp_path_factory.mktemp("with_bos")
    options = {"special": ["<s>", "<|endoftext|>"], "bos": "<s>", "vocab_size": 300, "holdout": 0}
    tokmill.train(write_texts(folder / "a.jsonl", SENTENCES), out=folder / "tok", **options)
    return folder / "tok"


@pytest.mark.parametrize("format", FORMATS)
def test_each_document_has_the_one_bos_that_the_tokenizer_adds(shard, with_bos, tmp_path, format, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    texts, out = [*TEXTS, "<s>spelled out"], tmp_path / "out"
    reference = tokenizers.Tokenizer.from_file(str(with_bos / "tokenizer.json"))
    reference.encode_special_tokens = True
    figures = []
    for bos, named in (("none", "none"), ("auto", "<s>")):
        metrics = shard(texts, tokenizer=with_bos, format=format, bos=bos)
        served = [reference.encode(text, add_special_tokens=bos == "auto").ids for text in texts]
        assert read_documents(out, format) == [[1, *ids] if format == "llmc" else [*ids, 1] for ids in served]
        assert f"BOS: {named}; end token: <|endoftext|>" in summary(metrics) and tokmill.verify(out)["ok"]
        figures.append(metrics["train"])
    assert figures[1]["tokens"] == figures[0]["tokens"] + len(texts) == tokmill.Tokens(out).token_count
    assert figures[1]["bytes_per_token"] == figures[0]["bytes_per_token"]
    shown = tokmill.show(out, index=60)
    assert shown["ids"].count(0) == 1 and shown["origin"]["row"] == 61


def test_the_bos_counts_towards_a_budget_and_may_part_llmcs_documents(shard, with_bos, tmp_path):
    assert shard(["a", "b", "c", "d"], tokenizer=with_bos, tokens=9)["documents"] == 3
    shard(tokenizer=with_bos, format="llmc", end_token="<s>")
    assert {(ids[0], ids.count(0)) for ids in read_documents(tmp_path / "out", "llmc")} == {(0, 1)}
    assert tokmill.verify(tmp_path / "out")["ok"]


def test_verify_finds_a_document_without_its_bos(shard, with_bos, tmp_path):
    shard(tokenizer=with_bos, format="nanogpt")
    np.memmap(tmp_path / "out/train.bin", "<u2", "r+")[0] = 7
    assert "lacks its BOS" in str(faults_once_resealed(tmp_path / "out"))


@pytest.mark.parametrize("folder", ["", "train/"])
def test_megatrons_indexes_of_the_earlier_tokens_are_removed(shard, tmp_path, folder):
    options, out = {"format": "megatron", "split_folders": bool(folder)}, tmp_path / "out" / folder
    shard(**options)
    cached = [
        "train-00000/cache/GPTDataset_indices/5d41-GPTDataset-train-sample_index.npy",
        "index-cache/5d41_doc_idx.npy",
        "train-00000_train_indexmap_100ns_2048sl_1234s_shuffle_idx.npy",
    ]
    own = ["train-00000/notes.txt", "other_train_indexmap_100ns_2048sl_1234s_shuffle_idx.npy"]
    for name in (*cached, *own):
        write_jsonl(out / name, ["old"])
    with pytest.raises(DataError):
        shard([""], **options)
    assert all((out / name).exists() for name in cached)
    shard(TEXTS[:9], **options)
    assert [name for name in (*cached, *own) if (out / name).exists()] == own
