"""The file of a function's results. JSON Lines takes them as they come. A table waits until their types are known."""

import contextlib
import json
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from tokmill.core.base.errors import BadRecord, DataError, first_line
from tokmill.core.base.fields import Row
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.tables import decoded, retyped
from tokmill.core.store.arrays import append_pickle, read_pickles
from tokmill.corpus.records.tables import CANNOT_HOLD, Table, column_of, common_type, type_of, with_cells
from tokmill.corpus.records.writer import json_lines_writer

_FIXED = (str, int, float, bytes, type(None), pa.MonthDayNano)


@contextlib.contextmanager
def results_file(file: InputFile, settings: ReadSettings, path: Path) -> Iterator["Results"]:
    """Yield a writer for the results of this file's records, in order. The file at `path` is whole afterwards.

    Its `add` takes a record's index in the file, the record, and one result, or None to write the record as it was.
    """
    if file.is_table:
        with tempfile.NamedTemporaryFile(dir=path.parent) as spool:
            yield (results := _TableResults(Table(file), Path(spool.name)))
            results.write(path)
    else:
        with json_lines_writer(path, settings.workers) as write:
            yield _JsonResults(write)


def copied(row: Row) -> Row:
    """Return a copy that no change in place reaches, at any depth. `copy.deepcopy` is several times slower."""
    return {name: cell if isinstance(cell, _FIXED) else pickle.loads(pickle.dumps(cell)) for name, cell in row.items()}


def plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it has a {type(value).__name__}")


class _JsonResults:
    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write, self._encode, self._lines = write, msgspec.json.Encoder(enc_hook=plain).encode, [b""]

    def add(self, place: int, record: Row, result: Row | None) -> None:
        try:
            self._lines.insert(-1, self._encode(record if result is None else result))
        except (TypeError, ValueError, RecursionError) as error:
            raise BadRecord(f"the function returned what JSON cannot hold ({first_line(error)})") from None

    def flush(self) -> None:
        self._write(b"\n".join(self._lines))
        self._lines = [b""]


class _TableResults:
    """Keeps only the cells that differ from their record's, so that all others go through as Arrow holds them."""

    def __init__(self, table: Table, spool: Path) -> None:
        self._table, self._types, self._spool = table, table.types, spool
        self._waiting: list[tuple[int, Row | None]] = []  # each result's place, and its changed cells
        self._named: dict[str, None] = {}  # the columns that any result has
        self._unchanged: set[str] = set()  # those in which any result keeps its record's value
        self._nulled: set[str] = set()  # those in which any result has no value
        self._changed: set[str] = set()  # those in which any result has a new value
        self._untyped: set[str] = set()  # those that are new, or whose type cannot hold a new value

    def add(self, place: int, record: Row, result: Row | None) -> None:
        changed = None
        if result is not None:
            if odd := [name for name in result if not isinstance(name, str)]:
                raise BadRecord(f"the function returned the key {odd[0]!r}, and a column's name must be text")
            self._named.update(dict.fromkeys(result))
            changed = {
                name: result.get(name) for name in record | result if _differs(result.get(name), record.get(name))
            }
            self._unchanged.update(name for name in record if name not in changed and record[name] is not None)
            try:  # the function may use these objects again
                changed = copied(changed)
            except (pickle.PickleError, TypeError, AttributeError) as error:
                raise BadRecord(f"the function returned what a table cannot hold ({first_line(error)})") from None
        self._waiting.append((place, changed))

    def flush(self) -> None:
        for name, cells in _by_column(self._waiting).items():
            self._changed.add(name)
            if any(value is None for value in cells.values()):
                self._nulled.add(name)
            try:
                if name not in self._untyped:
                    column_of(list(cells.values()), self._types[name])
            except (KeyError, *CANNOT_HOLD):
                self._untyped.add(name)
        append_pickle(self._spool, self._waiting)
        self._waiting = []

    def write(self, path: Path) -> None:
        schema, results = self._schema(), (result for unit in read_pickles(self._spool) for result in unit)
        following, plain = next(results, None), decoded(schema)
        with self._naming_faults("a column"), self._table.writer(path, schema) as write:
            for places, piece in self._table.pieces():
                some = []
                while following and following[0] <= places[-1]:
                    some.append(following)
                    following = next(results, None)
                if some:
                    indexes = np.array([place for place, _ in some]) - places[0]
                    write(self._joined(self._table.take(piece, indexes), some, plain))

    def _joined(self, records: Any, results: list[tuple[int, Row | None]], schema: Any) -> Any:
        """Return the table of these results, given that of each one's record."""
        columns, changed = [], _by_column(results)
        for name, kind in zip(schema.names, schema.types, strict=True):
            with self._naming_faults(f"the column {name!r}"):
                if self._types.get(name) == kind:
                    columns.append(with_cells(records[name], changed[name]))
                    continue
                rows = self._table.rows(records.select([name] if name in self._types else []))
                old = [None if cells is None else row.get(name) for row, (_, cells) in zip(rows, results, strict=True)]
                columns.append(column_of([changed[name].get(at, value) for at, value in enumerate(old)], kind))
        return pa.Table.from_arrays(columns, schema=schema)

    def _schema(self) -> Any:
        """Return the output's columns: those that any result has, each with a type that holds all of its values."""
        old = self._table.schema
        found = {name: [self._types[name]] * (name in self._unchanged) for name in self._types}
        for unit in read_pickles(self._spool) if self._untyped else ():
            for name, cells in _by_column(unit).items():
                with self._naming_faults(f"the column {name!r}"):
                    if name in self._untyped:
                        found[name] = [common_type([*found.get(name, ()), type_of(list(cells.values()))])]
        names = [name for name in self._types | self._named if name in self._named] or old.names
        fields = [old.field(name) if name in self._types else pa.field(name, pa.null()) for name in names]
        fields = [each.with_nullable(each.nullable or each.name in self._nulled) for each in fields]
        fields = [pa.field(each.name, found[each.name][0]) if each.name in self._untyped else each for each in fields]
        fields = [retyped(each, _widened) if each.name in self._changed else each for each in fields]
        is_same = [(each.name, each.type) for each in fields] == [(each.name, each.type) for each in old]
        metadata = {key: text for key, text in (old.metadata or {}).items() if is_same or key != b"pandas"}
        with contextlib.suppress(LookupError, TypeError, ValueError, AttributeError):  # there may be no such entry
            about = json.loads(metadata[b"huggingface"])  # it lists each column's classes, so a removed one's too
            for name in about["info"]["features"].keys() - names:
                del about["info"]["features"][name]
                metadata[b"huggingface"] = json.dumps(about).encode()
        return pa.schema(fields, metadata)

    @contextlib.contextmanager
    def _naming_faults(self, what: str) -> Iterator[None]:
        try:
            yield
        except CANNOT_HOLD as error:
            raise DataError(
                f"{self._table.file.location}: {what} of the function's results fits no type of a table "
                f"({first_line(error)}); give it plain values of one kind"
            ) from None


Results = _JsonResults | _TableResults


def _widened(kind: Any) -> Any:
    """Return a dictionary type with room for any number of values. pandas gives a few categories int8 indices."""
    return pa.dictionary(pa.int32(), kind.value_type, kind.ordered)


def _differs(new: Any, old: Any) -> bool:
    """Tell whether a cell has changed. True is not 1 here, and NumPy's arrays give no plain answer."""
    try:
        return type(new) is not type(old) or bool(new != old)
    except ValueError:
        return True


def is_same(new: Any, old: Any) -> bool:
    """Tell whether a cell would be written as it was, with the same types and order at any depth."""
    return not _differs(new, old) and (isinstance(new, str | bytes) or repr(new) == repr(old))


def _by_column(results: list[tuple[int, Row | None]]) -> dict[str, dict[int, Any]]:
    """Return each column's changed cells, by the index of their result."""
    columns: dict[str, dict[int, Any]] = defaultdict(dict)
    for at, (_, changed) in enumerate(results):
        for name, value in (changed or {}).items():
            columns[name][at] = value
    return columns
