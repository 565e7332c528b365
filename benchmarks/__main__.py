"""python -m benchmarks [NAME ...]: run benchmarks/bench_NAME.py on the corpora that TOKMILL_CORPORA names.

A child's peak memory starts at its parent's, so this process imports nothing heavy: scripts in peers/ make the data.
"""

import argparse
import importlib
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks.harness import Bench, print_table

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))


def run_part(bench, name):
    """Run one part and print its tables, even if it fails halfway. Return its row of the summary."""
    print(f"\n## {name}", flush=True)
    started, timed, reported, faults = time.perf_counter(), len(bench.timings), len(bench.results), []
    try:
        importlib.import_module(f"benchmarks.bench_{name}").run(bench)
    except Exception:
        traceback.print_exc()
        faults.append("**failed**")
    seconds, timings, results = (
        time.perf_counter() - started,
        [*bench.timings.items()][timed:],
        bench.results[reported:],
    )
    runs = [(what, f"{timing.seconds:.2f}", f"{timing.megabytes:.0f}") for what, timing in timings]
    print_table(("Run", "Seconds", "Peak MB"), runs)
    figures = [
        (what, f"{value:.{0 if value >= 100 else 2}f}", target if met else f"{target}: **missed**")
        for what, value, target, met in results
    ]
    print_table(("Figure", "Measured", "Target"), figures)
    print(f"\n{name} {'failed after' if faults else 'took'} {seconds:.0f} s", flush=True)
    if missed := sum(not met for *_, met in results):
        faults.append(f"{missed} **missed**")
    return name, round(seconds), ", ".join(faults)


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)} (default: all)")
parser.add_argument("--repeats", type=int, default=Bench.repeats, help="the warm runs of a quick command (default: 3)")
arguments = parser.parse_args()
if unknown := [name for name in arguments.names if name not in NAMES]:
    parser.error(f"there is no part {unknown[0]}; choose from {', '.join(NAMES)}")
if not os.environ.get("TOKMILL_CORPORA"):
    sys.exit("set TOKMILL_CORPORA to the folder of corpora that docs/performance.md describes")

with tempfile.TemporaryDirectory() as work:
    bench = Bench(Path(os.environ["TOKMILL_CORPORA"]).resolve(), Path(work), arguments.repeats)
    parts = [run_part(bench, name) for name in arguments.names or NAMES]

print("\n## All parts")
print_table(("Part", "Seconds", "Faults"), [*parts, ("in all", sum(seconds for _, seconds, _ in parts), "")])
sys.exit(any(faults for *_, faults in parts))
