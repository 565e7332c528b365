"""Each source's share of train: the settings that ask for it, and the metrics that tell what it got."""

import decimal
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction

from tokmill.core.base.errors import DataError, SettingsError, printable, suggest
from tokmill.core.base.job import Plot
from tokmill.core.base.metrics import Metrics, metric_key, ratio
from tokmill.core.base.settings import Count, setting
from tokmill.core.store.arrays import write_csv
from tokmill.core.store.folder import Folder

SHARES_PLOT = Plot("shares.csv", "share", "source", "Each source's share of train", "bar_horizontal")

_MOST_LISTED = 20
_MOST_IN_HEADLINE = 6


@dataclass(frozen=True, kw_only=True)
class MixSettings:
    mix: dict[str, float] = setting(
        {}, "each source's share of train's tokens, such as web=0.7,wiki=0.3; a pattern names a group", least=0
    )
    temperature: float | None = setting(None, "in the place of mix: shares in proportion to size to the power 1/T")
    tokens: Count | None = setting(
        None, "train's budget, such as 10B (default: the most that the shares allow with nothing repeated)", least=1
    )
    max_epochs: float = setting(4.0, "how often a source may be repeated to meet the budget", most=10_000)

    @property
    def is_mixed(self) -> bool:
        return bool(self.mix) or self.temperature is not None or self.tokens is not None

    def check_mixture(self) -> None:
        if self.mix and self.temperature is not None:
            raise SettingsError("mix and temperature each set the shares; keep one")
        if self.mix and not any(self.mix.values()):
            raise SettingsError("mix is 0 for every source, which leaves nothing to train on")
        if self.temperature is not None and self.temperature < 0.01:
            raise SettingsError(f"temperature must be at least 0.01, not {self.temperature}; 1 keeps the sizes' shares")
        if self.max_epochs <= 0:
            raise SettingsError(f"max_epochs must be above 0, not {self.max_epochs}")

    def groups(self, sources: Collection[str]) -> dict[str, list[str]]:
        """Return the sources that each key of `mix` names. A source's own name goes before a pattern."""
        sources = dict.fromkeys(sources)
        groups = {key: [metric_key(key)] for key in self.mix if metric_key(key) in sources}
        taken = {source: key for key, (source,) in groups.items()}
        others = [source for source in sources if source not in taken]
        for key in (key for key in self.mix if key not in groups):
            groups[key] = [source for source in others if fnmatchcase(source, metric_key(key))]
            if not groups[key]:
                advice = suggest(key, list(sources)[:200])
                raise SettingsError(
                    f"mix names {key!r}, which is no source, nor a pattern for one that is left; {advice}"
                )
        for key, members in groups.items():
            if twice := next((source for source in members if taken.setdefault(source, key) != key), None):
                raise SettingsError(f"mix names {twice!r} as {taken[twice]!r} and as {key!r}; name it once")
        if self.mix and (unnamed := [source for source in sources if source not in taken]):
            listed = ", ".join(map(repr, unnamed[:_MOST_LISTED])) + " and more" * (len(unnamed) > _MOST_LISTED)
            raise SettingsError(f"mix does not name {listed}; give each source a share, with 0 to leave it out")
        return groups

    def sources_with_a_share(self, sources: Collection[str]) -> list[str]:
        """Return the sources that are asked for, however small they are: all of them, under a temperature."""
        named = [source for key, members in self.groups(sources).items() if self.mix[key] for source in members]
        return named if self.temperature is None else list(sources)

    def shares(self, available: Mapping[str, int]) -> dict[str, Fraction]:
        """Return each source's share, given its tokens. They sum to 1."""
        weights: dict[str, Fraction] = {}
        for key, members in self.groups(available).items():
            size = sum(available[source] for source in members)
            if self.mix[key] and not size:
                raise DataError(f"mix gives {key!r} a share, but it has no text to train on; set it to 0, or add text")
            weights |= {source: exact(self.mix[key]) * available[source] / (size or 1) for source in members}
        if not self.mix:
            # `decimal` gives the same digits on every machine, and a float's power does not.
            power = 1 / decimal.Decimal(str(self.temperature or 1))
            weights = {source: Fraction(decimal.Decimal(size) ** power) for source, size in available.items()}
        if not (total := sum(weights.values())):
            raise DataError("no source has text to train on; check the text column, and that holdout leaves something")
        return {source: weight / total for source, weight in weights.items()}


def exact(number: float) -> Fraction:
    """Return the number as the user wrote it: 0.1 is a tenth."""
    return Fraction(str(number))


def source_metrics(documents: Mapping[str, int], tokens: Mapping[str, int], available: Mapping[str, int]) -> Metrics:
    """Return the metrics of what each source of `available` gave to train, repeats included."""
    total = sum(tokens.values())
    return {
        source: {
            "documents": documents.get(source, 0),
            "tokens": tokens.get(source, 0),
            "share": ratio(tokens.get(source, 0), total),
            "epochs": ratio(tokens.get(source, 0), size),
            "available_tokens": size,
        }
        for source, size in sorted(available.items())
    }


def write_shares(folder: Folder, sources: Metrics) -> None:
    write_csv(folder, SHARES_PLOT.file, ("source", "share"), [(name, each["share"]) for name, each in sources.items()])


def share_lines(sources: Metrics) -> list[str]:
    """Return a summary's lines on the largest sources. A lone source gets none, unless it is cut or repeated."""
    if len(sources) == 1 and next(iter(sources.values()))["epochs"] == 1:
        return []
    largest = sorted(sources, key=lambda name: -sources[name]["tokens"])
    lines = [
        f"    {printable(name)}: {each['share']:.1%}, {each['tokens']:,} tokens"
        + (f", {each['epochs']:.3g} epochs" if each["epochs"] not in (None, 1) else "")
        for name, each in ((name, sources[name]) for name in largest[:_MOST_LISTED])
    ]
    return lines + [f"    and {len(largest) - _MOST_LISTED:,} smaller sources"] * (len(largest) > _MOST_LISTED)


def share_headline(sources: Metrics) -> Metrics:
    """Return each source's share as a headline metric, where there are few, so that a change of mixture shows."""
    return {f"{name}_share": each["share"] for name, each in sources.items() if 1 < len(sources) <= _MOST_IN_HEADLINE}


def share_faults(sources: Metrics, documents: int, tokens: int) -> list[str]:
    """Return a fault for `verify` if the sources do not add up to train's documents and tokens."""
    totals = [sum(each[key] for each in sources.values()) for key in ("documents", "tokens")]
    return [] if not sources or totals == [documents, tokens] else ["train: its sources do not add up to it"]
