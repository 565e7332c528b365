"""The list of jobs. It names just enough of each for `--help` and `params.yaml` to need no import."""

import importlib
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from tokmill.core.base.job import Job


class Entry(NamedTuple):
    name: str  # of its command, function and stage
    module: str
    section: str | None  # of params.yaml. Its jobs write data/SECTION/NAME and metrics/SECTION/NAME.json
    help: str | None = None  # with none, it is a stage and no command
    attribute: str = "JOB"  # the name of the `Job` in its module


_JOBS = (
    Entry("download", "corpus.download.job", "downloads", "fetch a Hub dataset at a commit, or a URL"),
    Entry("unpack", "corpus.samples.job", "unpacked"),
    Entry("classify", "corpus.classify.job", "classifiers", "learn a filter from labelled examples"),
    Entry("clean", "corpus.clean.job", "cleaned", "drop junk, copies and benchmark items, and say why"),
    Entry("pretrained", "tokenizer.pretrained", "pretrained", "save a Hub or tiktoken tokenizer as a folder"),
    Entry("train", "tokenizer.train", None, "train a byte-level BPE tokenizer"),
    Entry("count", "tokenizer.count.job", "corpora", "count a corpus's words, to learn from many times"),
    Entry("learn", "tokenizer.learn", "tokenizers", "learn a tokenizer from stored counts"),
    Entry("extend", "tokenizer.train", "extensions", attribute="EXTEND"),
    Entry("parity", "tokenizer.train", "parity", attribute="PARITY"),
    Entry("sweep", "tokenizer.sweep", "sweeps", "train at several vocabulary sizes, and measure each"),
    Entry("compare", "tokenizer.compare.job", "comparisons", "measure tokenizers on a text, against a baseline"),
    Entry("export", "tokenizer.export", "exports", "write a tokenizer for transformers or tiktoken"),
    Entry("transplant", "models.job", "models", "write a model's weights for another tokenizer"),
    Entry("inspect", "posttraining.inspect.job", "inspections", "say whether a dataset suits SFT, DPO, GRPO and KTO"),
    Entry("convert", "posttraining.convert.job", "conversions", "map a dataset to what a TRL trainer takes"),
    Entry("sft", "posttraining.sft.job", "sft", "tokenize prompts and responses, or conversations"),
    Entry("shard", "pretraining.job", "shards", "tokenize text into pretraining shards"),
    Entry("scores", "posttraining.scores.job", "scores", "tokenize scored summaries for a quality model"),
    Entry("folds", "corpus.folds.job", "folds", "split a corpus into folds that share no text"),
    Entry("planes", "greek.job", "planes", "turn Greek text into character planes"),
    Entry("show", "outputs.show", None, "print a record or document token by token"),
    Entry("find", "outputs.find.job", None, "find a passage in records or tokens, and say where it came from"),
    Entry("verify", "outputs.verify", None, "check output folders against their manifests"),
    Entry("parts", "outputs.parts", None, "show or prune the store of parts"),
)
_REPOSITORY_COMMANDS = (
    Entry("init", "repository.init", None, "make a data repository from a recipe"),
    Entry("repro", "repository.repro", None, "run `dvc repro` in this environment"),
    Entry("check", "repository.check", None, "rebuild everything, and compare with what is committed"),
    Entry("gate", "repository.gate", None, "fail if a metric breaks a rule of `gates:`"),
    Entry("experiments", "repository.experiments", None, "compare DVC experiments or revisions in one table"),
    Entry("freeze", "repository.freeze", None, "keep a job's output as it is, or fix the buckets of folds"),
    Entry("card", "repository.card", None, "print a data card for the repository, or for one output"),
    Entry("upgrade", "repository.upgrade", None, "renew a repository's pins and stages"),
)
_MAP_RECORDS = Entry("map_records", "corpus.records.map_records", None)  # only a function, as it takes one

ENTRIES = {entry.name: entry for entry in (*_JOBS, *_REPOSITORY_COMMANDS)}
JOBS = {entry.name: entry for entry in _JOBS if entry.help}
REPOSITORY_COMMANDS = {entry.name: entry for entry in _REPOSITORY_COMMANDS}
COMMANDS = JOBS | REPOSITORY_COMMANDS
SECTIONS = {entry.section: entry for entry in _JOBS if entry.section}


def load(entry: Entry) -> "Job[Any]":
    job: Job[Any] = getattr(importlib.import_module(f"tokmill.{entry.module}"), entry.attribute)
    return job


def job_of(manifest: dict[str, Any]) -> "Job[Any]":
    """Return the job that wrote a manifest. One that is not listed, as of a later release, has only the defaults."""
    from tokmill.core.base.job import Job

    entry = (ENTRIES | {_MAP_RECORDS.name: _MAP_RECORDS}).get(manifest["job"])
    return load(entry) if entry else Job(settings=dict, run=dict, summary=str)


def stage_model(section: str) -> Any:
    return load(SECTIONS[section]).as_stage.settings
