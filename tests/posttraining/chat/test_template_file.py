"""A template file in a repository, under DVC itself."""

import shutil

import pytest

import tokmill
from tests.posttraining.chat.chats import chat
from tests.repository.helpers import edit
from tests.support import cli, write_jsonl
from tokmill.repository import init

PARAMS = """
sft:
  chat:
    input: data/chats.jsonl
    tokenizer: data/tokenizer
    chat_template: templates/own.jinja
    template_args: {greet: false}
    date: "2024-02-29"
"""
TEMPLATE = (
    "{{ strftime_now('%d %b') }} one{{ 'Hi' if greet }}"
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>{% endfor %}"
)


@pytest.mark.full
def test_an_edit_of_the_template_file_runs_its_stage_again(tmp_path, small_tokenizer):
    init.run(init.Settings(dir=str(tmp_path)))
    (tmp_path / "params.yaml").write_text(PARAMS)
    (tmp_path / "templates/own.jinja").write_text(TEMPLATE)
    write_jsonl(tmp_path / "data/chats.jsonl", [chat("a", "b")])
    shutil.copytree(small_tokenizer, tmp_path / "data/tokenizer")
    for word in ("one", "two"):
        edit(tmp_path / "templates/own.jinja", "one", word)
        cli("repro", cwd=tmp_path, check=True)
        assert tokmill.show(tmp_path / "data/sft/chat")["text"].startswith(f"29 Feb {word}<|user|>")
