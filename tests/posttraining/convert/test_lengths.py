"""`convert --tokenizer`: preference data in tokens."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tokmill
from tests.posttraining.chat.chats import make_tokenizer
from tests.posttraining.post_training import written
from tests.support import read_json, write_jsonl
from tokmill.posttraining.convert.job import summary
from tokmill.posttraining.convert.verify import faults
from tokmill.stage import job_settings


def pairs(*sides):
    return [{"prompt": "Colour:", "chosen": chosen, "rejected": rejected} for chosen, rejected in sides]


def test_pairs_that_are_too_long_or_the_same_tokens_are_left_out(tmp_path):
    # GPT-2 has three tokens for the prompt, one for each word, and the end token.
    rows = pairs(
        (" red red", " blue"), (" red", " blue"), (" red", " a b c"), (" red", " red<|endoftext|>"), (" a", " a b")
    )
    path, out = write_jsonl(tmp_path / "in.jsonl", rows), tmp_path / "out"
    for to in ("kto", "dpo"):
        metrics = tokmill.convert(path, to=to, out=out, tokenizer="gpt2", max_length=6)
        assert metrics["records"] == {"read": 5, "kept": 3, "too_long": 1, "same_tokens": 1}
        assert metrics["pairs"] == {
            "chosen_longer": 1,
            "rejected_longer": 1,
            "same_length": 1,
            "chosen_longer_share": 0.333333,
        }
    assert written(out) == [rows[0], rows[1], rows[4]] and "longer in 1 pairs (33%)" in summary(metrics)
    assert tokmill.verify(out)["ok"]
    pq.write_table(pa.Table.from_pylist(pairs(*[("a", "a")] * 3)), out / "train.parquet")
    assert "two sides are the same" in next(faults(out, read_json(out / "manifest.json")))
    with pytest.raises(tokmill.DataError, match="raise max_length"):
        tokmill.convert(path, to="dpo", out=out, tokenizer="gpt2", max_length=4)


def test_conversations_are_measured_through_the_tokenizers_template(tmp_path):
    tokenizer = make_tokenizer(tmp_path / "tok", "composing")
    path = write_jsonl(tmp_path / "in.jsonl", pairs(("ż", "z\u0307"), ("a", " a "), ("a", "b")))
    settings = {"to": "dpo", "out": tmp_path / "out", "tokenizer": tokenizer, "conversational": True}
    with pytest.raises(tokmill.SettingsError, match="has no chat template"):
        tokmill.convert(path, **settings)
    (tokenizer / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content | trim }}</s>{% endfor %}")
    assert tokmill.convert(path, **settings)["records"] == {"read": 3, "kept": 1, "same_tokens": 2}


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"max_length": 9}, "name the tokenizer too"),
        ({"tokenizer": "gpt2", "to": "sft"}, "sft --context"),
        ({"tokenizer": "data/tokenizers/text"}, "owner/name@COMMIT"),
        ({"tokenizer": "owner/name@main"}, "owner/name@COMMIT"),
    ],
)
def test_params_take_only_a_tokenizer_that_cannot_change(tmp_path, more, message):
    (tmp_path / "params.yaml").write_text("conversions: {}")

    def settings(**given):
        return job_settings(
            {"conversions": {"a": {"dataset": "in", "to": "dpo", **given}}}, "conversions", "a", tmp_path
        )

    assert settings(tokenizer=f"owner/name@{'0' * 40}", max_length=9).max_length == 9
    with pytest.raises(tokmill.SettingsError, match=message):
        settings(**more)
