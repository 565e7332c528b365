"""Turn Greek text into five planes of one byte a letter. Given the output of `folds`, do each fold's train file."""

import functools
import hashlib
import re
from collections import Counter
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.job import Job, Metrics, flattened, metric_key, records_line
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.base.settings import out_setting, setting
from tokmill.core.engine.ordered import worker_count
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import Listing, list_input
from tokmill.core.read.settings import ReadSettings
from tokmill.core.store.arrays import ParquetFile, append_pickle, read_pickles
from tokmill.core.store.folder import Folder, HashedFile, output_folder
from tokmill.core.store.manifest import MANIFEST, is_ours, open_output, read_manifest
from tokmill.greek.encode import EMPTY, NON_GREEK, Encoded, Stats, to_planes
from tokmill.greek.tables import PLANES
from tokmill.greek.verify import faults, is_other_part_of_a_fold, unexpected_files

_OWN_REASONS = ("read", "kept", "empty", "non_greek", "unparseable")


class Tier(NamedTuple):
    name: str
    folder: str
    clean: float


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    out: str = out_setting(help="the folder to write shards/ into; it may hold the input")
    tiers: tuple[str, ...] = setting(
        ("pristine:v1_punct:1.0", "repaired:v1_punct:0.75", "bronze:bronze_punct:0.5"),
        "TIER:FOLDER:CLEAN for each tier to keep; a folder holds its tiers in this order",
    )
    min_greek: float = setting(0.95, "the least share of Greek among Greek and Latin letters", least=0, most=1)
    held_out: bool = setting(False, "for folds, also convert val and test, into fold_k/val and fold_k/test")
    chunk: int = setting(40_000, "the most records in a unit of work", least=1, recorded=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.tiers or len({tier.name for tier in self.tier_table}) < len(self.tiers):
            raise SettingsError("tiers must name at least one tier, and none twice")
        if self.held_out and {"val", "test"} & {tier.folder for tier in self.tier_table}:
            raise SettingsError("with held_out, no tier's folder may be called val or test; rename it")

    @property
    def tier_table(self) -> list[Tier]:
        return [_tier(written) for written in self.tiers]


def _tier(written: str) -> Tier:
    found = re.fullmatch(r"(.+):([\w-]+):(\d+(?:\.\d+)?)", written, re.ASCII)
    if not found or found[2] in ("skipped", "records", "source_jsonl", "source_sha256"):
        raise SettingsError(
            f"each of tiers must be TIER:FOLDER:CLEAN, such as bronze:bronze_punct:0.5, not {written!r}"
        )
    return Tier(found[1], found[2], float(found[3]))


class Piece(NamedTuple):
    """What one unit holds of one tier."""

    tier: Tier
    encoded: Encoded
    sources: Texts  # of the kept records
    ids: Texts


class Shard:
    def __init__(self, folder: Folder, name: str, tiers: list[Tier], writers: Executor) -> None:
        self._folder, self._name, self._writers = folder, name, writers
        self._planes = [folder.create(f"{name}/{plane}.bin") for plane in PLANES]
        self._index = ParquetFile(folder.path(f"{name}/index.parquet"))
        self._spools = {tier: folder.scratch / f"{tier.folder}-{at}" for at, tier in enumerate(tiers) if at}
        self._letters = 0
        self._stats = Stats()
        nothing = Texts.of([])
        self._write(Piece(tiers[0], Encoded([], np.zeros(0, np.int64), Stats()), nothing, nothing))

    def add(self, piece: Piece) -> None:
        if piece.tier in self._spools:
            append_pickle(self._spools[piece.tier], piece)
        else:
            self._write(piece)

    def close(self) -> dict[str, Any]:
        """Write the later tiers, the index and `stats.json`, and return the stats."""
        for path in filter(Path.exists, self._spools.values()):
            for piece in read_pickles(path):
                self._write(piece)
            path.unlink()
        self._index.close()
        report = self._stats.report()
        self._folder.write_json(f"{self._name}/stats.json", report)
        return report

    def _write(self, piece: Piece) -> None:
        written = self._writers.map(HashedFile.write, self._planes, piece.encoded.planes)
        lengths = piece.encoded.lengths[piece.encoded.lengths > 0]
        offsets = self._letters + offsets_of(lengths)
        self._index.append(
            {
                "offset": offsets[:-1],
                "length": lengths,
                "tier": Texts.of([piece.tier.name] * len(lengths)),
                "clean": np.full(len(lengths), piece.tier.clean),
                "source": piece.sources,
                "id": piece.ids,
            }
        )
        self._letters = int(offsets[-1])
        self._stats.add(piece.encoded.stats)
        list(written)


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
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    verify=faults,
    unexpected_files=unexpected_files,
    headline=headline,
    own_files=("provenance.json",),
    skips_input=is_other_part_of_a_fold,
)
