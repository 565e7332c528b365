"""clean without rules beside Daft's MinHash, bands and grouping, on the Parquet files that Daft reads fastest."""

from benchmarks.harness import measure, own_packages, peer, tokmill

NEEDS = ("daft==0.7.26", "pyarrow==25.0.1")


def run(bench, megabytes=500):
    pages = bench.work / "daft-pages"
    measure(peer("clean_pages", bench.corpora, pages, "pages", megabytes, "parquet"))
    clean = tokmill("clean", pages, "--out", bench.work / "cleaned", "--rules", "none")
    ours = bench.time(f"clean: {megabytes} MB of Parquet, no rules", clean)
    theirs = bench.time("clean: Daft", peer("clean_daft", pages), env=own_packages(NEEDS))
    bench.report("clean --rules none: times faster than Daft", theirs.seconds / ours.seconds, at_least=1.5)
