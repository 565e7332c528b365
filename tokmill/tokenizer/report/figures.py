"""A comparison's figures as text, for the terminal and the page alike."""

from typing import NamedTuple

from tokmill.core.base.metrics import Metrics

FEWER = "fewer_tokens_than_baseline"
MOST_SOURCES = 30


class Column(NamedTuple):
    key: str
    title: str
    form: str
    meaning: str

    def of(self, figures: Metrics) -> str:
        return shown(figures.get(self.key), self.form)


LENGTHS = (
    Column("vocab_size", "vocabulary", ",", "Ids in all, special tokens too."),
    Column("tokens", "tokens", ",", "The length of the whole text."),
    Column("tokens_per_word", "tokens/word", ".3f", "Fertility. Words are what whitespace separates."),
    Column("bytes_per_token", "bytes/token", ".3f", "UTF-8 bytes. Higher is more compact."),
)
QUALITIES = (
    Column("continued_words", "cut words", ".1%", "Words cut into two or more tokens."),
    Column("split_characters", "part chars", ".1%", "Tokens that hold only part of a character."),
    Column("unknown_share", "unknown", ".1%", "Tokens that are the unknown token."),
    Column("lost_share", "lost", ".1%", "Bytes of the text that became the unknown token, or no token."),
    Column("round_trip", "round trip", ".1%", "Documents that decode to exactly themselves."),
    Column("vocab_used", "vocab used", ".1%", "Ids that occur. It grows with the text."),
    Column("renyi_efficiency", "Rényi", ".3f", "How evenly the whole vocabulary is used, from 0 to 1 (α = 2.5)."),
    Column("gini", "Gini", ".3f", "How unequal the sources are in tokens per byte. 0 is equal."),
)


def shown(value: float | None, form: str) -> str:
    """A share that is not quite none, or not quite all, never reads as if it were."""
    if value is None:
        return "–"
    text = format(value, form)
    return {"0.0%": "<0.1%", "100.0%": ">99.9%"}.get(text, text) if 0 < value < 1 else text


def interval(figures: Metrics) -> str:
    low, high = figures.get(f"{FEWER}_low"), figures.get(f"{FEWER}_high")
    return "" if low is None else f"{low:.3f}–{high:.3f}"


def ranked(metrics: Metrics) -> dict[str, Metrics]:
    """Fewest tokens first."""
    return dict(sorted(metrics["tokenizers"].items(), key=lambda item: item[1]["tokens"]))


def largest_sources(metrics: Metrics) -> tuple[list[str], int]:
    """As many as there is room for, by name, and how many others there are."""
    sources = next(iter(metrics["tokenizers"].values()))["sources"]
    largest = sorted(sources, key=lambda name: -sources[name]["tokens"])[:MOST_SOURCES]
    return sorted(largest), len(sources) - len(largest)


def text_line(metrics: Metrics) -> str:
    sizes = metrics["text"]
    return ", ".join(counted(sizes[f"{unit}s"], unit) for unit in ("document", "word", "byte"))


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}{'' if count == 1 else 's'}"
