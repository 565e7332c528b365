"""A record's split key is the same in every shape, format and job."""

import json

import pyarrow as pa
import pyarrow.parquet
import pytest
import xxhash
from hypothesis import given
from hypothesis import strategies as st

import tokmill
from tests.support import write_jsonl
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.settings import ReadSettings
from tokmill.corpus.records.keys import DocumentReader, record_keys

ASKED = "Where is the mill?"
SYSTEM = {"role": "system", "content": "Be brief."}
FIRST, SECOND = ({"role": "user", "content": content} for content in (ASKED, "Why?"))
REPLY, LAST = ({"role": "assistant", "content": content} for content in ("By the river.", "Water."))
SAID = f"\n\nHuman: {ASKED}\n\nAssistant: By the river.\n\nHuman: Why?\n\nAssistant:"
ONE_DIALOGUE = [
    {"prompt": ASKED, "response": "By the river."},
    {"Question": f" {ASKED}\n", "Answer": "Elsewhere.", "system": "Be brief."},
    {"query": ASKED, "reply": "Elsewhere."},
    {"instruction": ASKED, "input": "", "output": "Here.", "text": f"Below is a task. {ASKED} Here."},
    {"instruction": "Why?", "output": "Water.", "history": [[ASKED, "By the river."]]},
    {"messages": [SYSTEM, FIRST, REPLY, SECOND, LAST], "text": "a rendered copy"},
    {"messages": json.dumps([FIRST, REPLY])},
    {"conversations": [{"from": "human", "value": ASKED}, {"from": "gpt", "value": "Here."}]},
    {"prompt": [FIRST, REPLY, SECOND], "completion": [LAST]},
    {"prompt": SAID, "completion": " Water."},
    {"prompt": f"<|context|>Tools: none\nUser: {ASKED}\nAssistant: Here.<|user|>Why?<|assistant|>", "response": "So."},
    {"prompt": f"<|im_start|>system\nSo.<|im_end|>\n<|im_start|>user\n{ASKED}<|im_end|>\n<|im_start|>assistant\n"},
    {"prompt": f'User: {ASKED}\nCall: {{"name": "map"}}\nResult: []\nAssistant: Here.<|user|>Why?<|assistant|>'},
    {"prompt": f'User: {ASKED}\nWywołanie: [{{"name": "map"}}]<|user|>Why?<|assistant|>'},
    {"prompt": f"Human: {ASKED}\nThought: I need a map.\nAssistant: Here.\nHuman: Why?\nAssistant:"},
    {"prompt": f"<s>[INST] {ASKED} [/INST]", "response": "Here."},
    {"text": f"{SAID} Water."},
    {"text": f"A chat with a helpful assistant. USER: {ASKED} ASSISTANT: Here."},
    {"chosen": f"{SAID} Water.", "rejected": f"{SAID} Wind."},
    {"prompt": "Why?", "chosen": [FIRST, REPLY, SECOND, LAST], "rejected": [FIRST, REPLY, SECOND, REPLY]},
    {"prompt": ASKED, "chosen": "Here.", "rejected": "There."},
]


def hashed(text):
    return xxhash.xxh3_64_intdigest(text.encode())


def keys_of(path, text=None, **named):
    """As a job that reads whole rows finds them, or with `text` as one that reads documents does."""
    reading, reader = Reading(ReadSettings(input=str(path))), DocumentReader(text or "text")
    batches = reading.batches(reader.want if text else Rows())
    return [key for b in batches for key in (reader.read(b).keys if text else record_keys(b, named=named)).tolist()]


@pytest.mark.parametrize("row", ONE_DIALOGUE, ids=range(len(ONE_DIALOGUE)))
def test_the_users_first_turn_decides_in_every_shape_whatever_is_rendered(row, tmp_path):
    row = row | {"id": "x"}
    pyarrow.parquet.write_table(pa.Table.from_pylist([row]), tmp_path / "a.parquet")
    for path in (write_jsonl(tmp_path / "a.jsonl", [row]), tmp_path / "a.parquet"):
        assert keys_of(path) == keys_of(path, "text" if row.keys() == {"id", "text"} else "id") == [hashed(ASKED)]


@pytest.mark.parametrize(
    ("row", "text", "deciding"),
    [
        ({"text": " A page. "}, "text", " A page. "),
        ({"title": "T", "text": "B"}, "{title}\n{text}", "T\nB"),
        ({"text": "A review.", "question": "Is it kind?", "answer": "yes"}, "{question}{answer}", "A review."),
        ({"instruction": "Translate.", "input": "kot", "output": "cat"}, "output", "Translate.\n\nkot"),
        ({"text": "x" * 600 + SAID + " Water."}, "text", "x" * 600 + SAID + " Water."),
        ({"messages": [SYSTEM, REPLY, SECOND, LAST], "id": "x"}, "id", "Be brief.\nBy the river."),
    ],
)
def test_what_decides_where_there_is_no_plain_opening(row, text, deciding, tmp_path):
    assert keys_of(write_jsonl(tmp_path / "a.jsonl", [row]), text) == [hashed(deciding)]


def test_a_record_with_no_known_column(tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"url": "u", "content": "page"}, *({"q": "Hi", "a": a} for a in "xy")])
    lone, *others = keys_of(path)
    assert lone == hashed("page") and len(set(others)) == 2
    assert keys_of(path, prompt="q", completion="a")[1:] == [hashed("Hi")] * 2


PIECES = ["Human:", "USER:", " ASSISTANT:", "\nAssistant:", "\n", "system:", "<|user|>", "<|assistant|>", "[INST]"]
PIECES += ["[/INST]", "<human>:", "<bot>:", "### Instruction:", "### Response:", "<start_of_turn>user", "ż" * 130, " a"]


@given(st.lists(st.lists(st.sampled_from(PIECES), min_size=1, max_size=7).map("".join), min_size=1, max_size=6))
def test_the_quick_search_for_transcripts_misses_none(tmp_path_factory, texts):
    path = write_jsonl(tmp_path_factory.mktemp("keys") / "a.jsonl", [{"text": text} for text in texts])
    assert keys_of(path, "text") == keys_of(path)


@pytest.mark.corpora
def test_each_real_tool_calling_dialogue_has_one_key(corpora):
    path, keys = corpora / "sft/train.jsonl.zst", {}
    for record, key in zip(tokmill.read_records(path), keys_of(path), strict=True):
        keys.setdefault(record["id"].rpartition("/")[0], set()).add(key)
    assert len(keys) > 2000 and [name for name, own in keys.items() if len(own) > 1] == []
