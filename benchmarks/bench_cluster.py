"""What one more GB of Parquet text costs: in processor time on threads, and on Ray in the driver's alone."""

from benchmarks import jobs
from benchmarks.harness import measure, peer

ADDED_GB = 0.9  # the Polish corpus, nine more times


def run(bench):
    for name, flags, kind in (
        ("count", ["--holdout", "0"], ["words"]),
        ("shard", ["--tokenizer", bench.polish_tokenizer()], []),
    ):
        inputs = bench.corpora / "polish", jobs.tenfold(bench, "polish", *kind)
        for engine, whose in (("threads", "in all"), ("ray", "of the Ray driver")):
            once, tenfold = (_seconds(bench, engine, name, input, flags) for input in inputs)
            bench.report(f"{name}: processor seconds a GB, {whose}", (tenfold - once) / ADDED_GB)


def _seconds(bench, engine, name, input, flags):
    noted, out = bench.work / "seconds", bench.work / f"cluster-{name}"
    measure(peer("driver_time", noted, name, input, "--out", out, *flags), {"TOKMILL_ENGINE": engine})
    return float(noted.read_text())
