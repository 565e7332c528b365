"""sft as a packed mixture with holdout and dedup, from stored parts, and at ten times the input."""

from benchmarks import jobs

_ALL = ("--pack", "--dedup", "--holdout", "0.05", "--temperature", "2")


def run(bench):
    corpus, larger = bench.corpora / "sft/train.jsonl.zst", jobs.tenfold(bench, "sft") / "train.jsonl.zst"
    once = bench.time("sft, packed mixture: tokmill", [*jobs.sft(bench, corpus), *_ALL])
    tenfold = bench.time("sft, packed mixture: tokmill, tenfold", [*jobs.sft(bench, larger), *_ALL], slow=True)
    bench.report("sft, packed mixture, tenfold: times as long", tenfold.seconds / once.seconds, at_most=11)
    bench.report("sft, packed mixture, tenfold: times the memory", tenfold.megabytes / once.megabytes, at_most=1.5)

    parts, command = {"TOKMILL_PARTS": str(bench.work / "sft-parts")}, [*jobs.sft(bench, larger), *_ALL]
    first = bench.time("sft, packed mixture: tokmill, tenfold, storing parts", command, slow=True, env=parts)
    again = bench.time("sft, another mixture: tokmill, tenfold", [*command, "--seed", "1"], slow=True, env=parts)
    bench.report("sft, storing parts: times as long as with none", first.seconds / tenfold.seconds, at_most=1.3)
    bench.report("sft, another mixture from parts: share of the time", again.seconds / tenfold.seconds, at_most=0.5)
