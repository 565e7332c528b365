"""A job as one value, and its metrics. The command, the Python call, the stage, `verify` and the card all work from it.

Metrics are as DVC can show them: rounded numbers, under keys without dots.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, Generic, TypeVar

from tokmill.core.base.errors import DataError, printable

Metrics = dict[str, Any]
Settings = TypeVar("Settings")


def metric_key(name: str) -> str:
    """Return a name with underscores for its dots, as DVC joins nested keys with dots and fails on a collision."""
    return name.replace(".", "_")


def source_keys(sources: Iterable[str]) -> dict[str, str]:
    """Return each source's key in metrics and settings. Two sources that would share one are refused."""
    owners: dict[str, str] = {}
    for source in sources:
        if (other := owners.setdefault(key := metric_key(source), source)) != source:
            raise DataError(f"the sources {other!r} and {source!r} would both be {key!r} in metrics; rename one")
    return {source: key for key, source in owners.items()}


def ratio(numerator: float, denominator: float) -> float | None:
    return rounded(numerator / denominator) if denominator else None


def rounded(value: float) -> float | None:
    """Round to six decimals, which hides the last bits in which machines differ. NaN and infinity give None."""
    return round(float(value), 6) if math.isfinite(value) else None


def quantile(counts: Mapping[int, int], share: float) -> float | None:
    """Return what `numpy.quantile` would, given how often each value occurs."""
    if not counts:
        return None
    values = sorted(counts)
    ends = list(accumulate(counts[value] for value in values))
    place = share * (ends[-1] - 1)
    low, high = (values[bisect_right(ends, at)] for at in (math.floor(place), math.ceil(place)))
    return rounded(low + (high - low) * (place % 1))


def flattened(metrics: Metrics, prefix: str = "") -> dict[str, Any]:
    """Join nested keys with dots, as DVC does: {"a": {"b": 1}} -> {"a.b": 1}."""
    flat: dict[str, Any] = {}
    for key, value in metrics.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def picked(*keys: str) -> Callable[[Metrics], Metrics]:
    """Return a function that picks these dotted keys, each under its last word: 'records.kept' is 'kept'."""
    return lambda metrics: {key.rpartition(".")[2]: flattened(metrics).get(key) for key in keys}


def records_line(records: dict[str, int]) -> str:
    """Word the account: {"read": 3, "kept": 2, "empty": 1} -> 'records: 3 read = 2 kept + 1 empty'."""
    parts = [f"{count:,} {reason}" for reason, count in records.items() if reason != "read"]
    return f"records: {records['read']:,} read = {' + '.join(parts)}"


def input_lines(metrics: Metrics) -> str:
    """Return the start of a summary: the files of each split where there are several, then the records."""
    files = metrics.get("input_files", {})
    parts = ", ".join(f"{count:,} {split.replace('_', ' ')}" for split, count in files.items())
    return (f"files: {parts}\n" if sum(files.values()) > 1 else "") + records_line(metrics["records"])


def added_tokens_line(metrics: Metrics) -> str:
    """Return a summary's line on the tokens that start and end each document or example."""
    bos, end = (printable(metrics[key] or "none") for key in ("bos_token", "end_token"))
    return f"  BOS: {bos}; end token: {end}"


@dataclass(frozen=True)
class Plot:
    file: str  # a CSV in the job's output folder; its stage copies it to plots/SECTION/NAME-FILE
    x: str
    y: str
    title: str
    template: str = "linear"  # one of DVC's


@dataclass(frozen=True, kw_only=True)
class CardPart:
    """What a job adds to the data card, beyond what every manifest records."""

    sections: dict[str, list[str]] = field(default_factory=dict)  # paragraphs of Markdown, by their section's title
    languages: Sequence[str] = ()
    licenses: Sequence[str] = ()
    task: str | None = None  # the Hub's task category, if a model is trained on this output
    measured: Sequence[str] = ()  # the SHA-256 of each tokenizer that it measured
    settings: dict[str, Any] = field(default_factory=dict)  # for its command, where `settings` lacks them


@dataclass(frozen=True, kw_only=True)
class Job(Generic[Settings]):
    about: str = ""  # its first paragraph is the command's help
    settings: type[Settings]
    run: Callable[[Settings], Metrics]
    summary: Callable[[Metrics], str]
    failed: Callable[[Metrics], bool] = lambda metrics: not metrics.get("ok", True)  # for exit code 1
    passes_on: str | None = None  # the setting that takes all arguments unparsed, for another program

    # Its settings, run and summary in `params.yaml`, where they differ: there each file that it reads is one path.
    stage: "Job[Any] | None" = None
    plots: tuple[Plot, ...] = ()
    side_outs: tuple[str, ...] = ()  # its stage also writes the file data/SECTION/NAME + each of these suffixes
    headline: Callable[[Metrics], Metrics] = lambda metrics: {}  # the few figures that `dvc metrics diff` shows
    # DVC has no optional deps. So every job of the section depends on these folders, and names files within them.
    shared_folders: tuple[str, ...] = ()

    # What `verify` finds wrong with a folder, given its manifest, once the hashes hold.
    verify: Callable[[Path, dict[str, Any]], Iterator[str]] = lambda folder, manifest: iter(())
    # Of the files in a folder that its manifest does not name, those that should not be there.
    unexpected_files: Callable[[set[str], dict[str, Any]], set[str]] = lambda names, manifest: names
    # Patterns of names that no other program writes, by which `verify` knows an output that has lost its manifest.
    own_files: tuple[str, ...] = ()
    # Whether it would not read this input file, given the files that it did read and its manifest.
    skips_input: Callable[[Any, list[Any], dict[str, Any]], bool] = lambda file, read, manifest: False

    card: Callable[[str, dict[str, Any]], CardPart] = lambda folder, manifest: CardPart()
    is_measurement: bool = False  # its output describes what it reads, and so belongs in the card of that
    loader: Callable[[Path, str], Any] | None = None  # opens a split of its output for `show`

    @property
    def as_stage(self) -> "Job[Any]":
        return self.stage or self
