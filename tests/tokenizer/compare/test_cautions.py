"""Comparisons that could mislead say so, and odd input stays within bounds."""

import json
import tracemalloc

import pytest
import tokenizers

import tokmill
from tests.support import ROOT, SENTENCES, read_json, write_jsonl
from tokmill.core.base.ragged import Texts
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.engine.reading import Reading
from tokmill.tokenizer.compare import job as compare
from tokmill.tokenizer.compare.evaluation import Evaluation
from tokmill.tokenizer.compare.meter import Meter
from tokmill.tokenizer.compare.word_spans import word_spans

SAMPLES = ROOT / "data/samples/text"
BERT = "google-bert/bert-base-cased"
THAI = "โรงสีริมแม่น้ำบดข้าวเป็นแป้ง"  # Model-written.


def corpus(folder, texts):
    return write_jsonl(folder / "text.jsonl", [{"text": text} for text in texts])


def test_lost_text_is_measured_in_bytes_and_by_source(tmp_path, small_tokenizer, caplog):
    rows = [*[{"source": "english", "text": SENTENCES[0]}] * 60, *[{"source": "thai", "text": f"a {THAI} b"}] * 7]
    text, page = write_jsonl(tmp_path / "text.jsonl", rows), tmp_path / "report.html"
    metrics = tokmill.compare(text, tokenizer=BERT, baseline=small_tokenizer, html=page)
    bert, lost = metrics["tokenizers"]["bert-base-cased"], 7 * len(THAI.encode())
    assert bert["unknown_share"] < 0.01 and metrics["tokenizers"]["small"]["lost_bytes"] == 0
    assert [each["lost_bytes"] for each in (bert, *bert["sources"].values())] == [lost, 0, lost]
    assert bert["lost_share"] == round(lost / metrics["text"]["bytes"], 6)
    for told in (caplog.text, page.read_text("utf-8")):
        assert f"loses {bert['lost_share']:.1%} of the text" in told and "in thai), so the figures flatter it" in told
    assert "lost bytes" in compare.summary(metrics)


def test_characters_that_get_no_token_at_all_are_lost_too(tmp_path, caplog):
    few = tokenizers.Tokenizer(tokenizers.models.BPE({"a": 0, "b": 1}, []))
    few.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    few.save(str(tmp_path / "few.json"))
    figures = tokmill.compare(corpus(tmp_path, ["ab xyz a", "żż"]), tokenizer=tmp_path / "few.json", baseline="few")
    assert figures["tokenizers"]["few"]["lost_bytes"] == 7 and "no token for some characters" in caplog.text


def test_an_extension_has_seen_the_text_of_its_base_or_it_is_unknown(tmp_path, caplog):
    tokmill.train(SAMPLES / "english.txt", out=tmp_path / "base", vocab_size=300, holdout=0)
    more = {"vocab_size": 320, "holdout": 0}
    polish = tokmill.train(SAMPLES / "polish.txt", out=tmp_path / "more", extend=tmp_path / "base", **more)
    metrics = tokmill.compare(SAMPLES / "english.txt", tokenizer=tmp_path / "more", baseline=tmp_path / "base")
    assert metrics["tokenizers"]["more"]["seen_documents"] in (None, metrics["text"]["documents"])

    (tmp_path / "foreign.json").write_text(json.dumps(read_json(tmp_path / "base/tokenizer.json")))
    tokmill.train(SAMPLES / "polish.txt", out=tmp_path / "more", extend=tmp_path / "foreign.json", **more)
    figures = tokmill.compare(SAMPLES, tokenizer=tmp_path / "more", baseline="more")["tokenizers"]["more"]
    assert (figures["seen_documents"], figures["seen_documents_at_least"]) == (None, polish["records"]["kept"])
    assert "more was trained on at least" in caplog.text


def test_seen_documents_can_be_left_out(tmp_path):
    saved = tmp_path / "held.parquet"
    kept = tokmill.train(SAMPLES, out=tmp_path / "one", vocab_size=260, holdout=0.5, save_heldout=saved)["records"]
    tokmill.train(SAMPLES, out=tmp_path / "other", vocab_size=260, holdout=0.5, seed=1)
    both = {name: load_tokenizer(str(tmp_path / name)) for name in ("one", "other")}
    held_out, whole = Evaluation(both), Evaluation(both)
    held_out.read_heldout(saved.read_bytes(), unseen=True)
    whole.read(Reading(compare.Settings(input=str(SAMPLES), tokenizer=("unused",))), unseen=True)
    assert 0 < held_out.metrics()["text"]["documents"] < kept["held_out"] and held_out.metrics() == whole.metrics()
    assert [each["seen_documents"] for each in whole.metrics()["tokenizers"].values()] == [0, 0]


@pytest.mark.parametrize("documents", [3, 30])
def test_an_interval_from_few_documents_is_warned_of(documents, tmp_path, small_tokenizer, caplog):
    text = corpus(tmp_path, [f"sack {number}" for number in range(documents)])
    tokmill.compare(text, tokenizer=f"again={small_tokenizer}", baseline=small_tokenizer)
    assert ("interval rests on only" in caplog.text) == (documents == 3)


def test_a_source_for_each_row_takes_linear_memory_and_is_warned_of(tmp_path, small_tokenizer, caplog):
    peaks = []
    for count in (10, 1100, 3300):
        rows = [{"source": f"https://example.invalid/{number}", "text": "a"} for number in range(count)]
        text = write_jsonl(tmp_path / "text.jsonl", rows)
        tracemalloc.start()
        tokmill.compare(text, tokenizer=small_tokenizer, baseline="small")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 3.3 * peaks[1] and "column 'source' gave 3,300 sources" in caplog.text


@pytest.mark.parametrize("text", ["the mill turns grain, " * 1500, f"the mill's {THAI} turns\n" * 400, "猫好" * 5000])
def test_a_long_text_in_pieces_has_the_figures_of_the_whole(text, monkeypatch):
    meter, texts = Meter(load_tokenizer(BERT), True), Texts.of(["a", text.strip(), "b c"])
    words, _ = word_spans(texts)
    whole, _ = meter.measure(texts, words)
    monkeypatch.setattr("tokmill.core.encode.slow.PIECE_BYTES", 2**13)
    monkeypatch.setattr("tokmill.tokenizer.compare.meter._TRACED_BYTES", 2**13)
    cut, _ = meter.measure(texts, words)
    assert len(meter.tokenizer.cutter.cut(texts)[0]) > 3 and cut.tolist() == whole.tolist()


def test_the_report_shows_the_commonest_superwords_where_there_are_any(tmp_path, small_tokenizer):
    text, page = corpus(tmp_path, [*["of the <b>"] * 5, *["in it"] * 3]), tmp_path / "report.html"
    tokmill.train(text, out=tmp_path / "super", vocab_size=270, holdout=0, pattern=r"[^\n]+|\n")
    evaluation = Evaluation({"super": load_tokenizer(str(tmp_path / "super"))}, detailed=False)
    evaluation.read(Reading(compare.Settings(input=str(text), tokenizer=("unused",))))
    assert evaluation.superwords() == {"super": [(b"of the <b>", 5), (b"in it", 3)]}
    tokmill.compare(text, tokenizer=tmp_path / "super", baseline=small_tokenizer, html=page)
    assert "<bdi>&lt;b&gt;</bdi></span> <small>5</small>" in page.read_text("utf-8").partition('id="superwords"')[2]
    tokmill.compare(text, tokenizer=small_tokenizer, baseline="small", html=page)
    assert "<h2>Superwords" not in page.read_text("utf-8")


@pytest.mark.corpora
def test_bert_on_english_and_thai_passages(corpora, tmp_path, caplog):
    import zstandard

    rows = []
    for language, count in (("eng_Latn", 519), ("tha_Thai", 24)):
        with zstandard.open(corpora / f"flores/{language}.txt.zst", "rt", encoding="utf-8") as lines:
            rows += [{"source": language, "text": line.strip()} for line in list(lines)[:count]]
    figures = tokmill.compare(write_jsonl(tmp_path / "text.jsonl", rows), tokenizer=BERT)["tokenizers"]
    shares = [source["lost_share"] for source in figures["bert-base-cased"]["sources"].values()]
    assert shares[0] < 0.001 and shares[1] > 0.9 and figures["gpt2"]["lost_bytes"] == 0
    assert "the figures flatter it" in caplog.text
