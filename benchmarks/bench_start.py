"""What a run costs besides its work: the help, the first run's compiling, and reading the input."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import measure, peer, tokmill

_FIRST_RELEASE = "639d81b"


def run(bench):
    ours = bench.time("--help: tokmill", tokmill("--help"))
    theirs = bench.time("--help: import numpy", [sys.executable, "-c", "import numpy"])
    bench.report("--help: times `import numpy`", ours.seconds / theirs.seconds, at_most=4)

    for name, (command, corpus) in jobs.MAIN.items():
        floor = bench.time(f"reading {corpus}: Arrow", peer("read_only", bench.corpora / corpus))
        bench.report(f"{name}: times merely reading its input", jobs.timed(bench, name).seconds / floor.seconds)
        empty_cache = {"TOKMILL_CACHE": str(bench.work / f"cache-{name}")}
        bench.time(f"{name}: tokmill, first run", command(bench, bench.corpora / corpus), slow=True, env=empty_cache)

    released, archive = bench.work / "released", bench.work / "released.tar"
    measure(["git", "archive", "--output", archive, _FIRST_RELEASE, "tokmill"], cwd=Path(__file__).parents[1])
    released.mkdir()
    measure(["tar", "-xf", archive], cwd=released)
    measure([sys.executable, "-m", "compileall", "tokmill"], cwd=released)
    share = statistics.median(_first_train(bench, None) / _first_train(bench, released) for _ in range(3))
    bench.report("train: first run, as a share of the first release's", share, at_most=0.7)


def _first_train(bench, cwd):
    """`python -m` takes the package that lies in `cwd`."""
    with tempfile.TemporaryDirectory(dir=bench.work) as empty:
        command = tokmill("train", bench.corpora / "polish", "--out", f"{empty}/out", "--holdout", "0")
        return measure(command, {"TOKMILL_CACHE": empty}, cwd).seconds
