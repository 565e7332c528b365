"""Small files in one task. A step on one batch has a fixed cost of about 1 ms, ten times the work on 10 KB of text."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from tokmill.core.base.errors import TokmillError
from tokmill.core.read.batch import Batch, Columns, Want
from tokmill.core.read.files import InputFile
from tokmill.core.read.unit import Unit, UnitSize

Task = tuple[Unit, Want, tuple[Any, ...]]  # with the further arguments of the work

_BATCH_BYTES = 4096  # what a batch takes beside its text


class Together(NamedTuple):
    """How a job works on several small files at once."""

    key: Callable[[InputFile], object]  # files may be joined if this is equal
    work: Callable[[list[Batch]], list[Any]]  # returns a result for each batch; pure, and it must pickle


def gathered(tasks: Iterator[Task], together: Together, size: UnitSize) -> Iterator[Task | list[Batch]]:
    """Pass the tasks on, but load small files here, and yield runs of like batches that fill about one unit."""
    batches: list[Batch] = []
    shared, filled, records = None, 0, 0
    try:
        for task in tasks:
            (unit, want, _), file = task, task[0].file
            batch = unit.load(want) if size.is_small(file) and isinstance(want, Columns) else None
            key = batch is not None and (together.key(file), repr(want), _form(batch))
            if batches and (key != shared or filled >= size.bytes or records >= size.records):
                yield batches
                batches, filled, records = [], 0, 0
            if batch is None:
                yield task
                continue
            batches.append(batch)
            filled += max(file.size, sum(len(texts.values) for texts in batch.columns.values())) + _BATCH_BYTES
            shared, records = key, records + len(batch)
    except TokmillError:
        yield from filter(None, [batches])  # a fault in these files comes first
        raise
    yield from filter(None, [batches])


def _form(batch: Batch) -> object:
    """Return what joined batches must share, so that a message about the first file's columns is true of that file."""
    return batch.file.format, [*batch.tally.found], bool(batch.rows)
