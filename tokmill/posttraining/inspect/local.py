"""Local data, checked whole: one pass finds its shape, and a second tries each mapping on each row."""

import functools
import os
from collections import Counter

import numpy as np

from tokmill.core.base.fields import Row
from tokmill.core.base.filesystem import is_url
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import list_input
from tokmill.corpus.schema.profile import Profile
from tokmill.corpus.selection.copies import HashSet
from tokmill.posttraining.features import untabled
from tokmill.posttraining.inspect.findings import Findings, Lengths, Measure
from tokmill.posttraining.inspect.settings import Inspection
from tokmill.posttraining.inspect.snippet import Loading, changed_options
from tokmill.posttraining.inspect.survey import Survey, Surveyor
from tokmill.posttraining.profiling import read_shapes
from tokmill.posttraining.trainers.shapes import Shapes


def open_split(settings: Inspection, out: str | None = None) -> Reading:
    return Reading(settings.for_reader(), list_input(settings.for_reader(), out).split(settings.split))


def examine_whole(settings: Inspection, reading: Reading, measure: Measure | None = None) -> Findings:
    shapes = read_shapes(reading, settings.map)
    reading.require_kept()
    surveyor, survey, seen = Surveyor(shapes), Survey(), HashSet()
    examples: list[Row] = []
    lengths: Lengths = {}
    distinct = 0
    for done in reading.again().map(functools.partial(_examine, shapes, surveyor, measure), Rows(), label="checking"):
        part, hashes, measured, first = done.value
        survey.add(part)
        distinct += int(seen.add(hashes).sum())
        examples = examples or first
        for name, counts in measured.items():
            lengths.setdefault(name, Counter()).update(counts)
    return Findings(
        shapes=shapes,
        surveyor=surveyor,
        survey=survey,
        example=examples[0],
        total=reading.records()["read"],
        duplicates=shapes.profile.rows - distinct,
        records=reading.records(),
        loading=_loading(settings, reading, shapes.profile),
        lengths=lengths,
        config=settings.config,
    )


def _examine(
    shapes: Shapes, surveyor: Surveyor, measure: Measure | None, batch: Batch
) -> tuple[Survey, Array, Lengths, list[Row]]:
    classes = untabled(batch)
    places = [f"{batch.file.name}:{line}" for line in batch.lines.tolist()]
    survey = surveyor.survey(batch.rows, places, classes)
    hashes = np.array(surveyor.hashes(batch.rows), np.uint64)
    return survey, hashes, measure(shapes, batch.rows) if measure else {}, batch.rows[:1]


def _loading(settings: Inspection, reading: Reading, profile: Profile) -> Loading:
    """`load_dataset` where it is sure to give the values that are in the files."""
    files, builder = reading.files, reading.files[0].format
    is_regular = not reading.rejects and all(file.format == builder and _is_plain_path(file.location) for file in files)
    if builder == "json":
        is_regular = is_regular and not settings.encoding and _keeps_its_types(profile) and all(map(_is_plain, files))
    elif builder == "parquet":  # several files may differ in their columns
        is_regular = is_regular and (len(files) == 1 or not any(map(profile.nulls, profile.columns)))
    if is_regular and builder in ("json", "parquet"):
        return Loading([builder], {"data_files": [file.location for file in files], "split": "train"})
    return Loading([settings.dataset, settings.split], changed_options(settings), by_datasets=False)


def _is_plain_path(location: str) -> bool:
    """`datasets` takes a path for a pattern."""
    return not is_url(location) and not any(sign in location for sign in ("*", "?", "[", "::"))


def _keeps_its_types(profile: Profile) -> bool:
    """Its JSON loader reads dates as timestamps, and guesses at a column that is mixed, nested or partly missing."""
    return all(
        profile.kinds(name) in (["text"], ["turns"], ["bool"], ["int"], ["float"])
        and (profile.kind(name) == "text" or not counts["blank"])
        and not (profile.nulls(name) or counts["date"] or counts["rich"] or counts["has_tools"] or counts["mixed"])
        for name, counts in profile.columns.items()
    )


def _is_plain(file: InputFile) -> bool:
    """UTF-8 with no mark: an array, or a record a line."""
    if file.compression or not os.path.isfile(file.location):
        return False
    with open(file.location, "rb") as stored:
        line = stored.readline(2**20).rstrip()
    return b"\0" not in line and (line.startswith(b"[") or (line.startswith(b"{") and line.endswith(b"}")))
