"""Units of work on Ray, which does the scheduling and retries what a dead worker leaves undone."""

import contextlib
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from tokmill.core.base.errors import DataError, SettingsError, TokmillError, first_line

# Ray has no public way to keep from calling outside addresses. A test traces this version's connections.
TESTED_RAY = "2.61"
# No report to Ray's makers, and no word from Ray about settings that we do not use.
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}
# Without these Ray finds the machine's address by a route to a public one, and listens there.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


class Cluster:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._ray = _connected()
        self._work = self._ray.put(work)
        self._task = self._ray.remote(max_retries=5, scheduling_strategy="SPREAD")(_perform)
        self._running: dict[Future[Any], Any] = {}
        self.cores = max(1, int(self._ray.cluster_resources().get("CPU", 1)))

    def submit(self, unit: Any) -> Future[Any]:
        outcome: Future[Any] = Future()
        self._running[outcome] = reference = self._task.remote(self._work, os.getcwd(), unit)
        reference.future().add_done_callback(lambda done: self._settle(outcome, done))
        return outcome

    def cancel(self) -> None:
        for reference in list(self._running.values()):
            self._ray.cancel(reference)

    def _settle(self, outcome: Future[Any], done: Future[Any]) -> None:
        del self._running[outcome]
        if (failure := done.exception()) is None:
            result = done.result()
            outcome.set_exception(result) if isinstance(result, TokmillError | OSError) else outcome.set_result(result)
        elif isinstance(failure, self._ray.exceptions.RayTaskError):
            outcome.set_exception(failure)
        else:
            advice = "check the cluster, and that every node has this tokmill installed"
            outcome.set_exception(DataError(f"Ray gave up on a unit of work ({first_line(failure)}); {advice}"))


def cores_sharing(folders: list[str]) -> int:
    """Return the cluster's cores if every node that has some finds the same folders under these paths, else 0."""
    ray = _connected()
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    probe = ray.remote(_identities)
    probes = [
        probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)).remote(folders)
        for node in nodes
    ]
    try:
        ours = _identities(folders)
        is_shared = None not in ours and all(theirs == ours for theirs in ray.get(probes))
    except ray.exceptions.RayError:  # the work itself then says what is wrong
        return 0
    return int(sum(node["Resources"]["CPU"] for node in nodes)) if is_shared else 0


def _identities(folders: list[str]) -> list[int | None]:
    """Return each folder's inode, which tells a shared folder from one of the same name on a node's own disk."""
    return [os.stat(folder).st_ino if os.path.isdir(folder) else None for folder in folders]


def _perform(work: Callable[[Any], Any], directory: str, unit: Any) -> Any:
    """Run one unit on a worker. Our own errors come back as results, so that Ray does not wrap them."""
    if os.path.isdir(directory):  # relative inputs are the driver's
        os.chdir(directory)
    try:
        return work(unit)
    except (TokmillError, OSError) as error:
        return error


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
