"""What `tokmill card` says of a comparison."""

from tokmill.core.base.job import CardPart
from tokmill.core.base.markdown import code, table
from tokmill.core.base.metrics import Metrics
from tokmill.core.store.manifest import Manifest


def card_part(folder: str, manifest: Manifest) -> CardPart:
    figures, documents = manifest["metrics"]["tokenizers"], manifest["metrics"]["text"]["documents"]
    hashes = {name: identity["sha256"] for name, identity in manifest["details"]["tokenizers"].items()}
    sources = next(iter(figures.values()))["sources"]
    rows = [[code(source), *(_fertility(each["sources"][source]) for each in figures.values())] for source in sources]
    header = ["Source", *(f"{code(name)} ({hashes[name][:8]})" for name in figures)]
    paragraphs = [
        f"Fertility, in tokens per word, on the {documents:,} documents of {code(folder)}:",
        table(header, [*rows, ["all", *map(_fertility, figures.values())]], range(1, len(header))),
    ]
    for name, each in figures.items():
        if seen := each.get("seen_documents"):
            paragraphs.append(f"{code(name)} was trained on {seen:,} of them, which flatters it.")
    return CardPart(sections={"Tokenizer": paragraphs}, measured=list(hashes.values()))


def _fertility(figures: Metrics) -> str:
    return "–" if figures["tokens_per_word"] is None else f"{figures['tokens_per_word']:.3f}"
