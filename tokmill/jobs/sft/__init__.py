"""Tokenize prompts and responses into padded arrays for supervised training."""

import functools
from typing import Any

import numpy as np

from tokmill.base.errors import DataError
from tokmill.base.kernel import Array
from tokmill.base.metrics import Metrics, records_line, rounded
from tokmill.base.plots import Plot
from tokmill.encode.sources import load_tokenizer
from tokmill.encode.tokenizer import Tokenizer
from tokmill.jobs.sft.examples import encode_pairs
from tokmill.jobs.sft.settings import Settings
from tokmill.read.batch import Rows
from tokmill.read.files import InputFile, by_split
from tokmill.read.reading import Reading
from tokmill.store.arrays import Spool, id_dtype, write_csv, write_npz
from tokmill.store.folder import Folder, output_folder

__all__ = ["PLOTS", "Settings", "run", "summary"]

PLOTS = (Plot("lengths.csv", "tokens", "examples", "Lengths of the training examples"),)

_META = {"boundaries": "<i4", "lengths": "<i4", "actions": "<i4", "kept": "<i4", "sample_weights": "<f4"}
_BINS = 32


def run(settings: Settings) -> Metrics:
    reading = Reading(settings, unit_records=settings.chunk)
    splits = by_split(reading.files)
    if "train" not in splits:
        raise DataError(f"{settings.input}: has {' and '.join(splits)} but no train split; add one, or name one file")
    tokenizer = load_tokenizer(settings.tokenizer)
    end_id = tokenizer.end_id(settings.end_token)
    with output_folder("sft", settings) as folder:
        figures = {split: _write(folder, split, files, reading, settings, tokenizer) for split, files in splits.items()}
        reading.require_kept()
        about = {"vocab_size": tokenizer.vocab_size, "context": settings.context}
        folder.write_json("tokenization.json", about | {"special_tokens": tokenizer.special_tokens} | figures)
        counted = {split: each | {"rejected": len(each["rejected"])} for split, each in figures.items()}
        details = {"splits": list(splits), "pad_id": tokenizer.pad_id or 0, "end_id": end_id}
        metrics = about | {"records": reading.records()} | counted
        return folder.finish(metrics, reading, tokenizer=tokenizer.identity, details=details)


def summary(metrics: Metrics) -> str:
    lines = [
        f"  {split}: {each['examples']:,} examples, {each['tokens']:,} tokens, {each['rejected']:,} too long"
        for split, each in metrics.items()
        if isinstance(each, dict) and "examples" in each
    ]
    return "\n".join([records_line(metrics["records"]), *lines])


def _write(
    folder: Folder, split: str, files: list[InputFile], reading: Reading, settings: Settings, tokenizer: Tokenizer
) -> dict[str, Any]:
    spool = Spool(folder.scratch / split, id_dtype(tokenizer.highest_id))
    parts = {name: [np.zeros(0, dtype)] for name, dtype in _META.items()}
    rejected = []
    work = functools.partial(encode_pairs, settings, tokenizer)
    for done in reading.map(work, Rows(needed=("prompt", "response")), files, label=split):
        examples = done.value
        spool.append(examples.ids)
        unit = examples.meta | {"lengths": examples.ids.lengths, "kept": examples.meta["kept"] + done.first}
        for name, dtype in _META.items():
            parts[name].append(unit[name].astype(dtype))
        rejected += [{"id": id or done.first + place, "tokens": tokens} for id, place, tokens in examples.too_long]

    meta = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    lengths = spool.lengths
    if split == "train":
        if rejected and not len(lengths):
            found = [record["tokens"] for record in rejected]
            raise DataError(
                f"{files[0].location}: no train record fits a context of {settings.context}; "
                f"they have {min(found)} to {max(found)} tokens, so raise context"
            )
        reading.require_kept("each needs a prompt and a response")
        write_csv(folder, "lengths.csv", ("tokens", "examples"), _histogram(lengths, settings.context + 1))
    write_npz(folder, f"{split}-meta.npz", meta)
    median, high = map(rounded, np.quantile(lengths, [0.5, 0.95])) if len(lengths) else (None, None)
    return {
        "examples": len(lengths),
        "tokens": int(lengths.sum()),
        "response_tokens": int((lengths - meta["boundaries"] - 1).sum()),
        "ids_sha256": spool.write_padded(folder, f"{split}-ids.npy", tokenizer.pad_id or 0),
        "length_p50": median,
        "length_p95": high,
        "max_length": int(lengths.max(initial=0)),
        "rejected": rejected,
    }


def _histogram(lengths: Array, longest: int) -> list[tuple[int, int]]:
    """Each bin's lowest length and its count. The bins follow from the context, so that experiments line up."""
    width = max(1, longest // _BINS)
    return [(place * width, count) for place, count in enumerate(np.bincount(lengths // width).tolist())]
