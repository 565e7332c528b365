"""Records as `folds` holds them: the JSON line, the runs of words and the sentences of each, in parallel arrays."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import msgspec
import numpy as np

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, as_label, as_text, find_column, pick, with_field
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.engine.ordered import thread_map
from tokmill.core.store.arrays import append_pickle, read_pickles

Result = TypeVar("Result")

BLOCK_BYTES = 2**20  # each file gets a zstd frame for each block, so this decides bytes
FACTS = np.dtype(
    [
        ("keys", np.uint64, (2, 2)),  # the wide hash of its words as written, and joined
        ("group", np.uint64),  # the hash of its group's name, or its first key if it is not `grouped`
        ("characters", np.int64),
        ("grouped", bool),
        ("train_only", bool),
    ]
)


@dataclass(frozen=True)
class Records:
    lines: Texts
    runs: Ragged
    joined_runs: Ragged
    sentences: Ragged
    facts: Array

    @classmethod
    def stack(cls, parts: Sequence["Records"]) -> "Records":
        lines, *others, facts = zip(*(vars(part).values() for part in parts), strict=True)
        runs, joined_runs, sentences = map(Ragged.stack, others)
        return cls(Texts.stack(lines), runs, joined_runs, sentences, np.concatenate(facts))

    def __len__(self) -> int:
        return len(self.facts)

    def between(self, first: int, last: int) -> "Records":
        runs, joined, sentences = (each.between(first, last) for each in (self.runs, self.joined_runs, self.sentences))
        return Records(self.lines.between(first, last), runs, joined, sentences, self.facts[first:last])


def in_blocks(parts: Iterable[Records], size: int) -> Iterator[Records]:
    """Yield the same records in blocks that end once their lines have `size` bytes, however they arrive."""
    waiting, waiting_bytes = [], 0
    for part in parts:
        waiting.append(part)
        waiting_bytes += len(part.lines.values)
        if waiting_bytes < size:
            continue
        records, first = Records.stack(waiting), 0
        offsets = records.lines.offsets
        while (last := int(np.searchsorted(offsets, offsets[first] + size))) < len(offsets):
            yield records.between(first, last)
            first = last
        waiting, waiting_bytes = [records.between(first, len(records))], offsets[-1] - offsets[first]
    if waiting_bytes:
        yield Records.stack(waiting)


class Spool:
    """Keeps the corpus on disk, in blocks, between its one reading and the writing of the folds."""

    def __init__(self, scratch: Path, parts: Iterable[Records], workers: int | None) -> None:
        self._path, self._workers = scratch / "blocks", workers
        self.line_bytes, facts = 0, [np.zeros(0, FACTS)]
        for block in in_blocks(parts, BLOCK_BYTES):
            append_pickle(self._path, block)
            facts.append(block.facts)
            self.line_bytes += len(block.lines.values)
        self.facts, self._starts = np.concatenate(facts), np.cumsum(list(map(len, facts)))

    def map(self, work: Callable[[Records, Array], Result], values: Array) -> Iterator[Result]:
        """Yield `work(block, its records' slice of values)` for each block, in order."""
        tasks = zip(read_pickles(self._path), np.split(values, self._starts[1:-1]), strict=True)
        return thread_map(lambda task: work(*task), tasks, self._workers)


def to_line(row: Row, known: tuple[str, ...] = ()) -> bytes:
    """Return the row as a JSON line that does not show the input's form: keys are sorted, and `known` ones spelled so.

    Bytes become text in the known fields, and base64 in others.
    """
    for name in known:
        if name not in row and (column := find_column(row, name)) is not None:
            row = {name if key == column else key: value for key, value in row.items()}
    if not {bytes, dict}.isdisjoint(map(type, row.values())):
        for name in known:
            if isinstance(value := pick(row, name), bytes):
                row = with_field(row, name, as_text(value, name))
    return msgspec.json.encode(dict(sorted(row.items())), enc_hook=_refuse) + b"\n"


def segment_line(row: Row, column: str, text: str, number: int) -> bytes:
    name = f"{as_label(pick(row, 'id'), 'id')}#seg{number}"
    return to_line(with_field(with_field(row, column, text), "id", name))


def _refuse(value: Any) -> NoReturn:
    raise BadRecord(f"a field holds a {type(value).__name__}, which JSON cannot; turn it into text or a number")
