"""An input file written again with some of its records: a table as Parquet, and any other as compressed JSON Lines."""

import contextlib
import json
import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.engine.ordered import worker_count
from tokmill.core.read.arrow_values import rows_of
from tokmill.core.read.files import InputFile
from tokmill.core.read.formats import units_of
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import naming_faults, open_arrow
from tokmill.core.read.unit import UnitSize
from tokmill.core.store.arrays import arrow_column
from tokmill.corpus.clean.shapes import Shape, is_table

_GROUP_BYTES, _TABLE_ROWS = 2**23, 256

Change = Callable[[list[Row], Array], list[Row]]  # from some records and their numbers, to those to write


@dataclass(frozen=True)
class Plan:
    """What becomes of a file's good records. A record's *number* is its index here."""

    places: Array  # among all of the file's records, bad ones too
    kept: Array
    changed: Array
    shown: Array  # those to hand back, after their change


@dataclass
class Rewritten:
    shown: dict[int, Row] = field(default_factory=dict)  # by number
    types: dict[str, Any] = field(default_factory=dict)  # of each column: its Arrow type, or a set of Python's


def suffix_of(file: InputFile) -> str:
    return ".parquet" if is_table(file) else ".jsonl.zst"


@contextlib.contextmanager
def rereading() -> Iterator[None]:
    """For a further pass over the files, in which the reader would only repeat its warnings."""
    logger, silence = logging.getLogger("tokmill"), logging.Filter("no such logger")
    logger.addFilter(silence)
    try:
        yield
    finally:
        logger.removeFilter(silence)


def rewrite(
    file: InputFile, settings: ReadSettings, shape: Shape, plan: Plan, change: Change, path: Path | None
) -> Rewritten:
    """With no `path`, the file is only read, as far as its last shown record."""
    form = _Table(file) if is_table(file) else _JsonLines(file, settings, shape)
    result, wanted = Rewritten(), plan.kept if path else np.zeros_like(plan.kept)
    last = plan.places[wanted | plan.shown].max(initial=-1)
    with (
        contextlib.closing(form.read()) as pieces,
        form.writer(path, result) if path else contextlib.nullcontext() as write,
    ):
        for places, records in pieces if last >= 0 else ():
            numbers = np.arange(*np.searchsorted(plan.places, [places[0], places[-1] + 1]))
            numbers = numbers[wanted[numbers] | plan.shown[numbers]]
            records = form.take(records, np.searchsorted(places, plan.places[numbers]))
            if len(changed := np.flatnonzero(plan.changed[numbers])):
                records = form.replace(records, changed, change(form.rows(records, changed), numbers[changed]))
            shown = np.flatnonzero(plan.shown[numbers])
            result.shown |= zip(numbers[shown].tolist(), form.rows(records, shown), strict=True)
            if write:
                write(form.take(records, np.flatnonzero(wanted[numbers])))
            if places[-1] >= last:
                break
    return result


@dataclass(frozen=True)
class _JsonLines:
    file: InputFile
    settings: ReadSettings
    shape: Shape

    def read(self) -> Any:
        first, want = 0, self.shape.whole_rows
        for unit in units_of(self.file, self.settings, want, UnitSize.of()):
            if len(batch := unit.load(want)):
                yield first + batch.places, batch.rows
            first += batch.tally.read

    def take(self, records: list[Row], indexes: Array) -> list[Row]:
        return [records[at] for at in indexes.tolist()]

    rows = take

    def replace(self, records: list[Row], indexes: Array, rows: list[Row]) -> list[Row]:
        for at, row in zip(indexes.tolist(), rows, strict=True):
            records[at] = row
        return records

    @contextlib.contextmanager
    def writer(self, path: Path, result: Rewritten) -> Iterator[Callable[[Any], None]]:
        import zstandard

        def write(rows: list[Row]) -> None:
            types = dict.fromkeys(pair for row in rows for pair in zip(row, map(type, row.values()), strict=True))
            for name, kind in types:
                result.types.setdefault(name, set()).add(kind)
            stream.write(encode(rows))

        encode = msgspec.json.Encoder().encode_lines
        # With one thread or more, zstd writes the same bytes however many there are, and however the data arrives.
        packer = zstandard.ZstdCompressor(2, write_checksum=True, threads=min(4, worker_count(self.settings.workers)))
        with path.open("wb") as file, packer.stream_writer(file) as stream:
            yield write


class _Table:
    """Arrow's own values go through, so every type stays as it is."""

    def __init__(self, file: InputFile) -> None:
        self._file = file
        with contextlib.closing(self._batches()) as batches:
            self._schema = next(batches)

    def read(self) -> Any:
        first = 0
        with contextlib.closing(self._batches()) as batches:
            next(batches)
            for batch in batches:
                for start in range(0, len(batch), _TABLE_ROWS):
                    piece = batch.slice(start, _TABLE_ROWS)
                    yield first + np.arange(len(piece)), pa.Table.from_batches([piece])
                    first += len(piece)

    def take(self, table: Any, indexes: Array) -> Any:
        """By slices, which every Arrow type has."""
        runs = np.split(indexes, np.flatnonzero(np.diff(indexes) != 1) + 1)
        return pa.concat_tables([table.slice(run[0] if len(run) else 0, len(run)) for run in runs])

    def rows(self, table: Any, indexes: Array) -> list[Row]:
        try:
            return rows_of(self.take(table, indexes)) if len(indexes) else []
        except (ValueError, OverflowError) as error:
            cause = f"a value cannot be read ({first_line(error)})"
            raise DataError(f"{self._file.location}: {cause}; mend or remove its column") from None

    def replace(self, table: Any, indexes: Array, rows: Sequence[Row]) -> Any:
        """Only the cells that differ are built again."""
        before = self.rows(table, indexes)
        for name in sorted({str(name) for row in rows for name in row} - set(table.schema.names)):
            raise DataError(f"{self._file.location}: a table's columns are fixed, so the filter cannot add {name!r}")
        for at, column in enumerate(table.schema):
            name, kind, order = column.name, column.type, np.arange(len(table))
            if changed := [index for index, row in enumerate(rows) if row.get(name) != before[index].get(name)]:
                try:
                    values = pa.array([_stored(rows[index].get(name), kind) for index in changed], _storage(kind))
                    joined = pa.chunked_array([*table[at].chunks, values.cast(kind)])
                except (pa.ArrowException, OverflowError, TypeError, ValueError) as error:
                    cause = f"the column {name!r} cannot hold its new value ({first_line(error)})"
                    raise DataError(f"{self._file.location}: {cause}; keep to its type, {kind}") from None
                order[indexes[changed]] = len(table) + np.arange(len(changed))
                joined = joined.cast(pa.large_string()) if pa.types.is_string_view(kind) else joined  # for `take`
                table = table.set_column(at, column, joined.take(arrow_column(order)).cast(kind))
        return table

    @contextlib.contextmanager
    def writer(self, path: Path, result: Rewritten) -> Iterator[Callable[[Any], None]]:
        import pyarrow.parquet

        waiting: list[Any] = []
        size = 0

        def write(table: Any, *, is_last: bool = False) -> None:
            nonlocal size
            waiting.append(table)
            size += table.nbytes
            if (is_last or size >= _GROUP_BYTES) and len(group := pa.concat_tables(waiting)):
                parquet.write_table(group.combine_chunks(), len(group))
                waiting[:], size = [], 0

        result.types |= {column.name: column.type for column in self._schema}
        options = {"compression": "zstd", "write_page_checksum": True}
        with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, self._schema, **options) as parquet:
            yield write
            write(pa.Table.from_batches([], self._schema), is_last=True)

    def _batches(self) -> Any:
        """The schema, and then the record batches."""
        import pyarrow.parquet

        with naming_faults(self._file), open_arrow(self._file) as raw:
            if self._file.format == "parquet":
                parquet = pyarrow.parquet.ParquetFile(raw, buffer_size=2**20, pre_buffer=False)
                yield parquet.schema_arrow
                for group in range(parquet.num_row_groups):
                    yield from parquet.iter_batches(_TABLE_ROWS, [group], use_threads=False)
                return
            is_file_format = raw.read(6) == b"ARROW1"
            raw.seek(0)
            reader = pa.ipc.open_file(raw) if is_file_format else pa.ipc.open_stream(raw)
            yield reader.schema
            yield from map(reader.get_batch, range(reader.num_record_batches)) if is_file_format else reader


def _storage(kind: Any) -> Any:
    """Arrow builds no extension type, such as JSON, within a list or a struct."""
    if pa.types.is_struct(kind):
        return pa.struct([member.with_type(_storage(member.type)) for member in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_storage(kind.value_type))
    return getattr(kind, "storage_type", kind)


def _stored(value: Any, kind: Any) -> Any:
    """The value as `_storage(kind)` takes it. Arrow itself would silently leave out a key that a struct lacks."""
    if value is not None and isinstance(kind, pa.JsonType):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        for key in value.keys() - {member.name for member in kind}:
            raise ValueError(f"it has no field {key!r}")
        return {key: _stored(held, kind.field(key).type) for key, held in value.items()}
    if isinstance(value, list) and (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        return [_stored(held, kind.value_type) for held in value]
    if isinstance(value, float) and pa.types.is_integer(kind) and not value.is_integer():
        raise ValueError(f"{value} is no whole number")
    return value
