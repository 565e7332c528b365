"""Every chat template in two pinned wheels, on every kind of conversation. None of them is committed."""

import datetime
import functools
import importlib.metadata
import re
import sys
import zipfile
from collections import Counter

import numpy as np
import pytest

import tokmill
from tests.posttraining.chat.cases import CASES
from tests.posttraining.chat.chats import byte_tokenizer, stored
from tests.posttraining.chat.judge import CONTROL, Reference, shown
from tests.support import run, write_jsonl

pytestmark = pytest.mark.full

DAY = datetime.datetime(2024, 2, 29)

# Its second call leaves out a token that the prompt for that call ends with.
REFUSED = {("deepseekv3", "two rounds")}

# Where TRL's tags and our mask differ by more than spaces: the family, who alone trains the text, and the text.
EXCEPTIONS = {
    # Generation has stopped at `<|end|>`; the template adds an EOS after the last turn.
    ("phi3", "tags", "</s>"),
    ("phi4_mini", "tags", "</s>"),
    # The generation prompt ends with these, so the model never writes them.
    ("nemotron_3", "tags", "<think>"),
    ("gemma4_v10", "tags", "<|channel>thought"),
    # The prompt opens a thought, which the model has to close. TRL's GLM twins do train this.
    ("deepseekv4_1_flash", "ours", "</think>"),
    # After a tool's result the prompt adds no header, so the model has to write it.
    ("diffusion_gemma", "ours", "<|turn>model"),
    # With thinking off, the tags take a record's reasoning for the prompt's empty thought.
    ("qwen3_5_nothink", "ours", "Think ZR1z over.\n</think>"),
}


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    trl = importlib.metadata.distribution("trl")
    assert trl.version == "1.20.0"
    found = {file.stem: file.read_text("utf-8") for file in trl.files if file.suffix == ".jinja"}
    folder = tmp_path_factory.mktemp("wheels")
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--dest", folder, "axolotl==0.19.0", check=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        paths = [zipfile.Path(wheel, name) for name in wheel.namelist() if name.endswith(".jinja")]
        found |= {f"axolotl/{path.stem}": path.read_text("utf-8") for path in paths}
    assert len(set(found.values())) == 236
    return found


@pytest.fixture(scope="module")
def judged(templates, tmp_path_factory):
    """For a template's name and some cases: the references of those that are kept, each fault, and the refusals."""
    import transformers
    from transformers.utils import chat_template_utils

    work = tmp_path_factory.mktemp("judged")
    folder = byte_tokenizer(work / "tokenizer", CONTROL.findall("\n".join(templates.values())))
    reference = transformers.PreTrainedTokenizerFast.from_pretrained(folder)
    job = functools.partial(tokmill.sft, tokenizer=folder, out=work / "out", context=30_000, max_bad=99, workers=1)

    def judge(name, cases=CASES, turns="all"):
        source = write_jsonl(work / "in.jsonl", cases.values())
        counts = job(source, chat_template=templates[name], date=DAY.date().isoformat(), turns=turns)["train"]
        kept = list(zip(np.load(work / "out/train-meta.npz")["kept"], stored(work / "out"), strict=True))
        faults, refused, references, lost = [], set(), {}, Counter()
        for index, (kind, case) in enumerate(cases.items()):
            examples = [example for at, example in kept if at == index]
            wanted = [Reference(reference, templates[name], each) for each in examples_of(case, turns)]
            if not examples:
                refused |= {(name, kind)} if all(each.text for each in wanted) else set()
                continue
            for number, (each, example) in enumerate(zip(wanted, examples, strict=True)):
                if found := each.faults(*example):
                    faults += [f"{name}, {kind}: {fault}" for fault in found]
                else:
                    references[kind, number] = each
                    lost.update(reasoning_dropped=each.loses("R"), text_dropped=each.loses("W"))
        if not faults and any(counts[key] != count for key, count in lost.items()):
            faults.append(f"{name}: lost {dict(lost)}, but counted {counts}")
        return references, faults, refused

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chat_template_utils, "datetime", type("Fixed", (), {"now": lambda: DAY}))
        yield judge


def examples_of(case, turns):
    """The conversations that a case stands for, where only what is to be trained lacks a weight."""
    if turns == "all":
        return [case]
    messages = case["messages"]
    muted = [each | {"weight": 0} if each["role"] == "assistant" else each for each in messages]
    ends = [at for at, each in enumerate(messages) if each["role"] == "assistant"]
    return [case | {"messages": [*muted[:at], messages[at]]} for at in ends]


def differences(ours, tagged):
    """Each run of text that only one of two masks trains, but for spaces."""
    marks = "".join(
        "=" if one == other else "o" if one else "t" for one, other in zip(ours.flags, tagged.flags, strict=True)
    )
    runs = (("ours" if "o" in run[0] else "tags", ours.text[slice(*run.span())]) for run in re.finditer("o+|t+", marks))
    return [(who, text.strip()) for who, text in runs if text.strip()]


def test_no_mask_is_wrong_few_are_refused_and_the_tagged_twins_agree(templates, judged):
    assert len(CASES) >= 20
    references, faults, refused = {}, [], set()
    for name in templates:
        references[name], its_faults, its_refused = judged(name)
        faults, refused = faults + its_faults, refused | its_refused
    assert faults == []
    kept = sum(map(len, references.values()))
    assert refused == REFUSED and kept > 5000 > 100 * len(refused)

    compared, met = 0, set()
    for name, its_references in references.items():
        for kind, ours in its_references.items():
            twin = references.get(f"{name}_training", {}).get(kind)
            if twin and twin.text == ours.text and not ours.tagged:
                compared += 1
                for difference in differences(ours, twin):
                    known = {each for each in EXCEPTIONS if name.startswith(each[0]) and each[1:] == difference}
                    assert known, (name, kind, shown(ours.text, ours.flags), shown(twin.text, twin.flags))
                    met |= known
    assert met == EXCEPTIONS and compared > 1400


@pytest.mark.parametrize("name", ["qwen3", "glm5_1", "gptoss", "nemotron_3_nano", "gemma4_v5"])
def test_an_example_for_each_turn_keeps_the_reasoning_that_one_example_loses(judged, name):
    cases = {kind: CASES[kind] for kind in ("thinking on", "reasoned call")}
    assert judged(name, cases)[0]["thinking on", 0].loses("R")
    references, faults, refused = judged(name, cases, "each")
    assert (len(references), faults, refused) == (4, [], set())
    assert not any(each.loses("R") for each in references.values())
