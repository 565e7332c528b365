"""What could make a comparison mislead, for the terminal and the page alike."""

from collections.abc import Iterator

from tokmill.core.base.errors import printable
from tokmill.core.base.metrics import Metrics
from tokmill.tokenizer.compare.bootstrap import FEW_DOCUMENTS
from tokmill.tokenizer.report.figures import shown

_MUCH_LOST = 0.01  # of the bytes of any source, or of all tokens


def cautions(metrics: Metrics) -> Iterator[str]:
    documents = metrics["text"]["documents"]
    for name, figures in metrics["tokenizers"].items():
        if seen := figures.get("seen_documents") or figures.get("seen_documents_at_least"):
            count = f"{seen:,}" if figures["seen_documents"] else f"at least {seen:,}"
            yield (
                f"{printable(name)} was trained on {count} of these documents ({documents:,} in all), "
                "which flatters it; measure on its heldout.parquet"
            )
        yield from _lost_text(printable(name), figures)
    if 1 < documents < FEW_DOCUMENTS and len(metrics["tokenizers"]) > 1:
        yield (
            f"the 95% interval rests on only {documents} documents, which is too few and makes it too narrow; "
            f"measure on at least {FEW_DOCUMENTS}"
        )


def _lost_text(name: str, figures: Metrics) -> Iterator[str]:
    shares = {source: each.get("lost_share") or 0 for source, each in figures["sources"].items()}
    worst = sorted((source for source in shares if shares[source] >= _MUCH_LOST), key=lambda source: -shares[source])
    unknown = figures.get("unknown_share") or 0
    if not worst and unknown < _MUCH_LOST:
        return
    where = ", ".join(f"{shown(shares[source], '.1%')} in {printable(source)}" for source in worst[:3])
    cause = f"{shown(unknown, '.1%')} of the tokens of {name} are its unknown token"
    yield (
        f"{name} loses {shown(figures['lost_share'], '.1%')} of the text's bytes"
        f"{f' ({where})' if where and len(shares) > 1 else ''}, so the figures flatter it: "
        f"{cause if unknown else 'it has no token for some characters'}"
    )
