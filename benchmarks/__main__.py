"""python -m benchmarks [NAME ...]: run benchmarks/bench_NAME.py on the corpora that TOKMILL_CORPORA names.

A child's peak memory starts at its parent's, so this process imports nothing heavy: scripts in peers/ make the data.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import Bench

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)} (default: all)")
parser.add_argument("--repeats", type=int, default=5)
arguments = parser.parse_args()
if not os.environ.get("TOKMILL_CORPORA"):
    sys.exit("set TOKMILL_CORPORA to the folder of corpora that docs/performance.md describes")

with tempfile.TemporaryDirectory() as work:
    bench = Bench(Path(os.environ["TOKMILL_CORPORA"]).resolve(), Path(work), arguments.repeats)
    for name in arguments.names or NAMES:
        importlib.import_module(f"benchmarks.bench_{name}").run(bench)

print("| Run | Seconds | Peak MB |\n|---|--:|--:|")
for name, timing in bench.timings.items():
    print(f"| {name} | {timing.seconds:.2f} | {timing.megabytes:.0f} |")
print("\n| Figure | Measured | Target |\n|---|--:|---|")
for what, value, target, met in bench.results:
    print(f"| {what} | {value:.{0 if value >= 100 else 2}f} | {target}{'' if met else ': **missed**'} |")
sys.exit(0 if all(met for *_, met in bench.results) else 1)
