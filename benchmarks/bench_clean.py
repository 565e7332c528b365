"""clean beside datatrove's filters and signatures, and its time and memory at up to 100 times the documents."""

import itertools
import json
import os
import random
import shutil
import subprocess

from benchmarks.harness import installed, measure, peer, tokmill

# datatrove finds words with spaCy, and signs with an xxhash that is older than ours, so these get their own folder.
NEEDS = ("spacy==3.8.21", "nltk==3.10.4", "xxhash==3.5.1")


def datatrove(texts, work, *option):
    """Its verdict on each text, and its CPU seconds once it has started."""
    needs = installed(NEEDS)
    (work / "peer.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts), "utf-8")
    command, environment = (
        peer("clean_datatrove", work / "peer.jsonl", *option),
        os.environ | {"PYTHONPATH": str(needs)},
    )
    done = json.loads(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)
    return done["verdicts"], done["seconds"]


def _start_of(whole, documents):
    """A folder with links to the first files of a corpus, each of which has 25,000 documents."""
    (folder := whole.with_name(f"{whole.name}-{documents}")).mkdir()
    for name in (f"part-{number}.jsonl.zst" for number in range(max(1, documents // 25_000))):
        os.link(whole / name, folder / name)
    return folder


def run(bench, megabytes=100, documents=100_000):
    import zstandard

    def corpus(kind, amount):
        measure(peer("clean_pages", bench.corpora, out := bench.work / f"clean-{kind}-{amount}", kind, amount))
        return out

    def timed(name, folder, *flags, slow=False):
        return bench.time(
            f"clean: {name}", tokmill("clean", folder, "--out", bench.work / "cleaned", *flags), slow=slow
        )

    pages = corpus("pages", megabytes)
    ours = timed(f"{megabytes} MB, fineweb", pages, "--rules", "fineweb")
    with_language = timed(f"{megabytes} MB, fineweb, --language", pages, "--rules", "fineweb", "--language", "en")

    for kind, what in (("short", "documents"), ("same", "copies of one page"), ("alike", "near copies of one page")):
        # Below a million documents, buffers of a fixed size are still filling.
        sizes = [times * documents for times in (1, 10, 40, 100) if times < 100 or kind == "short"]
        whole = corpus(kind, sizes[-1])
        runs = {size: timed(f"{size:,} {what}", _start_of(whole, size), slow=True) for size in sizes}
        longer = runs[10 * documents].seconds / runs[documents].seconds
        bench.report(f"clean, ten times the {what}: times as long", longer, at_most=11)
        for fewer, more in itertools.pairwise(sizes[1:]):
            growth = (runs[more].megabytes - runs[fewer].megabytes) * 1e6 / (more - fewer)
            bench.report(f"clean, from {fewer:,} to {more:,} {what}: more bytes of memory for each", growth, at_most=16)
        for folder in bench.work.glob(f"{whole.name}*"):
            shutil.rmtree(folder)

    # The first file has the real pages.
    with zstandard.open(pages / "part-0.jsonl.zst", "rt", encoding="utf-8", newline="\n") as file:
        sample = random.Random(0).sample([json.loads(line)["text"] for line in file], 3 * megabytes)
    seconds = datatrove(sample, bench.work, "sign")[1] / len("".join(sample).encode()) * megabytes * 1e6
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    bench.report("clean: datatrove's seconds, from a sample, if it used all cores fully", seconds / cores)
    bench.report("clean: times faster than datatrove", seconds / cores / ours.seconds, at_least=60)
    bench.report("clean: times as long with --language", with_language.seconds / ours.seconds, at_most=2)
