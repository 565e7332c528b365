"""Under a chat template, `sft` gives the ids and masks that `convert` and then `sft` give. Model-written records."""

import itertools
import json
import random
import re
import shutil

import pytest
import tokenizers

import tokmill
from tests.posttraining.chat.chats import SMOL, loaded, make_tokenizer
from tests.posttraining.post_training import FORMATS, TOOLS, assistant, user
from tests.support import write_jsonl
from tokmill.core.text.chat_template import CHATML
from tokmill.corpus.schema.planner import Planner, are_verbatim

TEMPLATE = "{{ mood }}{{ documents | tojson if documents }}" + CHATML
WORD = re.compile(r"w\d+w")


def system(content):
    return {"role": "system", "content": content}


def shared(*values):
    return [{"from": who, "value": value} for who, value in zip(itertools.cycle(("human", "gpt")), values)]


def calling(word):
    return assistant(None) | {"tool_calls": [{"function": {"name": "weigh", "arguments": {"of": word, "kg": None}}}]}


def chatml(ask):
    return f"<|im_start|>user\n{ask}<|im_end|>\n<|im_start|>assistant\n"


# Each makes a record of four words.
SHAPES = {
    "raw": lambda a, b, c, d: {"prompt": a, "response": b},
    "raw with context": lambda a, b, c, d: {"prompt": a, "response": b, "context": c},
    "raw with an action": lambda a, b, c, d: {"prompt": f" {a}", "response": f"{b}\n", "target": {"action": "call"}},
    "raw with a pair": lambda a, b, c, d: {"prompt": a, "response": c, "chosen": b, "rejected": c},
    "raw with a reference": lambda a, b, c, d: {"prompt": a, "response": f"{b} {c}", "answer": c},
    "raw with a text": lambda a, b, c, d: {"prompt": a, "completion": b, "text": f"{a} {b}"},
    "reply in JSON": lambda a, b, c, d: {"prompt": a, "response": json.dumps([assistant(b)])},
    "rendered": lambda a, b, c, d: {"prompt": chatml(a), "response": b},
    "rendered and closed": lambda a, b, c, d: {"prompt": chatml(a), "completion": f"{b}<|im_end|>\n"},
    "unknown markers": lambda a, b, c, d: {"prompt": f"<s>{a}</s>", "response": b},
    "open transcript": lambda a, b, c, d: {
        "prompt": f"Human: {a}\nAssistant: {b}\nHuman: {c}\nAssistant:",
        "output": d,
    },
    "alpaca": lambda a, b, c, d: {"instruction": a, "input": b, "output": c},
    "history": lambda a, b, c, d: {"instruction": a, "output": b, "history": [[c, d]]},
    "respelled": lambda a, b, c, d: {"User Question": a, "ANSWER": b},
    "messages": lambda a, b, c, d: {"messages": [user(a), assistant(b), user(c), assistant(d)]},
    "messages in JSON": lambda a, b, c, d: {"chat": json.dumps([system(a), user(b), assistant(c)])},
    "sharegpt": lambda a, b, c, d: {"conversations": shared(a, b, c)},
    "calls": lambda a, b, c, d: {"messages": [user(a), calling(b), {"role": "tool", "content": c}, assistant(d)]},
    "reasoning": lambda a, b, c, d: {"messages": [user(a), assistant(b) | {"reasoning": b, "name": None}]},
    "turns": lambda a, b, c, d: {"prompt": [user(a), assistant(b), user(c)], "completion": [assistant(d)]},
    "messages and a reply": lambda a, b, c, d: {"messages": [user(a)], "response": b},
    "request": lambda a, b, c, d: {"input": {"messages": [user(a)], "tools": TOOLS}, "output": [assistant(b)]},
    "preference": lambda a, b, c, d: {"question": a, "chosen": b, "rejected": c},
    "whole pairs": lambda a, b, c, d: {"prompt": a, "chosen": shared(a, b), "rejected": shared(a, c)},
    "implicit": lambda a, b, c, d: {"chosen": f"{a} {b}", "rejected": f"{a} {c}"},
    "implicit transcripts": lambda a, b, c, d: {
        "chosen": f"\n\nHuman: {a}\n\nAssistant: {b}\n\nHuman: {c}\n\nAssistant: {d}",
        "rejected": f"\n\nHuman: {a}\n\nAssistant: No",
    },
    "one exchange": lambda a, b, c, d: {"text": f"[INST] {a} [/INST] {b} </s>"},
    "muted": lambda a, b, c, d: {"messages": [user(a), assistant(b), user(c), assistant(d) | {"weight": 0}]},
    "transcript": lambda a, b, c, d: {"text": f"Human: {a}\nAssistant: {b}\nHuman: {c}\nAssistant: {d}"},
    "text": lambda a, b, c, d: {"text": f"{a} {b}"},
}
FURTHER = {
    "system": lambda word, draw: word,
    "System Prompt": lambda word, draw: word,
    "context": lambda word, draw: word,
    "passage": lambda word, draw: word,
    "note": lambda word, draw: word,
    "tools": lambda word, draw: draw([[{"name": word}], json.dumps([{"name": word}]), word]),
    "functions": lambda word, draw: [{"name": word}],
    "documents": lambda word, draw: draw([[{"text": word}], [word]]),
    "chat_template_kwargs": lambda word, draw: draw([{"mood": word, "tone": None}, json.dumps({"mood": word})]),
    "Chat Template Kwargs": lambda word, draw: {"mood": word},
    "label": lambda word, draw: draw([True, True, True, False, "unsure"]),
    "kto_tag": lambda word, draw: draw([0, 1, 1]),
    "is_correct": lambda word, draw: draw([0, 1, 2]),
}


def records(seed, shapes):
    """Some records of each shape with up to two further columns; now and then a value is null, empty or missing."""
    rng, words, rows = random.Random(seed), (f"w{at}w" for at in itertools.count()), []
    for shape in shapes:
        further = rng.sample(list(FURTHER), rng.choice((0, 1, 1, 2)))
        for _ in range(6):
            row = SHAPES[shape](*itertools.islice(words, 4))
            row |= {name: FURTHER[name](next(words), rng.choice) for name in further if rng.random() < 0.7}
            name, fate = rng.choice(list(row)), rng.choice([None, "", "missing", *["whole"] * 6])
            if fate == "missing":
                del row[name]
            rows.append(row if fate in ("whole", "missing") else row | {name: fate})
    return rng.sample(rows, len(rows))


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    """The settings for a template that is given, and for the same as the tokenizer's own."""
    bare = make_tokenizer(tmp_path_factory.mktemp("made") / "bare", "bytes")
    own = shutil.copytree(bare, bare.with_name("own"))
    (own / "chat_template.jinja").write_text(TEMPLATE)
    return {"given": {"tokenizer": bare, "chat_template": TEMPLATE}, "own": {"tokenizer": own}}


def examples(source, out, **settings):
    """The ids and masks, and the columns left out. A refusal gives neither."""
    try:
        metrics = tokmill.sft(source, out=out, max_bad=99, workers=1, **settings)
    except tokmill.DataError:
        return [], []
    return loaded(out), metrics["unused_columns"]


def after_convert(source, folder, conversational=False, **settings):
    try:
        tokmill.convert(source, to="sft", out=folder / "converted", conversational=conversational, max_bad=99)
    except tokmill.DataError:
        return []
    return examples(folder / "converted", folder / "after", **settings)[0]


def check(folder, rows, conversational=False, **settings):
    source = write_jsonl(folder / "in.jsonl", rows)
    direct, unused = examples(source, folder / "direct", **settings)
    assert direct == after_convert(source, folder, conversational, **settings), rows

    reference = tokenizers.Tokenizer.from_file(str(settings["tokenizer"] / "tokenizer.json"))
    seen = {word for ids, _ in direct for word in WORD.findall(reference.decode(ids))}
    for row in rows if settings.get("turns") != "each" else ():
        if seen.intersection(WORD.findall(str(row))):
            used = {name: value for name, value in row.items() if name not in (*unused, "rejected")}
            assert seen.issuperset(WORD.findall(str(used))), row
    return len(direct)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_examples_and_loses_no_column_unnamed(tmp_path, templates, shape):
    # TRL ignores training flags, so `convert` writes a row for each reply; and it cuts a transcript unless asked.
    more = {"muted": {"turns": "each"}, "transcript": {"conversational": True}}.get(shape, {})
    kept = [
        check(tmp_path, records(f"{shape} {seed}", [shape]), **settings, **more)
        for seed, settings in enumerate([*templates.values()] * 2)
    ]
    assert any(kept)


@pytest.mark.parametrize("seed", range(20))
def test_mixed_shapes_give_the_same_examples(tmp_path, templates, seed):
    """With no `text`: beside examples `convert` refuses a plain one, and makes turns of a transcript only if asked."""
    shapes = random.Random(seed).sample([name for name, shape in SHAPES.items() if [*shape(*"abcd")] != ["text"]], 3)
    settings = templates[("given", "own")[seed % 2]]
    assert check(tmp_path, records(seed, shapes), seed % 4 == 0, turns="each", **settings)


def test_whether_most_prompts_are_rendered_is_decided_once_the_labels_are_known(tmp_path, templates):
    rendered = [SHAPES["rendered"](*"abcd") | {"label": label} for label in (0, 2, 2)]
    assert check(tmp_path, [*rendered, *[SHAPES["raw"](*"abcd")] * 2], **templates["own"]) == 5


def test_a_record_that_skips_its_plan_is_one_that_the_plan_leaves_as_it_is():
    planner, talking = Planner(keeps_raw=True), {"prompt": "Human: a\nAssistant:", "response": "b\nHuman: c"}
    rows = [row for seed in range(20) for row in records(seed, SHAPES)] + [talking, talking | {"response": b"b"}]
    skipping = [row for row in rows if are_verbatim([planner.plan(row)], [row])]
    assert len(skipping) > 100
    for row in skipping:
        example = planner.example(planner.plan(row), row, {}, as_chat=False)
        assert example == {"prompt": row["prompt"], "completion": row["response"]}


@pytest.mark.corpora
@pytest.mark.parametrize("template", ["chatml", None])
@pytest.mark.parametrize("name", [*(f"formats/{name}" for name in FORMATS), "sft/validation.jsonl.zst"])
def test_real_files_give_the_same_examples(tmp_path, corpora, name, template):
    settings = {"tokenizer": SMOL, "chat_template": template, "context": 32_000}
    if "tool" in name and template is None:  # SmolLM2's own template drops tool calls
        settings["tokenizer"] = tmp_path / "tokenizer"
        tokmill.pretrained(SMOL, out=settings["tokenizer"])
        (settings["tokenizer"] / "chat_template.jinja").write_text(CHATML)
    direct, _ = examples(corpora / name, tmp_path / "direct", **settings)
    assert direct and direct == after_convert(corpora / name, tmp_path, **settings)
