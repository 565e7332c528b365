"""clean --repeated-passages beside plain clean, and its time and memory at ten times the text."""

from benchmarks.harness import measure, peer, tokmill


def run(bench, megabytes=100):
    def timed(name, folder, *flags, slow=False):
        command = tokmill("clean", folder, "--out", bench.work / "passages", *flags)
        return bench.time(f"passages: {name}", command, slow=slow)

    def pages(amount):
        measure(peer("clean_pages", bench.corpora, out := bench.work / f"clean-pages-{amount}", "pages", amount))
        return timed(f"{amount} MB of pages", out, "--repeated-passages", 50, slow=True)

    plain = timed("plain clean of Polish", bench.corpora / "polish")
    ours = timed("Polish", bench.corpora / "polish", "--repeated-passages", 50)
    bench.report("passages: times the processor time", ours.processor_seconds / plain.processor_seconds, at_most=3)
    few, many = pages(megabytes), pages(10 * megabytes)
    growth = many.processor_seconds / few.processor_seconds
    bench.report("passages, ten times the text: times the processor time", growth, at_most=11)
    bench.report("passages, ten times the text: times the memory", many.megabytes / few.megabytes, at_most=1.5)
