"""What a run costs besides its work: the help, the first run's compiling, reading the input, and DVC."""

import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks import jobs
from benchmarks.harness import measure, peer, tokmill

_FIRST_RELEASE = "639d81b"
# A stage that only puts back what the real one wrote. The params make that output new, so that the next stage runs.
_IDLE_STAGE = """
import glob, shutil
for folder in glob.glob("*/{section}", root_dir="../working"):
    shutil.copytree("../working/" + folder, folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
shutil.copyfile("params.yaml", "data/{section}/polish/params.yaml")
"""


def run(bench):
    ours = bench.time("--help: tokmill", tokmill("--help"))
    theirs = bench.time("--help: import numpy", [sys.executable, "-c", "import numpy"])
    bench.report("--help: times `import numpy`", ours.seconds / theirs.seconds, at_most=4)

    for name, (command, corpus) in jobs.MAIN.items():
        floor = bench.time(f"reading {corpus}: Arrow", peer("read_only", bench.corpora / corpus))
        bench.report(f"{name}: times merely reading its input", jobs.timed(bench, name).seconds / floor.seconds)
        empty_cache = {"TOKMILL_CACHE": str(bench.work / f"cache-{name}")}
        bench.time(f"{name}: tokmill, first run", command(bench, bench.corpora / corpus), slow=True, env=empty_cache)
    first = bench.timings["train: tokmill, first run"].seconds / jobs.timed(bench, "train").seconds
    bench.report("train: first run, times as long as a warm one", first, at_most=3)
    _experiments(bench)

    released, archive = bench.work / "released", bench.work / "released.tar"
    measure(["git", "archive", "--output", archive, _FIRST_RELEASE, "tokmill"], cwd=Path(__file__).parents[1])
    released.mkdir()
    measure(["tar", "-xf", archive], cwd=released)
    measure([sys.executable, "-m", "compileall", "tokmill"], cwd=released)
    share = statistics.median(_first_train(bench, None) / _first_train(bench, released) for _ in range(3))
    bench.report("train: first run, as a share of the first release's", share, at_most=0.7)


def _experiments(bench):
    working, idle = bench.work / "working", bench.work / "idle"
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "DVC_NO_ANALYTICS": "1"}
    env |= {f"GIT_{who}_{what}": "tokmill" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    measure(tokmill("init", working, "--recipe", "polish", "--input", bench.corpora / "polish"), env)
    measure(tokmill("repro"), env, working)
    measure(["git", "add", "-A"], env, working)
    measure(["git", "commit", "-m", "The base"], env, working)
    shutil.copytree(working, idle)
    for script, section in (("learn", "tokenizers"), ("compare", "comparisons")):
        (idle / f"stages/{script}.py").write_text(_IDLE_STAGE.format(section=section))

    runs = {working: [], idle: []}
    for size in range(30_000, 30_001 + bench.repeats):  # DVC would take a size that it has met from its run cache
        for root, timings in runs.items():
            command = [sys.executable, "-m", "dvc", "exp", "run", "-S", f"tokenizers.polish.vocab_size={size}"]
            timings.append(measure(command, env, root))
    ours, floor = (bench.note(f"dvc exp run: {root.name} stages", timings[1:]) for root, timings in runs.items())
    bench.report("dvc exp run: times as long as with idle stages", ours.seconds / floor.seconds, at_most=1.5)


def _first_train(bench, cwd):
    """`python -m` takes the package that lies in `cwd`."""
    with tempfile.TemporaryDirectory(dir=bench.work) as empty:
        command = tokmill("train", bench.corpora / "polish", "--out", f"{empty}/out", "--holdout", "0")
        return measure(command, {"TOKMILL_CACHE": empty}, cwd).seconds
