"""What further documents cost: processor time and disk on threads, and the driver's own time and memory on Ray.

Each figure is the difference between a small run and a large one, so that start-up is left out.
"""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor, wait

from benchmarks.harness import measure, peer, tokmill

_TARGETS = {"clean": 2, "shard --per-file": 2, "count": 5}  # the driver's share, in percent
# Each has a small and a large number of files, the documents in a file, and their bytes.
_WEB = (20, 120), 3333, 3000
_SHORT = (4, 20), 100_000, 200  # memory goes by documents, and these give five times as many in a third of the bytes


def run(bench):
    web, short = _corpora(bench, "web", *_WEB), _corpora(bench, "short", *_SHORT)
    documents, short_documents = ((files[1] - files[0]) * each for files, each, _ in (_WEB, _SHORT))
    gigabytes = documents * _WEB[2] / 1e9
    for name, target in _TARGETS.items():
        _on_threads(bench, name, bench.corpora / "polish")  # compiles the kernels, those for near copies too
        in_all, scratch, store, output = _growth(_on_threads(bench, name, input) for input in web)
        driver, _ = _growth(_on_ray(bench, name, input) for input in web)
        _, memory = _growth(_on_ray(bench, name, input) for input in short)
        for whose, seconds in (("in all", in_all), ("of the Ray driver", driver)):
            bench.report(f"{name}: processor seconds a GB, {whose}", seconds / gigabytes)
            bench.report(f"{name}: processor seconds a million documents, {whose}", seconds / documents * 1e6)
        bench.report(f"{name}: the driver's share, in percent", 100 * driver / in_all, at_most=target)
        bench.report(f"{name}: the driver's memory, bytes a document", memory / short_documents)
        for place, size in (("scratch", scratch), ("store", store), ("output", output)):
            bench.report(f"{name}: disk for the {place}, bytes a document", size / documents)
    for folder in (*web, *short):
        shutil.rmtree(folder)


def _corpora(bench, name, files, documents, size):
    small, large = (bench.work / f"{name}-documents-{count}" for count in files)
    measure(peer("web_documents", bench.corpora / "polish", large, files[1], documents, size))
    for path in sorted(large.glob("*/*"), key=lambda path: path.name)[: files[0]]:
        (small / path.parent.name).mkdir(parents=True, exist_ok=True)
        os.link(path, small / path.relative_to(large))
    return small, large


def _growth(runs):
    return [more - fewer for fewer, more in zip(*runs, strict=True)]


@contextlib.contextmanager
def _job(bench, name, input):
    """Gives a job's arguments, and the empty folder that is to hold its `out` and its `parts`."""
    (home := bench.work / "cluster").mkdir()
    tokenizer = ["--tokenizer", bench.polish_tokenizer()] if "shard" in name else []
    yield [*name.split(), input, *tokenizer, "--out", home / "out"], home
    shutil.rmtree(home)


def _on_threads(bench, name, input):
    """Returns the processor seconds, and the bytes of the scratch folder at its fullest, the store and the output."""
    with _job(bench, name, input) as (arguments, home), ThreadPoolExecutor(1) as pool:
        running, scratch = pool.submit(measure, tokmill(*arguments), {"TOKMILL_PARTS": str(home / "parts")}), 0
        while not wait([running], 0.05).done:
            scratch = max(scratch, sum(_bytes(hidden / "scratch") for hidden in home.glob(".out*")))
        return running.result().processor_seconds, scratch, _bytes(home / "parts"), _bytes(home / "out")


def _on_ray(bench, name, input):
    """Returns the driver's processor seconds, and its peak bytes of memory."""
    with _job(bench, name, input) as (arguments, home):
        environment = {"TOKMILL_ENGINE": "ray", "TOKMILL_PARTS": str(home / "parts")}
        measure(peer("driver_time", home / "noted", *arguments), environment)
        return [float(each) for each in (home / "noted").read_text().split()]


def _bytes(folder):
    total = 0
    for within, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):  # the job is running
                total += os.stat(os.path.join(within, name)).st_size
    return total
