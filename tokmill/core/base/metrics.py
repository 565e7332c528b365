"""Metrics as DVC can show them: rounded numbers, under keys without dots."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from typing import Any

from tokmill.core.base.errors import DataError

Metrics = dict[str, Any]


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
