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
    "train": Command("jobs.train", "train a byte-level BPE tokenizer"),
    "count": Command("jobs.count", "count a corpus's words, to learn from many times"),
    "learn": Command("jobs.learn", "learn a tokenizer from stored counts"),
    "sweep": Command("jobs.sweep", "train at several vocabulary sizes, and measure each"),
    "compare": Command("jobs.compare", "measure tokenizers on a text, against a baseline"),
    "pretrained": Command("jobs.pretrained", "save a Hub or tiktoken tokenizer as a folder"),
    "export": Command("jobs.export", "write a tokenizer for transformers or tiktoken"),
    "sft": Command("jobs.sft", "tokenize prompts and responses, or conversations"),
    "shard": Command("jobs.shard", "tokenize text into pretraining shards"),
    "scores": Command("jobs.scores", "tokenize scored summaries for a quality model"),
    "inspect": Command("jobs.inspect", "say whether a dataset suits SFT, DPO, GRPO and KTO"),
    "convert": Command("jobs.convert", "map a dataset to what a TRL trainer takes"),
    "folds": Command("jobs.folds", "split a corpus into folds that share no text"),
    "planes": Command("jobs.planes", "turn Greek text into character planes"),
    "download": Command("jobs.download", "fetch a Hub dataset at a commit, or a URL"),
    "show": Command("jobs.show", "print a record or document token by token"),
    "verify": Command("jobs.verify", "check output folders against their manifests"),
}

REPOSITORY_COMMANDS = {
    "init": Command("project.init", "make a data repository from a recipe"),
    "repro": Command("project.repro", "run `dvc repro` in this environment"),
    "check": Command("project.check", "rebuild everything, and compare with what is committed"),
    "gate": Command("project.gate", "fail if a metric breaks a rule of `gates:`"),
    "upgrade": Command("project.upgrade", "renew a repository's pins and stages"),
}

COMMANDS = JOBS | REPOSITORY_COMMANDS

# Each is a `foreach` stage. Its jobs write data/SECTION/NAME and metrics/SECTION/NAME.json.
SECTIONS = {
    "downloads": Section("download", "jobs.download"),
    "unpacked": Section("unpack", "jobs.unpack"),
    "pretrained": Section("pretrained", "jobs.pretrained"),
    "corpora": Section("count", "jobs.count"),
    "tokenizers": Section("learn", "jobs.learn"),
    "extensions": Section("extend", "jobs.extend"),
    "parity": Section("parity", "jobs.parity"),
    "sweeps": Section("sweep", "jobs.sweep"),
    "comparisons": Section("compare", "jobs.compare"),
    "exports": Section("export", "jobs.export"),
    "inspections": Section("inspect", "jobs.inspect"),
    "conversions": Section("convert", "jobs.convert"),
    "sft": Section("sft", "jobs.sft"),
    "shards": Section("shard", "jobs.shard"),
    "scores": Section("scores", "jobs.scores"),
    "folds": Section("folds", "jobs.folds"),
    "planes": Section("planes", "jobs.planes"),
}


def load(entry: Command | Section) -> Any:
    return importlib.import_module(f"tokmill.{entry.module}")


def stage_model(section: str) -> Any:
    module = load(SECTIONS[section])
    return getattr(module, "StageSettings", None) or module.Settings
