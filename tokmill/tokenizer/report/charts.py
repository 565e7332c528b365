"""Where the marks of the report's charts go, in percent, so that the page needs no script to fit any width."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from tokmill.core.base.metrics import Metrics

_PALETTE = ("#2563c9", "#e07b16", "#149275", "#b8459b", "#7657d6", "#c9423a", "#3aa3cf", "#8a8f1d")
_BASELINE_COLOUR = "#7d8794"


@dataclass(frozen=True)
class Axis:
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


@dataclass(frozen=True)
class Curve:
    across: Axis
    up: Axis
    points: list[Point]
    frontier: list[Point]  # each is better than all that are smaller


def colours(names: Iterable[str], baseline: str) -> dict[str, str]:
    others = [name for name in names if name != baseline]
    return {name: _PALETTE[at % len(_PALETTE)] for at, name in enumerate(others)} | {baseline: _BASELINE_COLOUR}


def axis(values: Iterable[float | None]) -> Axis:
    """A scale a little wider than the values, with a few ticks at round numbers."""
    known = [value for value in values if value is not None]
    margin = (max(known) - min(known)) * 0.08 or 0.1
    low, high = min(known) - margin, max(known) + margin
    power = math.floor(math.log10((high - low) / 7))
    step = next(times * 10.0**power for times in (1, 2, 5, 10) if (high - low) / (times * 10.0**power) <= 7)
    decimals = max(0, -math.floor(math.log10(step) + 1e-9))
    ticks = [place * step for place in range(max(0, math.ceil(low / step)), math.floor(high / step) + 1)]
    return Axis(low, high, [(tick, f"{tick:.{decimals}f}") for tick in ticks])


def source_bars(ranking: dict[str, Metrics], sources: list[str]) -> dict[str, list[tuple[str, float | None, float]]]:
    """Each source's bars: a tokenizer, its tokens per word, and the bar's length on a scale that all share."""
    values = {
        source: {name: figures["sources"][source]["tokens_per_word"] for name, figures in ranking.items()}
        for source in sources
    }
    longest = max((value or 0 for bars in values.values() for value in bars.values()), default=0) or 1
    return {
        source: [(name, value, round(100 * (value or 0) / longest, 2)) for name, value in bars.items()]
        for source, bars in values.items()
    }


def curve(ranking: dict[str, Metrics]) -> Curve | None:
    """Tokens per word against the logarithm of the vocabulary's size. None for a text without words."""
    known = sorted(
        (figures["vocab_size"], figures["tokens_per_word"], name)
        for name, figures in ranking.items()
        if figures["tokens_per_word"] and figures["vocab_size"]
    )
    if not known:
        return None
    low, high = math.log2(known[0][0]) - 0.5, math.log2(known[-1][0]) + 0.5
    powers = range(max(0, math.ceil(low)), math.floor(high) + 1, math.ceil((high - low) / 7))
    across = Axis(low, high, [(power, f"{2**power:,}") for power in powers])
    up = axis(value for _, value, _ in known)
    points = [
        Point(name, size, value, across.at(math.log2(size)), round(100 - up.at(value), 2))
        for size, value, name in known
    ]
    frontier = [point for at, point in enumerate(points) if all(point.value < other.value for other in points[:at])]
    return Curve(across, up, points, frontier)
