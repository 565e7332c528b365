"""The HTML report: one file with no script, which asks the network for nothing.

Any job that has an `Evaluation`, detailed or not, can write one. `baseline` names one of its tokenizers:

    report_html(evaluation.metrics(baseline), baseline, evaluation.sentences(), evaluation.superwords())
"""

import math
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from tokmill.core.base.job import Metrics
from tokmill.core.base.pages import page_template
from tokmill.tokenizer.report import figures

REPORT = "report.html"

_MARK = b'<meta name="generator" content="tokmill report">'

_PALETTE = ("#2563c9", "#e07b16", "#149275", "#b8459b", "#7657d6", "#c9423a", "#3aa3cf", "#8a8f1d")
_BASELINE_COLOUR = "#7d8794"

Piece = tuple[str, str]  # its kind (text, space, bytes or code), and what to show

_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}


def report_html(
    metrics: Metrics,
    baseline: str,
    sentences: Sequence[tuple[str, dict[str, list[bytes]]]],
    superwords: dict[str, list[tuple[bytes, int]]],
) -> bytes:
    ranking, (sources, other_sources) = figures.ranked(metrics), figures.largest_sources(metrics)
    languages, other_languages = figures.dearest_languages(metrics)
    page: str = page_template(Path(__file__).parent).render(
        figures=figures,
        displayed=displayed,
        direction=_direction,
        metrics=metrics,
        ranking=ranking,
        baseline=baseline,
        colours=_colours(metrics["tokenizers"], baseline),
        scale=_axis([1, *(each[figures.FEWER + end] for each in ranking.values() for end in ("", "_low", "_high"))]),
        sources=sources,
        other_sources=other_sources,
        compression=_bars(ranking, "sources", sources, "bytes_per_token"),
        premiums=_bars(ranking, "languages", languages, "premium"),
        other_languages=other_languages,
        curve=_curve(ranking),
        superwords=superwords,
        sentences=sentences,
    )
    return page.encode()


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return _MARK in file.read(256)


@dataclass(frozen=True)
class Axis:
    """Places are in percent, so that the page needs no script to fit any width."""

    low: float
    high: float
    ticks: list[tuple[float, str]]

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Point:
    name: str
    vocab_size: int
    value: float
    x: float
    y: float  # from the top


def _colours(names: Iterable[str], baseline: str) -> dict[str, str]:
    others = [name for name in names if name != baseline]
    return {name: _PALETTE[at % len(_PALETTE)] for at, name in enumerate(others)} | {baseline: _BASELINE_COLOUR}


def _axis(values: Iterable[float | None]) -> Axis:
    """Return a scale a little wider than the values, with a few ticks at round numbers."""
    known = [value for value in values if value is not None]
    margin = (max(known) - min(known)) * 0.08 or 0.1
    low, high = min(known) - margin, max(known) + margin
    power = math.floor(math.log10((high - low) / 7))
    step = next(times * 10.0**power for times in (1, 2, 5, 10) if (high - low) / (times * 10.0**power) <= 7)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    ticks = [place * step for place in range(max(0, math.ceil(low / step)), math.floor(high / step) + 1)]
    return Axis(low, high, [(tick, f"{tick:.{decimals}f}") for tick in ticks])


def _bars(
    ranking: dict[str, Metrics], kind: str, sources: list[str], key: str
) -> dict[str, list[tuple[str, float | None, float]]]:
    """Return the bars of each source or language: a tokenizer, its figure, and a length on a scale that all share."""
    values = {source: {name: each[kind][source][key] for name, each in ranking.items()} for source in sources}
    longest = max((value or 0 for bars in values.values() for value in bars.values()), default=0) or 1
    return {
        source: [(name, value, round(100 * (value or 0) / longest, 2)) for name, value in bars.items()]
        for source, bars in values.items()
    }


def _curve(ranking: dict[str, Metrics]) -> dict[str, Any] | None:
    """Return the chart of tokens per word against the logarithm of the vocabulary's size, or None with no words.

    Each point of its frontier is better than all that are smaller.
    """
    known = sorted(
        (each["vocab_size"], each["tokens_per_word"], name)
        for name, each in ranking.items()
        if each["tokens_per_word"] and each["vocab_size"]
    )
    if not known:
        return None
    low, high = math.log2(known[0][0]) - 0.5, math.log2(known[-1][0]) + 0.5
    powers = range(max(0, math.ceil(low)), math.floor(high) + 1, math.ceil((high - low) / 7))
    across = Axis(low, high, [(power, f"{2**power:,}") for power in powers])
    up = _axis(value for _, value, _ in known)
    points = [
        Point(name, size, value, across.at(math.log2(size)), round(100 - up.at(value), 2))
        for size, value, name in known
    ]
    frontier = [point for at, point in enumerate(points) if all(point.value < other.value for other in points[:at])]
    return {"across": across, "up": up, "points": points, "frontier": frontier}


def displayed(token: bytes) -> list[Piece]:
    """Return a token's bytes as visible pieces: b' a\\xe7' -> [('space', ' '), ('text', 'a'), ('bytes', 'E7')]."""
    pieces = map(_piece, token.decode(errors="surrogateescape"))
    runs = groupby(pieces, key=lambda piece: piece[0])
    return [(kind, (" " if kind in ("bytes", "code") else "").join(text for _, text in run)) for kind, run in runs]


def _direction(rows: Iterable[list[bytes]]) -> str:
    """Return `rtl` if any of these rows of tokens is mostly written from right to left, and else `ltr`."""
    kinds = ([*map(unicodedata.bidirectional, b"".join(row).decode(errors="ignore"))] for row in rows)
    return "rtl" if any(row.count("R") + row.count("AL") > row.count("L") for row in kinds) else "ltr"


def _piece(char: str) -> Piece:
    if "\udc80" <= char <= "\udcff":
        return "bytes", f"{ord(char) - 0xDC00:02X}"
    if char == " ":
        return "space", char
    # Controls, direction marks and odd spaces would be unseen, or would reorder the page.
    if char.isspace() or unicodedata.category(char) in ("Cc", "Cf"):
        return "code", _ESCAPES.get(char, f"U+{ord(char):04X}")
    return "text", char
