"""Text of the hardest shapes, each as one document: four times as much should take four times as long, not sixteen."""

import sys

from benchmarks import jobs
from benchmarks.harness import measure, peer, tokmill

SHAPES = ("letters", "random letters", "capitals", "spaces", "line ends", "digits", "marks", "apostrophes", "cjk")
SIZES = (2_000_000, 8_000_000)


def run(bench):
    commands = {
        "train": lambda input: jobs.train(bench, input),
        "count, cl100k": lambda input: _count(bench, input, "cl100k"),
        "count, o200k": lambda input: _count(bench, input, "o200k"),
        "shard": lambda input: jobs.shard(bench, input),
    }
    for name, command in commands.items():
        measure(command(_made(bench, SHAPES[0], 100, 1)))  # compiles its kernels
        growth = {}
        for shape in SHAPES:
            small, large = (measure(command(_made(bench, shape, size, 1))).seconds for size in SIZES)
            print(f"{name}, {shape}: {small:.2f} s, then {large:.2f} s", file=sys.stderr)
            growth[shape] = large / small
        worst = max(growth, key=growth.get)
        bench.report(f"{name}, 4 times the text: times as long, at worst ({worst})", growth[worst], at_most=6)

    bounded = [*jobs.train(bench, _made(bench, "cjk", 10_000, 20_000)), "--max-memory", "1GiB"]
    timing = bench.time("train: tokmill, 200 MB of CJK, --max-memory 1GiB", bounded, slow=True)
    bench.report("train, 200 MB of CJK with no spaces, --max-memory 1GiB: peak MB", timing.megabytes, at_most=1074)


def _count(bench, input, pattern):
    return tokmill("count", input, "--out", bench.work / "counted", "--holdout", "0", "--pattern", pattern)


def _made(bench, shape, size, documents):
    path = bench.work / f"{shape}-{size}-{documents}.jsonl"
    if not path.exists():
        measure(peer("shaped_text", shape, size, documents, path))
    return path
