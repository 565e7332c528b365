"""What one more GB of Parquet text costs: in processor time on threads, and on Ray in the driver's alone."""

import shutil

from benchmarks.bench_parts import commands, many_files
from benchmarks.harness import measure, peer

_FILES, _ADDED_GB = (20, 120), 1.0


def run(bench):
    for name, target in (("shard --per-file", 2), ("count", 5)):
        costs = {}
        for engine, whose in (("threads", "in all"), ("ray", "of the Ray driver")):
            fewer, more = (_seconds(bench, engine, commands(bench, many_files(bench, n))[name]) for n in _FILES)
            costs[engine] = (more - fewer) / _ADDED_GB
            bench.report(f"{name}: processor seconds a GB, {whose}", costs[engine])
        bench.report(f"{name}: the driver's share, in percent", 100 * costs["ray"] / costs["threads"], at_most=target)


def _seconds(bench, engine, command):
    noted, store = bench.work / "seconds", bench.work / "cluster-parts"
    measure(peer("driver_time", noted, *command[3:]), {"TOKMILL_ENGINE": engine, "TOKMILL_PARTS": str(store)})
    shutil.rmtree(store)
    return float(noted.read_text())
