"""A data card's Markdown: what every manifest records, and what each job adds through `Job.card`."""

import json
from collections.abc import Iterator

from tokmill import catalog
from tokmill.core.base.job import CardPart
from tokmill.core.base.markdown import block, code, hash_table, table
from tokmill.core.base.metrics import Metrics
from tokmill.core.encode.tokenizer import MODEL
from tokmill.core.store.manifest import Manifest

_Manifests = dict[str, Manifest]  # by folder
_Parts = dict[str, CardPart]
_SIZES = "n<1K 1K<n<10K 10K<n<100K 100K<n<1M 1M<n<10M 10M<n<100M 100M<n<1B 1B<n<10B 10B<n<100B"


def card_text(card: Metrics) -> str:
    manifests = card["manifests"]
    parts = {folder: catalog.job_of(manifest).card(folder, manifest) for folder, manifest in manifests.items()}

    def added(title: str) -> list[str]:
        return [paragraph for part in parts.values() for paragraph in part.sections.get(title, ())]

    sections = {
        "Sources": [*_sources(manifests, parts)],
        "Records": [*_records(manifests), *added("Records")],
        "Benchmarks": added("Benchmarks") or ["These manifests record no check against a benchmark."],
        "Tokenizer": [*_tokenizers(manifests, parts, added("Tokenizer"))],
        "Mixture": added("Mixture"),
        "Rebuilding": [*_rebuilding(card["rebuild"])],
    }
    body = (text for title, paragraphs in sections.items() if paragraphs for text in (f"## {title}", *paragraphs))
    return "\n\n".join([_front_matter(card["name"], manifests, parts), f"# Data card for {code(card['name'])}", *body])


def _front_matter(name: str, manifests: _Manifests, parts: _Parts) -> str:
    """Return the YAML of a Hub dataset card. Its size is that of the data that is nearest to training."""
    trained_on = [folder for folder, part in parts.items() if part.task]
    sized = trained_on or [folder for folder, part in parts.items() if "Records" in part.sections] or list(manifests)
    records = max(manifests[folder]["metrics"].get("records", {}).get("kept", 0) for folder in sized)
    keys = {
        "pretty_name": name,
        "license": "unknown",
        "language": sorted({language for part in parts.values() for language in part.languages}),
        "task_categories": sorted({part.task for part in parts.values() if part.task}),
        "size_categories": _SIZES.split()[: max(len(str(records)) - 2, 1)][-1:] * bool(records),
        "tags": ["tokmill"],
    }
    return "\n".join(["---", *(f"{key}: {json.dumps(value)}" for key, value in keys.items() if value), "---"])


def _sources(manifests: _Manifests, parts: _Parts) -> Iterator[str]:
    """Describe what came from outside: what a job fetched, and each file that was read and that no job wrote."""
    known: set[str] = set()
    for folder, manifest in manifests.items():
        yield from parts[folder].sections.get("Sources", ())
        if read := {name: digest for name, digest in manifest["inputs"].items() if digest not in known}:
            yield from (f"{code(folder)} was made from:", hash_table(read))
        known |= {*(entry["sha256"] for entry in manifest["outputs"].values()), *manifest["inputs"].values()}


def _records(manifests: _Manifests) -> Iterator[str]:
    """Tabulate each job's account. One that read no records, and only repeats an earlier account, is left out."""
    rows, told = [], []
    for folder, manifest in manifests.items():
        records = manifest["metrics"].get("records")
        if records and ("whole_files" in manifest["settings"] or records not in told):
            others = ", ".join(f"{n:,} {code(why)}" for why, n in records.items() if why not in ("read", "kept"))
            rows.append([code(folder), f"{records['read']:,}", f"{records.get('kept', 0):,}", others or "none"])
            told.append(records)
    if rows:
        yield table(["Output", "Read", "Kept", "Left out"], rows, (1, 2))


def _tokenizers(manifests: _Manifests, parts: _Parts, measurements: list[str]) -> Iterator[str]:
    """List each tokenizer by its hash, then the measurements, then the tokenizers that have none."""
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
    yield from measurements
    if unmeasured := [digest[:8] for digest, _ in roles if not any(digest in part.measured for part in parts.values())]:
        yield f"These manifests record no fertility for {', '.join(unmeasured)}."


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
