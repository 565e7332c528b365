"""Whatever has happened to a corpus and to the store of parts, a job gives the bytes of a fresh run."""

import os
import random
import shutil

import pytest

import tokmill
from tests.interrupted import kill_while_storing
from tests.support import SENTENCES, cli, folder_bytes, refusal, write_jsonl

CHOICES = {
    "shard": {
        "text": ["prompt", "{prompt}{response}"],
        "format": ["npy", "llmc"],
        "holdout": [0, 0.2],
        "dedup": [False, True],
        "shuffle": [None, 1],
        "end_token": [None, "<|pad|>"],
        "group": [None, "response"],
        "layout": [{}, {"per_file": True}, {"temperature": 2}, {"phases": ["a,tokens=99", "b,tokens=99"]}],
    },
    "count": {
        "text": ["prompt", "{prompt}{response}"],
        "holdout": [0, 0.2],
        "seed": [0, 1],
        "pattern": ["gpt2", "o200k"],
        "cap_per_source": [None, 150, 10**6],
        "special": [["<s>"], ["mill"]],
    },
    "sft": {
        "context": [2048, 75],
        "pack": [False, True],
        "holdout": [0, 0.2],
        "dedup": [False, True],
        "chat_template": [None, "chatml"],
        "end_token": [None, "<|pad|>"],
    },
}


class History:
    def __init__(self, job, seed, home, tokenizers):
        self.chance, self.job, self.home = random.Random(seed), job, home
        self.choices = CHOICES[job] | ({"tokenizer": tokenizers} if job in ("shard", "sft") else {})
        self.chosen = {name: values[0] for name, values in self.choices.items()}
        self.add(), self.add()

    def settings(self, out):
        chosen = dict(self.chosen)
        return chosen.pop("layout", {}) | chosen | {"input": self.home / "in", "out": self.home / out}

    def file(self):
        return self.chance.choice(sorted((self.home / "in").rglob("*.jsonl")))

    def new_path(self):
        (folder := self.home / "in" / self.chance.choice("xy")).mkdir(parents=True, exist_ok=True)
        return folder / f"{self.chance.randrange(10**6)}.jsonl"

    def add(self):
        texts = [self.chance.choice(SENTENCES)[: self.chance.randrange(8, 30)] for _ in range(12)]
        write_jsonl(self.new_path(), [{"prompt": f"a{text}", "response": text[:4]} for text in texts])

    def edit(self):
        """It keeps the size and the time."""
        before, letter = (path := self.file()).stat(), self.chance.choice(b"bcdefgh")
        content = bytearray(path.read_bytes())
        content[len('{"prompt": "')] = letter
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def rename(self):
        self.file().rename(self.new_path())

    def copy(self):
        shutil.copy2(self.file(), self.new_path())

    def delete(self):
        self.file().unlink()
        self.add()

    def change(self):
        name = self.chance.choice(list(self.choices))
        self.chosen[name] = self.chance.choice([value for value in self.choices[name] if value != self.chosen[name]])

    def kill(self):
        self.add(), self.change()
        assert kill_while_storing(self.job, self.settings("out"), self.chance.randrange(12)) in (0, -9)

    def damage(self):
        for path in sorted((self.home / "parts").iterdir()):
            content = bytearray(path.read_bytes())
            if content and self.chance.random() < 0.5:
                content[self.chance.randrange(len(content))] ^= 4
                path.write_bytes(content[: self.chance.choice([None, None, -3])])


@pytest.fixture(scope="module")
def tokenizers(small_tokenizer, tmp_path_factory):
    other = tmp_path_factory.mktemp("other") / "tokenizer"
    tokmill.train(
        write_jsonl(other.with_name("a.txt"), SENTENCES), out=other, special=["<|pad|>", "<|end|>"], holdout=0
    )
    return [small_tokenizer, other]


@pytest.mark.parametrize("job", CHOICES)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in (1, 2, 3))])
def test_any_history_gives_a_fresh_runs_bytes(job, seed, tmp_path, tokenizers, monkeypatch, capsys):
    monkeypatch.setenv("TOKMILL_UNIT_BYTES", "400")
    history = History(job, seed, tmp_path, tokenizers)
    events = ["add", "edit", "rename", "copy", "delete", "kill", "damage", *["change"] * 5] * 2
    history.chance.shuffle(events)
    for event in ["add", *events]:
        monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
        getattr(history, event)()
        getattr(tokmill, job)(**history.settings("out"))
        monkeypatch.setenv("TOKMILL_PARTS", "off")
        getattr(tokmill, job)(**history.settings("fresh"))
        assert folder_bytes(tmp_path / "out") == folder_bytes(tmp_path / "fresh"), (event, history.chosen)
    assert any(not line.startswith("parts: 0 ") for line in capsys.readouterr().err.splitlines() if "reused" in line)


def test_prune_frees_all_but_what_each_outputs_last_run_used(tmp_path, tokenizers, monkeypatch, capsys):
    monkeypatch.setenv("TOKMILL_PARTS", str(tmp_path / "parts"))
    history = History("shard", 0, tmp_path, tokenizers)
    for out, format, text in (("a", "npy", "prompt"), ("a", "llmc", "prompt"), ("b", "npy", "response")):
        tokmill.shard(**history.settings(out) | {"format": format, "text": text})
    shutil.rmtree(tmp_path / "b")
    (mine := tmp_path / "parts/notes.tokmill-part").write_text("mine")
    before, after = tokmill.parts(), tokmill.parts(prune=True)
    assert (before["parts"], after["parts"], after["freed_bytes"]) == (6, 2, before["bytes"] - after["bytes"])
    tokmill.shard(**history.settings("a") | {"format": "llmc"})
    assert capsys.readouterr().err.endswith("parts: 2 of 2 files reused\n") and mine.exists()


def test_prune_frees_a_sum_of_counts_once_any_of_its_files_is_gone(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKMILL_PARTS", str(store := tmp_path / "parts"))
    for name, word in (("a", "apples"), ("b", "Zuzanna"), ("c", "pears")):
        write_jsonl(tmp_path / f"in/notes/{name}.jsonl", [{"text": f"A note on {word}."}])
    tokmill.count(tmp_path / "in", holdout=0, out=tmp_path / "out")
    tokmill.parts(prune=True)
    assert sum(b"Zuzanna" in content for content in folder_bytes(store).values()) > 1
    (tmp_path / "in/notes/b.jsonl").unlink()
    tokmill.parts(prune=True)
    assert not any(b"Zuzanna" in content for content in folder_bytes(store).values())


def test_parts_are_on_in_a_data_repository_alone(tmp_path):
    assert "parts are off here" in refusal(cli("parts", cwd=tmp_path, env={"TOKMILL_PARTS": ""}), 2)
    (tmp_path / "dvc.yaml").write_text("# Written by tokmill")
    assert cli("parts", cwd=tmp_path, env={"TOKMILL_PARTS": ""}).stdout.startswith(
        f"{tmp_path}/.tokmill/parts: 0 parts"
    )
