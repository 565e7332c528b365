"""A comparison as plain tables."""

from collections.abc import Sequence

from tokmill.core.base.errors import printable
from tokmill.core.base.metrics import Metrics
from tokmill.tokenizer.report.figures import (
    FEWER,
    LENGTHS,
    QUALITIES,
    interval,
    largest_sources,
    ranked,
    shown,
    text_line,
)


def tables(metrics: Metrics) -> str:
    ranking, (sources, others) = ranked(metrics), largest_sources(metrics)
    lengths = [["tokenizer", *(column.title for column in LENGTHS), "× fewer", "95% interval"]]
    qualities = [["tokenizer", *(column.title for column in QUALITIES)]]
    for name, figures in ranking.items():
        against = [shown(figures.get(FEWER), ".3f"), interval(figures) or "–"]
        lengths.append([name, *(column.of(figures) for column in LENGTHS), *against])
        qualities.append([name, *(column.of(figures) for column in QUALITIES)])
    parts = [f"text: {text_line(metrics)}", _aligned(lengths), _aligned(qualities)]
    if len(sources) > 1:
        more = f"\nand {others:,} smaller sources; --json lists all" if others else ""
        if any(figures.get("lost_bytes") for figures in ranking.values()):
            parts.append(_by_source(ranking, sources, "lost bytes", "lost_share", ".1%"))
        parts.append(_by_source(ranking, sources, "tokens/word", "tokens_per_word", ".3f") + more)
    return "\n\n".join(parts)


def size_table(metrics: Metrics) -> str:
    """A sweep: what each size saves over the one before."""
    rows = [[*(column.title for column in LENGTHS), "saves", "worst source"]]
    before = None
    for figures in metrics["tokenizers"].values():
        saved = 1 - figures["tokens"] / before if before else None
        fertility, source = max((each["tokens_per_word"] or 0, name) for name, each in figures["sources"].items())
        rows.append([*(column.of(figures) for column in LENGTHS), shown(saved, ".1%"), f"{source} {fertility:.3f}"])
        before = figures["tokens"]
    return f"held out: {text_line(metrics)}\n\n{_aligned(rows)}"


def _by_source(ranking: dict[str, Metrics], sources: list[str], title: str, key: str, form: str) -> str:
    rows = [[source, *(shown(each["sources"][source][key], form) for each in ranking.values())] for source in sources]
    return _aligned([[title, *ranking], *rows])


def _aligned(rows: Sequence[Sequence[str]]) -> str:
    from rich.cells import cell_len

    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        lines.append("  ".join([row[0] + gaps[0], *map(str.__add__, gaps[1:], row[1:])]))
    return "\n".join(lines)
