"""Tokenize text into pretraining shards: NumPy's, nanoGPT's, llm.c's, Megatron's or datatrove's."""

import dataclasses
import functools
import pickle
from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, warn
from tokmill.core.base.job import Job, Plot
from tokmill.core.base.metrics import Metrics, picked, records_line
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.encode.tokenizer_copy import write_tokenizer_copy
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS, InputFile, by_split, is_split
from tokmill.core.store.arrays import write_csv
from tokmill.core.store.folder import output_folder
from tokmill.corpus.dedup import Seen, count_copied
from tokmill.corpus.documents import DocumentReader
from tokmill.pretraining.encode import Encoded, Encoder
from tokmill.pretraining.formats import LAYOUTS
from tokmill.pretraining.rules import faults
from tokmill.pretraining.settings import Settings
from tokmill.pretraining.split import Split

PLOTS = (Plot("lengths.csv", "length", "documents", "Lengths of the training documents, in tokens"),)

_NANOGPT_VOCABULARY = 50_304  # what its train.py assumes without a meta.pkl


def run(settings: Settings) -> Metrics:
    reading = Reading(settings)
    files = by_split(reading.files) if is_split(reading.files) else {"train": reading.files}
    if "train" not in files:
        raise DataError(f"{settings.input}: has {' and '.join(files)} but no train split; add one, or name one file")
    tokenizer = load_tokenizer(settings.tokenizer)
    encoder = Encoder(
        DocumentReader(settings.text, settings.group),
        tokenizer,
        _dtype(settings.format, tokenizer),
        tokenizer.end_id(settings.end_token),
        LAYOUTS[settings.format].end_first,
        settings.seed,
    )
    with output_folder("shard", settings) as folder:
        names = [name for name in SPLITS if name in files or (name == "validation" and settings.holdout)]
        splits = {name: Split(folder, name, settings, encoder.dtype) for name in names}
        _fill(splits, files, reading, encoder, settings)
        if not splits["train"].lengths:
            raise DataError(
                f"{settings.input}: no usable record to train on ({records_line(reading.records())}); "
                "check the text column, and that holdout and dedup leave something"
            )
        reading.require_kept()

        figures = {name: split.close() for name, split in splits.items()}
        for name in names[1:]:
            figures[name]["copies_in_train"] = count_copied(splits[name].hashes, splits["train"].hashes)
        _warn_of(figures, splits, settings)
        write_csv(folder, "lengths.csv", ("length", "documents", "tokens"), splits["train"].histogram())
        write_tokenizer_copy(folder, tokenizer)
        if settings.format == "nanogpt" and tokenizer.highest_id >= _NANOGPT_VOCABULARY:
            folder.write_bytes("meta.pkl", pickle.dumps({"vocab_size": tokenizer.highest_id + 1}, protocol=4))
        shards = {name: [dataclasses.asdict(shard) for shard in split.writer.shards] for name, split in splits.items()}
        details = {"dtype": encoder.dtype.str, "end_id": encoder.end_id, "shards": shards}
        totals = {key: sum(each[key] for each in figures.values()) for key in ("documents", "tokens")}
        metrics = {"records": reading.records()} | totals | figures
        return folder.finish(metrics, reading, tokenizer=tokenizer.identity, details=details)


def summary(metrics: Metrics) -> str:
    lines = [
        f"  {name}: {each['documents']:,} documents, {each['tokens']:,} tokens, {each['files']:,} shard(s)"
        + (f"; {each['special_text']:,} with special-token text, kept as text" if each["special_text"] else "")
        for name in SPLITS
        if (each := metrics.get(name))
    ]
    return "\n".join([records_line(metrics["records"]), *lines])


def _dtype(format: str, tokenizer: Tokenizer) -> np.dtype[Any]:
    layout = LAYOUTS[format]
    if tokenizer.highest_id > layout.highest_id:
        others = ", ".join(name for name, other in LAYOUTS.items() if tokenizer.highest_id <= other.highest_id)
        raise SettingsError(
            f"the vocabulary of {tokenizer.label} is too large for the format {format}: its ids reach "
            f"{tokenizer.highest_id:,}, and the format's end at {layout.highest_id:,}; choose one of {others}"
        )
    dtype = layout.dtype(tokenizer.highest_id)
    if format == "llmc" and dtype.itemsize > 2:
        warn(f"ids reach {tokenizer.highest_id:,}, so the files are uint32, which only llm.c's train_llama3.py reads")
    return dtype


def _fill(
    splits: dict[str, Split], files: dict[str, list[InputFile]], reading: Reading, encoder: Encoder, settings: Settings
) -> None:
    if settings.holdout and "validation" in files:
        warn(f"{settings.input} has its own validation split, so holdout is not used")
    seen = Seen()
    for name in reversed(files):  # train comes last, so that of two copies it is train's that goes
        holdout = settings.holdout if name == "train" and "validation" not in files else 0.0
        for done in reading.map(functools.partial(encoder, holdout), encoder.reader.want, files[name], label=name):
            documents = _without_copies(done.value, seen, reading) if settings.dedup else done.value
            splits[name].add(documents.take(~documents.held))
            if holdout:
                splits["validation"].add(documents.take(documents.held))


def _without_copies(documents: Encoded, seen: Seen, reading: Reading) -> Encoded:
    fresh = seen.add(documents.hashes)
    reading.recount(int((~fresh & documents.held).sum()), "held_out", "duplicate")
    reading.recount(int((~fresh & ~documents.held).sum()), "kept", "duplicate")
    return documents.take(fresh)


def _warn_of(figures: dict[str, Metrics], splits: dict[str, Split], settings: Settings) -> None:
    for name, each in figures.items():
        if not each["documents"]:
            warn(f"the {name} split has no document, and so no file; raise holdout, or check its input")
        if each.get("copies_in_train"):
            warn(f"{each['copies_in_train']:,} {name} document(s) are also in train; --dedup drops the copies")
    if settings.format == "nanogpt" and "validation" not in figures:
        warn("nanoGPT's train.py also needs a val.bin; --holdout 0.01 would write one")
    most = settings.shard_tokens
    if most and (over := sum(shard.tokens > most for split in splits.values() for shard in split.writer.shards)):
        longest = max(each["max_length"] for each in figures.values())
        warn(f"{over:,} document(s) of up to {longest:,} tokens exceed shard_tokens; each is whole, in its own file")


JOB = Job(
    name="shard",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="shards",
    plots=PLOTS,
    rules=faults,
    headline=picked("train.documents", "train.tokens"),
)
