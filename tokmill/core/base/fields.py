"""The fields of a record, found and typed as people really write them."""

import datetime
import decimal
import functools
import math
import re
from collections.abc import Iterable
from typing import Any

from tokmill.core.base.errors import BadRecord, excerpt

Row = dict[str, Any]

_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[ _-](?=[^\W_])")
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def plain_name(name: str) -> str:
    """Return a name without its case and separators: 'Sample Weight' and 'sample_weight' -> 'sampleweight'."""
    return _BETWEEN_WORDS.sub("", name.strip().casefold())


def find_column(names: Iterable[str], wanted: str) -> str | None:
    """Return the column called `wanted`, exactly or else by its plain name, or None."""
    alike = _alike(tuple(names), wanted)
    if wanted in alike:
        return wanted
    if len(alike) > 1:
        raise BadRecord(f"both {alike[0]!r} and {alike[1]!r} could be the column {wanted!r}; rename one")
    return alike[0] if alike else None


@functools.lru_cache(64)  # an optional field is looked for in row after row with the same keys
def _alike(names: tuple[str, ...], wanted: str) -> list[str]:
    return [name for name in names if plain_name(name) == plain_name(wanted)]


def pick(row: Row, name: str) -> Any:
    """Return a field, or None. `target.action` is a column of that name, or else `action` within `target`."""
    if name in row:
        return row[name]
    if (column := find_column(row, name)) is not None:
        return row[column]
    outer, dot, inner = name.partition(".")
    within = pick(row, outer) if dot else None
    return pick(within, inner) if isinstance(within, dict) else None


def with_field(row: Row, name: str, value: Any) -> Row:
    """Return a copy of the row with `value` in the field that `pick` finds, or else in a new one."""
    column = find_column(row, name)
    outer, dot, inner = name.partition(".")
    if column is None and dot and (parent := find_column(row, outer)) is not None:
        return row | {parent: with_field(row[parent], inner, value)}
    return row | {column or name: value}


def as_text(value: Any, name: str) -> str:
    if isinstance(value, str):
        return value
    if value is None or _is_nan(value):  # NaN is how pandas writes a missing text
        return ""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            raise BadRecord(f"{name!r} holds bytes that are not UTF-8") from None
    raise BadRecord(f"{name!r} must be text, not {type(value).__name__} {excerpt(value)}")


def as_label(value: Any, name: str) -> str:
    """Return an id, source or group as text, also where it is written as a number."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float | decimal.Decimal | datetime.date) and not _is_nan(value):
        return str(value)
    return as_text(value, name)


def as_number(value: Any, name: str) -> float | None:
    """Return a finite number, also from text such as ` 0,5`, or None where the field is null or blank."""
    if value is None:
        return None
    number = math.nan
    if isinstance(value, str):
        written = value.strip()
        if not written:
            return None
        if _THOUSANDS_OR_DECIMALS.fullmatch(written):
            raise BadRecord(f"{name!r} is {written!r}, where the comma could mark thousands or decimals; use a point")
        if _NUMBER.fullmatch(written):
            number = float(written.replace(",", "."))
    elif isinstance(value, int | float | decimal.Decimal) and not isinstance(value, bool):
        number = float(value) if not isinstance(value, int) or value.bit_length() < 1000 else math.inf
    if not math.isfinite(number):
        raise BadRecord(f"{name!r} must be a finite number, not {excerpt(value)}")
    return number


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and math.isnan(value)
