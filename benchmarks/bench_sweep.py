"""A sweep over six sizes, and learning again from stored counts, beside one training by `tokenizers`."""

from benchmarks import jobs
from benchmarks.harness import measure, tokmill

SIZES = "2048,4096,8192,16384,32768,65536"


def run(bench):
    polish, counts = bench.corpora / "polish", bench.work / "counts"
    _, theirs = jobs.tokenizers(bench)

    sweep = bench.time(
        "sweep: tokmill", tokmill("sweep", polish, "--vocab-sizes", SIZES, "--out", bench.work / "sweep")
    )
    bench.report("sweep: share of one tokenizers training", sweep.seconds / theirs.seconds, at_most=1 / 3)

    measure(tokmill("count", polish, "--out", counts, "--holdout", "0"))
    learn = bench.time("learn: tokmill", tokmill("learn", counts, "--out", bench.work / "learned"))
    bench.report("learn: share of one tokenizers training", learn.seconds / theirs.seconds, at_most=1 / 8)
