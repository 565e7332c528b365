"""Records as every job reads them, for a script."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from tokmill.core.base.fields import Row, pick
from tokmill.core.base.settings import build
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import list_files
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.splits import split_files


def read_records(
    input: str | os.PathLike[str], split: str = "train", *, columns: Sequence[str] | None = None, **options: Any
) -> Iterator[Row]:
    """Each record of a split, or its `columns`, None where it lacks one. `options` are `encoding`, `max_bad` etc."""
    settings = build(ReadSettings, {"input": input, **options})
    files = split_files(settings.input, list_files(settings.input), split)

    def rows_of(batch: Batch) -> list[Row]:
        if columns is None:
            return batch.rows
        return [row for _, row in batch.parse(lambda row: {name: pick(row, name) for name in columns})]

    for done in Reading(settings, files).map(rows_of, Rows()):
        yield from done.value
