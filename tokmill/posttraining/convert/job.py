"""Map a dataset to the columns that a TRL trainer takes, and write Parquet that `datasets.load_dataset` opens."""

import functools
from pathlib import Path

from tokmill.core.base.errors import DataError, SettingsError, warn
from tokmill.core.base.fields import plain_name
from tokmill.core.base.job import Job, Stage
from tokmill.core.base.metrics import Metrics, metric_key, picked, records_line
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.schema.conversion import Conversion, conversion_to, why_no_mapping
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.store.folder import Folder, output_folder
from tokmill.posttraining.convert.rules import faults
from tokmill.posttraining.convert.settings import Converting, Settings, StageSettings
from tokmill.posttraining.convert.sources import hub_splits, local_splits
from tokmill.posttraining.convert.table import mapped_table
from tokmill.posttraining.inspect.verdicts import cautions
from tokmill.posttraining.profiling import read_shapes

_GROUP_ROWS = 2048
_PARTS_TO_NAME = {
    "sft": "prompt=COLUMN completion=COLUMN",
    "dpo": "prompt=COLUMN chosen=COLUMN rejected=COLUMN",
    "grpo": "prompt=COLUMN",
    "kto": "prompt=COLUMN completion=COLUMN label=COLUMN",
}


def run(settings: Converting) -> Metrics:
    if Path(settings.out).resolve() == Path(settings.dataset).resolve():
        raise SettingsError("out is the dataset itself, whose files would mix with the new ones; choose another --out")
    with output_folder("convert", settings) as folder:
        if isinstance(settings, Settings) and settings.is_on_hub:
            splits = hub_splits(settings, folder.scratch)
        else:
            splits = local_splits(settings)
        first_pass = Reading(settings.for_reader(), [file for files in splits.values() for file in files])
        conversion, reading = _conversion(settings, first_pass), first_pass.again()
        # `load_dataset` knows any other split only by the longer name.
        pattern = "{}.parquet" if splits.keys() <= set(SPLITS) else "data/{}-00000-of-00001.parquet"
        rows = {
            split: _write(folder, pattern.format(split), conversion, reading, files) for split, files in splits.items()
        }
        first = next((f"{each['file']}:{each['line']}: {each['reason']}" for each in reading.rejects), None)
        reading.require_kept(first or f"each would have an empty {' or '.join(conversion.sources)}, or a false label")
        for split in (split for split, count in rows.items() if not count):
            warn(f"the split {split} has no usable record, and gets no file")
        metrics = {"records": reading.records(), "rows": {metric_key(split): count for split, count in rows.items()}}
        return folder.finish(
            metrics | ({"unused_columns": conversion.unused} if conversion.unused else {}),
            reading,
            holds_records=True,
            details={
                "mapping": conversion.sources,
                "columns": list(conversion.kinds),
                "rows": {pattern.format(split): count for split, count in rows.items() if count},
            },
        )


def summary(metrics: Metrics) -> str:
    written = ", ".join(f"{count:,} in {split}" for split, count in metrics["rows"].items())
    lines = [records_line(metrics["records"]), f"rows: {written}"]
    if unused := metrics.get("unused_columns"):
        lines.append(f"columns that were not used: {_listed(unused)}")
    return "\n".join(lines)


def _conversion(settings: Converting, reading: Reading) -> Conversion:
    """One for all the splits, so that they have the same columns."""
    method, shapes = settings.to.upper(), read_shapes(reading, settings.map)
    conversion = conversion_to(method, shapes, settings.conversational)
    if conversion is None and conversion_to(method, shapes):
        raise DataError(f"{settings.dataset}: is plain text, which has no turns; leave out --conversational")
    if conversion is None:
        raise DataError(
            f"{settings.dataset}: incompatible with {method}: {why_no_mapping(method, shapes.shapes[0])}. Its columns "
            f"are {_listed(list(shapes.profile.columns))}; tell their parts, as in --map {_PARTS_TO_NAME[settings.to]}"
        )
    used = {plain_name(name) for _, mapping in conversion.mapped for name in mapping.used}
    if idle := [part for part, name in settings.map.items() if name and plain_name(name) not in used]:
        warn(f"{method} has no use here for what map names as {', '.join(idle)}")
    for warning in cautions(conversion):
        warn(warning)
    return conversion


def _write(folder: Folder, name: str, conversion: Conversion, reading: Reading, files: list[InputFile]) -> int:
    """`load_dataset` fails on a split with no rows, so that gets no file."""
    parquet, rows = None, 0
    for done in reading.map(functools.partial(mapped_table, conversion), Rows(), files, label="converting"):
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
