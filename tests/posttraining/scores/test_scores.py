import json
import pickle
import statistics

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.core.read.saved import FORMS, save
from tests.posttraining.scores.scored import BERT, ROBERTA, rating
from tests.resealing import faults_once_resealed
from tests.support import folder_bytes, multi_script, write_jsonl
from tokmill import DataError, SettingsError
from tokmill.posttraining.scores.job import JOB


@pytest.fixture
def scores(small_tokenizer, tmp_path):
    """Takes one file's rows, or each split's."""

    def run(rows, **options):
        for split, some in (rows if isinstance(rows, dict) else {"train": rows}).items():
            write_jsonl(tmp_path / f"in/{split}.jsonl", some)
        return tokmill.scores(tmp_path / "in", **{"tokenizer": small_tokenizer, "out": tmp_path / "out"} | options)

    return run


def decoded(tokenizer, dataset):
    reference = tokenizers.Tokenizer.from_file(str(tokenizer / "tokenizer.json"))
    return [reference.decode(features["input_ids"]) for features, _ in dataset]


SPLITS = {
    "validation": [rating(coverage=2, overall=" 7", compatible=True), rating(coverage=None, overall=4, accuracy=None)],
    "test": [rating(accuracy=1, coverage=6)],
}


def test_every_split_has_the_label_order_and_means_of_the_fitting_one(scores, tmp_path):
    metrics = scores(SPLITS)
    assert list(metrics["label2idx"].items()) == [("overall", 0), ("coverage", 1)]
    assert metrics["label2mean"] == {"overall": 5.5, "coverage": 2}
    for split, labels, mask in (
        ("validation", [[0.7, 0.2], [0.4, 0.2]], [[True, True], [True, False]]),
        ("test", [[0.55, 0.6]], [[False, True]]),
    ):
        dataset = tokmill.SummaryScores(tmp_path / "out", split)
        assert (dataset.label2idx, dataset.label2mean) == (metrics["label2idx"], metrics["label2mean"])
        assert np.array_equal([each for _, each in dataset], np.float32(labels))
        assert dataset.label_mask.tolist() == mask and metrics[split]["null_scores"] == 1


def test_axes_scale_and_the_fitting_split_are_settings(scores, tmp_path):
    assert scores(SPLITS, fit_split="test")["label2mean"] == {"accuracy": 1, "coverage": 6}
    assert scores(SPLITS | {"train": [rating(coherence=3)]})["label2mean"] == {"coherence": 3}
    scores(SPLITS, axes="coverage,overall", scale=2, fit_split="validation")
    assert tokmill.SummaryScores(tmp_path / "out", "test").labels.tolist() == [[3, 2.75]]


def test_the_context_is_the_article_else_the_post(scores, small_tokenizer, tmp_path):
    scores([rating("!", "post", "article"), rating("?", "post")])
    assert decoded(small_tokenizer, tokmill.SummaryScores(tmp_path / "out")) == ["article!", "post?"]


def test_the_summary_stays_whole_if_it_can(scores, small_tokenizer, tmp_path):
    rows = [rating("~" * 7, "^" * 20), rating("~" * 20, "^" * 20), rating("~", "^")]
    cut = scores(rows, max_length=10)["train"]
    assert decoded(small_tokenizer, tokmill.SummaryScores(tmp_path / "out")) == ["^^^~~~~~~~", "^^^^^~~~~~", "^~"]
    assert (cut["contexts_cut"], cut["summaries_cut"], cut["tokens"]) == (2, 1, 22)
    assert scores(rows, max_length=10, truncation="longest_first")["train"]["summaries_cut"] == 2


def test_the_hubs_parquet_layout_gives_the_same_arrays(scores, small_tokenizer, tmp_path):
    rows = {"validation": [rating(overall=3, coverage=None)], "test": [rating(article="News.", overall=1, coverage=2)]}
    scores(rows)
    for split, some in rows.items():
        (tmp_path / "axis" / split).mkdir(parents=True)
        pq.write_table(pa.Table.from_pylist(some), tmp_path / "axis" / split / "0000.parquet")
    tokmill.scores(tmp_path / "axis", tokenizer=small_tokenizer, out=tmp_path / "hub")
    assert folder_bytes(tmp_path / "hub", ["manifest.json"]) == folder_bytes(tmp_path / "out", ["manifest.json"])


def test_a_split_with_no_usable_row_is_empty(scores, tmp_path):
    scores({"train": [rating()], "test": [rating("")]}, tokenizer=BERT)
    assert len(tokmill.SummaryScores(tmp_path / "out", "test")) == 0 and tokmill.verify(tmp_path / "out")["ok"]


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.sampled_from(["one", "two, too"]), multi_script, st.none() | st.integers(1, 7)), max_size=12),
    st.sampled_from(list(FORMS)),
    st.sampled_from([64, 500]),
    st.integers(1, 3),
)
def test_dirty_input_is_accounted_for_and_gives_the_same_bytes(
    small_tokenizer, tmp_path_factory, rows, form, unit_bytes, workers
):
    place, rows = tmp_path_factory.mktemp("same"), [("post", "summary", 3), *rows]
    nested = [rating(summary, post, overall=score) for post, summary, score in rows]
    dirty = write_jsonl(place / "dirty.jsonl", [rating(post=None), *nested, "{cut", "", rating(overall="good")])
    flat = save(place, form, [dict(zip(("doc", "tldr", "overall"), row, strict=True)) for row in rows])
    options = {"tokenizer": small_tokenizer, "max_length": 12}
    metrics = tokmill.scores(dirty, out=place / "a", max_bad=3, **options)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKMILL_UNIT_BYTES", str(unit_bytes))
        tokmill.scores(flat, out=place / "b", context_column="doc", summary_column="tldr", workers=workers, **options)
    notes = ("manifest.json", "rejects.jsonl")
    assert folder_bytes(place / "a", notes) == folder_bytes(place / "b", notes)

    kept = [score for _, summary, score in rows if summary]
    counts = {"read": len(rows) + 3, "kept": len(kept), "bad": 3, "empty": len(rows) - len(kept)}
    assert metrics["records"] == {reason: count for reason, count in counts.items() if count}
    mean = statistics.mean(filter(None, kept))
    labels = tokmill.SummaryScores(place / "a").labels[:, 0]
    assert labels == pytest.approx([(score or mean) / 10 for score in kept]) and tokmill.verify(place / "a")["ok"]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (rating(post=None), "no context in 'info.article' or 'info.post'"),
        ({"summary": {"text": "a"}}, "no context"),
        (rating(overall="good"), "'overall' must be a finite number, not 'good'"),
        (rating(overall=True), "'overall' must be a finite number"),
        (rating(coverage=[1]), "'coverage' must be a finite number"),
        (rating(overall="1,234"), "thousands or decimals"),
        (rating(overall=1e300), "float32"),
        (rating(summary=5), "'summary.text' must be text"),
        (rating() | {"summary": "flat"}, "set summary_column"),
    ],
)
def test_a_bad_record_is_named_by_its_line(scores, tmp_path, row, cause):
    with pytest.raises(DataError, match=rf"train\.jsonl:2: .*{cause}"):
        scores([rating(), row, rating()])
    assert not (tmp_path / "out").exists()
    assert scores([rating(), row, rating()], max_bad=1)["records"] == {"read": 3, "kept": 2, "bad": 1}
    assert json.loads((tmp_path / "out/rejects.jsonl").read_bytes())["line"] == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"axes": ["accuracy"]}, DataError, "the validation split has no score for 'accuracy'"),
        ({"fit_split": "train"}, DataError, "has no train split to fit on"),
        ({"summary_column": "tldr"}, DataError, "no column 'tldr'; its columns are 'info', 'summary'"),
        ({"axes": ["overall", "Overall"]}, SettingsError, "names that differ"),
        ({"scale": 0}, SettingsError, "above 0"),
        ({"max_length": 4, "tokenizer": BERT}, SettingsError, "at least 5"),
    ],
)
def test_refusals_leave_nothing(scores, tmp_path, options, error, message):
    with pytest.raises(error, match=message):
        scores(SPLITS, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("ids", lambda ids: ids + 1000 * (ids != 0).astype(ids.dtype), "an id is beyond the vocabulary"),
        ("ids", lambda ids: np.maximum(ids, 1), "a row goes on after its length"),
        ("lengths", lambda lengths: lengths + 1, "the lengths do not fit"),
        ("labels", lambda labels: labels[:, :1], "the shape of labels"),
        ("labels", lambda labels: labels * 2, "a masked label is not its axis's mean"),
        ("labels", lambda labels: labels * np.inf, "no finite number"),
    ],
)
def test_verify_finds_a_broken_rule_under_sound_hashes(scores, tmp_path, name, change, fault):
    scores([rating(overall=1, coverage=2), rating("a")])
    ids, meta = tmp_path / "out/train-ids.npy", tmp_path / "out/train-meta.npz"
    with np.load(meta) as stored:
        arrays = {"ids": np.load(ids), **stored}
    arrays[name] = change(arrays[name])
    np.save(ids, arrays.pop("ids"))
    np.savez(meta, **arrays)
    assert fault in faults_once_resealed(tmp_path / "out")


@pytest.mark.full
@pytest.mark.corpora
@pytest.mark.parametrize("name", [BERT, ROBERTA, None])
def test_the_axis_corpus_gives_the_features_of_auto_tokenizer(corpora, polish_tokenizer, tmp_path, name):
    from transformers import AutoTokenizer

    name, axis = name or str(polish_tokenizer), corpora / "summaries/axis"
    metrics = tokmill.scores(axis, tokenizer=name, out=tmp_path, truncation="longest_first")
    assert metrics["records"] == {"read": 900, "kept": 900} and tokmill.verify(tmp_path)["ok"]
    auto = AutoTokenizer.from_pretrained(name)
    for split in ("validation", "test"):
        with zstandard.open(axis / f"{split}.jsonl.zst", "rt", encoding="utf-8") as lines:
            rows = list(map(json.loads, lines))
        dataset = tokmill.SummaryScores(tmp_path, split)
        assert dataset.label2idx == metrics["label2idx"]
        assert dataset.label2mean == pytest.approx(metrics["label2mean"])
        pairs = [(row["info"]["article"] or row["info"]["post"], row["summary"]["text"]) for row in rows]
        sample = list(dict.fromkeys(pairs))[::7]  # `auto` encodes a long story anew for each pair
        wanted = {pair: dict(auto(*pair, truncation=True, max_length=300)) for pair in sample}
        assert all(ours == wanted[pair] for pair, (ours, _) in zip(pairs, dataset, strict=True) if pair in wanted)
        given = [[row["summary"]["axes"][axis] or mean for axis, mean in dataset.label2mean.items()] for row in rows]
        assert np.allclose(dataset.labels * 10, given)


def test_a_named_axis_that_a_split_calls_otherwise_is_refused(small_tokenizer, tmp_path, caplog):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/train.csv").write_text("post,tldr,q\na mill,mill,4\na sack,sack,\n")
    (tmp_path / "in/test.csv").write_text("post,tldr,quality\nflour,flour,7\n")
    flat = {"context_column": "post", "summary_column": "tldr", "axes": "q"}
    flat |= {"tokenizer": small_tokenizer, "out": tmp_path / "out"}
    with pytest.raises(DataError, match=r"the test split has no column 'q', only .*'quality'"):
        tokmill.scores(tmp_path / "in", **flat)

    (tmp_path / "in/test.csv").write_text("post,tldr,q\nflour,flour,\n")
    told = JOB.summary(tokmill.scores(tmp_path / "in", **flat))
    assert told.count("labels filled with a mean: 1") == 2 and "the test split has no score for 'q'" in caplog.text
    items = list(tokmill.SummaryScores(tmp_path / "out", with_mask=True))
    batch = tokmill.ScoreCollator(small_tokenizer, return_tensors="np")(items)
    assert batch["label_mask"].tolist() == [[True], [False]]


def test_a_loader_gives_the_data_that_it_opened_or_stops(scores, tmp_path):
    scores([rating("The first.")])
    opened = tokmill.SummaryScores(tmp_path / "out")
    features, for_a_worker = opened[0][0], pickle.dumps(opened)
    scores([rating("The first.")])
    assert pickle.loads(for_a_worker)[0][0] == features

    scores([rating("Another one altogether.")])
    assert opened[0][0] == features
    with pytest.raises(DataError, match="has changed since it was opened"):
        pickle.loads(for_a_worker)
    opened = tokmill.SummaryScores(tmp_path / "out")
    (tmp_path / "out/train-ids.npy").write_bytes(b"")
    with pytest.raises(DataError, match="has changed since it was opened"):
        opened[0]
