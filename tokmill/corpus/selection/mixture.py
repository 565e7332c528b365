"""A mixture: how many tokens each source gives to train, and which of its documents make them up.

    mixture = Mixture(settings, sources, tables, seed)
    for source, hashes, sizes in tables():
        epochs = mixture.epochs_of(source, hashes)

A source has one endless order: by epoch, seeded hash and input order. A mixture is the range between two cuts in it.
So a larger budget keeps all of a smaller one, and a phase goes on from the cuts of the phase before it.
"""

import contextlib
import decimal
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, TokmillError, printable, some_of, suggest, warn
from tokmill.core.base.job import CardPart, Metrics, Plot, metric_key, ratio
from tokmill.core.base.kernel import Array
from tokmill.core.base.markdown import code, table
from tokmill.core.base.seeded_hash import draws
from tokmill.core.base.settings import Count, setting
from tokmill.core.read.files import SPLITS
from tokmill.core.store.arrays import write_csv
from tokmill.core.store.folder import Folder
from tokmill.core.store.manifest import Manifest

SHARES_PLOT = Plot("shares.csv", "share", "source", "Each source's share of train", "bar_horizontal")

_MOST_LISTED = 20
_MOST_IN_HEADLINE = 6
_MOST_GAIN = 5  # times their share by size, for the sources that `mix` does not name: more, and they were forgotten
_ROUNDING = Fraction(1, 100)  # what shares that are meant to sum to 1 may leave, as three of 0.33 do
Tables = Callable[[], Iterable[tuple[str, Array, Array]]]
"""Each call yields the same runs of train's documents in input order: their source, their hashes and their tokens."""

_BUCKET_BITS = 10  # the driver holds the draws of one bucket a source, so a thousandth of the documents


@dataclass(frozen=True, kw_only=True)
class MixSettings:
    mix: dict[str, float] = setting(
        {},
        "sources' shares of train's tokens, such as web=0.7,wiki=0.1; the others share what is left of 1, by size. "
        "A pattern names a group",
        least=0,
    )
    temperature: float | None = setting(
        None, "the sources that mix does not name share by size to the power 1/T", least=0.01
    )
    tokens: Count | None = setting(
        None, "train's budget, such as 10B (default: the most that the shares allow with nothing repeated)", least=1
    )
    max_epochs: float = setting(4.0, "how often a source may be repeated to meet the budget", least=1e-6, most=10_000)

    @property
    def mixtures(self) -> "Mapping[str, MixSettings]":
        """Return each mixture to draw, in order, by its phase's name. Without phases there is one, or none."""
        return {"": self} if self.mix or self.temperature is not None or self.tokens is not None else {}

    @property
    def unnamed_share(self) -> Fraction:
        """Return what `mix` leaves for the sources that it does not name."""
        return 1 - sum(map(exact, self.mix.values()), Fraction())

    def groups(self, sources: Collection[str]) -> dict[str, list[str]]:
        """Return the sources that each key of `mix` names."""
        groups = source_groups(self.mix, sources, "mix")
        unnamed = ungrouped(groups, sources)
        if self.mix and not unnamed and self.temperature is not None:
            raise SettingsError("mix names every source, which leaves temperature nothing to share out; keep one")
        if unnamed and self.unnamed_share <= 0:
            raise SettingsError(
                f"mix does not name {some_of(map(repr, unnamed), _MOST_LISTED)}; give each source a share, with 0 to "
                "leave it out, or make the shares sum to less than 1, and the others share the rest"
            )
        if not unnamed and self.mix and not any(self.mix.values()):
            raise SettingsError("mix is 0 for every source, which leaves nothing to train on")
        return groups

    def sources_with_a_share(self, sources: Collection[str]) -> list[str]:
        """Return the sources that are asked for, however small they are: under a temperature, the unnamed too."""
        groups = self.groups(sources)
        named = [source for key, members in groups.items() if self.mix[key] for source in members]
        return named if self.temperature is None else named + ungrouped(groups, sources)

    def shares(self, available: Mapping[str, int]) -> dict[str, Fraction]:
        """Return each source's share, given its tokens. They sum to 1."""
        weights: dict[str, Fraction] = {}
        for key, members in self.groups(available).items():
            size = sum(available[source] for source in members)
            if self.mix[key] and not size:
                raise DataError(f"mix gives {key!r} a share, but it has no text to train on; set it to 0, or add text")
            weights |= {source: exact(self.mix[key]) * available[source] / (size or 1) for source in members}
        unnamed = {source: size for source, size in available.items() if source not in weights}
        if self.mix and unnamed and self.temperature is None:
            self._check_rest(unnamed, sum(available[source] for source in weights if weights[source]))
        # `decimal` gives the same digits on every machine, and a float's power does not.
        power = 1 / decimal.Decimal(str(self.temperature or 1))
        flattened = {source: Fraction(decimal.Decimal(size) ** power) for source, size in unnamed.items()}
        if not (whole := sum(flattened.values())) and self.mix and self.temperature is not None:
            raise DataError("the sources that mix does not name have no text to train on; drop temperature")
        weights |= {source: self.unnamed_share * own / (whole or 1) for source, own in flattened.items()}
        if not (total := sum(weights.values())):
            raise DataError("no source has text to train on; check the text column, and that holdout leaves something")
        return {source: weight / total for source, weight in weights.items()}

    def _check_rest(self, unnamed: Mapping[str, int], named_size: int) -> None:
        """Stop if what `mix` leaves is far from the unnamed sources' size. `named_size` omits sources set to 0."""
        size, rest = sum(unnamed.values()), self.unnamed_share
        by_size = Fraction(size, size + named_size or 1)
        is_rounding = rest <= _ROUNDING and rest * _MOST_GAIN < by_size
        if is_rounding or rest > _MOST_GAIN * by_size:
            raise DataError(
                f"mix leaves {float(rest):.1%} to {some_of(map(repr, unnamed), _MOST_LISTED)}, which by size would "
                f"have {float(by_size):.1%}; in case that is an oversight, name each, or a pattern for them, with its "
                "share or with 0"
            )


def source_groups(keys: Collection[str], sources: Collection[str], name: str) -> dict[str, list[str]]:
    """Return the sources that each key of the setting `name` stands for. A source's own name goes before a pattern."""
    sources = dict.fromkeys(sources)
    groups = {key: [metric_key(key)] for key in keys if metric_key(key) in sources}
    taken = {source: key for key, (source,) in groups.items()}
    others = [source for source in sources if source not in taken]
    for key in (key for key in keys if key not in groups):
        groups[key] = [source for source in others if fnmatchcase(source, metric_key(key))]
        if not groups[key]:
            advice = suggest(key, list(sources)[:200])
            raise SettingsError(
                f"{name} names {key!r}, which is no source, nor a pattern for one that is left; {advice}"
            )
    for key, members in groups.items():
        if twice := next((source for source in members if taken.setdefault(source, key) != key), None):
            raise SettingsError(f"{name} names {twice!r} as {taken[twice]!r} and as {key!r}; name it once")
    return groups


def ungrouped(groups: Mapping[str, list[str]], sources: Collection[str]) -> list[str]:
    named = {source for members in groups.values() for source in members}
    return [source for source in dict.fromkeys(sources) if source not in named]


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


def share_lines(sources: Metrics, limited_by: Collection[str]) -> list[str]:
    """Return a summary's lines on the largest sources. A lone source gets none, unless it is cut or repeated."""
    if len(sources) == 1 and next(iter(sources.values()))["epochs"] == 1:
        return []
    largest = sorted(sources, key=lambda name: -sources[name]["tokens"])
    lines = [
        f"    {printable(name)}: {each['share']:.1%}, {each['tokens']:,} tokens"
        + (f", {each['epochs']:.3g} epochs" if each["epochs"] not in (None, 1) else "")
        for name, each in ((name, sources[name]) for name in largest[:_MOST_LISTED])
    ]
    lines += [f"    and {len(largest) - _MOST_LISTED:,} smaller sources"] * (len(largest) > _MOST_LISTED)
    if limited_by:
        lines.append(f"    limited by {some_of(limited_by)}: more of the others would repeat that text; see `tokens`")
    return lines


def share_headline(sources: Metrics) -> Metrics:
    """Return each source's share as a headline metric, where there are few, so that a change of mixture shows."""
    return {f"{name}_share": each["share"] for name, each in sources.items() if 1 < len(sources) <= _MOST_IN_HEADLINE}


def share_faults(sources: Metrics, documents: int, tokens: int) -> list[str]:
    """Return a fault for `verify` if the sources do not add up to train's documents and tokens."""
    totals = [sum(each[key] for each in sources.values()) for key in ("documents", "tokens")]
    return [] if not sources or totals == [documents, tokens] else ["train: its sources do not add up to it"]


@contextlib.contextmanager
def naming_phase(name: str) -> Iterator[None]:
    """Put the phase's name, if there is one, before the message of any error."""
    try:
        yield
    except TokmillError as error:
        raise type(error)(f"phases: {name}: {error}" if name else str(error)) from None


class Cut(NamedTuple):
    """A place in a source's endless order."""

    epochs: Fraction = Fraction()  # as asked for
    tokens: int = 0  # of the whole documents before it
    draw: int = 0  # at which the unfinished epoch ends,
    ties: int = 0  # after so many of the documents with that draw


class Mixture:
    def __init__(
        self, settings: MixSettings, sources: Collection[str], tables: Tables, seed: int, after: "Mixture | None" = None
    ) -> None:
        self._seed = seed
        buckets = {source: np.zeros(2**_BUCKET_BITS, np.int64) for source in sources}
        for source, hashes, sizes in tables():
            np.add.at(buckets[source], _bucket(self._draws(hashes)), sizes)
        self.available = {source: int(tokens.sum()) for source, tokens in buckets.items()}
        self._starts: dict[str, Cut] = after.cuts if after else dict.fromkeys(sources, Cut())
        rates = {name: share / self.available[name] for name, share in settings.shares(self.available).items() if share}
        budget = _budget(settings, rates, self._starts)
        ends = {source: self._starts[source].epochs + budget * rate for source, rate in rates.items()}
        self.cuts: dict[str, Cut] = self._starts | self._cuts_at(ends, buckets, tables)
        for source in (source for source in ends if self.cuts[source].tokens == self._starts[source].tokens):
            warn(f"the share of {source!r} is too small for one document, so it gives none; raise it, or tokens")
        self._ties: Counter[str] = Counter()
        self.epochs = math.ceil(most := max(ends.values()))
        scarcest = sorted(source for source, epochs in ends.items() if epochs == most)
        self.metrics: Metrics = {"limited_by": scarcest} if not settings.tokens and len(scarcest) < len(ends) else {}

    def epochs_of(self, source: str, hashes: Array) -> Array:
        """Return how many times each of these documents comes before the cut. Ask once for each, in input order."""
        end, _, draw, ties = self.cuts[source]
        drawn = self._draws(hashes)
        tied = drawn == np.uint64(draw)  # copies draw alike
        ranks = self._ties[source] + np.cumsum(tied)
        self._ties[source] += int(tied.sum())
        epochs: Array = int(end) + ((drawn < np.uint64(draw)) | tied & (ranks <= ties))
        return epochs

    def stretch(self, epoch: int, source: str) -> tuple[Fraction, Fraction]:
        """Return where this epoch of a source starts and ends in a stream from 0 to 1 that it fills evenly."""
        start, end = self._starts[source].epochs, self.cuts[source].epochs
        return max(epoch - start, Fraction()) / (end - start), min((epoch + 1 - start) / (end - start), Fraction(1))

    def _draws(self, hashes: Array) -> Array:
        return draws(hashes, self._seed, "mixture")

    def _cuts_at(self, ends: dict[str, Fraction], buckets: dict[str, Array], tables: Tables) -> dict[str, Cut]:
        """Return each source's cut after so many epochs. A document is before the cut if half of it is."""
        rests = {source: epochs % 1 * self.available[source] for source, epochs in ends.items()}
        last = {s: int(np.searchsorted(np.cumsum(buckets[s]), math.ceil(rest))) for s, rest in rests.items() if rest}
        found: dict[str, list[tuple[Array, Array]]] = {source: [] for source in last}
        for source, hashes, sizes in tables() if last else ():
            if source in last:
                within = _bucket(drawn := self._draws(hashes)) == last[source]
                found[source].append((drawn[within], sizes[within]))
        cuts = {source: Cut(epochs, int(epochs) * self.available[source]) for source, epochs in ends.items()}
        for source, parts in found.items():
            drawn, sizes = (np.concatenate(column) for column in zip(*parts, strict=True))
            order, before = np.argsort(drawn, kind="stable"), int(buckets[source][: last[source]].sum())
            drawn, sizes = drawn[order], sizes[order].astype(np.int64)
            taken = int(np.count_nonzero(2 * (before + np.cumsum(sizes)) - sizes <= math.floor(2 * rests[source])))
            draw, tokens = drawn[max(taken - 1, 0)], cuts[source].tokens + before + int(sizes[:taken].sum())
            cuts[source] = Cut(ends[source], tokens, int(draw), int((drawn[:taken] == draw).sum()))
        return cuts


def _bucket(drawn: Array) -> Array:
    return (drawn >> np.uint64(64 - _BUCKET_BITS)).astype(np.intp)


def _budget(settings: MixSettings, rates: dict[str, Fraction], starts: dict[str, Cut]) -> Fraction:
    """Return the tokens to draw. `rates` has the epochs that each source gives for a token of the mixture."""
    limit = exact(settings.max_epochs if settings.tokens else min(settings.max_epochs, 1))
    most, scarcest = min(((limit - starts[source].epochs) / rate, source) for source, rate in rates.items())
    if most < 1 and starts[scarcest].epochs:
        raise DataError(
            f"earlier phases took {float(starts[scarcest].epochs):.3g} epoch(s) of {scarcest!r}, so it has none left; "
            f"set its share to 0, or {'raise max_epochs' if settings.tokens else 'give tokens, to repeat it'}"
        )
    if settings.tokens and settings.tokens > most:
        epochs = starts[scarcest].epochs + settings.tokens * rates[scarcest]
        raise DataError(
            f"{settings.tokens:,} tokens would repeat {scarcest!r} {float(epochs):.3g} times"
            f"{' with the earlier phases' * bool(starts[scarcest].epochs)}, more than max_epochs "
            f"({settings.max_epochs:g}); the largest budget that fits is {math.floor(most):,}. "
            f"Set tokens to {math.floor(most)}, lower its share, or raise max_epochs"
        )
    return Fraction(settings.tokens or most)


def mixture_card_part(folder: str, manifest: Manifest, share_of: str = "train") -> CardPart:
    """Describe each split's tokens, and each source's share of `share_of`."""
    metrics = manifest["metrics"]
    splits = ", ".join(f"{metrics[name]['tokens']:,} in {name}" for name in SPLITS if name in metrics)
    paragraphs = [f"Tokens of {code(folder)}: {splits}.", *_share_table(metrics.get("sources", {}), share_of)]
    for name, phase in metrics.get("phases", {}).items():
        told = f"The phase {code(name)} has {phase['train']['tokens']:,} of train's tokens."
        paragraphs += [told, *_share_table(phase["sources"], "the phase")]
    return CardPart(sections={"Mixture": paragraphs}, task="text-generation")


def _share_table(sources: Metrics, share_of: str) -> list[str]:
    key = "epochs_so_far" if any("epochs_so_far" in each for each in sources.values()) else "epochs"
    rows = [
        [code(name), f"{n['share'] or 0:.2%}", f"{n['tokens']:,}", f"{n['documents']:,}", f"{n[key] or 0:.2f}"]
        for name, n in sources.items()
    ]
    head = ["Source", f"Share of {share_of}", "Tokens", "Documents", key.replace("_", " ").capitalize()]
    return [table(head, rows, (1, 2, 3, 4))] if rows else []
