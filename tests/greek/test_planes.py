import hashlib
import pickle
import shutil
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.core.read.saved import FORMS, save
from tests.greek.plain_planes import NAMES, plain_planes
from tests.resealing import faults_once_resealed
from tests.support import ROOT, folder_bytes, read_json, write_jsonl
from tokmill import DataError, SettingsError

SAMPLE = ROOT / "data/samples/greek/corpus.jsonl"
FOLDERS = {"v1_punct": {"pristine": 1.0, "repaired": 0.75}, "bronze_punct": {"bronze": 0.5}}
ROWS = [
    {"id": "a#seg1", "source": "s", "tier": "repaired", "text": "Ἐν ἀρχῇ, λόγος·"},
    {"id": "007", "source": "s", "tier": "pristine", "text": "Τίς εἶ; Ὁ Ἀχιλλεύς: πραΰς."},
    {"id": "c", "source": "t", "tier": "bronze", "text": "ὕδωρ"},
    {"id": "d", "source": "t", "tier": "pristine", "text": "οἶνος"},
]


@pytest.fixture
def planes(tmp_path):
    def run(rows=ROWS, **options):
        return tokmill.planes(write_jsonl(tmp_path / "in.jsonl", rows), out=tmp_path / "out", **options)

    return run


def index_of(shard):
    return pq.read_table(shard / "index.parquet").to_pylist()


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["pristine", "repaired", "bronze", "inscriptions", ""]),
            st.text('αβΣςἀῇ\u0301 ,.·a7\n"', max_size=20),
        ),
        max_size=14,
    ),
    st.sampled_from(list(FORMS)),
    st.integers(1, 5),
    st.integers(1, 3),
)
def test_dirty_input_gives_the_twins_shards_in_any_form(tmp_path_factory, records, form, chunk, workers):
    place = tmp_path_factory.mktemp("same")
    rows = [*ROWS[:1], *({"id": f"r{at}", "source": "u", "tier": r[0], "text": r[1]} for at, r in enumerate(records))]
    dirty = write_jsonl(place / "dirty.jsonl", [rows[0], "{broken", "", {"tier": "bronze", "text": 7}, *rows[1:]])
    metrics = tokmill.planes(dirty, out=place / "a", max_bad=2)
    tokmill.planes(save(place, form, rows), out=place / "b", chunk=chunk, workers=workers)
    assert folder_bytes(place / "a/shards") == folder_bytes(place / "b/shards")

    counts = Counter(row["tier"] or "missing_tier" for row in rows if row["tier"] in ("inscriptions", ""))
    counts["unparseable"] = 2
    provenance = read_json(place / "a/provenance.json")
    assert provenance["skipped"] == counts
    for name, tiers in FOLDERS.items():
        shard = place / "a/shards" / name
        ordered = [row for tier in tiers for row in rows if row["tier"] == tier]
        planes, lengths, stats = plain_planes([row["text"] for row in ordered])
        assert {plane: list((shard / f"{plane}.bin").read_bytes()) for plane in NAMES} == planes
        assert read_json(shard / "stats.json") == stats
        assert provenance[name] == {key: stats[key] for key in ("letters", "records_kept", "records_in")}
        assert index_of(shard) == [
            {key: ordered[at][key] for key in ("tier", "source", "id")}
            | {"offset": sum(lengths.get(before, 0) for before in range(at)), "length": length}
            | {"clean": tiers[ordered[at]["tier"]]}
            for at, length in lengths.items()
        ]
        counts.update(kept=len(lengths), empty=stats["records_dropped_empty"])
        counts.update(non_greek=stats["records_dropped_nongreek"])
    assert metrics["records"] == {"read": len(rows) + 2, **+counts} and counts.total() == len(rows) + 2
    assert tokmill.verify(place / "a")["ok"]


def test_missing_fields_are_empty_and_the_tier_is_judged_first(planes, tmp_path):
    rows = [{"tier": "pristine", "text": "α"}, {"tier": "pristine"}, {"text": "β"}, {"tier": "x", "text": [1]}]
    assert planes(rows)["records"] == {"read": 4, "kept": 1, "empty": 1, "missing_tier": 1, "x": 1}
    assert [(row["id"], row["source"]) for row in index_of(tmp_path / "out/shards/v1_punct")] == [("", "")]
    assert len(tokmill.Planes(tmp_path / "out/shards/bronze_punct")) == 0


def test_a_tier_named_like_a_reason_is_counted_apart(planes, tmp_path):
    records = planes([ROWS[0], {"tier": "kept", "text": "α"}, {"tier": "v1.2", "text": "α"}])["records"]
    assert records == {"read": 3, "kept": 1, "tier_kept": 1, "v1_2": 1}
    assert read_json(tmp_path / "out/provenance.json")["skipped"] == {"kept": 1, "v1.2": 1}


def test_tiers_and_the_least_share_of_greek_are_settings(planes, tmp_path):
    planes([*ROWS, {"tier": "bronze", "text": "αa"}], tiers=["bronze:all:0.1", "repaired:all:1"], min_greek=0.5)
    rows = index_of(tmp_path / "out/shards/all")
    assert [(row["id"], row["clean"]) for row in rows] == [("c", 0.1), ("", 0.1), ("a#seg1", 1.0)]


@pytest.mark.parametrize(
    ("rows", "options", "error", "message"),
    [
        ([{"tier": "pristine", "text": "Latin α"}], {}, DataError, "no usable record.*1 non_greek"),
        ([{"text": "α"}], {}, DataError, "no column 'tier'; its columns are 'text'"),
        ([{"tier": "bronze", "body": "α"}], {}, DataError, "no column 'text'"),
        ([ROWS[0], '{"tier": "bronze", "text": "α\\ud83d"}'], {}, DataError, "in.jsonl:2: .*surrogate"),
        (ROWS, {"tiers": ["bronze:../up:1"]}, SettingsError, "TIER:FOLDER:CLEAN"),
        (ROWS, {"tiers": ["a:b:1", "a:c:1"]}, SettingsError, "none twice"),
    ],
)
def test_refusals_leave_nothing(planes, tmp_path, rows, options, error, message):
    with pytest.raises(error, match=message):
        planes(rows, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]


def test_the_root_may_hold_the_input(tmp_path):
    source = write_jsonl(tmp_path / "train.jsonl", ROWS)
    (tmp_path / "notes.md").write_text("mine")
    before = folder_bytes(tmp_path)
    assert tokmill.planes(source, out=tmp_path) == tokmill.planes(source, out=tmp_path)
    assert before.items() <= folder_bytes(tmp_path).items() and tokmill.verify(tmp_path)["ok"]
    provenance = read_json(tmp_path / "provenance.json")
    assert provenance["source_jsonl"] == "train.jsonl"
    assert provenance["source_sha256"] == hashlib.sha256(before["train.jsonl"]).hexdigest()


@pytest.mark.parametrize("out", ["planes", "folds"])
def test_a_folder_of_folds_gives_each_folds_planes(tmp_path, out):
    folds = tokmill.folds(SAMPLE, out=tmp_path / "folds", folds=11)
    metrics = tokmill.planes(tmp_path / "folds", out=tmp_path / out)
    assert metrics == tokmill.planes(tmp_path / "folds", out=tmp_path / out)
    assert list(metrics) == [f"fold_{number}" for number in range(11)]
    assert tokmill.verify(tmp_path)["ok"]
    for fold in ("fold_0", "fold_10"):
        alone = tokmill.planes(tmp_path / "folds" / fold / "train.jsonl.zst", out=tmp_path / "alone")
        assert metrics[fold] == alone and alone["records"]["read"] == folds[fold]["train"]["records"]
        assert (
            folder_bytes(tmp_path / "alone", ["manifest.json"]).items() <= folder_bytes(tmp_path / out / fold).items()
        )
        assert len(tokmill.Planes(tmp_path / out / fold / "shards/v1_punct")) == alone["v1_punct"]["records_kept"]


def test_a_folder_of_folds_that_lacks_a_fold_is_refused(tmp_path):
    tokmill.folds(SAMPLE, out=tmp_path / "folds", folds=3)
    (tmp_path / "folds/fold_1/train.jsonl.zst").unlink()
    with pytest.raises(DataError, match=r"incomplete.*fold_1/train"):
        tokmill.planes(tmp_path / "folds", out=tmp_path / "planes")


def test_the_loader_gives_rows_views_and_text(planes, tmp_path):
    planes()
    loaded = pickle.loads(pickle.dumps(tokmill.Planes(tmp_path / "out/shards/v1_punct")))
    assert [loaded.text(at) for at in range(len(loaded))] == [ROWS[at]["text"] for at in (1, 3, 0)]
    assert [row["id"] for row in loaded] == ["007", "d", "a#seg1"]
    row = loaded[-1]
    assert (row["tier"], row["clean"], row["offset"], row["length"]) == ("repaired", 0.75, 24, 11)
    assert row["dia"].tolist() == [4, 0, 4, 0, 0, 38, 0, 12, 0, 0, 0]
    assert all(isinstance(row[name], np.memmap) and not row[name].flags.writeable for name in NAMES)


def test_the_loader_opens_another_programs_folder(tmp_path):
    for name, plane in plain_planes(["Ναί, φίλος.", "οὔ"])[0].items():
        (tmp_path / f"{name}.bin").write_bytes(bytes(plane))
    pq.write_table(pa.table({"offset": [0, 8], "length": [8, 2], "extra": ["x", "y"]}), tmp_path / "index.parquet")
    assert (tokmill.Planes(tmp_path).text(0), tokmill.Planes(tmp_path)[1]["extra"]) == ("Ναί, φίλος.", "y")
    (tmp_path / "punct.bin").unlink()
    assert tokmill.Planes(tmp_path).text(0) == "Ναί φίλος"


def test_the_loader_refuses_what_is_incomplete(planes, tmp_path):
    planes()
    shard = tmp_path / "out/shards/v1_punct"
    with pytest.raises(DataError, match="name one such as ROOT/shards/v1_punct"):
        tokmill.Planes(tmp_path / "out")
    (shard / "dia.bin").write_bytes(b"\0")
    with pytest.raises(DataError, match=r"dia\.bin is missing or cut"):
        tokmill.Planes(shard)
    with pytest.raises(DataError, match="differ in length"):
        tokmill.Planes(shutil.copytree(shard, tmp_path / "elsewhere"))


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("chars.bin", lambda data: b"\x18" + data[1:], "chars.bin has a value above 23"),
        ("cap.bin", lambda data: data[1:], "cap.bin does not hold the 35 letters"),
        ("boundary.bin", lambda data: data[:-1] + b"\1", "does not end a sentence"),
        ("index.parquet", lambda rows: [rows[1], rows[0], rows[2]], "end to end"),
        ("index.parquet", lambda rows: rows[:2], "the rows that stats.json counts"),
        ("index.parquet", lambda rows: [row | {"clean": 1} for row in rows], "clean (double)"),
    ],
)
def test_verify_finds_a_broken_rule_under_sound_hashes(planes, tmp_path, name, change, fault):
    planes()
    path = tmp_path / "out/shards/v1_punct" / name
    if name == "index.parquet":
        pq.write_table(pa.Table.from_pylist(change(index_of(path.parent))), path)
    else:
        path.write_bytes(change(path.read_bytes()))
    assert fault in faults_once_resealed(tmp_path / "out")


@pytest.mark.corpora
def test_the_greek_corpus_gives_the_expected_bytes(corpora, expected, tmp_path):
    wanted = expected["greek_planes"]
    tokmill.planes(corpora / "greek/corpus.jsonl.zst", out=tmp_path)
    assert read_json(tmp_path / "provenance.json")["skipped"] == wanted["skipped"]
    for name in FOLDERS:
        shard = tmp_path / "shards" / name
        assert wanted[name] == {
            "sha256": {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in shard.glob("*.bin")},
            "ids_sha256": hashlib.sha256("\n".join(row["id"] for row in index_of(shard)).encode()).hexdigest(),
            "stats": read_json(shard / "stats.json"),
        }
    assert tokmill.verify(tmp_path)["ok"]


@pytest.mark.parametrize("out", ["folds", "planes"])
def test_a_folds_val_and_test_can_be_converted_too(tmp_path, out):
    folded = tokmill.folds(SAMPLE, out=tmp_path / "folds", folds=3)
    metrics = tokmill.planes(tmp_path / "folds", out=tmp_path / out, held_out=True)
    for part in ("val", "test"):
        tokmill.planes(tmp_path / f"folds/fold_2/{part}.jsonl.zst", out=tmp_path / part)
        assert folder_bytes(tmp_path / out / f"fold_2/{part}/shards") == folder_bytes(tmp_path / part / "shards")
        assert metrics["fold_2"][part]["records"]["read"] == folded["fold_2"][part]["records"]
    assert len(tokmill.Planes(tmp_path / out / "fold_2/val/shards/v1_punct")) and tokmill.verify(tmp_path / out)["ok"]


def test_batches_are_padded_and_an_open_loader_outlives_a_rebuild(planes, tmp_path):
    planes()
    data = tokmill.Planes(tmp_path / "out/shards/v1_punct")
    pickled = pickle.dumps(data)
    planes(ROWS[:2])
    (batch,) = data.batches(3, shuffle=False)
    for row, mask in enumerate(batch["attention_mask"]):
        assert batch["dia"][row][mask].tolist() == data[row]["dia"].tolist() and not batch["chars"][row][~mask].any()
    assert batch["clean"].tolist() == [1, 1, 0.75]
    with pytest.raises(DataError, match="has changed since it was opened"):
        pickle.loads(pickled)
