"""The map that every job runs on: results in the order of the units, and few units in flight."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from tokmill.core.base.errors import SettingsError

Unit = TypeVar("Unit")
Result = TypeVar("Result")


def worker_count(asked: int | None = None) -> int:
    if asked:
        return asked
    if named := os.environ.get("TOKMILL_WORKERS"):
        if not named.isdecimal() or int(named) < 1:
            raise SettingsError(f"TOKMILL_WORKERS must be a whole number from 1, not {named!r}")
        return int(named)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    work: Callable[[Unit], Result], units: Iterable[Unit], workers: int | None = None
) -> Generator[Result, None, None]:
    """`map(work, units)` on the engine that TOKMILL_ENGINE names. For Ray, all three must pickle."""
    engine = os.environ.get("TOKMILL_ENGINE") or "threads"
    if engine == "ray":
        from tokmill.core.engine.cluster import Cluster

        cluster = Cluster(work)
        try:
            yield from _in_order(cluster.submit, units, 2 * (workers or cluster.cores))
        finally:
            cluster.cancel()
    elif engine == "threads":
        yield from thread_map(work, units, workers)
    else:
        raise SettingsError(f"TOKMILL_ENGINE must be threads or ray, not {engine!r}")


def thread_map(
    work: Callable[[Unit], Result], units: Iterable[Unit], workers: int | None = None
) -> Generator[Result, None, None]:
    """The same on this machine whatever the engine, for work on local files."""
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
