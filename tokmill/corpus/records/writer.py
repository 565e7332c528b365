"""An input file written again with some of its records: a table as Parquet, and any other as JSON Lines."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import Row, find_column
from tokmill.core.base.kernel import Array
from tokmill.core.engine.extraction import Extraction
from tokmill.core.engine.ordered import worker_count
from tokmill.core.engine.part_store import PartStore
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.unit import UnitSize
from tokmill.corpus.records.tables import Table

_SPECIAL = re.compile(r"[][*?:\\]")  # `datasets` takes a name with one of these for a pattern or a URL


@dataclass(frozen=True)
class Plan:
    """What becomes of the records of a file that were judged. A record's *number* is its index here."""

    places: Array  # among all of the file's records, bad ones too
    kept: Array
    changed: Array
    shown: Array  # those to hand back, after their change
    added: Any = None  # an Arrow table of further columns


def output_names(files: Sequence[InputFile], json_suffix: str, reserved: Collection[str]) -> dict[InputFile, str]:
    """Return each file's name in the output. Where two would have one name, a shard's number tells them apart."""
    suffixes = {file: ".parquet" if file.is_table else json_suffix for file in files}
    stems = {file: _SPECIAL.sub("_", file.stem) for file in files}
    wished, taken, names = {(stems[file] + suffixes[file]).casefold() for file in files}, {*reserved}, {}
    for file in sorted(files, key=lambda file: file.name):
        name, number = stems[file] + suffixes[file], 1
        while name.casefold() in taken or (number > 1 and name.casefold() in wished):
            number += 1
            name = f"{stems[file]}-{number}{suffixes[file]}"
        taken.add(name.casefold())
        names[file] = name
    return {file: names[file] for file in files}


def row_numbers(lines: Array, places: Array) -> Array:
    """Return each record's line or, where several share one as in a JSON array, its number."""
    return lines if (np.diff(lines) > 0).all() else places + 1


def rewrite(
    file: InputFile,
    settings: ReadSettings,
    want: Rows,
    plan: Plan,
    change: Callable[[list[Row], Array], list[Row]],
    path: Path | None,
    is_private: Callable[[str], object],
    store: PartStore | None = None,
) -> tuple[dict[int, Row], dict[str, Any]]:
    """Write the kept records to `path`. With none, the file is only read, as far as its last shown record.

    Return the shown records by number, and each column's Arrow type or, for JSON Lines, its set of Python types.
    `change` gets rows and their numbers.
    A table loses the metadata that `is_private`. `store` may hold a web archive's text.
    """
    form = Table(file, is_private) if file.is_table else _JsonLines(file, settings, want, store)
    result, wanted = dict[int, Row](), plan.kept if path else np.zeros_like(plan.kept)
    numbers = np.flatnonzero(wanted | plan.shown)
    needed, done = plan.places[numbers], 0
    writer, added = form.writer(path) if path else contextlib.nullcontext(), {}
    if path and plan.added is not None and isinstance(form, Table):
        _check_new(file, plan.added, form.schema.names)
        added = {column.name: column.type for column in plan.added.schema}
        writer = form.writer(path, pa.schema([*form.schema, *plan.added.schema], form.schema.metadata))
    with contextlib.closing(form.pieces()) as pieces, writer as write:
        for places, records in pieces if len(needed) else ():
            end = int(np.searchsorted(needed, places[-1], "right"))
            some, indexes = numbers[done:end], np.searchsorted(places, needed[done:end])
            if len(missing := np.flatnonzero(places[indexes] != needed[done:end])):
                done += int(missing[0])
                break
            records = form.take(records, indexes)
            if len(changed := np.flatnonzero(plan.changed[some])):
                rows = change(form.rows(form.take(records, changed)), some[changed])
                records = form.replace(records, changed, rows)
            shown = np.flatnonzero(plan.shown[some])
            result |= zip(some[shown].tolist(), form.rows(form.take(records, shown)), strict=True)
            if write:
                records = form.take(records, np.flatnonzero(wanted[some]))
                write(records if plan.added is None else form.beside(records, plan.added.take(some[wanted[some]])))
            if (done := end) == len(needed):
                break
    if done < len(needed):
        raise DataError(
            f"{file.location}: record {needed[done] + 1:,} was judged, but cannot be read whole to be written; "
            "mend or remove it, or run the job again if the file has changed"
        )
    return result, form.types | added


def _check_new(file: InputFile, added: Any, columns: Iterable[str]) -> None:
    for name in (name for name in added.column_names if find_column(columns, name)):
        raise DataError(f"{file.name}: has a column {name!r} already; name the new one, as --annotate my_{name}={name}")


@contextlib.contextmanager
def json_lines_writer(path: Path, workers: int | None) -> Iterator[Callable[[bytes], object]]:
    """Yield a function that takes the lines to write. They are compressed if the name ends in .zst."""
    import zstandard

    # With one thread or more, zstd writes the same bytes however many there are, and however the data arrives.
    # With none it does so up to 512 KiB, and saves most of a millisecond.
    threads = 0 if workers == 0 else min(4, worker_count(workers))
    packer = zstandard.ZstdCompressor(2, write_checksum=True, threads=threads)
    with path.open("wb") as file, packer.stream_writer(file) if path.suffix == ".zst" else file as stream:
        yield stream.write


@dataclass(frozen=True)
class _JsonLines:
    file: InputFile
    settings: ReadSettings
    want: Rows
    store: PartStore | None
    types: dict[str, Any] = field(default_factory=dict)

    def pieces(self) -> Any:
        first = 0
        for batch in Extraction(self.settings, UnitSize.of(), self.store).batches(self.file, self.want):
            if len(batch):
                yield first + batch.places, batch.rows
            first += batch.tally.read

    def take(self, records: list[Row], indexes: Array) -> list[Row]:
        return [records[at] for at in indexes.tolist()]

    def beside(self, records: list[Row], added: Any) -> list[Row]:
        _check_new(self.file, added, set[str]().union(*records))
        return [row | cells for row, cells in zip(records, added.to_pylist(), strict=True)]

    rows = list  # its pieces are rows already

    def replace(self, records: list[Row], indexes: Array, rows: list[Row]) -> list[Row]:
        for at, row in zip(indexes.tolist(), rows, strict=True):
            records[at] = row
        return records

    @contextlib.contextmanager
    def writer(self, path: Path) -> Iterator[Callable[[Any], None]]:
        def write(rows: list[Row]) -> None:
            types = dict.fromkeys(pair for row in rows for pair in zip(row, map(type, row.values()), strict=True))
            for name, kind in types:
                self.types.setdefault(name, set()).add(kind)
            write_lines(msgspec.json.Encoder().encode_lines(rows))

        is_tiny = self.file.size <= 2**16 and not self.file.compression
        with json_lines_writer(path, 0 if is_tiny else self.settings.workers) as write_lines:
            yield write
