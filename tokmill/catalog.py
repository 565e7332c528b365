"""Every command, and every section of `params.yaml`. A module is imported only when it is used.

A command's module has `Settings`, `run(settings) -> metrics` and `summary(metrics) -> text`. It may have
`failed(metrics)` for exit code 1, `PLOTS`, and `StageSettings` with `run_stage` where its stage differs from it.
"""

import importlib
from typing import Any, NamedTuple


class Command(NamedTuple):
    module: str
    help: str


class Section(NamedTuple):
    stage: str
    module: str


JOBS = {
    "train": Command("tokenizer.train", "train a byte-level BPE tokenizer"),
    "count": Command("tokenizer.count.job", "count a corpus's words, to learn from many times"),
    "learn": Command("tokenizer.learn", "learn a tokenizer from stored counts"),
    "sweep": Command("tokenizer.sweep", "train at several vocabulary sizes, and measure each"),
    "compare": Command("tokenizer.compare.job", "measure tokenizers on a text, against a baseline"),
    "pretrained": Command("tokenizer.pretrained", "save a Hub or tiktoken tokenizer as a folder"),
    "export": Command("tokenizer.export", "write a tokenizer for transformers or tiktoken"),
    "sft": Command("posttraining.sft.job", "tokenize prompts and responses, or conversations"),
    "shard": Command("pretraining.job", "tokenize text into pretraining shards"),
    "scores": Command("posttraining.scores.job", "tokenize scored summaries for a quality model"),
    "inspect": Command("posttraining.inspect.job", "say whether a dataset suits SFT, DPO, GRPO and KTO"),
    "convert": Command("posttraining.convert.job", "map a dataset to what a TRL trainer takes"),
    "folds": Command("corpus.folds.job", "split a corpus into folds that share no text"),
    "planes": Command("greek.job", "turn Greek text into character planes"),
    "download": Command("corpus.download.job", "fetch a Hub dataset at a commit, or a URL"),
    "show": Command("outputs.show", "print a record or document token by token"),
    "verify": Command("outputs.verify", "check output folders against their manifests"),
}

REPOSITORY_COMMANDS = {
    "init": Command("repository.init", "make a data repository from a recipe"),
    "repro": Command("repository.repro", "run `dvc repro` in this environment"),
    "check": Command("repository.check", "rebuild everything, and compare with what is committed"),
    "gate": Command("repository.gate", "fail if a metric breaks a rule of `gates:`"),
    "upgrade": Command("repository.upgrade", "renew a repository's pins and stages"),
}

COMMANDS = JOBS | REPOSITORY_COMMANDS

# Each is a `foreach` stage. Its jobs write data/SECTION/NAME and metrics/SECTION/NAME.json.
SECTIONS = {
    "downloads": Section("download", "corpus.download.job"),
    "unpacked": Section("unpack", "corpus.samples.job"),
    "pretrained": Section("pretrained", "tokenizer.pretrained"),
    "corpora": Section("count", "tokenizer.count.job"),
    "tokenizers": Section("learn", "tokenizer.learn"),
    "extensions": Section("extend", "tokenizer.extend"),
    "parity": Section("parity", "tokenizer.parity"),
    "sweeps": Section("sweep", "tokenizer.sweep"),
    "comparisons": Section("compare", "tokenizer.compare.job"),
    "exports": Section("export", "tokenizer.export"),
    "inspections": Section("inspect", "posttraining.inspect.job"),
    "conversions": Section("convert", "posttraining.convert.job"),
    "sft": Section("sft", "posttraining.sft.job"),
    "shards": Section("shard", "pretraining.job"),
    "scores": Section("scores", "posttraining.scores.job"),
    "folds": Section("folds", "corpus.folds.job"),
    "planes": Section("planes", "greek.job"),
}


def load(entry: Command | Section) -> Any:
    return importlib.import_module(f"tokmill.{entry.module}")


def stage_model(section: str) -> Any:
    module = load(SECTIONS[section])
    return getattr(module, "StageSettings", None) or module.Settings
