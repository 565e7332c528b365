"""One model behind flags, params and the Python call; and how a command ends."""

import inspect
import json
import os
import pty
import subprocess
import sys
from dataclasses import dataclass

import pytest
import zstandard

import tokmill
from tests.support import ROOT, SENTENCES, cli, refusal, run, write_jsonl
from tokmill import SettingsError, catalog
from tokmill.cli.flags import parse
from tokmill.core.base.job import Job
from tokmill.core.base.settings import Count, Nested, build, nested_pairs, setting
from tokmill.core.read.settings import parse_splits
from tokmill.stage import job_settings, read_params
from tokmill.tokenizer import train


def test_flags_params_and_arguments_make_the_same_settings(tmp_path):
    flags = ["--special", "<a>", "--special", "a,b", "in", "--out=data/corpora/x", "--cap-per-source", "1.5 KiB"]
    values = {"input": "in", "special": ["<a>", "a,b"], "cap_per_source": 1536}
    (tmp_path / "params.yaml").write_text(json.dumps({"corpora": {"x": values}}))
    count = catalog.load(catalog.JOBS["count"])
    from_params = job_settings(read_params(tmp_path), "corpora", "x", tmp_path)
    assert parse("count", count, flags)[0] == from_params == build(count.settings, values | {"out": "data/corpora/x"})
    assert inspect.signature(tokmill.train).parameters["vocab_size"].default == 32768


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--vocab-sise 9", "did you mean '--vocab-size'"),
        ("--input x", "INPUT takes no flag; write `tokmill train INPUT --out OUT"),
        ("--vocab-size many", "vocab_size must be a whole number, not 'many'"),
        ("--holdout 2", "holdout must be at most 1"),
        ("--holdout nan", "holdout must be a number"),
        ("--sampling all", "one of spread, head"),
        ("--cap-per-source lots", "a size such as 220MiB"),
        ("--encoding klingon", "unknown encoding"),
        ("--text {a", "write a literal brace twice"),
        ("more", "one argument too many"),
    ],
)
def test_a_bad_flag_is_named(flags, message):
    with pytest.raises(tokmill.SettingsError, match=message):
        parse("train", train.JOB, ["in", "--out", "tok", *flags.split()])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tokenizers:\n  a:\n    corpus: c\n    vocab_sise: 9\n", r"params.yaml:4: tokenizers.a: .*'vocab_size'\?"),
        ("tokenizers:\n  a:\n    corpus: c\n    vocab_size: 32,768\n", "params.yaml:4: .*whole number"),
        ("tokenizers:\n  a:\n    corpus: c\n    eos: 010\n", "params.yaml:4: .*put it in quotes"),
        ("tokenizers:\n  a:\n    corpus: c\n    eos: [EOS]\n", r"params.yaml:4: .*in quotes: '\[PAD\]'"),
        ("tokenizers:\n  a: {corpus: c, out: x}\n", "out is no param"),
        ("tokenizers:\n  a: {vocab_size: 300}\n", "corpus is needed"),
        ("tokenizers:\n  a: {corpus: 's3://b/c'}\n", "under `downloads`"),
        ("tokenizers:\n  a: {corpus: 'data\\c'}\n", "write data/c"),
        ("sft: {}\ntokenisers: {}\n", r"params.yaml:2: .*did you mean 'tokenizers'"),
        ("tokenizers:\n", r"write tokenizers: \{\}"),
        ("tokenizers:\n  32768: {corpus: c}\n", "params.yaml:2: 32768 cannot name a job"),
        ("tokenizers:\n\ta: {}\n", "params.yaml:2: .*not tabs"),
        ("tokenizers: {}\ntokenizers: {}\n", "params.yaml:2: .*duplicate key"),
        ("tokenizers: {}".encode("utf-16"), "save it as UTF-8"),
        ("tokenizers:\n  a:\n    corpus:\u00a0c\n", "params.yaml:3: has a no-break space"),
        ("tokenizers:\n\u00a0\u00a0a: {corpus: c}\n", "params.yaml:2: has a no-break space"),
        ("tokenizers:\n  a:\n    eos: \u201c<s>\u201d\n", "params.yaml:3: has a curly quote"),
        ("```yaml\ntokenizers: {}\n```", "params.yaml:1: .*Markdown fence"),
        ("", "must map sections"),
    ],
)
def test_a_bad_param_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "params.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
    with pytest.raises(tokmill.SettingsError, match=message):
        job_settings(read_params(tmp_path), "tokenizers", "a", tmp_path)


def test_params_saved_on_windows_are_read(tmp_path):
    (tmp_path / "params.yaml").write_bytes(b"\xef\xbb\xbfcorpora:\r\n  a: {input: x, whole_files: no, seed: '7'}\r\n")
    settings = job_settings(read_params(tmp_path), "corpora", "a", tmp_path)
    assert (settings.whole_files, settings.seed) == (False, 7)


@pytest.mark.parametrize(
    ("name", "content", "flags", "code", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n{"text": \n', [], 1, "a.jsonl:2: broken JSON"),
        ("a.jsonl.zst", zstandard.compress(b'{"text": "a"}\n' * 5000)[:-9], [], 1, "a.jsonl.zst: cut short"),
        ("a.jsonl", b'{"body": "a"}\n', [], 1, "no column 'text'; its columns are 'body'"),
        ("a.jsonl", b'{"text": ""}\n', [], 1, "no usable record"),
        ("a.jsonl", b'{"text": "a"}\n', ["--vocab-size", "256"], 2, "at least 257"),
    ],
    ids=["broken line", "cut file", "missing column", "nothing usable", "bad flag"],
)
def test_a_refusal_is_one_message_and_leaves_nothing(tmp_path, name, content, flags, code, message):
    (tmp_path / name).write_bytes(content)
    done = cli("train", name, "--out", "deep/tok", *flags, cwd=tmp_path)
    assert message in refusal(done, code) and done.stdout == ""
    assert os.listdir(tmp_path) == [name]


def test_bad_records_that_are_let_through_are_listed_and_json_is_alone_on_stdout(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", [{"text": "a"}, r'{"id": 7, "text":"x\ud83dy"}', {"text": "b"}])
    done = cli("train", "a.jsonl", "--out", "tok", "--max-bad", 1, "--holdout", 0, "--json", cwd=tmp_path, check=True)
    assert json.loads(done.stdout)["records"] == {"read": 3, "kept": 2, "bad": 1}
    reject = json.loads((tmp_path / "tok/rejects.jsonl").read_text())
    assert (reject["file"], reject["line"], reject["id"]) == ("a.jsonl", 2, "7") and "surrogate" in reject["reason"]
    assert "warning: 1 bad record" in done.stderr


def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "tokmill", "train", write_jsonl(tmp_path / "a.txt", SENTENCES), "--out", "tok"]
    subprocess.run(command, cwd=tmp_path, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"counting" in os.read(screen, 2**16)
    os.close(screen)
    os.close(terminal)


def test_help_imports_nothing_heavy_and_lists_every_command():
    done = run(sys.executable, "-X", "importtime", "-m", "tokmill", "--help", check=True)
    assert all(f"  {name} " in done.stdout for name in catalog.COMMANDS)
    assert not any(f" {name}\n" in done.stderr for name in ("numpy", "pyarrow", "dvc", "tokenizers", "numba"))


@pytest.mark.parametrize("name", [name for name in catalog.COMMANDS if name != "repro"])
def test_every_command_has_help(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse(name, catalog.load(catalog.COMMANDS[name]), ["--help"])
    assert capsys.readouterr().out.startswith(f"usage: tokmill {name}")


@dataclass(frozen=True, kw_only=True)
class Nesting:
    rules: Nested = setting("basic", "a nested setting")
    tokens: Count = setting(1, "a count")


def test_a_setting_nests_alike_as_flags_and_as_a_mapping():
    flags = ["--rules", "web,min_words=20", "--rules", "law.stop_words=a,b", "--tokens", "1.5B"]
    parsed, _ = parse("n", Job(about="", settings=Nesting, run=dict, summary=str), flags)
    built = build(Nesting, {"rules": ["web", {"min_words": "20", "law": {"stop_words": "a,b"}}], "tokens": 1.5e9})
    for settings in (parsed, built):
        assert nested_pairs(settings.rules) == {"": "web", "min_words": "20", "law.stop_words": "a,b"}
        assert settings.tokens == 1_500_000_000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("shard --mix english=0.2,polish=0.3,english=0.5", "mix names 'english' twice, as 0.2 and as 0.5"),
        ("sft --mix english=0.5 --mix english=0.5", "mix names 'english' twice"),
        ("sft --map prompt=q prompt=title", "map names 'prompt' twice"),
        ("sft --template-args a=1,a=2", "template_args names 'a' twice"),
        ('sft --template-args a=1 --template-args {"a":2}', "template_args names 'a' twice"),
        ("train --weights polish=2,polish=3", "weights names 'polish' twice"),
        ("clean --rules polish=gopher --rules polish=basic", "rules names 'polish' twice"),
        ("clean --rules gopher --rules basic", "rules is given twice"),
        ("shard --text polish=text,polish=title", "text is both 'text' and 'title' for 'polish'"),
        ("shard --group polish=work,polish=author", "group is both 'work' and 'author' for 'polish'"),
    ],
)
def test_a_name_that_is_given_twice_is_refused(words, message, small_tokenizer, tmp_path):
    name, *flags = words.split()
    flags += ["--tokenizer", str(small_tokenizer)] * (name in ("shard", "sft"))
    job = catalog.load(catalog.JOBS[name])
    with pytest.raises(SettingsError, match=message):
        job.run(parse(name, job, [str(ROOT / "data/samples/text"), "--out", str(tmp_path / "out"), *flags])[0])


def test_a_split_that_is_named_twice_takes_both():
    assert parse_splits("train=a,test=b,test=c") == {"train": ["a"], "test": ["b", "c"]}
