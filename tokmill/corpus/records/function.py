"""`--filter`: the user's function of a record. It runs first, in input order, on one thread, and on every run.

Its records go to scratch files, which the rest of the job takes for the input.
"""

import contextlib
import dataclasses
import functools
import importlib
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, SettingsError, excerpt, first_line, suggest
from tokmill.core.base.fields import Row
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.kernel import Array
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, record_id
from tokmill.core.read.files import InputFile, kind_of
from tokmill.corpus.clean.editing import Editor
from tokmill.corpus.clean.ledger import rows_of
from tokmill.corpus.clean.settings import FOLDER, Settings, StageSettings
from tokmill.corpus.clean.shapes import Shape, is_table
from tokmill.corpus.records.map_records import Drop
from tokmill.corpus.records.writer import Plan, rereading, rewrite, suffix_of

UNNAMED = "filter"  # the reason of a record for which it returns False
_FORMS = 'return True to keep it, the changed record such as {**record, "text": new}, or tokmill.Drop("reason")'


@dataclass(frozen=True)
class Filtered:
    file: InputFile  # in scratch, with every good record: the dropped ones too, as they were
    lines: Array  # of each in the raw file
    reasons: Array  # an index among `names`, where 0 is kept
    names: list[str]


def run_filter(reading: Reading, settings: Settings, shapes: dict[InputFile, Shape], scratch: Path) -> list[Filtered]:
    """`shapes` has the files, in order. The reading counts every good record as kept."""
    with _loaded(settings) as function:
        found: dict[InputFile, list[Array]] = {file: [np.zeros((2, 0), np.int64)] for file in shapes}
        firsts: dict[InputFile, int] = {}
        for done in reading.map(functools.partial(_good, shapes), lambda file: shapes[file].want, list(shapes)):
            found[done.file].append(
                done.value + np.array([[done.first - firsts.setdefault(done.file, done.first)], [0]])
            )
        return [
            _filtered(function, file, settings, shape, np.hstack(found[file]), scratch / f"filtered-{number}")
            for number, (file, shape) in enumerate(shapes.items())
        ]


def _good(shapes: dict[InputFile, Shape], batch: Batch) -> Array:
    shapes[batch.file].view(batch, Editor())
    batch.count("kept", len(batch))
    return np.stack([batch.places, batch.lines])


def _filtered(
    function: Callable[[Row], Any],
    file: InputFile,
    settings: Settings,
    shape: Shape,
    found: Array,
    stem: Path,
) -> Filtered:
    places, lines = found[0], rows_of(found[1], found[0])
    reasons, names = np.zeros(len(places), np.uint32), {"kept": 0}

    def change(rows: list[Row], numbers: Array) -> list[Row]:
        for at, number in enumerate(numbers.tolist()):
            name = record_id(rows[at])
            where = f"{file.location}:{lines[number]}" + (f" (id {excerpt(name)})" if name else "")
            result = _applied(function, dict(rows[at]), where)
            if isinstance(result, Drop):
                reasons[number] = names.setdefault(result.reason, len(names))
                continue
            try:
                rows[at] = result if is_table(file) else msgspec.to_builtins(result, str_keys=True, enc_hook=_plain)
                shape.check(rows[at])
            except (BadRecord, TypeError, ValueError, RecursionError) as error:
                raise DataError(f"{where}: the filter's record cannot be used: {first_line(error)}") from None
        return rows

    every, path = np.ones(len(places), bool), stem.with_name(stem.name + suffix_of(file))
    with rereading():
        rewrite(file, settings, shape, Plan(places, every, every, ~every), change, path)
    format, compression = kind_of(path.name)
    staged = dataclasses.replace(file, location=str(path), format=format or "", compression=compression)
    return Filtered(dataclasses.replace(staged, size=path.stat().st_size), lines, reasons, list(names))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def _applied(function: Callable[[Row], Any], row: Row, where: str) -> Row | Drop:
    try:
        result = function(row)
        if isinstance(result, tuple) and len(result) == 2 and result[0] is False and isinstance(result[1], str):
            result = Drop(result[1])  # as datatrove's filters say it
    except (Exception, SystemExit) as error:
        raise DataError(f"{where}: the filter raised {_described(error)}") from error
    if isinstance(result, bool | np.bool_):
        return row if result else Drop(UNNAMED)
    if not isinstance(result, dict | Drop):  # a text could be the new one or a reason, and None a forgotten `return`
        raise DataError(f"{where}: the filter returned {excerpt(result)}; {_FORMS}")
    return result


def _described(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.filename != __file__ and not frame.filename.startswith("<")]
    place = f", at {theirs[0].filename}:{theirs[0].lineno}" if theirs else ""
    return f"{type(error).__name__}: {first_line(error)}{place}"


@contextlib.contextmanager
def _loaded(settings: Settings) -> Iterator[Callable[[Row], Any]]:
    """The function, which may import the modules beside its file. They are forgotten afterwards, so an edit counts."""
    path = local_path(settings.locate(settings.filter_file))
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
            raise SettingsError(f"filter: {path} cannot be loaded: {_described(error)}") from error
        if not callable(function := names.get(settings.filter_name)):
            own = [name for name, value in names.items() if callable(value)]
            advice = suggest(settings.filter_name, own) if own else "define it"
            raise SettingsError(f"filter: {path} has no function {settings.filter_name!r}; {advice}")
        yield function
        for name in _imported_from(Path.cwd(), before) if isinstance(settings, StageSettings) else ():
            if name.partition(".")[0] not in (FOLDER, "tokmill"):
                raise SettingsError(f"filter: it imports {name}, where DVC would miss a change; move that to {FOLDER}/")
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = wrote
        for name in _imported_from(folder, before):
            if name.partition(".")[0] != "tokmill":
                del sys.modules[name]


def _imported_from(folder: Path, before: set[str]) -> list[str]:
    """The new modules that were found in `folder` itself, and not in an environment that lies within it."""
    files = {
        name: vars(module).get("__file__")
        for name, module in list(sys.modules.items())
        if name not in before and hasattr(module, "__dict__")
    }
    within = {
        name: Path(file).resolve().relative_to(folder)
        for name, file in files.items()
        if isinstance(file, str) and Path(file).resolve().is_relative_to(folder)
    }
    return [name for name, path in within.items() if path.parts[0].partition(".")[0] == name.partition(".")[0]]
