"""The training text that stands in for held-out text, in sources that have little."""

from collections import Counter

import pyarrow.parquet as pq

import tokmill
from tests.support import write_jsonl
from tokmill.core.encode.sources import load_tokenizer
from tokmill.tokenizer.compare.evaluation import Evaluation


def test_training_text_fills_each_source_up_to_thirty_and_stays_out_of_the_totals(tmp_path):
    sources = {"large": [f"duży {n}" for n in range(2000)], "small": [f"mały {n}" for n in range(100)]}
    sources["novel"] = [" ".join(f"żółw{n}" for n in range(30_000))]
    for name, texts in sources.items():
        write_jsonl(tmp_path / f"whole/{name}.jsonl", [{"text": text} for text in texts])
        for part in range(min(3, len(texts))):
            write_jsonl(tmp_path / f"parts/{name}/{part}.jsonl", [{"text": text} for text in texts[part::3]])
    for name in ("whole", "parts"):
        tokmill.count(tmp_path / name, out=tmp_path / f"{name}-counts", holdout=0.05)
    held, sample = (tmp_path / "whole-counts" / name for name in ("heldout.parquet", "training_sample.parquet"))
    assert sample.read_bytes() == (tmp_path / "parts-counts" / sample.name).read_bytes()

    held_rows, rows = (pq.read_table(path).to_pydict() for path in (held, sample))
    small = held_rows["source"].count("small")
    assert Counter(rows["source"]) == {"small": 30 - small, "novel": 30} and small
    assert not set(rows["text"]) & set(held_rows["text"])

    tokmill.learn(tmp_path / "whole-counts", out=tmp_path / "tok", vocab_size=300)
    assert not list((tmp_path / "tok").glob("*.parquet"))
    alone = tokmill.compare(tmp_path / "whole-counts", tokenizer=tmp_path / "tok", baseline=tmp_path / "tok")
    evaluation = Evaluation({"tok": load_tokenizer(str(tmp_path / "tok"))})
    evaluation.read_heldout(held.read_bytes())
    evaluation.fill_up(sample.read_bytes())
    filled = evaluation.metrics("tok")["tokenizers"]["tok"]
    assert filled | {"sources": None} == alone["tokenizers"]["tok"] | {"sources": None} and not filled["seen_documents"]
    marks = {name: figures.get("training_passages") for name, figures in filled["sources"].items()}
    assert marks == {"large": None, "novel": 30, "small": 30 - small}


def test_a_source_with_no_held_out_document_is_named(tmp_path, caplog):
    write_jsonl(tmp_path / "in/large.jsonl", [{"text": f"the document number {at}"} for at in range(500)])
    write_jsonl(tmp_path / "in/small.jsonl", [{"text": "its only document"}])
    tokmill.count(tmp_path / "in", out=tmp_path / "counts")
    assert "no document of small was held out" in caplog.text
