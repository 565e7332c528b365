"""Every job that reads local data, as a command, as a Python call and under `dvc repro`, on 100 KB and on 1 GB.

Each cell is one whole process, run once. Under DVC a job stores parts, as it does for users, and finds none stored.
"""

import json
import os
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import measure, peer, print_table, tokmill

SMALL_MB = 0.1
WAYS = ("command", "Python", "DVC")
_CALL = "import json, sys, tokmill; getattr(tokmill, sys.argv[1])(**json.loads(sys.argv[2]))"
_MAP = "import tokmill; tokmill.map_records(lambda row: row | {{'n': len(row['text'])}}, {input!r}, out={out!r})"
_POSITIONAL = ("source", "model", "corpus", "dataset", "folder", "folders", "text", "path", "input")
_PAGES, _COUNTS, _TOKENIZER, _SHARDS = "raw/pages", "made/count", "made/learn", "made/shard"
# Each input's share of the large size. A tenth is much for labelled examples, held-out text and rated summaries, and
# ten folds write ten times what they read. A GB of conversations and of pairs would add five minutes.
_SHARES = {"pages": 1, "model": 1, "greek": 1, "chats": 0.2, "pairs": 0.2, "pages-tenth": 0.1, "greek-tenth": 0.1}
_READ_LATER = ("count", "learn", "train", "train --extend", "shard")


class Row(NamedTuple):
    title: str  # its first word is the command and the function
    section: str | None  # of params.yaml, if a stage does the same
    data: str  # what it reads, or what its input was made from
    settings: dict
    ways: tuple = WAYS
    writes: bool = True


def rows(root, megabytes):
    vocabulary = 2048 if megabytes < 10 else 32768
    pages, tenth, size = {"input": _PAGES}, {"input": "raw/pages-tenth"}, {"vocab_size": vocabulary}
    encoded, sizes = pages | {"tokenizer": _TOKENIZER}, {"vocab_sizes": [vocabulary // 2, vocabulary]}
    scored = {"context_column": "text", "summary_column": "title", "axes": ["overall"]}
    chats = {"input": "raw/chats", "tokenizer": _TOKENIZER, "chat_template": "chatml", "context": 8192}
    phases = [f"main,tokens={megabytes * 120:g}k", f"anneal,tokens={megabytes * 40:g}k,mix.eng_Latn=0.8"]
    return [
        Row("download", "downloads", "pages", {"source": (root / _PAGES).as_uri()}),
        Row("classify", "classifiers", "pages-tenth", tenth | {"label": "label"}),
        Row("clean", "cleaned", "pages", pages),
        Row("map_records", None, "pages", pages, ways=("Python",)),
        Row("count", "corpora", "pages", pages),
        Row("learn", "tokenizers", "pages", {"corpus": _COUNTS} | size),
        Row("parity from counts", "parity", "pages", {"corpus": _COUNTS, "parallel": "parallel/dev"} | size, ("DVC",)),
        Row("sweep from counts", "sweeps", "pages", {"corpus": _COUNTS} | sizes, ways=("DVC",)),
        Row("sweep", None, "pages", pages | sizes),
        Row("train", None, "pages", pages | size),
        Row("train --extend", "extensions", "pages", pages | {"extend": _TOKENIZER, "add": vocabulary // 16}),
        Row("compare", "comparisons", "pages-tenth", encoded | tenth | {"baseline": "made/train"}),
        Row("export", "exports", "pages", {"tokenizer": _TOKENIZER, "format": "tiktoken"}),
        Row("transplant", "models", "model", {"model": "raw/model", "tokenizer": "made/train --extend"}),
        Row("shard", "shards", "pages", encoded),
        Row("shard --phases", "shards", "pages", encoded | {"phases": phases}),
        Row("parts", None, "pages", {}, writes=False),
        Row("show", None, "pages", {"folder": _SHARDS, "index": 3}, writes=False),
        Row("find", None, "pages", {"text": "of the", "path": _SHARDS}, writes=False),
        Row("verify", None, "pages", {"folders": [_SHARDS]}, writes=False),
        Row("scores", "scores", "pages-tenth", encoded | tenth | scored),
        Row("sft", "sft", "chats", chats),
        Row("inspect", "inspections", "pairs", {"dataset": "raw/pairs"}, writes=False),
        Row("convert", "conversions", "pairs", {"dataset": "raw/pairs", "to": "dpo"}),
        Row("planes", "planes", "greek", {"input": "raw/greek"}),
        Row("folds", "folds", "greek-tenth", {"input": "raw/greek-tenth"}),
    ]


def run(bench, megabytes=1000):
    small, large = (_time_all(bench, size) for size in (SMALL_MB, megabytes))
    table = []
    for title, (size, timings) in large.items():
        first = next(iter(timings.values()), None)
        cells = [*_seconds(small[title][1]), f"{size:g} MB" if size else "", *_seconds(timings)]
        table.append([title, *cells, f"{first.megabytes:.0f}" if first else ""])
    print_table(("Job", "100 KB: command", *WAYS[1:], "Larger input", *WAYS, "Peak MB"), table)
    failed = sum(not timings for each in (small, large) for _, timings in each.values())
    bench.report("interfaces: jobs that failed", failed, at_most=0)


def _seconds(timings):
    return [f"{timings[way].seconds:.2f}" if way in timings else "" for way in WAYS]


def _time_all(bench, megabytes):
    """Return for each job the MB of its input, and its timing by each way; none if the job failed."""
    measure(tokmill("init", root := bench.work / "interfaces"))
    sizes = {data: max(SMALL_MB, megabytes * share) for data, share in _SHARES.items()}
    done = {}
    for row in rows(root, megabytes):
        if not (root / "raw" / row.data).exists():
            _make(bench, root, row.data, sizes[row.data])
        try:
            timings = _time_ways(root, row, warm=megabytes == SMALL_MB)
        except RuntimeError as error:
            timings = {}
            print(error, file=sys.stderr)
        print(f"{row.title}, {sizes[row.data]:g} MB:", *_seconds(timings), file=sys.stderr)
        done[row.title] = sizes[row.data], timings
    done["a stage that does nothing"] = 0, {"DVC": _idle_stage(root)}
    shutil.rmtree(root)
    return done


def _make(bench, root, data, megabytes):
    kind = data.removesuffix("-tenth")
    more = {"pages": [root / "parallel/dev"], "model": [root / _TOKENIZER / "tokenizer.json"]}.get(kind, [])
    measure(peer("new_text", bench.corpora, root / "raw" / data, kind, megabytes, *more))
    os.sync()  # or the first job that flushes its output would wait for this too
    _idle_stage(root, f"raw/{data}")  # DVC hashes an input once, whichever job comes first


def _time_ways(root, row, warm):
    """Time one job. A later job may read what the last call wrote in made/."""
    job, timings = row.title.split()[0], {}
    settings = row.settings | ({"out": f"made/{row.title}"} if row.writes else {})
    calls = {
        "command": tokmill(job, *_arguments(job, settings)),
        "Python": [sys.executable, "-c", _MAP.format(**settings) if job == "map_records" else _CALL],
    }
    calls["Python"] += [job, json.dumps(settings)]
    for way in (way for way in calls if way in row.ways):
        for _ in range(2 if warm and not timings else 1):  # the first compiles the kernels
            shutil.rmtree(root / "made" / row.title, ignore_errors=True)
            timings[way] = measure(calls[way], {"TOKMILL_PARTS": ""} if job == "parts" else {}, root)
    if row.title not in _READ_LATER:
        shutil.rmtree(root / "made" / row.title, ignore_errors=True)
    if row.section:
        shutil.rmtree(root / ".tokmill/parts", ignore_errors=True)
        timings["DVC"] = _repro(root, {row.section: {"main": row.settings}})
    return timings


def _arguments(job, settings):
    for key, value in settings.items():
        if key not in _POSITIONAL and (job, key) != ("export", "tokenizer"):
            yield f"--{key.replace('_', '-')}"
        yield from value if isinstance(value, list) else [value]


def _idle_stage(root, *deps):
    (stages := root / "idle/dvc.yaml").parent.mkdir()
    stages.write_text(json.dumps({"stages": {"idle": {"cmd": "python -c pass", "wdir": "..", "deps": deps}}}))
    timing = _repro(root, {}, stages)
    shutil.rmtree(stages.parent)
    return timing


def _repro(root, params, *target):
    """Time `dvc repro` with these params alone, then delete all that it wrote but the parts."""
    (root / "params.yaml").write_text(json.dumps(params))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {"PATH": path, "TOKMILL_PARTS": "", "DVC_NO_ANALYTICS": "1", "DVC_SITE_CACHE_DIR": str(root / ".dvc/tmp")}
    timing = measure([sys.executable, "-m", "dvc", "repro", *target], env, root)
    (root / "dvc.lock").unlink(missing_ok=True)
    for folder in (".dvc/cache", *(f"data/{section}/main" for section in params)):
        shutil.rmtree(root / folder, ignore_errors=True)
    return timing
