"""What a holdout costs `shard` and `sft`, and `map_records` beside `datasets`."""

import shutil

from benchmarks import jobs
from benchmarks.harness import peer


def run(bench):
    polish, dialogues = bench.corpora / "polish", bench.corpora / "sft/train.jsonl.zst"
    held = bench.time("shard --holdout", jobs.shard(bench, polish, "--holdout", "0.02"))
    bench.report("shard --holdout: times as long as without", held.seconds / jobs.timed(bench, "shard").seconds)
    shutil.rmtree(bench.work / "sharded")

    plain = bench.time("sft of train alone", jobs.sft(bench, dialogues))
    held = bench.time("sft --holdout", [*jobs.sft(bench, dialogues), "--holdout", "0.05"])
    bench.report("sft --holdout, on transcripts: times as long as without", held.seconds / plain.seconds)

    ours, theirs = (
        bench.time(f"a new column: {tool}", peer("map_records", tool, polish, bench.work / f"mapped-{tool}"))
        for tool in ("tokmill", "datasets")
    )
    bench.report("map_records: times faster than datasets", theirs.seconds / ours.seconds, at_least=2)
    bench.report("map_records: share of the peak memory of datasets", ours.megabytes / theirs.megabytes)
