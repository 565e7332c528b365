"""The HTML report: one file with no script, which asks the network for nothing.

Any job that has an `Evaluation`, detailed or not, can write one. `baseline` names one of its tokenizers:

    report_html(evaluation.metrics(baseline), baseline, evaluation.sentences(), evaluation.superwords())
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokmill.core.base.metrics import Metrics
from tokmill.core.base.pages import page_template
from tokmill.tokenizer.report import charts, figures
from tokmill.tokenizer.report.cautions import cautions
from tokmill.tokenizer.report.figures import FEWER
from tokmill.tokenizer.report.tokens import displayed, is_right_to_left

REPORT = "report.html"

_MARK = b'<meta name="generator" content="tokmill report">'
_SUPERWORDS_SHOWN = 40


def report_html(
    metrics: Metrics,
    baseline: str,
    sentences: Sequence[tuple[str, dict[str, list[bytes]]]],
    superwords: dict[str, list[tuple[bytes, int]]] | None = None,
) -> bytes:
    ranking, (sources, other_sources) = figures.ranked(metrics), figures.largest_sources(metrics)
    best = next(iter(ranking))
    page: str = page_template(Path(__file__).parent).render(
        figures=figures,
        text=metrics["text"],
        text_line=figures.text_line(metrics),
        ranking=ranking,
        baseline=baseline,
        best=best,
        saving=1 - ranking[best]["tokens"] / (ranking[baseline]["tokens"] or 1),
        colours=charts.colours(metrics["tokenizers"], baseline),
        scale=charts.axis([1, *(each[FEWER + end] for each in ranking.values() for end in ("", "_low", "_high"))]),
        sources=sources,
        other_sources=other_sources,
        fertility=charts.source_bars(ranking, sources),
        curve=charts.curve(ranking),
        cautions=list(cautions(metrics)),
        superwords=[_superwords(name, tokens, ranking[name]["tokens"]) for name, tokens in (superwords or {}).items()],
        qualities=[column for column in figures.QUALITIES if column.key in ranking[best]],
        sentences=[_sentence(source, tokens, list(ranking)) for source, tokens in sentences],
    )
    return page.encode()


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(256)


def _superwords(name: str, tokens: list[tuple[bytes, int]], total: int) -> dict[str, Any]:
    commonest = [(displayed(token), count) for token, count in tokens[:_SUPERWORDS_SHOWN]]
    return {"name": name, "commonest": commonest, "share": sum(count for _, count in tokens) / total}


def _sentence(source: str, tokens: dict[str, list[bytes]], names: list[str]) -> dict[str, Any]:
    rows = [(name, [displayed(token) for token in tokens[name]]) for name in names]
    leftward = any(is_right_to_left(b"".join(row)) for row in tokens.values())
    return {"source": source, "direction": "rtl" if leftward else "ltr", "rows": rows}
