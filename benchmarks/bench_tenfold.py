"""Time and memory at ten times the corpora."""

from benchmarks import jobs


def run(bench):
    for name, command, corpus in (
        *((name, command, corpus) for name, (command, corpus) in jobs.MAIN.items()),
        ("shuffled shard", lambda bench, input: jobs.shard(bench, input, "--shuffle", "0"), "polish"),
        ("compare", jobs.compare, "polish"),
    ):
        once = bench.time(f"{name}: tokmill", command(bench, bench.corpora / corpus))
        larger = jobs.tenfold(bench, corpus, *["words"] * (name == "train"))
        tenfold = bench.time(f"{name}: tokmill, tenfold", command(bench, larger), slow=True)
        bench.report(f"{name}, tenfold: times as long", tenfold.seconds / once.seconds, at_most=11)
        limit = None if name == "train" else 1.5
        bench.report(f"{name}, tenfold: times the memory", tenfold.megabytes / once.megabytes, at_most=limit)
        if name == "train":
            bench.report("train, tenfold: peak MB", tenfold.megabytes, at_most=1200)

    bounded = [*jobs.train(bench, jobs.tenfold(bench, "polish", "words")), "--max-memory", "1GB"]
    timing = bench.time("train: tokmill, tenfold, --max-memory 1GB", bounded, slow=True)
    bench.report("train, tenfold, --max-memory 1GB: peak MB", timing.megabytes, at_most=1000)
