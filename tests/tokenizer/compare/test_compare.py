import csv
import functools
import pickle
import shutil

import pytest
import tokenizers
from hypothesis import given, settings
from hypothesis import strategies as st

import tokmill
from tests.core.read.saved import FORMS, save
from tests.support import ROOT, SENTENCES, cli, folder_bytes, multi_script, refusal, write_jsonl
from tokmill.core.base.settings import build
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.engine.reading import Reading
from tokmill.tokenizer.compare import job as compare
from tokmill.tokenizer.compare.evaluation import Evaluation

SAMPLES = ROOT / "data/samples/text"
BERT, XLM = "google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base"
FEWER = "fewer_tokens_than_baseline"
EXAMPLE = ["the cat saw the cat", "tokenizers don't sleep.", "café 猫"]
ROUND_TRIPS = ["one two", "one  two", "one\ntwo", "ﬁne"]

loaded = functools.cache(load_tokenizer)


def corpus(folder, texts):
    return write_jsonl(folder / "text.jsonl", [{"text": text} for text in texts])


def measured(folder, texts, tokenizer):
    evaluation = Evaluation({"it": loaded(str(tokenizer))})
    evaluation.read(Reading(build(compare.Settings, {"input": corpus(folder, texts), "tokenizer": "unused"})))
    return evaluation.metrics()["tokenizers"]["it"]


def plainly(texts, tokenizer, unknown=None):
    """The figures by their definitions, from `tokenizers` alone."""
    reference = tokenizer.reference(specials=False)
    ids, continued, round_trips, words = [], 0, 0, sum(len(text.split()) for text in texts)
    for text in texts:
        encoded, end = reference.encode(text, add_special_tokens=False), 0
        ids += encoded.ids
        round_trips += reference.decode(encoded.ids, skip_special_tokens=False) == text
        spans = [span for span, token in zip(encoded.offsets, encoded.tokens, strict=True) if token != "▁"]
        for word in text.split():
            start = text.index(word, end)
            end = start + len(word)
            continued += sum(first < end and last > start for first, last in spans) > 1
    return {
        "tokens": len(ids),
        "tokens_per_word": round(len(ids) / words, 6) if words else None,
        "continued_words": round(continued / words, 6) if words else None,
        "round_trip": round(round_trips / len(texts), 6),
        "unknown_share": round(ids.count(unknown) / len(ids), 6),
        "vocab_used": round(len(set(ids)) / tokenizer.vocab_size, 9),
    }


def test_the_worked_example(tmp_path):
    metrics = tokmill.compare(corpus(tmp_path, EXAMPLE), tokenizer="gpt2")
    assert metrics["text"] == {"documents": 3, "words": 10, "chars": 48, "bytes": 51}
    wanted = {
        "tokens": 17,
        "tokens_per_word": 1.7,
        "tokens_per_char": 0.354167,
        "bytes_per_token": 3.0,
        "continued_words": 0.5,
        "renyi_efficiency": 0.249732,
        "vocab_used": 0.000318364,
        "split_characters": 0.176471,
        "unknown_share": 0,
        "round_trip": 1,
        "gini": None,
        "seen_documents": None,
    }
    assert wanted.items() <= metrics["tokenizers"]["gpt2"].items()


def test_the_other_worked_examples_of_gpt2(tmp_path):
    assert measured(tmp_path, ["We sleep peacefully."], "gpt2")["tokens_per_word"] == 1.333333
    alone = measured(tmp_path, ["We", "sleep", "peacefully", "."], "gpt2")  # as Rust et al. encode words
    assert (alone["tokens_per_word"], alone["continued_words"]) == (1.25, 0.25)
    assert measured(tmp_path, ROUND_TRIPS, "gpt2")["round_trip"] == 1
    whole = measured(tmp_path, ["\ufffd"], "gpt2")
    assert (whole["tokens"], whole["split_characters"]) == (1, 0)


def test_gpt2_is_counted_by_tiktoken_with_special_text_as_text(tmp_path, monkeypatch):
    monkeypatch.setattr(loaded("gpt2"), "encode", None)
    assert measured(tmp_path, ["Say <|endoftext|> now"], "gpt2")["tokens"] == 9


@pytest.mark.parametrize(
    ("name", "unknown", "round_trip"), [(BERT, "[UNK]", 0.5), pytest.param(XLM, "<unk>", 0.25, marks=pytest.mark.full)]
)
def test_wordpiece_and_unigram(tmp_path, name, unknown, round_trip):
    texts, tokenizer = [*SENTENCES, *EXAMPLE, "ᱥᱟᱱᱛᱟᱲᱤ ᱯᱟᱹᱨᱥᱤ and [UNK] <unk>"], loaded(name)
    figures, wanted = measured(tmp_path, texts, name), plainly(texts, tokenizer, tokenizer.vocabulary[unknown])
    assert wanted.items() <= figures.items() and figures["unknown_share"] > 0 == figures["split_characters"]
    assert measured(tmp_path, ROUND_TRIPS, name)["round_trip"] == round_trip


def test_unknown_tokens_are_warned_of_beside_a_bpe(tmp_path, small_tokenizer, caplog):
    text = corpus(tmp_path, ["ᱥᱟᱱᱛᱟᱲᱤ", "ᱯᱟᱹᱨᱥᱤ"])
    figures = tokmill.compare(text, tokenizer=BERT, baseline=small_tokenizer)["tokenizers"]
    assert [(each["tokens"], each["unknown_share"]) for each in figures.values()] == [(2, 1), (39, 0)]
    assert "100.0% of the tokens of bert-base-uncased are its unknown token" in caplog.text


# A space of several bytes is left out: the offsets of `tokenizers` are too coarse to say which word its parts touch.
@settings(max_examples=40)
@given(st.lists(multi_script.map(lambda text: "a" + text.translate({0xA0: 32, 0x2003: 32, 0x85: 32})), min_size=1))
def test_byte_level_figures_equal_the_plain_ones(tmp_path_factory, small_tokenizer, texts):
    figures = measured(tmp_path_factory.mktemp("plain"), texts, small_tokenizer)
    assert plainly(texts, loaded(str(small_tokenizer))).items() <= figures.items()


def test_a_normalised_text_does_not_round_trip(tmp_path, small_tokenizer):
    tokenizer = tokenizers.Tokenizer.from_file(str(small_tokenizer / "tokenizer.json"))
    tokenizer.normalizer = tokenizers.normalizers.NFKC()
    tokenizer.enable_truncation(2)
    tokenizer.save(path := str(tmp_path / "nfkc.json"))
    figures = measured(tmp_path, ROUND_TRIPS, path)
    assert plainly(ROUND_TRIPS, loaded(path)).items() <= figures.items() and figures["round_trip"] == 0.75


def test_against_itself_the_interval_has_no_width(small_tokenizer):
    figures = tokmill.compare(SAMPLES, tokenizer=f"again={small_tokenizer}", baseline=small_tokenizer)["tokenizers"]
    assert list(figures) == ["again", "small"]
    assert [figures["again"][FEWER + end] for end in ("", "_low", "_high")] == [1, 1, 1]


def test_what_is_undefined_is_null(tmp_path, small_tokenizer):
    page = tmp_path / "report.html"
    metrics = tokmill.compare(corpus(tmp_path, ["  "]), tokenizer=small_tokenizer, baseline="small", html=page)
    figures = metrics["tokenizers"]["small"]
    assert [figures[key] for key in ("tokens_per_word", "continued_words", "gini", f"{FEWER}_low")] == [None] * 4
    assert "One document gives no interval" in page.read_text("utf-8") and "–" in compare.summary(metrics)


def test_seen_documents_are_counted_and_warned_of(tmp_path, small_tokenizer, caplog):
    saved = tmp_path / "heldout.parquet"
    trained = tokmill.train(SAMPLES, out=tmp_path / "mine", vocab_size=600, holdout=0.2, save_heldout=saved)
    both = {"tokenizer": tmp_path / "mine", "baseline": small_tokenizer}
    fair = tokmill.compare(saved, **both)["tokenizers"]["mine"]
    assert (fair["seen_documents"], list(fair["sources"])) == (0, ["english", "polish"]) and not caplog.text
    assert 1 < fair[f"{FEWER}_low"] < fair[FEWER] < fair[f"{FEWER}_high"]
    assert tokmill.compare(SAMPLES, **both)["tokenizers"]["mine"]["seen_documents"] == trained["records"]["kept"]
    assert "mine was trained on" in caplog.text


def test_tokenizers_of_one_name_are_told_apart(tmp_path, small_tokenizer):
    tokmill.train(SAMPLES, out=(other := tmp_path / "other/small"), vocab_size=300)
    shutil.copytree(small_tokenizer, first := tmp_path / "v1.5/small")
    assert list(tokmill.compare(SAMPLES, tokenizer=first, baseline=other)["tokenizers"]) == [
        "v1_5/small",
        "other/small",
    ]
    with pytest.raises(tokmill.SettingsError, match="both called 'x'"):
        tokmill.compare(SAMPLES, tokenizer=[f"x={first}", f"x={other}"], baseline="x")


@settings(max_examples=12)
@given(
    st.lists(st.tuples(st.sampled_from(["law", "wiki.pl"]), multi_script.filter(lambda t: "\0" not in t)), max_size=9),
    st.sampled_from(list(FORMS)),
    st.integers(1, 3),
    st.integers(1, 300),
)
def test_the_same_bytes_however_it_is_read(tmp_path_factory, small_tokenizer, records, form, workers, unit):
    folder = tmp_path_factory.mktemp("same")
    rows = [{"source": source, "text": text} for source, text in [("law", SENTENCES[0]), *records]]
    both = {"tokenizer": small_tokenizer, "baseline": "small"}
    clean = tokmill.compare(write_jsonl(folder / "clean.jsonl", rows), out=folder / "a", **both)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TOKMILL_UNIT_BYTES", str(unit))
        assert tokmill.compare(save(folder, form, rows), out=folder / "b", workers=workers, **both) == clean
        dirty = write_jsonl(folder / "dirty.jsonl", [rows[0], '{"text": "\\ud83d"}', *rows[1:], {"text": [1]}, {}])
        metrics = tokmill.compare(dirty, max_bad=2, **both)
    assert folder_bytes(folder / "a", ["manifest.json"]) == folder_bytes(folder / "b", ["manifest.json"])
    kept = sum(bool(row["text"]) for row in rows)
    assert metrics["records"] == {"read": len(rows) + 3, "kept": kept, "bad": 2, "empty": len(rows) - kept + 1}
    assert metrics["tokenizers"] == clean["tokenizers"]


def test_what_is_held_does_not_grow_with_the_documents(tmp_path, small_tokenizer):
    evaluation = Evaluation({"small": loaded(str(small_tokenizer))})
    (tmp_path / "lines.txt").write_text("".join(f"sack {number}\n" for number in range(40_000)))
    held = []
    for _ in range(4):
        evaluation.read(Reading(build(compare.Settings, {"input": tmp_path / "lines.txt", "tokenizer": "unused"})))
        held.append(len(pickle.dumps(evaluation)))
    assert held[-1] < held[0] + 1000


def test_the_folder_has_the_report_and_the_plots(tmp_path, small_tokenizer):
    rows = [{"source": "=1+1", "text": "a b"}, {"source": "law", "text": "?"}, {"source": "law", "text": "~~~~~"}]
    text, out = write_jsonl(tmp_path / "text.jsonl", rows), tmp_path / "out"
    values = {"input": text, "tokenizer": small_tokenizer, "baseline": small_tokenizer, "out": out}
    sources = compare.run(build(compare.StageSettings, values))["tokenizers"]["small"]["sources"]
    assert set(folder_bytes(out)) == {"report.html", "manifest.json", *(plot.file for plot in compare.PLOTS)}
    fertility, lengths = (list(csv.reader((out / plot.file).read_text().splitlines())) for plot in compare.PLOTS)
    assert fertility[1:] == [["'=1+1: small", str(sources["=1+1"]["tokens_per_word"])], ["law: small", "3.0"]]
    assert lengths == [["length", "documents"], ["1", "1"], ["2", "1"], ["4", "1"]]
    assert tokmill.verify(out)["ok"]


def test_html_replaces_only_an_earlier_report(tmp_path, small_tokenizer):
    both, page = {"tokenizer": small_tokenizer, "baseline": "small"}, tmp_path / "report.html"
    text = corpus(tmp_path, SENTENCES)
    for _ in range(2):
        tokmill.compare(text, html=page, **both)
    write_jsonl(tmp_path / "broken.jsonl", [{"text": "a"}, "{"])
    before = folder_bytes(tmp_path)
    with pytest.raises(tokmill.DataError, match="is in the way"):
        tokmill.compare(text, html=text, **both)
    with pytest.raises(tokmill.DataError, match=r"broken\.jsonl:2"):
        tokmill.compare(tmp_path / "broken.jsonl", html=page, **both)
    with pytest.raises(tokmill.DataError, match="no column 'domain'"):
        tokmill.compare(text, html=page, source_column="domain", **both)
    assert folder_bytes(tmp_path) == before


def test_the_command(tmp_path, small_tokenizer):
    rows = [{"source": "\x1b[2Jlaw", "text": SENTENCES[0]}, {"source": "wiki", "text": SENTENCES[1]}]
    command = ["compare", write_jsonl(tmp_path / "text.jsonl", rows), "--tokenizer", small_tokenizer]
    table = cli(*command, "--baseline", "small", check=True).stdout
    assert "1.000–1.000" in table and "\\x1b[2Jlaw" in table and "\x1b" not in table
    assert "no such tokenizer" in refusal(cli(*command, "--baseline", tmp_path / "typo"))


@pytest.mark.corpora
def test_polish_against_gpt2(corpora, expected, polish_tokenizer):
    wanted = expected["polish_compare"]
    metrics = tokmill.compare(corpora / "polish/wikipedia", tokenizer=polish_tokenizer)
    assert all(metrics["text"][key] == wanted[key] for key in ("documents", "words", "chars"))
    assert {name: figures["tokens"] for name, figures in metrics["tokenizers"].items()} == wanted["tokens"]
    assert metrics["tokenizers"]["polish"]["seen_documents"] == wanted["documents"]


@pytest.mark.corpora
def test_the_published_flores_counts_of_gpt2(corpora, tmp_path):
    published = {"ell_Grek": 343_953, "eng_Latn": 52_567, "pol_Latn": 141_182}
    for language in published:
        shutil.copy(corpora / f"flores/{language}.txt.zst", tmp_path)
    figures = tokmill.compare(tmp_path, tokenizer="gpt2", whole_files=True)["tokenizers"]["gpt2"]
    tokens = {language: source["tokens"] for language, source in figures["sources"].items()}
    assert (tokens, figures["gini"]) == (published, 0.209876)
    premiums = [round(tokens[language] / tokens["eng_Latn"], 6) for language in ("pol_Latn", "ell_Grek")]
    assert premiums == [2.685753, 6.543135]
