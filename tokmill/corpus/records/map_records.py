"""A user's own step: a function of each record, with tokmill's reader, account and whole-or-nothing output."""

import functools
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.job import Job
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import Nested, build, out_setting, setting
from tokmill.core.engine.lineage import write_lineage
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import REJECTS, Manifest
from tokmill.corpus.records.documents import DocumentReader, with_rows
from tokmill.corpus.records.function import Function, apply
from tokmill.corpus.records.keys import first_rows, keys_are_texts, record_keys
from tokmill.corpus.records.verify import record_faults
from tokmill.corpus.records.writer import output_names


@dataclass(frozen=True, kw_only=True)
class _Settings(ReadSettings):
    out: str = out_setting()
    text: Nested | None = setting(None, "the column or template that decides a document's split, as in other jobs")


def map_records(
    function: Function, input: str | os.PathLike[str], *, out: str | os.PathLike[str], **options: Any
) -> Metrics:
    """Write `function(record)` for each record of `input` to a new dataset, and return its metrics.

    The function returns True, a dict, a list of dicts, False or `Drop("reason")`. It is called in input order, on this
    thread. `out` gets a file for each input file, and each result keeps its record's source, split and origin.
    `options` are the reading settings, such as `encoding` and `max_bad`, and `text`.
    """
    settings = build(_Settings, {"input": input, "out": out, **options})
    reading, origins, written = Reading(settings, traced=True), {}, 0
    readers = DocumentReader.by_file(reading.files, settings.text) if settings.text else {}
    wants = {file: with_rows(readers[file].want) if readers else Rows() for file in reading.files}
    names, listing = output_names(reading.files, ".jsonl", [REJECTS]), reading.listing
    # Where a split is in doubt, the files' names must raise that doubt in the next job too.
    splits = listing.declared if listing.has_doubts else {file: file.split for file in reading.files}
    with output_folder("map_records", settings) as folder:
        paths = {file: folder.path(name) for file, name in names.items()}
        results = apply(function, reading, paths, wants.__getitem__, functools.partial(_keys, readers))
        for file, applied in zip(paths, results, strict=True):
            kept = applied.reasons == 0
            for reason, records in zip(applied.names[1:], np.bincount(applied.reasons)[1:].tolist(), strict=True):
                reading.recount(records, "kept", reason)
            origin = write_lineage(folder, names[file], [(file, applied.lines[kept])], applied.keys[kept])
            origin["keys_are_texts"] = keys_are_texts(file, first_rows(file, settings, Rows(names=wants[file].names)))
            origins[names[file]] = origin | ({"source": file.source, "split": splits[file]} if file in splits else {})
            written += int(kept.sum())
        reading.require_kept("the function dropped every one")
        metrics = {"records": reading.records(), "written": written}
        return folder.finish(metrics, reading, details={"origins": origins}, holds_records=True)


def _keys(readers: Mapping[InputFile, DocumentReader], batch: Batch) -> Array:
    return readers[batch.file].read(batch).keys if readers else record_keys(batch)


def _faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    if "origins" in manifest["details"]:  # 0.1.0 stored none
        yield from record_faults(folder, manifest, manifest["metrics"]["written"])


JOB = Job(name="map_records", about=__doc__, settings=dict, run=dict, summary=str, verify=_faults)
