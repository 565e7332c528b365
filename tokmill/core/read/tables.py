"""Parquet and Arrow files, whose values come out as JSON Lines would give them, with or without pandas."""

import datetime
import functools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tokmill.core.base import utf8
from tokmill.core.base.errors import BadRecord, DataError
from tokmill.core.base.fields import Row, find_column
from tokmill.core.base.ragged import Texts
from tokmill.core.read import record_ids
from tokmill.core.read.batch import Batch, Columns, Reject, Want, of_columns, of_records
from tokmill.core.read.files import InputFile
from tokmill.core.read.json_record import is_deeper, too_deep
from tokmill.core.read.settings import DEEPEST, ReadSettings
from tokmill.core.read.stream import naming_faults, open_arrow, too_large
from tokmill.core.read.unit import Unit, UnitSize, not_utf8

_GROUP_UNITS = 4  # a row group of up to this many units' size is read whole, by the worker
_LISTS = {
    pa.ListType: pa.list_,
    pa.LargeListType: pa.large_list,
    pa.ListViewType: pa.list_view,
    pa.LargeListViewType: pa.large_list_view,
}
_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"

SPARSE = {b"tokmill": b"sparse"}  # in a schema's metadata: a null stands for a key that the record lacks
_NEVER_NULL = "chat_template_kwargs"  # TRL fails on a null there, so {} stands for its lack

Mend = Callable[[Any], Any]


@dataclass(frozen=True)
class TableUnit(Unit):
    row: int  # of the first record, from 1
    found: list[str]
    table: Any

    def load(self, want: Want) -> Batch:
        lines = np.arange(len(self.table)) + self.row
        if self.table.nbytes > self.settings.max_record:
            plain = without_dictionaries(self.table)  # a slice's size would count the whole dictionary
            for at in range(len(self.table)):
                if plain.slice(at, 1).nbytes > self.settings.max_record:
                    raise too_large(self.file, lines[at], self.settings.max_record)
        if isinstance(want, Columns) and not (want.further and want.further(tuple(self.found))):
            columns = {name: self._texts(name) for name in want.names}
            clean = {name: texts for name, texts in columns.items() if texts is not None}
            if len(clean) == len(columns):
                return of_columns(self.file, lines, clean, self.found, self._ids() if want.with_ids else None)
        batch = of_records(self.file, list(zip(lines.tolist(), self._rows(), strict=True)), want)
        batch.tally.found.update(dict.fromkeys(self.found))
        return batch

    def _ids(self) -> Texts:
        if "id" not in self.table.schema.names:
            return record_ids.none(len(self.table))
        kind = self.table["id"].type
        if pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string()):
            return record_ids.of_arrow(self.table["id"])
        return record_ids.of_values(row.get("id") for row in rows_of(self.table.select(["id"])))

    def _texts(self, name: str) -> Texts | None:
        """Return a column of valid text without a copy, or None where it must be looked at row by row."""
        column_name = find_column(self.table.schema.names, name)
        if column_name is None:
            return None if "." in name else Texts(np.zeros(0, np.uint8), np.zeros(len(self.table) + 1, np.int64))
        column = self.table[column_name]
        if pa.types.is_dictionary(column.type) and pa.types.is_string(column.type.value_type):
            column = column.cast(pa.large_string())
        if column.type not in (pa.string(), pa.large_string()):
            return None
        if column.null_count:
            column = column.fill_null("")
        chunks = [Texts.from_arrow(chunk) for chunk in column.chunks]
        texts = chunks[0] if len(chunks) == 1 else Texts.stack(chunks)
        starts = texts.offsets[:-1][texts.lengths > 0]
        return texts if utf8.is_valid(texts.values) and (texts.values[starts] & 0xC0 != 0x80).all() else None

    def _rows(self) -> list[Row | Reject]:
        try:
            return [*rows_of(self.table, self.settings.max_depth)]
        except (ValueError, OverflowError):
            return [self._row(at) for at in range(len(self.table))]

    def _row(self, at: int) -> Row | Reject:
        try:
            return rows_of(self.table.slice(at, 1), self.settings.max_depth)[0]
        except UnicodeDecodeError:
            return not_utf8(self.row + at)
        except (ValueError, OverflowError) as error:
            return Reject(self.row + at, None, f"a value cannot be read: {error}")


@dataclass(frozen=True)
class RowGroupUnit(Unit):
    row: int
    found: list[str]
    group: int
    columns: list[str]

    def load(self, want: Want) -> Batch:
        with naming_faults(self.file), open_arrow(self.file) as raw:
            table = open_parquet(raw).read_row_group(self.group, self.columns, use_threads=False)
        return TableUnit(self.file, self.settings, self.position, self.row, self.found, table).load(want)


def parquet_units(file: InputFile, settings: ReadSettings, want: Want, size: UnitSize) -> Iterator[Unit]:
    with naming_faults(file), open_arrow(file) as raw:
        parquet = open_parquet(raw)
        found = parquet.schema_arrow.names
        columns = _wanted(file, settings, parquet.schema_arrow, want)
        row, total = 1, max(1, parquet.metadata.num_rows)
        for index in range(parquet.num_row_groups):
            group = parquet.metadata.row_group(index)
            if not group.num_rows:
                continue
            stored = max(1, group.total_byte_size)
            if stored <= _GROUP_UNITS * size.bytes and group.num_rows <= size.records and not size.is_small(file):
                done = file.size * (row - 1 + group.num_rows) // total
                yield RowGroupUnit(file, settings, done, row, found, index, columns)
                row += group.num_rows
                continue
            rows = max(1, min(size.records, size.bytes * group.num_rows // stored))
            for batch in parquet.iter_batches(rows, [index], columns, use_threads=False):
                done = file.size * (row - 1 + len(batch)) // total
                yield TableUnit(file, settings, done, row, found, pa.Table.from_batches([batch]))
                row += len(batch)


def arrow_units(file: InputFile, settings: ReadSettings, want: Want, size: UnitSize) -> Iterator[Unit]:
    with naming_faults(file), open_arrow(file) as raw:
        is_file_format = raw.read(6) == b"ARROW1"
        raw.seek(0)
        reader = pa.ipc.open_file(raw) if is_file_format else pa.ipc.open_stream(raw)
        columns = _wanted(file, settings, reader.schema, want)
        row = 1
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file_format else reader:
            batch = batch.select(columns)
            _check_layout(batch)
            rows = max(1, min(size.records, size.bytes * len(batch) // max(1, batch.nbytes)))
            for start in range(0, len(batch), rows):
                table = pa.Table.from_batches([batch.slice(start, rows)])
                yield TableUnit(file, settings, raw.tell(), row + start, reader.schema.names, table)
            row += len(batch)
        if not is_file_format:
            raw.seek(max(0, raw.size() - 8))
            if raw.read(8) != _END_OF_STREAM:  # one that is cut between two batches reads without an error
                raise EOFError("the stream has no end marker")


def _check_layout(batch: Any) -> None:
    """Validate a batch's offsets, which Arrow maps unchecked and kernels trust. Bad UTF-8 is only a bad record."""
    for column in batch.columns:
        as_bytes = {pa.string(): pa.binary(), pa.large_string(): pa.large_binary()}.get(column.type)
        (column.view(as_bytes) if as_bytes else column).validate(full=True)


def open_parquet(raw: Any) -> Any:
    import pyarrow.parquet

    return pyarrow.parquet.ParquetFile(raw, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True)


def decoded(schema: Any) -> Any:
    """Return the schema with each dictionary type, at any depth, replaced by the type of its values."""
    return pa.schema([retyped(field, lambda kind: takable(kind).value_type) for field in schema], schema.metadata)


def without_dictionaries(table: Any) -> Any:
    if (plain := decoded(table.schema)) == table.schema:
        return table
    return table.cast(pa.schema(retyped(field, takable) for field in table.schema)).cast(plain)


def takable(kind: Any) -> Any:
    """Arrow cannot decode a dictionary of string views, which is how Polars writes its categories."""
    is_view = pa.types.is_string_view(kind.value_type)
    return pa.dictionary(kind.index_type, pa.large_string(), kind.ordered) if is_view else kind


def retyped(field: Any, change: Callable[[Any], Any]) -> Any:
    """Return the field with `change` applied to each dictionary type in it."""
    kind = field.type
    if pa.types.is_dictionary(kind):
        return field.with_type(change(kind)).remove_metadata()  # Polars lists an Enum's values there
    if not kind.num_fields or "dictionary<" not in str(kind):
        return field
    inner = [retyped(kind.field(at), change) for at in range(kind.num_fields)]
    if pa.types.is_struct(kind):
        return field.with_type(pa.struct(inner))
    if pa.types.is_map(kind):
        return field.with_type(pa.map_(*inner[0].type, keys_sorted=kind.keys_sorted))
    if pa.types.is_fixed_size_list(kind):
        return field.with_type(pa.list_(inner[0], kind.list_size))
    return field.with_type(_LISTS[type(kind)](inner[0])) if type(kind) in _LISTS else field


def _wanted(file: InputFile, settings: ReadSettings, schema: Any, want: Want) -> list[str]:
    names: list[str] = schema.names
    if len(set(names)) < len(names):
        raise DataError(f"{file.location}: two columns have one name, among {', '.join(names)}; rename one")
    level = list(schema)
    for _ in range(settings.max_depth):
        level = [field.type.field(at) for field in level for at in range(field.type.num_fields)]
    if level:
        raise too_deep(file, 1, settings.max_depth)
    if not isinstance(want, Columns):
        return names
    try:
        picked = {find_column(names, part) for name in (*want.names, "id") for part in (name, name.split(".")[0])}
    except BadRecord as fault:
        raise DataError(f"{file.location}: {fault}") from None
    picked.update(want.further(tuple(names)) if want.further else ())
    return [name for name in names if name in picked] or names[:1]


def rows_of(table: Any, max_depth: int = DEEPEST) -> list[Row]:
    """Return a table's rows as dicts. Raise ValueError or OverflowError for a value that Python cannot hold."""
    is_sparse = SPARSE.items() <= (table.schema.metadata or {}).items()
    plain, mend = _plan(pa.struct(table.schema), is_sparse, max_depth)
    if mend is None:
        return list(table.to_pylist())
    rows = list(map(mend, table.cast(pa.schema(plain)).to_pylist()))
    for row in rows if is_sparse else ():
        if row.get(_NEVER_NULL) == {}:
            del row[_NEVER_NULL]
    return rows


def _plan(kind: Any, is_sparse: bool, max_depth: int) -> tuple[Any, Mend | None]:
    """Return the type to cast a value to, and the function that then converts it, if one is needed."""
    if isinstance(kind, pa.JsonType):
        return kind.storage_type, functools.partial(_from_json, max_depth)
    if pa.types.is_dictionary(kind) and (plan := _plan(kind.value_type, is_sparse, max_depth))[1]:
        return plan
    if getattr(kind, "unit", None) == "ns":
        return pa.int64(), lambda count: _from_nanoseconds(count, kind)
    if pa.types.is_struct(kind):
        plans = [_plan(field.type, is_sparse, max_depth) for field in kind]
        mends = {field.name: mend for field, (_, mend) in zip(kind, plans, strict=True) if mend}
        plain = pa.struct([field.with_type(each) for field, (each, _) in zip(kind, plans, strict=True)])
        if mends or is_sparse:
            return plain, lambda row: {
                key: _mended(mends.get(key), held) for key, held in row.items() if held is not None or not is_sparse
            }
    elif pa.types.is_map(kind):
        plain, mend = _plan(kind.item_type, is_sparse, max_depth)
        if mend:
            return pa.map_(kind.key_type, plain), lambda pairs: [(key, _mended(mend, held)) for key, held in pairs]
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        plain, mend = _plan(kind.value_type, is_sparse, max_depth)
        if mend:
            return pa.large_list(plain), lambda items: [_mended(mend, item) for item in items]
    return kind, None


def _mended(mend: Mend | None, value: Any) -> Any:
    return value if mend is None or value is None else mend(value)


def _from_json(max_depth: int, text: str) -> Any:
    if is_deeper(text.encode(), max_depth):
        raise ValueError(f"its JSON is nested too deeply, for a max_depth of {max_depth}")
    value = json.loads(text)
    if "\\ud" in text or "\\uD" in text:
        json.dumps(value, ensure_ascii=False).encode()  # raises on a lone surrogate
    return value


def _from_nanoseconds(count: int, kind: Any) -> Any:
    """Convert a count of nanoseconds to Python's own type where that holds it, or else to ISO 8601 text."""
    micro, nano = divmod(count, 1000)
    span = datetime.timedelta(microseconds=micro)
    if pa.types.is_duration(kind):
        return f"{'-' * (count < 0)}PT{abs(count) // 10**9}.{abs(count) % 10**9:09}S" if nano else span
    moment = datetime.datetime(1970, 1, 1) + span
    if getattr(kind, "tz", None):
        moment = moment.replace(tzinfo=datetime.UTC).astimezone(pa.lib.string_to_tzinfo(kind.tz))
    value = moment if pa.types.is_timestamp(kind) else moment.time()
    if not nano:
        return value
    whole, _, rest = value.isoformat(timespec="microseconds").partition(".")
    return f"{whole}.{rest[:6]}{nano:03}{rest[6:]}"
