"""A user's function of a record, for `map_records` and `clean --filter`. Unless it is `pure`, it runs in input order.

| It returns                                 | The record                               |
|--------------------------------------------|------------------------------------------|
| `True`, or a dict                          | stays, or is replaced                    |
| a list of dicts                            | becomes several; none counts as `empty`  |
| `Drop(reason)`, `(False, reason)`, `False` | is dropped                               |
| anything else, or it raises                | stops the job                            |
"""

import contextlib
import functools
import importlib
import math
import re
import runpy
import sys
import traceback
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, SettingsError, excerpt, first_line, suggest
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns, Tally, Want, record_id
from tokmill.core.read.files import InputFile
from tokmill.corpus.records.results import Results, copied, results_file
from tokmill.corpus.records.writer import row_numbers

Function = Callable[[Row], Any]
# Gives the numbers in a result, from its file, itself and its record. It raises `BadRecord` for one that is of no use.
Signals = Callable[[InputFile, Row, Row], dict[str, float]]

_FORMS = 'return True to keep it, a dict such as {**record, "text": new}, a list of dicts, or tokmill.Drop("reason")'


@dataclass(frozen=True)
class Drop:
    """What a function returns to leave a record out. The metrics count it under `reason`."""

    reason: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+", self.reason) or self.reason in ("read", "kept", "bad"):
            raise SettingsError(f"a reason must be one word other than read, kept and bad, not {excerpt(self.reason)}")


@dataclass(frozen=True)
class Applied:
    """What became of one file: an entry for each result, and one for each record that was dropped."""

    lines: Array  # of its record
    keys: Array  # its record's split key, from before the function saw it
    reasons: Array  # an index among `names`, where 0 is kept
    names: list[str]
    numbers: dict[str, Array]  # what `signals_of` found in each result, and NaN where it found none


def apply(
    function: Function,
    reading: Reading,
    paths: Mapping[InputFile, Path],
    wants: Mapping[InputFile, Want],
    keys_of: Callable[[Batch], Array],
    signals_of: Signals | None = None,
) -> Iterator[Applied]:
    """Write the results for each file of `paths` to its path, and yield what became of its records.

    `keys_of` gets what `wants` ask for, runs on any worker, and may reject records. The reading counts all the others
    as kept. `clean` gives `signals_of`, and then each dropped record is written too.
    """
    wanted = {file: with_rows(want) for file, want in wants.items()}.__getitem__
    with contextlib.closing(reading.work(functools.partial(_unit, keys_of), wanted, list(paths), "reading")) as units:
        for file, path in paths.items():
            with results_file(file, reading.settings, path) as results:
                its_units = reading.charged(file, iter(units.__next__, None), wanted)
                applied = _apply(function, its_units, results, signals_of)
            yield applied


def described(error: BaseException) -> str:
    """Return the error's type and message, and the line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    theirs = [frame for frame in frames if not frame.filename.startswith("<")]
    place = f", at {theirs[0].filename}:{theirs[0].lineno}" if theirs else ""
    return f"{type(error).__name__}: {first_line(error)}{place}"


def with_rows(want: Want) -> Want:
    """Return the same want, with each whole record in `batch.rows` too."""
    return replace(want, further=_all_columns) if isinstance(want, Columns) else want


def _all_columns(names: tuple[str, ...]) -> tuple[str, ...]:
    return (*names, "text")  # never none, as a record may be {}


def _unit(keys_of: Callable[[Batch], Array], batch: Batch) -> tuple[Batch, Array]:
    keys = keys_of(batch)
    batch.count("kept", len(batch))
    return replace(batch, columns={}), keys


def _apply(
    function: Function, units: Iterable[tuple[tuple[Batch, Array], Tally]], results: Results, signals_of: Signals | None
) -> Applied:
    names, first, done = {"kept": 0}, 0, 0
    numbers: dict[str, array[float]] = {}
    tables = [np.zeros((5, 0), np.int64)]  # of each record: its line, place, key, reason, and number of entries
    for (unit, keys), tally in units:
        places, outcomes = first + unit.places, []
        first += tally.read
        unchanged = map(copied, unit.rows) if signals_of or unit.file.is_table else unit.rows
        for row, before, line, place in zip(unit.rows, unchanged, unit.lines.tolist(), places.tolist(), strict=True):
            try:
                made = results_of(called(function, row), row)
                for entry, result in enumerate(() if isinstance(made, Drop) else made, done):
                    results.add(place, before, result)
                    for name, number in signals_of(unit.file, result, before).items() if signals_of else ():
                        _filled(numbers.setdefault(name, array("d")), entry).append(number)
            except BadRecord as fault:
                name = f" (id {excerpt(own)})" if (own := record_id(before)) else ""
                file, row_number = unit.file.place(line)
                raise DataError(f"{file.location}:{row_number}{name}: {fault}") from fault.__cause__
            if isinstance(made, Drop) and signals_of:
                results.add(place, before, None)
            reason, entries = (made.reason, 1) if isinstance(made, Drop) else ("kept", len(made))
            outcomes.append((names.setdefault(reason, len(names)), entries))
            done += entries
        results.flush()
        tables.append(np.vstack([unit.lines, places, keys.view(np.int64), np.array(outcomes, int).reshape(-1, 2).T]))
    lines, places, keys, reasons, counts = np.hstack(tables)
    lines, keys, reasons = (np.repeat(each, counts) for each in (row_numbers(lines, places), keys, reasons))
    columns = {name: np.frombuffer(_filled(values, done)) for name, values in numbers.items()}
    return Applied(lines, keys.view(np.uint64), reasons, list(names), columns)


def _filled(values: "array[float]", length: int) -> "array[float]":
    values.extend([math.nan] * (length - len(values)))
    return values


def called(function: Callable[[Any], Any], argument: Any) -> Any:
    try:
        return function(argument)
    except (Exception, SystemExit) as error:  # its traceback stays attached
        raise BadRecord(f"the function raised {described(error)}") from error


def results_of(result: Any, row: Row) -> list[Row] | Drop:
    """Return the function's result as rows or a `Drop`: True -> [row], False -> Drop('filter'), [] -> Drop('empty')."""
    match result:
        case Drop():
            return result
        case bool() | np.bool_():
            return [row] if result else Drop("filter")
        case tuple([bool() | np.bool_() as stays, str(reason)]) if not stays:  # as datatrove's filters say it
            return results_of(called(Drop, reason), row)
    rows = result if isinstance(result, list) else [result]
    if not all(isinstance(each, dict) for each in rows):  # a text could be the new one or a reason
        raise BadRecord(f"the function returned {excerpt(result)}; {_FORMS}")
    return rows or Drop("empty")


@contextlib.contextmanager
def loaded(path: Path, name: str, tracked_folder: str | None = None) -> Iterator[Function]:
    """Yield the function, which may import the modules beside its file. They are forgotten after, so an edit counts.

    Under DVC, `tracked_folder` is the only folder of the repository that it may import from.
    """
    if not path.is_file():
        raise SettingsError(f"filter: {path}: no such file; check the path")
    folder, before, wrote = path.resolve().parent, set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # __pycache__ would change the folder that DVC hashes
    importlib.invalidate_caches()
    try:
        try:
            names = runpy.run_path(str(path), run_name=f"tokmill_filter_{path.stem}")
        except (Exception, SystemExit) as error:
            raise SettingsError(f"filter: {path} cannot be loaded: {described(error)}") from error
        if not callable(function := names.get(name)):
            own = [each for each, value in names.items() if callable(value)]
            advice = suggest(name, own) if own else "define it"
            raise SettingsError(f"filter: {path} has no function {name!r}; {advice}")
        yield function
        check_imports(before, tracked_folder)
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote
        for module in _imported_from(folder, before):
            del sys.modules[module]


def check_imports(before: set[str], tracked: str | None) -> None:
    """Refuse a new module that lies in the repository, but outside the folder `tracked`."""
    for module in _imported_from(Path.cwd(), before) if tracked else ():
        if module.partition(".")[0] != tracked:
            raise SettingsError(f"filter: it imports {module}, where DVC would miss a change; move that to {tracked}/")


def _imported_from(folder: Path, before: set[str]) -> Iterator[str]:
    """Yield the user's new modules that were found in `folder` itself, and not in an environment within it."""
    for name in [name for name in list(sys.modules) if name not in before]:
        file, package = getattr(sys.modules.get(name), "__dict__", {}).get("__file__"), name.partition(".")[0]
        is_within = isinstance(file, str) and (path := Path(file).resolve()).is_relative_to(folder)
        if is_within and package != "tokmill" and package == path.relative_to(folder).parts[0].partition(".")[0]:
            yield name
