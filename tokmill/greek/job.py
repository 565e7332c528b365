"""Turn Greek text into five planes of one byte a letter. Given the output of `folds`, do each fold's train file."""

import functools
import hashlib
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, flattened, metric_key, records_line
from tokmill.core.engine.ordered import worker_count
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import Listing, list_input
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.store.manifest import MANIFEST, is_ours, open_output, read_manifest
from tokmill.greek.encode import to_planes
from tokmill.greek.settings import Settings, Tier
from tokmill.greek.stats import EMPTY, NON_GREEK
from tokmill.greek.verify import faults, is_other_part_of_a_fold, unexpected_files
from tokmill.greek.writer import Piece, Shard

_OWN_REASONS = ("read", "kept", "empty", "non_greek", "unparseable")


def run(settings: Settings) -> Metrics:
    listing = _listing(settings)
    roots = _fold_files(listing.files, settings)
    if roots and Path(settings.input).resolve() == Path(settings.out).resolve():
        # That folder has its own manifest, so each fold's planes get theirs.
        apart = {
            root: replace(settings, input=file.location, out=str(Path(settings.out, root)), held_out=False)
            for root, file in roots.items()
        }
        return _nested({root: _run_whole(each, _listing(each), "/" in root) for root, each in apart.items()})
    if not roots:
        return _run_whole(settings, listing, may_be_empty=False)
    with output_folder("planes", settings) as folder:
        metrics, whole = {}, Reading(settings, list(roots.values()))
        for root, file in roots.items():
            reading = Reading(settings, [file], unit_records=settings.chunk)
            metrics[root] = _write_root(folder, f"{root}/", reading, settings, "/" in root)
            whole.include(reading)
        return folder.finish(_nested(metrics), whole)


def summary(metrics: Metrics) -> str:
    if "records" not in metrics:
        return "\n".join(f"{fold}: {summary(each)}" for fold, each in metrics.items())
    shards = {name: each for name, each in metrics.items() if "records_kept" in each}
    lines = [f"  shards/{name}: {s['records_kept']:,} records, {s['letters']:,} letters" for name, s in shards.items()]
    held_out = [f"  {part}: {records_line(each['records'])}" for part, each in metrics.items() if "records" in each]
    return "\n".join([records_line(metrics["records"]), *lines, *held_out])


def _run_whole(settings: Settings, listing: Listing, may_be_empty: bool) -> Metrics:
    listing.require_only_train()
    with output_folder("planes", settings) as folder:
        reading = Reading(settings, listing.files, unit_records=settings.chunk)
        return folder.finish(_write_root(folder, "", reading, settings, may_be_empty), reading)


def _nested(roots: dict[str, Metrics]) -> Metrics:
    """Return the metrics by fold, with those of `fold_0/val` under those of `fold_0`."""
    folds = {root: dict(metrics) for root, metrics in roots.items() if "/" not in root}
    for root in (root for root in roots if "/" in root):
        fold, part = root.split("/")
        folds.setdefault(fold, {})[part] = roots[root]
    return folds


def _listing(settings: Settings) -> Listing:
    if is_ours(Path(settings.input, MANIFEST)) and read_manifest(settings.input)["job"] == "folds":
        open_output(settings.input)  # a lost fold must not pass unseen
        return list_input(settings)  # the folds are input even where they lie in `out`
    return list_input(settings, settings.out)


def _fold_files(files: list[InputFile], settings: Settings) -> dict[str, InputFile]:
    """Return the files of folds to convert, by the folder that each one's planes go to. Other input has none."""
    parts = ["train", "val", "test"] if settings.held_out else ["train"]
    named = ((re.fullmatch(rf"fold_(\d+)/({'|'.join(parts)})\.[^/]+", file.name), file) for file in files)
    found = {(int(match[1]), parts.index(match[2])): file for match, file in named if match}
    if settings.held_out and not found:
        raise SettingsError(f"{settings.input}: is no output of `folds`, so it has no val and test; leave out held_out")
    return {f"fold_{fold}" + f"/{parts[part]}" * bool(part): found[fold, part] for fold, part in sorted(found)}


def _write_root(folder: Folder, root: str, reading: Reading, settings: Settings, may_be_empty: bool) -> Metrics:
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
        if not may_be_empty:  # a fold's val or test may hold only other tiers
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
    """Return the input's name and SHA-256. For several files, the hash is of the lines that `sha256sum` prints."""
    inputs = reading.inputs()
    if len(inputs) == 1:
        ((name, digest),) = inputs.items()
        return {"source_jsonl": name.rsplit("/")[-1], "source_sha256": digest}
    listing = "".join(f"{digest}  {name}\n" for name, digest in inputs.items())
    return {"source_jsonl": ", ".join(inputs), "source_sha256": hashlib.sha256(listing.encode()).hexdigest()}


def headline(metrics: Metrics) -> Metrics:
    """Return the letters and the kept records, summed over the folds and tiers."""
    flat = flattened(metrics)
    return {key: sum(n for path, n in flat.items() if path.endswith(f".{key}")) for key in ("letters", "records_kept")}


JOB = Job(
    name="planes",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="planes",
    verify=faults,
    unexpected_files=unexpected_files,
    headline=headline,
    own_files=("provenance.json",),
    skips_input=is_other_part_of_a_fold,
)
