"""clean on the Polish corpus with a condition, and with a million blocked domains, by processor time."""

from benchmarks.harness import measure, peer, tokmill


def run(bench, domains=1_000_000):
    measure(peer("urls_and_scores", bench.corpora / "polish", made := bench.work / "columns", domains))
    corpus, listed = made / "corpus", made / "domains.txt"

    def seconds(*flags):
        return measure(tokmill("clean", corpus, "--out", bench.work / "cleaned", *flags)).processor_seconds

    cases = {
        "plain": (),
        "--where": ("--where", "score >= 0.01"),
        f"{domains:,} blocked domains": ("--block", listed),
    }
    rounds = [[seconds(*flags) for flags in cases.values()] for _ in range(bench.repeats)]
    plain, *others = map(min, zip(*rounds, strict=True))
    bench.report("clean, the Polish corpus with URLs: processor seconds", plain)
    for name, each in zip([*cases][1:], others, strict=True):
        bench.report(f"clean: times as long with {name}", each / plain, at_most=1.5)
