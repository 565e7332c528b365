"""What a run costs besides its work: the help, the first run's compiling, and reading the input."""

import sys

from benchmarks import jobs
from benchmarks.harness import peer, tokmill


def run(bench):
    ours = bench.time("--help: tokmill", tokmill("--help"))
    theirs = bench.time("--help: import numpy", [sys.executable, "-c", "import numpy"])
    bench.report("--help: times `import numpy`", ours.seconds / theirs.seconds, at_most=4)

    for name, (command, corpus) in jobs.MAIN.items():
        floor = bench.time(f"reading {corpus}: Arrow", peer("read_only", bench.corpora / corpus))
        bench.report(f"{name}: times merely reading its input", jobs.timed(bench, name).seconds / floor.seconds)
        empty_cache = {"TOKMILL_CACHE": str(bench.work / f"cache-{name}")}
        bench.time(f"{name}: tokmill, first run", command(bench, bench.corpora / corpus), slow=True, env=empty_cache)
