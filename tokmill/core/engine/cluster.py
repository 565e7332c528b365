"""Units of work on Ray, which does the scheduling and retries what a dead worker leaves undone."""

import contextlib
import functools
import logging
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from tokmill.core.base.errors import DataError, SettingsError, TokmillError, first_line, warn
from tokmill.core.base.filesystem import is_url
from tokmill.core.engine.input_hashes import stamp_of

# Ray has no public way to keep from calling outside addresses. A test traces this version's connections.
TESTED_RAY = "2.61"
# No report to Ray's makers, and no word from Ray about settings that we do not use.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# Without these Ray finds the machine's address by a route to a public one, and listens there.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_warn_once = functools.cache(warn)


class Cluster:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._ray = _connected()
        self._work = self._ray.put(work)
        self._task = self._ray.remote(max_retries=5, scheduling_strategy="SPREAD")(_perform)
        self._running: dict[Future[Any], Any] = {}
        self.cores = max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(self, units: list[Any]) -> Future[list[Any]]:
        """Start one task, whose outcome is each unit's result. One of our own errors is the last of those."""
        outcome: Future[Any] = Future()
        self._running[outcome] = reference = self._task.remote([self._work], os.getcwd(), units)
        reference.future().add_done_callback(lambda done: self._settle(outcome, done))
        return outcome

    def close(self) -> None:
        for reference in list(self._running.values()):
            self._ray.cancel(reference)

    def _settle(self, outcome: Future[Any], done: Future[Any]) -> None:
        del self._running[outcome]
        if (failure := done.exception()) is None:
            outcome.set_result(done.result())
        elif isinstance(failure, self._ray.exceptions.RayTaskError):
            outcome.set_exception(failure)
        else:
            advice = "check the cluster, and that every node has this tokmill installed"
            outcome.set_exception(DataError(f"Ray gave up on a unit of work ({first_line(failure)}); {advice}"))


def cores_sharing(places: list[str]) -> int:
    """Return the cluster's cores if every node that has some finds the same at these paths and URLs, else 0."""
    ray = _connected()
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    probe = ray.remote(lambda: list(map(_identity, places)))
    pinned = (NodeAffinitySchedulingStrategy(node["NodeID"], soft=True) for node in nodes)
    probes = [probe.options(scheduling_strategy=each).remote() for each in pinned if places]
    if None in (ours := list(map(_identity, places))):
        return 0
    with contextlib.suppress(ray.exceptions.RayError):  # the work itself then says what is wrong
        for node, theirs in zip(nodes, ray.get(probes), strict=False):
            for place in (place for place, mine, its in zip(places, ours, theirs, strict=True) if mine != its):
                _warn_once(f"{place}: the Ray node {node['NodeName']} cannot reach this, so the driver does more work")
                return 0
        return int(sum(node["Resources"]["CPU"] for node in nodes))
    return 0


def _identity(place: str) -> object:
    """Return what tells a place from a node's own of that name: an inode or an ETag. None if it is out of reach."""
    try:
        return str(stamp_of(place)) if is_url(place) else os.stat(place).st_ino
    except Exception as error:  # each file system has errors of its own
        return "empty" if is_url(place) and isinstance(error, FileNotFoundError) else None  # S3 has no empty folders


def _perform(work: list[Any], directory: str, units: list[Any]) -> list[Any]:
    """Run some units on a worker. Our own errors come back as results, so that Ray does not wrap them."""
    if os.path.isdir(directory):  # relative inputs are the driver's
        os.chdir(directory)
    logging.getLogger("tokmill").disabled = True  # the driver warns, and masks what Ray's log files would keep
    results: list[Any] = []
    try:
        results.extend(map(_fetched(*work), units))
    except (TokmillError, OSError) as error:
        results.append(error)
    return results


@functools.lru_cache(1)
def _fetched(work: Any) -> Any:
    """Unpickle the work once in each worker, and not for each task: it may hold something for every input file."""
    return sys.modules["ray"].get(work)


def _connected() -> Any:
    address = os.environ.get("RAY_ADDRESS") if os.environ.get("RAY_ADDRESS") != "local" else None
    for name, value in (_QUIET if address else _QUIET | _LOOPBACK).items():
        os.environ.setdefault(name, value)
    try:
        import ray
    except ImportError:
        raise SettingsError("TOKMILL_ENGINE=ray needs Ray; install tokmill with its `ray` extra") from None
    if not ray.__version__.startswith(f"{TESTED_RAY}."):
        raise SettingsError(
            f"Ray is at {ray.__version__}, and only {TESTED_RAY} is known to call no outside address; "
            f"pip install 'ray=={TESTED_RAY}.*'"
        )
    if not ray.is_initialized():
        local = {} if address else {"include_dashboard": False, "_node_ip_address": "127.0.0.1"}
        try:
            with no_dashboard_process():
                ray.init(address or "local", log_to_driver=False, logging_level="ERROR", **local)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise DataError(f"cannot reach Ray at {address}: {first_line(error)}; check RAY_ADDRESS") from None
    return ray


@contextlib.contextmanager
def no_dashboard_process() -> Iterator[None]:
    """Keep Ray from starting its dashboard's process, which asks for a cloud's metadata even when it is off."""
    from ray._private.node import Node

    start, Node.start_api_server = Node.start_api_server, lambda *_, **__: None
    try:
        yield
    finally:
        Node.start_api_server = start
