"""A data card's Markdown."""

import json
from collections.abc import Iterator

from tokmill.core.base.metrics import Metrics
from tokmill.core.encode.tokenizer import MODEL
from tokmill.core.store.manifest import Manifest
from tokmill.repository.markdown import block, code, table

_Manifests = dict[str, Manifest]  # by folder
_MOST_FILES = 100
_SIZES = (
    "n<1K",
    "1K<n<10K",
    "10K<n<100K",
    "100K<n<1M",
    "1M<n<10M",
    "10M<n<100M",
    "100M<n<1B",
    "1B<n<10B",
    "10B<n<100B",
)


def card_text(card: Metrics) -> str:
    manifests = card["manifests"]
    parts = [_front_matter(card["name"], manifests), f"# Data card for {code(card['name'])}"]
    for title, paragraphs in (
        ("Sources", _sources(manifests)),
        ("Records", _records(manifests)),
        ("Benchmarks", _benchmarks(manifests)),
        ("Tokenizer", _tokenizers(manifests)),
        ("Mixture", _mixtures(manifests)),
        ("Rebuilding", _rebuilding(card["rebuild"])),
    ):
        if found := list(paragraphs):
            parts += [f"## {title}", *found]
    return "\n\n".join(parts)


def _of(manifests: _Manifests, *jobs: str) -> _Manifests:
    return {folder: manifest for folder, manifest in manifests.items() if manifest["job"] in jobs}


def _front_matter(name: str, manifests: _Manifests) -> str:
    """The keys and values are the Hub's. tokmill cannot know the licence."""
    trained_on = _of(manifests, "shard", "sft")
    written = (trained_on or _of(manifests, "clean") or manifests).values()
    records = max(manifest["metrics"].get("records", {}).get("kept", 0) for manifest in written)
    named = " ".join(code for each in _of(manifests, "clean").values() for code in each["settings"]["language"])
    keys = {
        "pretty_name": name,
        "license": "unknown",
        "language": sorted({language.partition("_")[0].lower() for language in named.replace(",", " ").split()}),
        "task_categories": ["text-generation"] * bool(trained_on),
        "size_categories": [_SIZES[min(max(len(str(records)) - 3, 0), len(_SIZES) - 1)]] * bool(records),
        "tags": ["tokmill"],
    }
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in keys.items() if value), "---"])


def _sources(manifests: _Manifests) -> Iterator[str]:
    """What came from outside: downloads, and each file that was read and that no earlier job wrote."""
    known: set[str] = set()
    for folder, manifest in manifests.items():
        written = {name: entry["sha256"] for name, entry in manifest["outputs"].items()}
        if manifest["job"] == "download" and (commit := manifest["details"].get("commit")):
            yield f"{code(folder)} is {code(manifest['details']['source'])} on the Hub, at commit {code(commit)}."
        elif manifest["job"] == "download":
            yield from _files(f"{code(folder)} was fetched from a URL:", written)
        elif read := {name: digest for name, digest in manifest["inputs"].items() if digest not in known}:
            yield from _files(f"{code(folder)} was made from:", read)
        known |= {*written.values(), *manifest["inputs"].values()}


def _files(sentence: str, hashes: dict[str, str]) -> Iterator[str]:
    yield sentence
    yield table(["File", "SHA-256"], [[code(name), code(digest)] for name, digest in hashes.items()][:_MOST_FILES])
    if len(hashes) > _MOST_FILES:
        yield f"Its `manifest.json` lists the other {len(hashes) - _MOST_FILES:,}."


def _records(manifests: _Manifests) -> Iterator[str]:
    rows = []
    for folder, manifest in manifests.items():
        # `learn` only repeats the account of its `count`.
        if (records := manifest["metrics"].get("records")) and (manifest["job"] != "learn" or len(manifests) == 1):
            others = ", ".join(
                f"{n:,} {code(reason)}" for reason, n in records.items() if reason not in ("read", "kept")
            )
            rows.append([code(folder), f"{records['read']:,}", f"{records.get('kept', 0):,}", others or "none"])
    if rows:
        yield table(["Output", "Read", "Kept", "Left out"], rows, (1, 2))
    for folder, manifest in _of(manifests, "clean").items():
        metrics, presets = manifest["metrics"], {each["preset"] for each in manifest["details"]["rules"].values()}
        rules = ", ".join(map(code, sorted(presets)))
        yield f"{code(folder)} was cleaned with the rules {rules}, and dedup {code(manifest['settings']['dedup'])}:"
        rows = [
            [code(source), code(reason), f"{count:,}", f"{account['bytes'].get(reason, 0):,}"]
            for source, account in metrics["sources"].items()
            for reason, count in account["records"].items()
        ]
        rows += [
            ["all", code(key), f"{n:,}", f"{metrics['bytes'].get(key, 0):,}"] for key, n in metrics["records"].items()
        ]
        yield table(["Source", "Outcome", "Records", "Bytes"], rows, (2, 3))
        if masked := metrics.get("redacted"):
            yield "Masked: " + ", ".join(f"{count:,} {kind}" for kind, count in masked.items()) + "."
        if lines := metrics.get("repeated_lines"):
            yield f"Repeated lines were stripped {lines['stripped']:,} times."


def _benchmarks(manifests: _Manifests) -> Iterator[str]:
    cleaned = _of(manifests, "clean")
    for folder, manifest in cleaned.items():
        if not (benchmarks := manifest["metrics"].get("benchmarks")):
            yield f"{code(folder)} was checked against no benchmark."
            continue
        yield f"Documents that hold an item of these were removed from {code(folder)}:"
        rows = [[code(name), f"{each['items']:,}", f"{each['leaked']:,}"] for name, each in benchmarks.items()]
        yield table(["Benchmark", "Items", "Items found"], rows, (1, 2))
        yield from _files("They were read from:", manifest["details"]["against"])
    if not cleaned:
        yield "These manifests record no check against a benchmark."


def _tokenizers(manifests: _Manifests) -> Iterator[str]:
    """Each tokenizer by its hash, and what the comparisons measured of that very file."""
    roles: dict[tuple[str, int], list[str]] = {}
    for folder, manifest in manifests.items():
        if MODEL in manifest["outputs"] and "vocab_size" in manifest["metrics"]:
            source = {"from": manifest["settings"].get("source"), "at": manifest["details"].get("commit")}
            role = code(folder) + "".join(f", {word} {code(text)}" for word, text in source.items() if text)
            roles.setdefault((manifest["outputs"][MODEL]["sha256"], manifest["metrics"]["vocab_size"]), []).append(role)
        elif used := manifest["tokenizer"]:
            roles.setdefault((used["sha256"], used["vocab_size"]), []).append(f"used by {code(folder)}")
    if roles:
        rows = [["; ".join(each), f"{size:,}", code(digest)] for (digest, size), each in roles.items()]
        yield table(["Tokenizer", "Vocabulary", f"SHA-256 of {MODEL}"], rows, (1,))
    measured = set()
    for folder, manifest in _of(manifests, "compare").items():
        figures, hashes = manifest["metrics"]["tokenizers"], manifest["details"]["tokenizers"]
        measured |= {identity["sha256"] for identity in hashes.values()}
        documents = manifest["metrics"]["text"]["documents"]
        yield f"Fertility, in tokens per word, on the {documents:,} documents of {code(folder)}:"
        sources = next(iter(figures.values()))["sources"]
        rows = [
            [code(source), *(_fertility(each["sources"][source]) for each in figures.values())] for source in sources
        ]
        rows.append(["all", *map(_fertility, figures.values())])
        header = ["Source", *(f"{code(name)} ({hashes[name]['sha256'][:8]})" for name in figures)]
        yield table(header, rows, range(1, len(header)))
        for name in (name for name, each in figures.items() if each.get("seen_documents")):
            yield f"{code(name)} was trained on {figures[name]['seen_documents']:,} of them, which flatters it."
    if unmeasured := [digest[:8] for digest, _ in roles if digest not in measured]:
        yield f"These manifests record no fertility for {', '.join(unmeasured)}."


def _fertility(figures: Metrics) -> str:
    return "–" if figures["tokens_per_word"] is None else f"{figures['tokens_per_word']:.3f}"


def _mixtures(manifests: _Manifests) -> Iterator[str]:
    for folder, manifest in _of(manifests, "shard", "sft").items():
        metrics = manifest["metrics"]
        splits = (
            f"{metrics[name]['tokens']:,} in {name}" for name in ("train", "validation", "test") if name in metrics
        )
        yield f"Tokens of {code(folder)}: {', '.join(splits)}."
        rows = [
            [
                code(name),
                f"{each['share'] or 0:.2%}",
                f"{each['tokens']:,}",
                f"{each['documents']:,}",
                f"{each['epochs'] or 0:.2f}",
            ]
            for name, each in metrics.get("sources", {}).items()
        ]
        share = "Share of trained tokens" if manifest["job"] == "sft" else "Share of train"
        yield from [table(["Source", share, "Tokens", "Documents", "Epochs"], rows, (1, 2, 3, 4))] * bool(rows)


def _rebuilding(rebuild: Metrics) -> Iterator[str]:
    if rebuild["own_stages"]:
        yield f"This card cannot describe these further stages: {', '.join(map(code, rebuild['own_stages']))}."
    if not rebuild["commands"]:
        yield "Run the script or the stage that wrote it."
        return
    in_repository = len(rebuild["commands"]) > 1
    yield (
        "In a clone of the repository:"
        if in_repository
        else "With the files above in the place of the words in capitals:"
    )
    yield block(rebuild["commands"], "sh")
