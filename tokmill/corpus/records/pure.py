"""`@tokmill.pure`: the function is called in other processes, and what it changed of each record is stored as parts.

`apply` then gets a stand-in that replays those results, so all else is as for any function.
"""

import atexit
import contextlib
import datetime
import decimal
import functools
import inspect
import io
import itertools
import os
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, SettingsError, TokmillError, excerpt, first_line
from tokmill.core.base.fields import Row
from tokmill.core.base.filesystem import sha256_of
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.engine.input_hashes import check_unchanged, hash_of, stamp_of
from tokmill.core.engine.ordered import ordered_map, thread_map, workers_sharing
from tokmill.core.engine.part_store import Chunk, NewPart, PartStore
from tokmill.core.engine.parts import Part, Step, look_up, store_for
from tokmill.core.engine.processes import Processes
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Tally, Want
from tokmill.core.read.files import InputFile
from tokmill.corpus.records.function import Drop, Function, called, check_imports, loaded, results_of, with_rows
from tokmill.corpus.records.results import copied, is_same, plain

_TASK_RECORDS, _TASK_CHARACTERS = 128, 2**20  # a task ends with the batch that reaches either
_BEYOND_JSON = (bytes, datetime.date, datetime.datetime, datetime.time, datetime.timedelta, decimal.Decimal)
_CLASSES = {(kind.__module__, kind.__name__): kind for kind in (*_BEYOND_JSON, datetime.timezone)}

_Task = tuple[InputFile, list[list[tuple[int, Row]]]]  # batches of records, each record after its line
_opened = contextlib.ExitStack()  # holds the function that this worker has loaded
atexit.register(_opened.close)  # while `sys.path` is still there


def pure(function: Any = None, /, *, batch: int | None = None) -> Any:
    """Mark a function whose result depends only on its record and on the files in its own folder.

    It then runs on all cores or on Ray, and its results are stored. With `@pure(batch=64)` it gets a list of up to 64
    records, and returns a result for each.
    """
    if not (function is None or callable(function)) or not (batch is None or (type(batch) is int and batch > 0)):
        raise SettingsError("write @tokmill.pure, or @tokmill.pure(batch=N) with a whole number from 1")
    if function is None:
        return functools.partial(pure, batch=batch)
    function.tokmill_batch = batch
    return function


def is_pure(function: Function) -> bool:
    return hasattr(function, "tokmill_batch")


def replayed(
    function: Any,
    reading: Reading,
    wants: Mapping[InputFile, Want],
    keys_of: Callable[[Batch], Array],
    scratch: Path,
    source: tuple[Path, str, str | None] | None = None,
) -> Function:
    """Call a pure function on each file with no part yet. Return a stand-in that gives the stored results in order.

    `source` has the arguments with which `loaded` gave the function. Without it, the function is pickled.
    """
    if source:
        code, name, tracked = source
        opener: Any = functools.partial(loaded, code, name)
    else:
        code, tracked = Path(getattr(inspect.unwrap(function), "__globals__", {}).get("__file__", "")), None
        opener = functools.partial(contextlib.nullcontext, function)
    path, folder = _dumped(opener, scratch), Path(tracked or code.parent).resolve()
    store = store_for(reading, scratch) if code.is_file() else PartStore(str(scratch), None)
    key = [sha256_of(path), store is reading.store and _files_in(folder, reading, store)]
    step = Step("pure", functools.partial(_rows, keys_of), lambda file: with_rows(wants[file]), key)

    def made(files: Sequence[InputFile]) -> Iterator[tuple[InputFile, Chunk]]:
        tasks, work = _tasks(reading, step, files, function.tokmill_batch or 1), functools.partial(_call, path, tracked)
        return _on_workers(work, tasks, (folder, scratch), reading.settings.workers)

    def remade(part: Part) -> Iterator[Chunk]:
        store.remove(part.name)  # so that the next run stores it anew
        return (chunk for _, chunk in made([part.file]))

    found = look_up(reading, step, store, list(wants), "hashing")
    missing = {part.file: part for part, account in found if account is None}
    for file, chunks in itertools.groupby(made(list(missing)), lambda pair: pair[0]):
        with contextlib.closing(NewPart(store, missing[file].name)) as new:
            for _, chunk in chunks:
                new.add(chunk)
            check_unchanged(file, missing[file].stamp)
            new.finish(Tally())
    stored = (chunk for part, _ in found for chunk in store.chunks(part.name, (), functools.partial(remade, part)))
    return functools.partial(_rebuilt, (row for chunk in stored for row in chunk["outcomes"].rows()))


def _dumped(value: object, scratch: Path) -> Path:
    """Pickle a value to a new file. Functions of a script or a notebook go whole, also under `functools.cache`."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, held: Any) -> Any:
            is_cached = isinstance(held, functools._lru_cache_wrapper) and held.__module__ == "__main__"
            return (functools.cache, (held.__wrapped__,)) if is_cached else super().reducer_override(held)

    try:
        with (path := scratch / secrets.token_hex(8)).open("wb") as file:
            Pickler(file).dump(value)
    except (pickle.PickleError, TypeError) as error:
        raise SettingsError(f"the function cannot go to a worker ({first_line(error)}); load that within it") from None
    return path


def _files_in(folder: Path, reading: Reading, store: PartStore) -> dict[str, str]:
    """Hash the files in the function's folder, less hidden folders, environments, and the job's own data and store."""
    ours = {
        Path(os.path.expanduser(at)).resolve()
        for at in (reading.settings.input, vars(reading.settings)["out"], store.location)
    } - {folder}
    hashes = {}
    for parent, inner, names in os.walk(folder, followlinks=True):
        inner[:] = sorted(name for name in inner if not name.startswith((".", "__pycache__")))
        if Path(parent).resolve() in ours or ("pyvenv.cfg" in names and parent != str(folder)):
            inner.clear()
            continue
        for path in (at for name in sorted(names) if (at := Path(parent, name)).is_file() and at not in ours):
            file = InputFile(str(path), path.name, "text", None, 0, "", None)
            hashes[ascii(path)] = hash_of(file, stamp_of(str(path)), store)
    return hashes


def _rows(keys_of: Callable[[Batch], Array], batch: Batch) -> Chunk:
    keys_of(batch)  # which may reject records
    return {"records": list(zip(batch.lines.tolist(), batch.rows, strict=True))}


def _tasks(reading: Reading, step: Step, files: Sequence[InputFile], length: int) -> Iterator[_Task]:
    """Cut each file's records into batches by their number, so that no unit's bounds show in a result."""
    units = reading.again().map(step.work, step.want, files, label="calling")
    for file, own in itertools.groupby(units, lambda unit: unit.file):
        records, batches, size = (record for unit in own for record in unit.value["records"]), list[Any](), 0
        while batch := list(itertools.islice(records, length)):
            if len(batches) * length >= _TASK_RECORDS or size >= _TASK_CHARACTERS:
                yield file, batches
                batches, size = [], 0
            batches.append(batch)
            size += sum(len(cell) for _, row in batch for cell in row.values() if isinstance(cell, str | bytes))
        yield file, batches


def _on_workers(work: Any, tasks: Iterator[_Task], places: Sequence[Path], workers: int | None) -> Iterator[Any]:
    """Yield each task's result: from Ray if all its nodes reach `places`, and else from processes of this machine."""
    processes = Processes()
    local = thread_map(functools.partial(processes, work), tasks, workers)
    results = ordered_map(work, tasks, workers) if workers_sharing(places) else local
    with contextlib.closing(processes), contextlib.closing(results):
        try:
            for result in results:
                if isinstance(result, TokmillError):
                    raise result
                yield result
        except ChildProcessError as error:
            raise DataError(f"the function did not return: {error}. Try fewer --workers") from None


@functools.lru_cache(1)
def _function(path: Path) -> Any:
    """Load a run's function once in each worker. One of Ray's outlives the run, so it first forgets the last."""
    _opened.close()
    return _opened.enter_context(called(pickle.loads, path.read_bytes())())


def _call(path: Path, tracked_folder: str | None, task: _Task) -> tuple[InputFile, Chunk] | TokmillError:
    """Return the packed outcome of each record of a task, or the error to raise."""
    (file, batches), outcomes, line = task, [], 1
    try:
        function, modules = _function(path), set(sys.modules)
        for batch in batches:
            line, rows = batch[0][0], [copied(row) for _, row in batch]
            returned = called(function, rows) if function.tokmill_batch else [called(function, rows[0])]
            if not isinstance(returned, list | tuple | np.ndarray) or len(returned) != len(rows):
                raise BadRecord(f"the function returned {excerpt(returned)}; return a list of {len(rows)} results")
            for (line, before), row, result in zip(batch, rows, returned, strict=True):  # noqa: B007
                outcomes.append(_packed(results_of(result, row), before))
        check_imports(modules, tracked_folder)
    except (BadRecord, TokmillError) as fault:
        file, line = file.place(line)
        return DataError(f"{file.location}:{line}: {fault}") if isinstance(fault, BadRecord) else fault
    return file, {"outcomes": Texts.of_bytes(outcomes)}


def _packed(made: list[Row] | Drop, record: Row) -> bytes:
    """Pickle the reason for a drop, or else each result's columns with the cells that are not the record's."""
    if isinstance(made, Drop):
        return pickle.dumps(made.reason)
    new = [{key: row[key] for key in row if key not in record or not is_same(row[key], record[key])} for row in made]
    try:
        cells = msgspec.to_builtins(new, builtin_types=_BEYOND_JSON, enc_hook=plain)
        packed = pickle.dumps(list(zip(map(list, made), cells, strict=True)))
        _Unpickler(io.BytesIO(packed)).load()
    except (pickle.PickleError, TypeError, RecursionError) as error:
        raise BadRecord(
            f"the function returned what cannot be stored ({first_line(error)}); use plain values"
        ) from None
    return packed


def _rebuilt(outcomes: Iterator[Array], record: Row) -> Drop | list[Row]:
    if isinstance(outcome := _Unpickler(io.BytesIO(next(outcomes).tobytes())).load(), str):
        return Drop(outcome)
    return [{name: cells[name] if name in cells else record[name] for name in names} for names, cells in outcome]


class _Unpickler(pickle.Unpickler):
    """Builds plain values only, as a store may be shared and must not be able to run code."""

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _CLASSES:
            raise pickle.UnpicklingError(f"it needs {module}.{name}")
        return _CLASSES[module, name]
