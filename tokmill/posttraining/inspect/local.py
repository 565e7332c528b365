"""Local data, checked whole: one pass finds its shape, and a second tries each mapping on each row."""

import functools
from collections.abc import Iterator

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.listing import list_input
from tokmill.corpus.selection.copies import repeats
from tokmill.posttraining.features import read_shapes, restore_records
from tokmill.posttraining.inspect.settings import Inspection
from tokmill.posttraining.inspect.survey import Findings, Measure, Survey, Surveyor


def open_split(settings: Inspection, out: str | None = None) -> Reading:
    return Reading(settings.for_reader(), list_input(settings.for_reader(), out).split(settings.split))


def examine_whole(settings: Inspection, reading: Reading, measure: Measure | None = None) -> Findings:
    surveyor, survey = Surveyor(read_shapes(reading, settings.map), measure), Survey()
    reading.require_kept()

    def hashes() -> Iterator[Array]:
        for done in reading.again().map(functools.partial(_examine, surveyor), Rows(), label="checking"):
            survey.add(done.value[0])
            yield done.value[1]

    survey.checks["duplicates"] = int(repeats(hashes()).sum())
    return Findings(surveyor, survey, reading.records(), reading.records()["read"], settings.config)


def _examine(surveyor: Surveyor, batch: Batch) -> tuple[Survey, Array]:
    classes = restore_records(batch, surveyor.shapes.named)
    places = [f"{batch.file.name}:{line}" for line in batch.lines.tolist()]
    return surveyor.survey(batch.rows, places, classes), Texts.of(surveyor.contents(batch.rows)).wide_hashes()
