"""Metrics as DVC can show them: rounded numbers, under keys without dots."""

import math
from typing import Any

Metrics = dict[str, Any]


def metric_key(name: str) -> str:
    """DVC joins nested keys with dots, and fails where two paths then collide."""
    return name.replace(".", "_")


def ratio(numerator: float, denominator: float) -> float | None:
    return rounded(numerator / denominator) if denominator else None


def rounded(value: float) -> float | None:
    """Six decimals hide the last bits, in which machines differ. What is undefined is None."""
    return round(float(value), 6) if math.isfinite(value) else None


def flattened(metrics: Metrics, prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}} -> {"a.b": 1}, as DVC names them."""
    flat: dict[str, Any] = {}
    for key, value in metrics.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def records_line(records: dict[str, int]) -> str:
    """{"read": 3, "kept": 2, "empty": 1} -> 'records: 3 read = 2 kept + 1 empty'."""
    parts = [f"{count:,} {reason}" for reason, count in records.items() if reason != "read"]
    return f"records: {records['read']:,} read = {' + '.join(parts)}"
