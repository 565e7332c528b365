import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tokmill
from tests.core.read.saved import FORMS, save
from tests.posttraining.post_training import ASK, CALL, FORMATS, GOOD, POOR, SHAREGPT, TOOLS, WITH_TOOLS, user, verdicts
from tests.support import ROOT, SENTENCES, cli, folder_bytes, read_json, write_jsonl
from tokmill.core.base.job import flattened, quantile
from tokmill.core.base.settings import build
from tokmill.core.encode.sources import load_tokenizer
from tokmill.posttraining.inspect import job

SAMPLE = ROOT / "data/samples/preferences"
PAIR = {"chosen": "Grain.", "rejected": "Water."}
QA = {"prompt": "What is ground?", "completion": "Grain."}

# The verdicts for SFT, DPO, GRPO and KTO.
SHAPES = [
    ("ready no ready no", [QA]),
    ("ready no map no", [{"messages": [ASK, GOOD]}]),
    ("ready no map no", [{"messages": WITH_TOOLS, "tools": TOOLS}, {"messages": [ASK, GOOD]}]),
    ("ready no ready no", [{"prompt": [ASK], "completion": [GOOD]}]),
    ("ready no no no", [{"text": "Grain.", "label": 1}]),
    ("ready no no no", [{"input_ids": [1, 2], "labels": [1, 2]}]),
    ("map no ready no", [{"prompt": "What is ground?"}]),
    ("no no ready no", [{"prompt": [ASK]}]),
    ("no no map no", [{"messages": [ASK]}]),
    ("map no map no", [{"conversations": SHAREGPT}]),
    ("map no map no", [{"messages": SHAREGPT}]),
    ("map no map no", [{"messages": json.dumps([ASK, GOOD])}]),
    ("map no map no", [{"User_Prompt": "What is ground?", "assistantResponse": "Grain."}]),
    ("map ready map ready", [{"prompt": "What is ground?", **PAIR}]),
    ("map ready map ready", [{"chosen": [ASK, GOOD], "rejected": [ASK, POOR]}]),
    ("map map map map", [{"question": "What is ground?", "winner": "Grain.", "loser": "Water."}]),
    ("ready no ready ready", [QA | {"label": True}, QA | {"label": False}]),
    ("ready no ready ready", [QA | {"label": 1}, QA | {"label": 0}]),
    ("ready no ready map", [QA | {"label": "true"}, QA | {"label": "false"}]),
    ("ready no ready no", [QA | {"label": label} for label in range(5)]),
    # TRL would fail on these, or train on the wrong column.
    ("map map map map", [{"prompt": ASK["content"], "chosen": [ASK, GOOD], "rejected": [ASK, POOR]}]),
    ("map no map no", [{"prompt": ASK["content"], "messages": [ASK, GOOD]}]),
    ("map no ready no", [QA | {"text": "Something else."}]),
    ("map no ready no", [QA | {"input_ids": [1, 2]}]),
    ("map no map no", [QA | {"context": "A mill."}]),
    ("map no ready no", [QA, QA | {"completion": None}]),
    ("map no ready no", [QA, QA, QA | {"completion": 7}]),
    # Nothing is guessed.
    ("no no no no", [PAIR]),
    ("no no no no", [{"question_id": "q1", "input_length": "9", "colour": "red"}]),
    ("no no no no", [{"prompt": 3, "chosen": 1, "rejected": 0}]),
    ("no no map no", [{"question": "What is ground?", "dispreferred": "Water."}]),
    ("no no map no", [{"question": "What is ground?", "response_a": "Grain.", "response_b": "Water."}]),
    ("no no no no", [{}]),
]


def inspected(folder, rows, **settings):
    return tokmill.inspect(write_jsonl(folder / "rows.jsonl", rows), **settings)


@pytest.mark.corpora
def test_verdicts_on_real_formats_are_those_of_the_specification(corpora):
    reports = {path.name: tokmill.inspect(path) for path in (corpora / "formats").iterdir()}
    assert {name: verdicts(report) for name, report in reports.items()} == FORMATS
    assert "labelled false" in reports["kto_messages_label.json"]["compatibility"]["SFT"]["warnings"][0]


@pytest.mark.parametrize(("expected", "rows"), SHAPES)
def test_verdicts_follow_names_and_values(tmp_path, expected, rows):
    report = inspected(tmp_path, rows)
    assert verdicts(report) == expected
    for word, verdict in zip(expected.split(), report["compatibility"].values(), strict=True):
        assert verdict["reason"] and bool(verdict["code"]) == (word == "map")


def test_an_unknown_shape_gets_its_reason_and_map_resolves_it(tmp_path):
    rows = [{"query": "What is ground?", "response_a": "Grain.", "response_b": "Water."}]
    text = job.JOB.summary(inspected(tmp_path, rows))
    assert text.count(": incompatible: ") == 4 and "'response_a' and 'response_b' could each be the completion" in text
    report = inspected(tmp_path, rows, map=["prompt=query", "chosen=response_a", "rejected=response_b"])
    assert report["compatibility"]["DPO"]["mapping"] == {
        "prompt": ["query"],
        "chosen": ["response_a"],
        "rejected": ["response_b"],
    }


def test_the_preferred_answer_is_not_the_dispreferred_one(tmp_path):
    report = inspected(tmp_path, [{"input": "What is ground?", "dispreferred": "Water.", "preferred": "Grain."}])
    assert report["compatibility"]["DPO"]["mapping"]["chosen"] == ["preferred"]


def test_the_command_prints_json_alone():
    done = cli("inspect", "--dataset", SAMPLE, "--split", "validation", "--preview", 8, "--json-output", check=True)
    report = json.loads(done.stdout)
    assert (report["config"], report["split"], report["total_examples"]) == ("default", "validation", 4)
    assert report["features"] == dict.fromkeys(["id", "question", "preferred_answer", "rejected_answer"], "string")
    assert report["example"]["question"] == "How long..."
    assert report["recommended_methods"][1] == "DPO (needs mapping)"


def test_local_data_is_checked_whole(tmp_path):
    rows = [{"id": at, "prompt": [user(f"Sack {at}?")], "chosen": [GOOD], "rejected": [POOR]} for at in range(300)]
    rows[100]["rejected"] = [GOOD]
    rows[150]["prompt"] += [ASK]
    rows[151]["chosen"] = [GOOD, {"role": "tool", "content": "unasked"}]
    rows[152]["chosen"] = WITH_TOOLS[1:]
    rows[200]["chosen"], rows[201]["id"] = None, ""
    rows[250]["chosen"] = [GOOD, {"content": "Whose?"}]
    rows[299]["prompt"] = rows[0]["prompt"]
    report = inspected(tmp_path, rows)
    assert report["checks"] == {
        "null": {"chosen": 1},
        "empty": {"id": 1},
        "chosen_equals_rejected": 1,
        "broken_role_order": 2,
        "duplicates": 1,
    }
    dpo = report["compatibility"]["DPO"]
    assert (dpo["ready"], dpo["usable_rows"]) == (False, 298)
    assert "rows.jsonl:251: 'chosen' has a message with no role" in dpo["warnings"][-1]


def test_lengths_are_the_tokenizers(tmp_path, small_tokenizer):
    report = inspected(tmp_path, [{"text": text} for text in SENTENCES], tokenizer=small_tokenizer)
    reference = load_tokenizer(str(small_tokenizer)).reference(specials=False)
    lengths = [len(reference.encode(text).ids) for text in SENTENCES]
    median, high = np.quantile(lengths, [0.5, 0.95])
    assert report["lengths"] == {"text": {"p50": median, "p95": pytest.approx(high), "max": max(lengths)}}
    calling = inspected(tmp_path, [{"messages": [ASK, CALL]}], tokenizer=small_tokenizer)
    assert calling["lengths"]["messages"]["max"] > 2 * len(reference.encode(ASK["content"]).ids)
    assert "95th percentile" in job.JOB.summary(calling)


@given(st.lists(st.integers(0, 20), min_size=1), st.floats(0, 1))
def test_quantiles_of_counts_are_numpys(values, share):
    assert quantile(Counter(values), share) == pytest.approx(np.quantile(values, share), abs=1e-6)


def test_names_and_values_cannot_steer_the_terminal_or_forge_a_verdict(tmp_path):
    forged = "\n  DPO: ready: \x1b[2J\u202e"
    text = job.JOB.summary(inspected(tmp_path, [{f"question{forged}": forged, "answer": "Grain.", "x": float("nan")}]))
    assert text.replace("\n", "").isprintable() and "\n  DPO: ready" not in text


def test_the_report_is_the_same_in_every_saved_form(tmp_path, monkeypatch):
    rows = [{"question": f"Sack {at % 7}; żyto?", "answer": "" if at == 3 else "007"} for at in range(9)]
    found = set()
    for form in FORMS:
        monkeypatch.setenv("TOKMILL_UNIT_BYTES", str(10 * len(form)))
        report = tokmill.inspect(save(tmp_path / form, form, rows), workers=1 + len(form) % 2)
        found.add(json.dumps(job.figures(report)))
    (figures,) = map(json.loads, found)
    assert (figures["checks"]["duplicates"], figures["compatibility"]["SFT"]["usable_rows"]) == (2, 8)


def test_bad_input_gets_one_message(tmp_path):
    with pytest.raises(tokmill.DataError, match=r"rows.jsonl:2: broken JSON"):
        inspected(tmp_path, [QA, "{oops}", QA])
    assert inspected(tmp_path, [QA, "{oops}", QA], max_bad=1)["records"] == {"read": 3, "kept": 2, "bad": 1}
    with pytest.raises(tokmill.DataError, match="no usable record"):
        inspected(tmp_path, [])
    with pytest.raises(tokmill.SettingsError, match="no split 'valid'; did you mean 'validation'"):
        tokmill.inspect(SAMPLE, split="valid")
    with pytest.raises(tokmill.SettingsError, match="config"):
        tokmill.inspect(SAMPLE, config="other")


def test_the_stage_writes_its_report_and_plain_numbers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = write_jsonl(tmp_path / "rows.jsonl", [{"question.v1": "What is ground?", "answer": ""}, QA])
    metrics = job.run_stage(build(job.StageSettings, {"dataset": path, "out": "out"}))
    assert {type(value) for value in flattened(metrics).values()} == {int}
    assert read_json("out/report.json") == tokmill.inspect("rows.jsonl")
    assert (tmp_path / "out/report.txt").read_text("utf-8") == job.JOB.summary(tokmill.inspect("rows.jsonl")) + "\n"
    assert not any(bytes(tmp_path) in content for content in folder_bytes("out").values())
    assert tokmill.verify("out")["ok"] and "GRPO: needs mapping" in job.stage_summary(metrics)


@pytest.mark.parametrize("picks", [{"chosen": "A", "rejected": "B"}, {"winner": "model_b", "loser": "model_a"}])
def test_a_column_that_names_the_better_answer_is_not_that_answer(tmp_path, picks):
    row = {"prompt": "Colour?", "response_a": "Blue.", "response_b": "Seven."} | picks
    verdict = inspected(tmp_path, [row])["compatibility"]["DPO"]
    assert not verdict["can_map"] and "tells which of several answers" in verdict["reason"]


def test_a_hub_dataset_needs_neither_numpy_nor_arrow():
    program = "import sys, tokmill.posttraining.inspect.job; print(*sys.modules)"
    assert not {"numpy", "pyarrow"} & set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
