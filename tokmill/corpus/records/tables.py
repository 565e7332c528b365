"""A Parquet or Arrow file written again as Parquet. Arrow's own values go through, so every type stays as it is."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from tokmill.core.base.errors import DataError, excerpt, first_line
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.read import whole_files
from tokmill.core.read.files import InputFile
from tokmill.core.read.stream import naming_faults, open_arrow
from tokmill.core.read.tables import decoded, open_parquet, retyped, rows_of, without_dictionaries
from tokmill.core.store.arrays import arrow_column
from tokmill.corpus.records.dictionaries import as_stored, in_order, write_encoded

CANNOT_HOLD = (pa.ArrowException, OverflowError, TypeError, ValueError)  # what Arrow raises for a value of another type

_GROUP_BYTES, _PIECE_ROWS = 2**23, 256  # the pieces' bounds show in the output's, so no unit size may set them


class Table:
    """An input file that is a table. A *piece* is an Arrow table of a few of its rows, with no dictionary type."""

    def __init__(self, file: InputFile, is_private: Callable[[str], object] = lambda text: False) -> None:
        """Read the file's schema, less each entry of metadata that `is_private`, such as pandas' `attrs`."""
        self.file = file
        with contextlib.closing(self._batches()) as batches:
            stored = next(batches)

        def public(owner: Any) -> Any:
            entries = (owner.metadata or {}).items()
            private = {key for key, text in entries if is_private((key + b" " + text).decode(errors="replace"))}
            return owner.with_metadata({key: text for key, text in entries if key not in private}) if private else owner

        self.schema = public(pa.schema(map(public, stored), stored.metadata))
        self._plain = decoded(self.schema)
        self.types: dict[str, Any] = {column.name: column.type for column in self._plain}
        self._orders = {each.name: dict[Any, None]() for each in self.schema if getattr(each.type, "ordered", False)}

    def check_writable(self, schema: Any = None) -> None:
        """Raise `DataError` if Parquet cannot store a column, such as a union or a struct with no field."""
        import pyarrow.parquet

        for field in self.schema if schema is None else schema:
            try:
                pyarrow.parquet.ParquetWriter(pa.BufferOutputStream(), pa.schema([field])).close()
                without_dictionaries(pa.table([pa.nulls(0, field.type)], [field.name]))
            except CANNOT_HOLD:
                cause = f"the column {field.name!r} cannot be written as Parquet, as it is a {excerpt(str(field.type))}"
                raise DataError(f"{self.file.location}: {cause}; change or remove it, as with map_records") from None

    def pieces(self) -> Any:
        """Yield each piece, after the indexes that its rows have in the file."""
        first, is_plain = 0, self._plain == self.schema
        with contextlib.closing(self._batches()) as batches:
            next(batches)
            for batch in batches:
                for name, order in self._orders.items():
                    order.update(dict.fromkeys(batch[name].dictionary.to_pylist()))
                for start in range(0, len(batch), _PIECE_ROWS):
                    piece = pa.Table.from_batches([batch.slice(start, _PIECE_ROWS)])
                    yield first + np.arange(len(piece)), piece if is_plain else without_dictionaries(piece)
                    first += len(piece)

    def take(self, piece: Any, indexes: Array) -> Any:
        """Return these rows, which may repeat. It goes by slices, as some Arrow types have no `take`."""
        runs = np.split(indexes, np.flatnonzero(np.diff(indexes) != 1) + 1)
        return pa.concat_tables([piece.slice(run[0] if len(run) else 0, len(run)) for run in runs])

    def rows(self, piece: Any) -> list[Row]:
        try:
            return rows_of(piece) if len(piece) else []
        except (ValueError, OverflowError) as error:
            cause = f"a value cannot be read ({first_line(error)})"
            raise DataError(f"{self.file.location}: {cause}; mend or remove its column") from None

    def replace(self, piece: Any, indexes: Array, rows: Sequence[Row]) -> Any:
        """Return the piece with these rows changed. Only the cells that differ are built again."""
        changes = list(zip(indexes.tolist(), rows, self.rows(self.take(piece, indexes)), strict=True))
        for at, (name, kind) in enumerate(self.types.items()):
            cells = {index: row.get(name) for index, row, old in changes if row.get(name) != old.get(name)}
            try:
                piece = piece.set_column(at, piece.field(at), with_cells(piece[at], cells))
            except CANNOT_HOLD as error:
                cause = f"the column {name!r} cannot hold its new value ({first_line(error)})"
                raise DataError(f"{self.file.location}: {cause}; store it as text, not {kind}") from None
        return piece

    def beside(self, piece: Any, added: Any) -> Any:
        """Return the piece with the columns of another table."""
        schema = pa.schema([*piece.schema, *added.schema], piece.schema.metadata)
        return pa.Table.from_arrays([*piece.columns, *added.columns], schema=schema)

    @contextlib.contextmanager
    def writer(self, path: Path, schema: Any = None) -> Iterator[Callable[[Any], None]]:
        """Yield a function that takes the pieces to write, and gathers them into row groups."""
        import pyarrow.parquet

        schema = self.schema if schema is None else schema
        self.check_writable(schema)
        schema = pa.schema([retyped(field, as_stored) for field in schema], schema.metadata)
        orders = {each.name: self._orders[each.name] for each in schema if getattr(each.type, "ordered", False)}
        waiting, size = list[Any](), 0

        def write(piece: Any, *, is_last: bool = False) -> None:
            nonlocal size
            waiting.append(piece)
            size += piece.nbytes
            if (is_last or size >= _GROUP_BYTES) and len(group := pa.concat_tables(waiting)):
                write_group(group)
                waiting[:], size = [], 0

        # A page ends only after a batch of rows, and the default 1,024 documents would make pages of 10 MB.
        options = {"compression": "zstd", "write_page_checksum": True, "write_batch_size": 32}
        with path.open("wb") as file, pyarrow.parquet.ParquetWriter(file, schema, **options) as parquet:
            encode = functools.partial(write_encoded, parquet)
            with in_order(encode, orders, path.parent) if orders else contextlib.nullcontext(encode) as write_group:
                yield write
                write(pa.Table.from_batches([], decoded(schema)), is_last=True)

    def _batches(self) -> Any:
        """Yield the schema, and then the record batches."""
        if self.file.members:
            yield from whole_files.record_batches(self.file)
            return
        with naming_faults(self.file), open_arrow(self.file) as raw:
            if self.file.format == "parquet":
                parquet = open_parquet(raw)
                yield parquet.schema_arrow
                for group in range(parquet.num_row_groups):
                    # Arrow copies a group's dictionaries into each of its batches, so those must be few.
                    rows = 0 if self._plain == self.schema else parquet.metadata.row_group(group).num_rows // 16
                    yield from parquet.iter_batches(max(rows, _PIECE_ROWS), [group], use_threads=False)
                return
            is_file_format = raw.read(6) == b"ARROW1"
            raw.seek(0)
            reader = pa.ipc.open_file(raw) if is_file_format else pa.ipc.open_stream(raw)
            yield reader.schema
            yield from map(reader.get_batch, range(reader.num_record_batches)) if is_file_format else reader


def column_of(values: list[Any], kind: Any) -> Any:
    """Return an Arrow array of this type. Raises one of CANNOT_HOLD where that would lose a part of a value."""
    return pa.array([_stored(value, kind) for value in values], _storage(kind)).cast(kind)


def type_of(values: list[Any]) -> Any:
    """Return the Arrow type of these values. Arrow itself takes every whole number for an int64, and a hash is none."""
    is_hash = any(type(value) is int and value >= 2**63 for value in values)
    return pa.uint64() if is_hash else pa.array(values).type


def common_type(types: list[Any]) -> Any:
    """Return the Arrow type that holds the values of all these. Raises one of CANNOT_HOLD where there is none."""
    if pa.uint64() in types and all(pa.types.is_integer(kind) or pa.types.is_null(kind) for kind in types):
        return pa.uint64()
    zones = [kind.tz for kind in types if getattr(kind, "tz", None)]  # the first holds, as within one array
    types = [pa.timestamp(kind.unit, zones[0]) if getattr(kind, "tz", None) else kind for kind in types]
    return pa.unify_schemas([pa.schema({"": kind}) for kind in types], promote_options="permissive")[0].type


def with_cells(column: Any, cells: Mapping[int, Any]) -> Any:
    """Return the column with new values at these indexes."""
    if not cells:
        return column
    kind, order = column.type, np.arange(len(column))
    joined = pa.chunked_array([*column.chunks, column_of(list(cells.values()), kind)])
    order[list(cells)] = len(column) + np.arange(len(cells))
    joined = joined.cast(pa.large_string()) if pa.types.is_string_view(kind) else joined  # for `take`
    return joined.take(arrow_column(order)).cast(kind)


def _storage(kind: Any) -> Any:
    """Return the type without extension types such as JSON, which Arrow does not build within a list or a struct."""
    if pa.types.is_struct(kind):
        return pa.struct([member.with_type(_storage(member.type)) for member in kind])
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_storage(kind.value_type))
    return getattr(kind, "storage_type", kind)


def _stored(value: Any, kind: Any) -> Any:
    """Return the value as `_storage(kind)` takes it. Refuse what Arrow would silently cut, spell out or leave out."""
    if value is not None and isinstance(kind, pa.JsonType):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict) and pa.types.is_struct(kind):
        for key in value.keys() - {member.name for member in kind}:
            raise ValueError(f"it has no field {key!r}")
        return {key: _stored(held, kind.field(key).type) for key, held in value.items()}
    if value is not None and (pa.types.is_list(kind) or pa.types.is_large_list(kind)):
        if isinstance(value, str | bytes | dict):
            raise ValueError("it is no list")
        return [_stored(held, kind.value_type) for held in value]
    if isinstance(value, bool | np.bool_) and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        raise ValueError(f"{value} is no number")
    # Arrow would take 1.5 for 1, and the year 2020 for a day in 1975.
    may_change = pa.types.is_temporal(kind) or (pa.types.is_integer(kind) and not isinstance(value, int | np.integer))
    if may_change and pa.scalar(value, kind).as_py() != value:
        raise ValueError(f"{value} is no {kind}")
    return value
