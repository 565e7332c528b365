"""Map a dataset to the columns that a TRL trainer takes, and write Parquet that `datasets.load_dataset` opens."""

import functools
from pathlib import Path

from tokmill.core.base.errors import DataError, SettingsError, warn
from tokmill.core.base.job import Job, Stage
from tokmill.core.base.metrics import Metrics, metric_key, picked, records_line
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.schema.mappings import Mapping, mapping_to
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.store.folder import Folder, output_folder
from tokmill.posttraining.convert.rules import faults
from tokmill.posttraining.convert.settings import Settings, StageSettings
from tokmill.posttraining.convert.sources import hub_splits, local_splits
from tokmill.posttraining.convert.table import mapped_table
from tokmill.posttraining.inspect.verdicts import label_warnings, why_no_mapping
from tokmill.posttraining.profiling import read_shape

_GROUP_ROWS = 2048
_PARTS_TO_NAME = {
    "sft": "prompt=COLUMN completion=COLUMN",
    "dpo": "prompt=COLUMN chosen=COLUMN rejected=COLUMN",
    "grpo": "prompt=COLUMN",
    "kto": "prompt=COLUMN completion=COLUMN label=COLUMN",
}


def run(settings: StageSettings) -> Metrics:
    if Path(settings.out).resolve() == Path(settings.dataset).resolve():
        raise SettingsError("out is the dataset itself, whose files would mix with the new ones; choose another --out")
    with output_folder("convert", settings) as folder:
        if isinstance(settings, Settings) and settings.is_on_hub:
            splits = hub_splits(settings, folder.scratch)
        else:
            splits = local_splits(settings)
        first_pass = Reading(settings.for_reader(), [file for files in splits.values() for file in files])
        mapping, reading = _mapping(settings, first_pass), first_pass.again()
        # `load_dataset` knows any other split only by the longer name.
        pattern = "{}.parquet" if splits.keys() <= set(SPLITS) else "data/{}-00000-of-00001.parquet"
        rows = {
            split: _write(folder, pattern.format(split), mapping, reading, files) for split, files in splits.items()
        }
        reading.require_kept(f"each would have an empty {' or '.join(mapping.sources)}")
        for split in (split for split, count in rows.items() if not count):
            warn(f"the split {split} has no usable record, and gets no file")
        return folder.finish(
            {"records": reading.records(), "rows": {metric_key(split): count for split, count in rows.items()}},
            reading,
            holds_records=True,
            details={
                "mapping": mapping.sources,
                "columns": list(mapping.kinds),
                "rows": {pattern.format(split): count for split, count in rows.items() if count},
            },
        )


def summary(metrics: Metrics) -> str:
    written = ", ".join(f"{count:,} in {split}" for split, count in metrics["rows"].items())
    return f"{records_line(metrics['records'])}\nrows: {written}"


def _mapping(settings: StageSettings, reading: Reading) -> Mapping:
    """One for all the splits, so that they have the same columns."""
    method, shape = settings.to.upper(), read_shape(reading, settings.map)
    mapping = mapping_to(method, shape)
    if mapping is None:
        raise DataError(
            f"{settings.dataset}: incompatible with {method}: {why_no_mapping(method, shape)}. Its columns are "
            f"{_listed(list(shape.profile.columns))}; tell their parts, as in --map {_PARTS_TO_NAME[settings.to]}"
        )
    if idle := [name for name in settings.map if name in shape.columns and shape.columns[name] not in mapping.columns]:
        warn(f"{method} has no use here for what map names as {', '.join(idle)}")
    if unused := [name for name in shape.profile.columns if name not in mapping.columns]:
        warn(f"columns left out: {_listed(unused)}")
    for warning in label_warnings(method, shape):
        warn(warning)
    return mapping


def _write(folder: Folder, name: str, mapping: Mapping, reading: Reading, files: list[InputFile]) -> int:
    """`load_dataset` fails on a split with no rows, so that gets no file."""
    parquet, rows = None, 0
    for done in reading.map(functools.partial(mapped_table, mapping), Rows(), files, label="converting"):
        if len(done.value):
            parquet = parquet or ParquetFile(folder.path(name), _GROUP_ROWS)
            parquet.append_table(done.value)
            rows += len(done.value)
    if parquet:
        parquet.close()
    return rows


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names[:40])) + (" and more" if names[40:] else "")


JOB = Job(
    name="convert",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="conversions",
    stage=Stage(StageSettings, run, summary),
    rules=faults,
    headline=picked("records.kept"),
)
