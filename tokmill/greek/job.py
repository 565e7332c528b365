"""Turn Greek text into five planes of one byte a letter. Given the output of `folds`, do each fold's train file."""

import dataclasses
import functools
import hashlib
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, flattened, metric_key, records_line
from tokmill.core.engine.ordered import worker_count
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile, list_files
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import MANIFEST, is_ours, open_output, read_manifest
from tokmill.greek.encode import to_planes
from tokmill.greek.rules import faults, strays
from tokmill.greek.settings import Settings, Tier
from tokmill.greek.stats import EMPTY, NON_GREEK
from tokmill.greek.writer import Piece, Shard

_OWN_REASONS = ("read", "kept", "empty", "non_greek", "unparseable")


def run(settings: Settings) -> Metrics:
    files = _input_files(settings)
    folds = _train_files(files)
    if folds and Path(settings.input).resolve() == Path(settings.out).resolve():
        # That folder has its own manifest, so each fold's planes get theirs.
        return {
            fold: run(dataclasses.replace(settings, input=file.location, out=str(Path(settings.out, fold))))
            for fold, file in folds.items()
        }
    with output_folder("planes", settings) as folder:
        if not folds:
            reading = Reading(settings, files, unit_records=settings.chunk)
            return folder.finish(_write_root(folder, "", reading, settings), reading)
        metrics, whole = {}, Reading(settings, list(folds.values()))
        for fold, file in folds.items():
            reading = Reading(settings, [file], unit_records=settings.chunk)
            metrics[fold] = _write_root(folder, f"{fold}/", reading, settings)
            whole.include(reading)
        return folder.finish(metrics, whole)


def summary(metrics: Metrics) -> str:
    if "records" not in metrics:
        return "\n".join(f"{fold}: {summary(each)}" for fold, each in metrics.items())
    shards = {name: each for name, each in metrics.items() if name not in ("records", "skipped")}
    lines = [f"  shards/{name}: {s['records_kept']:,} records, {s['letters']:,} letters" for name, s in shards.items()]
    return "\n".join([records_line(metrics["records"]), *lines])


def _input_files(settings: Settings) -> list[InputFile]:
    if is_ours(Path(settings.input, MANIFEST)) and read_manifest(settings.input)["job"] == "folds":
        open_output(settings.input)  # a lost fold must not pass unseen
        return list_files(settings.input)  # the folds are input even where they lie in `out`
    return list_files(settings.input, settings.out)


def _train_files(files: list[InputFile]) -> dict[str, InputFile]:
    """Each fold's, where INPUT is a folder of folds."""
    found = {int(fold[1]): file for file in files if (fold := re.fullmatch(r"fold_(\d+)/train\.[^/]+", file.name))}
    return {f"fold_{number}": found[number] for number in sorted(found)}


def _write_root(folder: Folder, root: str, reading: Reading, settings: Settings) -> Metrics:
    tiers = settings.tier_table
    want = Columns(("text",), ("tier", "id", "source"), ("tier",), ("tier", tuple(tier.name for tier in tiers)))
    skipped: Counter[str] = Counter()
    with ThreadPoolExecutor(worker_count(settings.workers)) as writers:
        shards = {
            name: Shard(folder, f"{root}shards/{name}", [tier for tier in tiers if tier.folder == name], writers)
            for name in dict.fromkeys(tier.folder for tier in tiers)
        }
        for done in reading.map(functools.partial(_encode, tiers, settings.min_greek), want, label=f"{root}planes"):
            pieces, others = done.value
            skipped.update(others)
            for piece in pieces:
                shards[piece.tier.folder].add(piece)
        reading.require_kept(f"planes keeps Greek text of the tiers {', '.join(tier.name for tier in tiers)}")
        stats = {name: shard.close() for name, shard in shards.items()}

    skipped += Counter(unparseable=len(reading.rejects))
    sizes = {name: {key: s[key] for key in ("letters", "records_kept", "records_in")} for name, s in stats.items()}
    folder.write_json(f"{root}provenance.json", _origin(reading) | sizes | {"skipped": dict(sorted(skipped.items()))})
    counted = {name: {key: n for key, n in s.items() if isinstance(n, int)} for name, s in stats.items()}
    return {"records": reading.records(bad="unparseable"), **counted}


def _encode(tiers: list[Tier], min_greek: float, batch: Batch) -> tuple[list[Piece], Counter[str]]:
    names = batch.columns["tier"].tolist()
    others = Counter(names)
    pieces = []
    for tier in tiers:
        if others.pop(tier.name, 0):
            rows = np.array([row for row, name in enumerate(names) if name == tier.name])
            encoded = to_planes(batch.columns["text"], rows, min_greek)
            kept = rows[encoded.lengths > 0]
            batch.count("kept", len(kept))
            batch.count("empty", encoded.lengths == EMPTY)
            batch.count("non_greek", encoded.lengths == NON_GREEK)
            pieces.append(Piece(tier, encoded, batch.columns["source"].take(kept), batch.columns["id"].take(kept)))
    others += Counter(missing_tier=others.pop("", 0))
    for name, count in others.items():
        batch.count(f"tier_{name}" if name in _OWN_REASONS else metric_key(name), count)
    return pieces, others


def _origin(reading: Reading) -> dict[str, str]:
    """For several files: their names, and the SHA-256 of the lines that `sha256sum` prints for them."""
    inputs = reading.inputs()
    if len(inputs) == 1:
        ((name, digest),) = inputs.items()
        return {"source_jsonl": name.rsplit("/")[-1], "source_sha256": digest}
    listing = "".join(f"{digest}  {name}\n" for name, digest in inputs.items())
    return {"source_jsonl": ", ".join(inputs), "source_sha256": hashlib.sha256(listing.encode()).hexdigest()}


def headline(metrics: Metrics) -> Metrics:
    """Totals over the folds and tiers."""
    flat = flattened(metrics)
    return {key: sum(n for path, n in flat.items() if path.endswith(f".{key}")) for key in ("letters", "records_kept")}


JOB = Job(
    name="planes",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="planes",
    rules=faults,
    strays=strays,
    headline=headline,
)
