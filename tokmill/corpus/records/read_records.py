"""Records as every job reads them, for a script."""

import functools
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from tokmill.core.base.fields import Row, pick
from tokmill.core.base.settings import build
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.listing import list_input
from tokmill.core.read.settings import ReadSettings


class Records(Iterator[Row]):
    """An iterator over records, which also tells what `max_bad` has left out so far."""

    def __init__(self, settings: ReadSettings, split: str, columns: Sequence[str] | None) -> None:
        self._reading = Reading(settings, list_input(settings).split(split))
        self._columns = columns
        self._rows = self._read()

    def __next__(self) -> Row:
        return next(self._rows)

    def close(self) -> None:
        """Stop reading before the end."""
        self._rows.close()

    @property
    def rejects(self) -> list[dict[str, Any]]:
        """The `file`, `line`, `id` and `reason` of each bad record."""
        return self._reading.rejects

    @property
    def counts(self) -> dict[str, int]:
        """How many records were read so far, such as {"read": 10, "kept": 9, "bad": 1}."""
        return self._reading.records()

    def _read(self) -> Generator[Row, None, None]:
        for done in self._reading.map(
            functools.partial(_rows_of, self._columns), Rows(names=tuple(self._columns or ()))
        ):
            yield from done.value
        self._reading.warn_of_rejects()


def read_records(
    input: str | os.PathLike[str], split: str = "train", *, columns: Sequence[str] | None = None, **options: Any
) -> Records:
    """Iterate over the records of one split as dicts.

    With `columns`, each has just those keys, and None for one that it lacks. `options` are the reading settings, such
    as `encoding` and `max_bad`. Bad records that `max_bad` lets through bring a warning, and are in `.rejects`.
    """
    return Records(build(ReadSettings, {"input": input, **options}), split, columns)


def _rows_of(columns: Sequence[str] | None, batch: Batch) -> list[Row]:
    rows = batch.rows
    if columns is not None:
        rows = [row for _, row in batch.parse(lambda row: {name: pick(row, name) for name in columns})]
    batch.count("kept", len(rows))
    return rows
