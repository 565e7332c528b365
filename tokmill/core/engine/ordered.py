"""The map that every job runs on: results in the order of the units, few units in flight, and a progress bar."""

import contextlib
import os
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, repeat
from pathlib import Path
from typing import Any, Generic, TypeVar

from tokmill.core.base.errors import SettingsError, TokmillError
from tokmill.core.base.filesystem import is_url
from tokmill.core.base.process import core_count, most_threads
from tokmill.core.engine.input_hashes import absolute
from tokmill.core.read.files import InputFile

Unit = TypeVar("Unit")
Result = TypeVar("Result")

_TASK_BYTES, _TASKS_PER_CORE = 2**27, 4
_MANY_FILES, _TINY_BYTES = 64, 2**15


def worker_count(asked: int | None = None) -> int:
    named = os.environ.get("TOKMILL_WORKERS")
    if named and not asked and (not named.isdecimal() or int(named) < 1):
        raise SettingsError(f"TOKMILL_WORKERS must be a whole number from 1, not {named!r}")
    return min(asked or int(named or core_count()), most_threads())


class Shared(Generic[Result]):
    """A large value within many small units of work. Ray stores it once, and a worker fetches it only to use it."""

    def __init__(self, value: Result | None, reference: Any = None) -> None:
        self._value, self._reference = value, reference

    @property
    def value(self) -> Result:
        if self._value is None:
            self._value = sys.modules["ray"].get(self._reference)
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        if self._reference is None and "ray" in sys.modules and sys.modules["ray"].is_initialized():
            self._reference = sys.modules["ray"].put(self._value)
        return Shared, (self._value, None) if self._reference is None else (None, self._reference)


def places_of(files: Iterable[InputFile]) -> list[str]:
    """Return what a worker must reach to read these files: their folders, and one URL to stand for all URLs."""
    locations = [file.location for file in files]
    return [*{os.path.dirname(each) for each in locations if not is_url(each)}, *[*filter(is_url, locations)][:1]]


def workers_for(files: Sequence[InputFile], workers: int | None, store: str = "") -> int | None:
    """Return the workers for a task on each file. It is 0 for many tiny local ones: threads would fight for the GIL."""
    is_tiny = len(files) > _MANY_FILES and sum(file.size for file in files) < _TINY_BYTES * len(files)
    return 0 if is_tiny and not (any(map(is_url, [store, *places_of(files)])) or _is_on_ray()) else workers


def workers_sharing(places: Iterable[str | Path]) -> int:
    """Return the cluster's cores if all its nodes see these folders and URLs as this machine does, or else 0."""
    if not _is_on_ray():
        return 0
    from tokmill.core.engine.cluster import cores_sharing

    return cores_sharing(sorted({absolute(str(place)) for place in places}))


def map_on_files(
    work: Callable[[Unit], Result],
    units: Iterable[Unit],
    places: Iterable[str | Path],
    workers: int | None = None,
    sizes: Sequence[int] = (),
) -> Generator[Result, None, None]:
    """Map work that uses these folders and URLs: on the cluster if all its nodes reach them, or else here."""
    return ordered_map(work, units, workers, sizes) if workers_sharing(places) else thread_map(work, units, workers)


def ordered_map(
    work: Callable[[Unit], Result], units: Iterable[Unit], workers: int | None = None, sizes: Sequence[int] = ()
) -> Generator[Result, None, None]:
    """Yield `work(unit)` for each unit in order, on the engine that TOKMILL_ENGINE names. For Ray, all must pickle.

    Given the `sizes` of the units' files, small ones share a Ray task, as each task costs the driver about 1.5 ms.
    """
    if not _is_on_ray():
        yield from thread_map(work, units, workers)
        return
    from tokmill.core.engine.cluster import Cluster

    with contextlib.closing(Cluster(work)) as cluster:
        tasks = _tasks(units, sizes, min(_TASK_BYTES, sum(sizes) // (_TASKS_PER_CORE * cluster.cores)))
        for results in _in_order(cluster.submit, tasks, 2 * min(workers or cluster.cores, 4 * cluster.cores)):
            for result in results:
                if isinstance(result, TokmillError | OSError):
                    raise result
                yield result


def _tasks(units: Iterable[Unit], sizes: Sequence[int], enough: int) -> Iterator[list[Unit]]:
    """Yield runs of units, each until it has `enough` bytes. A unit with no size ends its run."""
    run, held = [], 0
    for unit, size in zip(units, chain(sizes, repeat(enough)), strict=False):
        run.append(unit)
        if (held := held + size) >= enough:
            yield run
            run, held = [], 0
    if run:
        yield run


def _is_on_ray() -> bool:
    if (engine := os.environ.get("TOKMILL_ENGINE") or "threads") not in ("threads", "ray"):
        raise SettingsError(f"TOKMILL_ENGINE must be threads or ray, not {engine!r}")
    return engine == "ray"


def thread_map(
    work: Callable[[Unit], Result], units: Iterable[Unit], workers: int | None = None
) -> Generator[Result, None, None]:
    """Yield `work(unit)` for each unit in order, on this machine's threads, or with 0 workers on this one."""
    if workers == 0:
        yield from map(work, units)
        return
    count = worker_count(workers)
    pool = ThreadPoolExecutor(count, "tokmill")
    try:
        yield from _in_order(lambda unit: pool.submit(work, unit), units, count + 2)
    finally:
        pool.shutdown(cancel_futures=True)


def _in_order(
    submit: Callable[[Unit], Future[Result]], units: Iterable[Unit], in_flight: int
) -> Generator[Result, None, None]:
    pending: deque[Future[Result]] = deque()
    remaining = iter(units)
    while True:
        try:
            unit = next(remaining)
        except StopIteration:
            break
        except Exception as error:
            # It takes its turn, so that the first fault is the one reported however far we read ahead.
            pending.append(Future())
            pending[-1].set_exception(error)
            break
        pending.append(submit(unit))
        if len(pending) >= in_flight:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()


@contextlib.contextmanager
def progress(label: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Show a bar, and give a function that advances it by a number of bytes."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return

    from rich import console
    from rich import progress as bars

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.DownloadColumn(),
        bars.TransferSpeedColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total_bytes)
        yield lambda done: bar.advance(task, done)
