"""Stored parts: what one more file costs, what storing costs, how both grow, and what a small file costs."""

import shutil

from benchmarks.harness import measure, peer, tokmill

_RUNS = 3


def many_files(bench, files, megabytes=10):
    folder = bench.work / f"files-{files}-{megabytes}"
    if not folder.exists():
        measure(peer("many_files", bench.corpora / "polish", folder, files, megabytes))
    return folder


def commands(bench, input):
    out = bench.work / "from-parts"
    by_file = ["--tokenizer", bench.polish_tokenizer(), "--per-file", "--out", out / "shard"]
    return {
        "shard --per-file": tokmill("shard", input, *by_file),
        "count": tokmill("count", input, "--out", out / "count"),
    }


def run(bench):
    store = bench.work / "parts"
    stored = {"TOKMILL_PARTS": str(store)}
    for name in ("shard --per-file", "count"):
        first = {}
        for files, target, runs in ((50, 3, _RUNS), (200, 6 if name == "count" else 8, 1)):
            input, size = many_files(bench, files), f"{name}, {files} files"
            command = commands(bench, input)[name]
            without = bench.note(f"{size}: no parts", [measure(command) for _ in range(runs)])
            first[files] = bench.note(f"{size}: storing", [_first(command, store) for _ in range(runs)])
            grown = bench.note(f"{size}: one more", _growing(bench, input, lambda c=command: measure(c, stored)))
            bench.report(f"{size}: times faster after one more file", without.seconds / grown.seconds, at_least=target)
            bench.report(f"{size}: storing, times as long", first[files].seconds / without.seconds, at_most=1.3)
        small = bench.note(f"{name}, 20 files: storing", [_first(commands(bench, many_files(bench, 20))[name], store)])
        _report_tenfold(bench, f"{name}, 20 to 200 files", small, first[200])
        few, many = (
            bench.note(
                f"{name}, {files:,} small files",
                [_first(commands(bench, many_files(bench, files, 0.01))[name], store)],
            )
            for files in (1000, 10_000)
        )
        _report_tenfold(bench, f"{name}, 1,000 to 10,000 small files", few, many)
    _small_files(bench)
    _whole_repro(bench)
    shutil.rmtree(store)


def _first(command, store):
    shutil.rmtree(store, ignore_errors=True)
    return measure(command, {"TOKMILL_PARTS": str(store)})


def _growing(bench, input, run):
    """Each run finds one more file, which the store has not seen."""
    (added := input / "source4/later").mkdir()
    timings = []
    for file in sorted(many_files(bench, _RUNS, 10.1).rglob("*.parquet")):
        shutil.copy(file, added)
        timings.append(run())
    shutil.rmtree(added)
    return timings


def _report_tenfold(bench, name, once, tenfold):
    bench.report(f"{name}: times as long", tenfold.seconds / once.seconds, at_most=11)
    bench.report(f"{name}: times the memory", tenfold.megabytes / once.megabytes, at_most=1.5)


def _small_files(bench):
    measure(peer("tree_corpus", bench.corpora / "polish", home := bench.work / "small-files", ".jsonl"))
    for job, *flags in (("count",), ("shard", "--tokenizer", bench.polish_tokenizer()), ("clean",)):
        few, many = (tokmill(job, home / name, "--out", home / job / name, *flags) for name in ("few", "many"))
        few = bench.note(f"{job}: ten JSON Lines files", [measure(few) for _ in range(_RUNS)])
        many = bench.note(f"{job}: 10,000 JSON Lines files", [measure(many)])
        bench.report(f"{job}: times as long in 10,000 files of records", many.seconds / few.seconds, at_most=8)
    shutil.rmtree(home)


def _whole_repro(bench):
    root = bench.work / "growing"
    measure(tokmill("init", root, "--recipe", "greek"))
    shutil.copytree(many_files(bench, 50), root / "data/raw")
    shutil.copytree(bench.polish_tokenizer(), root / "tokenizer")
    (root / "params.yaml").write_text("shards:\n  main: {input: data/raw, tokenizer: tokenizer, per_file: true}\n")

    def repro(parts):
        return measure(tokmill("repro"), {"TOKMILL_PARTS": parts, "DVC_NO_ANALYTICS": "1"}, cwd=root)

    first = bench.note("repro of shard --per-file, 50 files: first", [repro("")])
    grown = bench.note("repro of shard --per-file: one more", _growing(bench, root / "data/raw", lambda: repro("")))
    bench.report("the whole repro: times faster after one more file than at first", first.seconds / grown.seconds)
