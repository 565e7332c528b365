"""10,000 whole files of 10 KB, beside the same documents in ten JSON Lines files."""

import shutil

from benchmarks.harness import measure, peer, tokmill


def run(bench):
    measure(peer("tree_corpus", bench.corpora / "polish", home := bench.work / "tree", ".txt"))
    for job, *flags in (("clean",), ("count",), ("shard", "--tokenizer", "gpt2")):
        many, few = (
            bench.time(f"{job}: {name}", tokmill(job, home / name, "--whole-files", "--out", home / job, *flags))
            for name in ("many", "few")
        )
        bench.report(f"{job}: times as long in 10,000 files as in ten", many.seconds / few.seconds, at_most=8)
    shutil.rmtree(home)
