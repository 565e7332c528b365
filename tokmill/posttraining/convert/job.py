"""Map a dataset to the columns that a TRL trainer takes, and write Parquet that `datasets.load_dataset` opens."""

import functools
import pickle
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, warn
from tokmill.core.base.fields import plain_name
from tokmill.core.base.job import Job, Metrics, input_lines, metric_key, picked, ratio
from tokmill.core.base.kernel import Array
from tokmill.core.base.settings import REQUIRED, out_setting, setting
from tokmill.core.encode.sources import load_published, load_tokenizer
from tokmill.core.engine.origins import write_lineage
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.read.listing import list_input
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.store.folder import Folder, output_folder
from tokmill.corpus.records.keys import groups_by_file
from tokmill.corpus.selection.holdout import HoldoutSettings
from tokmill.posttraining.convert.splits import Piece, Splits, divided
from tokmill.posttraining.convert.table import Mapped, Measurer, mapped_table
from tokmill.posttraining.convert.verify import faults
from tokmill.posttraining.dataset import DatasetSettings, HubSettings
from tokmill.posttraining.features import read_shapes
from tokmill.posttraining.inspect.verdicts import cautions
from tokmill.posttraining.trainers.conversion import Conversion
from tokmill.posttraining.viewer import Viewer

_PINNED = re.compile(r"\w[\w.-]*/\w[\w.-]*@[0-9a-f]{40}|gpt2|cl100k_base|o200k_base")
_GROUP_ROWS = 2048
_PARTS_TO_NAME = {
    "sft": "prompt=COLUMN completion=COLUMN",
    "dpo": "prompt=COLUMN chosen=COLUMN rejected=COLUMN",
    "grpo": "prompt=COLUMN",
    "kto": "prompt=COLUMN completion=COLUMN label=COLUMN",
}


@dataclass(frozen=True, kw_only=True)
class Converting(HoldoutSettings, DatasetSettings):
    to: Literal["sft", "dpo", "grpo", "kto"] = setting(REQUIRED, "the trainer that is to take the data")
    out: str = out_setting()
    split: str | None = setting(None, "the one split to convert (default: all)")
    conversational: bool = setting(False, "write turns in the place of plain text, for TRL to apply a chat template")
    tokenizer: str | None = setting(
        None,
        "measure preference data in its tokens; in params.yaml, a Hub id at a commit (owner/name@COMMIT)",
        recorded=False,  # the manifest holds its hashes
    )
    max_length: int | None = setting(None, "leave out a record whose prompt and either reply have more tokens", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_length is not None and self.tokenizer is None:
            raise SettingsError("max_length counts tokens; name the tokenizer too")
        if self.tokenizer is not None and self.to not in ("dpo", "kto"):
            raise SettingsError("tokenizer is for dpo and kto; to limit the length of SFT data, use `sft --context`")


@dataclass(frozen=True, kw_only=True)
class StageSettings(Converting):
    """The settings of a stage. DVC sees no change on the Hub, so its data is local and its tokenizer is pinned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.tokenizer is not None and not _PINNED.fullmatch(self.tokenizer):
            raise SettingsError(
                f"tokenizer {self.tokenizer!r} could change without DVC seeing it; name a Hub model at a commit, as "
                "owner/name@COMMIT, or run `tokmill convert` in a stage of your own that has the tokenizer as a dep"
            )


@dataclass(frozen=True, kw_only=True)
class Settings(Converting, HubSettings):
    pass


def run(settings: Converting) -> Metrics:
    if Path(settings.out).resolve() == Path(settings.dataset).resolve():
        raise SettingsError("out is the dataset itself, whose files would mix with the new ones; choose another --out")
    load = load_published if isinstance(settings, StageSettings) else load_tokenizer
    tokenizer = None if settings.tokenizer is None else load(settings.tokenizer)
    with output_folder("convert", settings) as folder:
        splits, metrics = _splits(settings, folder.scratch)
        first_pass = Reading(settings.for_reader(), [file for files in splits.values() for file in files], traced=True)
        traced = {file: file for file in first_pass.files}
        conversion, reading = _conversion(settings, first_pass), first_pass.again()
        measurer = Measurer(tokenizer, settings.max_length, conversion.is_chat) if tokenizer else None
        groups = groups_by_file(reading.files, settings.group)
        work = functools.partial(mapped_table, conversion, measurer, settings, groups)
        longer = Counter(chosen_longer=0, rejected_longer=0, same_length=0)
        units: dict[str, list[Mapped]] = {file.location: [] for file in reading.files}
        wants = {file: Rows(needed=(group,) if group else ()) for file, group in groups.items()}
        for number, done in enumerate(reading.map(work, wants.__getitem__, label="converting")):
            longer.update(done.value.longer)
            # A row's split is known only once all are read, so the tables wait on disk.
            (waiting := folder.scratch / f"{number}.pickle").write_bytes(pickle.dumps(done.value.table))
            units[done.file.location].append(done.value._replace(table=waiting))
        reading.require_kept(_advice(reading, conversion))
        pieces = divided(settings, reading, {name: [traced[f] for f in files] for name, files in splits.items()}, units)
        # `load_dataset` knows any other split only by the longer name.
        pattern = "{}.parquet" if splits.keys() <= set(SPLITS) else "data/{}-00000-of-00001.parquet"
        rows, origins = dict.fromkeys(pieces, 0), {}
        for split, its in pieces.items():
            if origin := _write(folder, name := pattern.format(split), its):
                rows[split], origins[name] = sum(records for *_, records in origin["files"]), origin
        for split in (split for split, count in rows.items() if not count):
            warn(f"the split {split} has no usable record, and gets no file")

        metrics |= {"records": reading.records(), "rows": {metric_key(name): n for name, n in rows.items()}}
        if longer.total():
            metrics["pairs"] = dict(longer) | {"chosen_longer_share": ratio(longer["chosen_longer"], longer.total())}
        for key, names in (("kept_columns", conversion.kept), ("unused_columns", conversion.unused)):
            metrics |= {key: names} if names else {}
        details = {
            "mapping": conversion.sources,
            "columns": list(conversion.kinds),
            "rows": {pattern.format(split): count for split, count in rows.items() if count},
            "origins": origins,
        }
        identity = tokenizer.identity if tokenizer else None
        return folder.finish(metrics, reading, tokenizer=identity, holds_records=True, details=details)


def summary(metrics: Metrics) -> str:
    written = ", ".join(f"{count:,} in {split}" for split, count in metrics["rows"].items())
    lines = [input_lines(metrics), f"rows: {written}"]
    if pairs := metrics.get("pairs"):
        lines.append(
            f"the chosen side is the longer in {pairs['chosen_longer']:,} pairs ({pairs['chosen_longer_share']:.0%}), "
            f"and the rejected side in {pairs['rejected_longer']:,}"
        )
    if kept := metrics.get("kept_columns"):
        lines.append(f"columns that stay beside the examples: {_listed(kept)}")
    if unused := metrics.get("unused_columns"):
        lines.append(f"columns that were not used: {_listed(unused)}")
    return "\n".join(lines)


def _advice(reading: Reading, conversion: Conversion) -> str:
    """Return the remedy to give if no record is kept."""
    if reading.rejects:
        return "{file}:{line}: {reason}".format_map(reading.rejects[0])
    advice = {
        "too_long": "raise max_length",
        "same_tokens": "the chosen and the rejected reply must differ",
        "undesirable": "to keep answers that are labelled false, pass --map label=",
    }
    empty = f"each would have an empty {' or '.join(conversion.sources)}"
    return next((each for reason, each in advice.items() if reason in reading.records()), empty)


def _conversion(settings: Converting, reading: Reading) -> Conversion:
    """Return one conversion for all splits, so that they have the same columns, and warn of its guesses."""
    method, shapes = settings.to.upper(), read_shapes(reading, settings.map)
    conversion = Conversion(method, shapes, settings.conversational)
    if conversion.fault and not Conversion(method, shapes).fault:
        raise DataError(f"{settings.dataset}: is plain text, which has no turns; leave out --conversational")
    if conversion.fault:
        raise DataError(
            f"{settings.dataset}: incompatible with {method}: {conversion.fault}. Its columns "
            f"are {_listed(list(shapes.profile.columns))}; tell their parts, as in --map {_PARTS_TO_NAME[settings.to]}"
        )
    used = set(map(plain_name, conversion.used))
    if idle := [part for part, name in settings.map.items() if name and plain_name(name) not in used]:
        warn(f"{method} has no use here for what map names as {', '.join(idle)}")
    for warning in cautions(conversion):
        warn(warning)
    return conversion


def _write(folder: Folder, name: str, pieces: list[Piece]) -> dict[str, Any] | None:
    """Write a split, and return its origins. `load_dataset` fails on a file with no row."""
    parquet, keys, lines = None, [], dict[InputFile, list[Array]]()
    for file, unit, mask in pieces:
        keys.append(unit.examples.own_keys[mask])
        lines.setdefault(file, []).append(unit.examples.lines[mask])
        if mask.any():
            parquet = parquet or ParquetFile(folder.path(name), _GROUP_ROWS)
            parquet.append_table(pickle.loads(unit.table.read_bytes()).filter(mask))
    if parquet is None:
        return None
    parquet.close()
    inputs = [(file, np.concatenate(its_lines)) for file, its_lines in lines.items()]
    return write_lineage(folder, name, inputs, np.concatenate(keys), merged=True)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:40])) + (" and more" if names[40:] else "")


def _splits(settings: Converting, scratch: Path) -> tuple[Splits, Metrics]:
    """Return the files of the splits to convert, and how many files each of a local dataset's splits has."""
    if isinstance(settings, Settings) and settings.is_on_hub:
        return _hub_splits(settings, scratch), {}
    listing = list_input(settings.for_reader(), settings.out)
    if settings.split is None:
        return listing.by_split(), listing.metrics()
    return {settings.split: listing.split(settings.split)}, {}


def _hub_splits(settings: Settings, scratch: Path) -> Splits:
    """Download the Parquet files that the Hub's viewer lists, and return those of each split."""
    viewer = Viewer(settings.dataset, settings.endpoint)
    listing = viewer.parquet_files(viewer.config_with(settings.config, settings.split))
    listed = [file for file in listing.parquet_files if settings.split in (None, file.split)]
    if not listed or any(listing.partial and "/partial-" in file.url for file in listed):
        raise DataError(
            f"{settings.dataset}: the viewer holds {'only a part' if listed else 'no Parquet copy'} of it; "
            "fetch its files with `tokmill download`, and convert their folder"
        )
    splits: Splits = {}
    for file in listed:
        split = str(file.split)
        if not re.fullmatch(r"\w+(\.\w+)*", split):  # as `datasets` demands, and it names files here
            raise DataError(f"{settings.dataset}: {split!r} cannot name a split; choose another with --split")
        files = splits.setdefault(split, [])
        path = scratch / f"{split}-{len(files):04}.parquet"
        viewer.save(file, path)
        files.append(InputFile(str(path), path.name, "parquet", None, path.stat().st_size, split, split))
    return splits


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    stage=Job(settings=StageSettings, run=run, summary=summary),
    verify=faults,
    headline=picked("records.kept"),
)
