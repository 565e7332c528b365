"""Local data, checked whole: one pass finds its shape, and a second tries each mapping on each row."""

import functools
from collections import Counter

import numpy as np

from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.listing import list_input
from tokmill.corpus.selection.copies import HashSet
from tokmill.posttraining.features import restore_records
from tokmill.posttraining.inspect.settings import Inspection
from tokmill.posttraining.inspect.survey import Findings, Lengths, Measure, Survey, Surveyor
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
        lengths=lengths,
        config=settings.config,
    )


def _examine(
    shapes: Shapes, surveyor: Surveyor, measure: Measure | None, batch: Batch
) -> tuple[Survey, Array, Lengths, list[Row]]:
    classes = restore_records(batch)
    places = [f"{batch.file.name}:{line}" for line in batch.lines.tolist()]
    survey = surveyor.survey(batch.rows, places, classes)
    hashes = np.array(surveyor.hashes(batch.rows), np.uint64)
    return survey, hashes, measure(shapes, batch.rows) if measure else {}, batch.rows[:1]
