"""What each column holds, by its values. Profiles of parts of a dataset add up to the profile of the whole."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tokmill.core.base.fields import Row, plain_name
from tokmill.core.schema import portable

_KINDS = ("turns", "text", "bool", "int", "float", "ids", "list", "object", "other")  # a tie goes to the earlier
_MOST_COLUMNS = 1000
_NUMERAL = re.compile(r"\s*[-+]?\d+([.,]\d*)?\s*")
_CHOICE = re.compile(r"(?:(?:model|response|answer|output|option)[ _-]?)?[ab012]|tie", re.IGNORECASE)
_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+Z-]*)?")
_JSON_MESSAGES = re.compile(r'\s*\[?\s*\{\s*"')


@dataclass
class Profile:
    """For each column, how many values are of each kind, and how many have each trait (see `_traits`)."""

    rows: int = 0
    columns: dict[str, Counter[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Row]) -> "Profile":
        profile = cls()
        for row in rows:
            profile.rows += 1
            for name, value in row.items():
                counts = profile.columns.get(name)
                if counts is None:
                    counts = profile.columns[name] = Counter()
                for trait in _traits(value):
                    counts[trait] += 1
        return profile

    def add(self, other: "Profile") -> None:
        self.rows += other.rows
        for name, counts in other.columns.items():
            if name in self.columns or len(self.columns) < _MOST_COLUMNS:
                self.columns.setdefault(name, Counter()).update(counts)

    def join_spellings(self) -> None:
        """Make one column of names that differ only in their spelling, unless rows hold them side by side."""
        firsts: dict[str, str] = {}
        for name in list(self.columns):
            first = firsts.setdefault(plain_name(name), name)
            if first != name and self.nulls(first) + self.nulls(name) >= self.rows:
                self.columns[first].update(self.columns.pop(name) + Counter(respelled=1, mixed=1))

    def kinds(self, name: str) -> list[str]:
        """The kinds of the column's filled values, commonest first."""
        counts = self.columns[name]
        return sorted((kind for kind in _KINDS if counts[kind]), key=lambda kind: -counts[kind])

    def kind(self, name: str) -> str:
        return next(iter(self.kinds(name)), "empty")

    def filled(self, name: str) -> int:
        return sum(self.columns[name][kind] for kind in _KINDS)

    def nulls(self, name: str) -> int:
        """Null, or missing from the row."""
        return self.rows - self.filled(name) - self.columns[name]["blank"]

    def mostly(self, name: str, trait: str) -> bool:
        return 2 * self.columns[name][trait] > self.filled(name)

    def is_binary(self, name: str) -> bool:
        """A stray word among true and false is a bad record, but one 2 among 0 and 1 makes them a scale."""
        return self.mostly(name, "binary") and not self.columns[name]["scale"]


def _traits(value: Any) -> tuple[str, ...]:
    """The value's kind, then what else matters about it. Null has none."""
    if isinstance(value, str):
        if len(value) <= 35 and _DATE.fullmatch(value):
            return ("text", "date")
        if len(value) <= 12:
            return ("text", *_as_label(value), *["choice"] * bool(_CHOICE.fullmatch(value))) if value else ("blank",)
        return (_JSON_MESSAGES.match(value) and _as_turns(value)) or ("text",)
    if value is None or value != value or value == []:
        return ()
    if isinstance(value, bool | int | float):
        too_large = isinstance(value, int) and value.bit_length() > 63
        return ("other",) if too_large else (type(value).__name__, *_as_label(str(value)))
    if isinstance(value, list) and all(type(item) is int for item in value):
        return ("ids",)
    if isinstance(value, list | dict):
        return _as_turns(value) or ("list" if isinstance(value, list) else "object",)
    return ("text", "respelled") if isinstance(value, bytes) else ("other",)


def _as_label(word: str) -> tuple[str, ...]:
    try:
        return ("binary",) if portable.truth(word) else ("binary", "false")
    except ValueError:
        return ("scale",) if _NUMERAL.fullmatch(word) else ()


def _as_turns(value: Any) -> tuple[str, ...]:
    try:
        held = portable.decoded(value)
        is_request = isinstance(held, dict) and "messages" in held
        listed = held["messages"] if is_request else held if isinstance(held, list) else [held]
        first = portable.decoded(listed[0]) if isinstance(listed, list) and listed else None
    except ValueError:
        return ()
    if not isinstance(first, dict) or not (
        _has(first, "role", "content", "tool_calls") or _has(first, "from", "value")
    ):
        return ()
    try:
        messages, written = portable.turns(held), [portable.decoded(message) for message in listed]
    except ValueError:
        return ("turns",)
    traits = {
        "turns": True,
        "opens_with_reply": messages[0]["role"] == "assistant",
        "ends_with_reply": messages[-1]["role"] == "assistant",
        "has_reply": any(message["role"] == "assistant" for message in messages),
        "rich": any(len(message) > 2 for message in messages),
        "has_tools": is_request and bool(held.get("tools")),
        "mixed": isinstance(value, str) or any(isinstance(old.get("content"), list) for old in written),
        "respelled": not isinstance(value, list)
        or any(
            old.get("role") != new["role"] or isinstance(old.get("content"), list)
            for old, new in zip(written, messages, strict=True)
        ),
    }
    return tuple(trait for trait, holds in traits.items() if holds)


def _has(message: dict[str, Any], speaker: str, *contents: str) -> bool:
    return speaker in message and any(content in message for content in contents)
