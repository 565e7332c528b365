"""What each column holds, by its values. Profiles of parts of a dataset add up to the profile of the whole."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tokmill.core.base.fields import Row, plain_name
from tokmill.corpus.schema.value_kinds import KINDS, Type, common_type, facts_about, type_of

Classes = dict[str, list[str]]  # by column, the names of a ClassLabel

_MOST_COLUMNS = 1000


def declared_classes(features: dict[str, Any]) -> Classes:
    """Return the class names of each ClassLabel among the features that `datasets` writes."""
    labels = {
        name: each for name, each in features.items() if isinstance(each, dict) and each.get("_type") == "ClassLabel"
    }
    return {name: list(map(str, each.get("names") or ())) for name, each in labels.items()}


@dataclass
class Profile:
    """For each column, how many values are of each kind, and of how many each fact of `facts_about` holds."""

    rows: int = 0
    columns: dict[str, Counter[str]] = field(default_factory=dict)
    types: dict[str, Type] = field(default_factory=dict)  # of the lists and objects in a column
    classes: Classes = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Row], classes: Classes | None = None) -> "Profile":
        profile = cls(classes=dict(classes or {}))
        for row in rows:
            profile.rows += 1
            for name, value in row.items():
                counts = profile.columns.get(name)
                if counts is None:
                    counts = profile.columns[name] = Counter()
                found = facts_about(value, profile.classes.get(name))
                for fact in found:
                    counts[fact] += 1
                if isinstance(value, list | dict) and profile.types.get(name) != "json":
                    own = "json" if found[:1] == ("turns",) else type_of(value)
                    profile.types[name] = common_type(profile.types.get(name), own)
        return profile

    def add(self, other: "Profile") -> None:
        self.rows += other.rows
        self.classes |= other.classes
        for name, counts in other.columns.items():
            if name in self.columns or len(self.columns) < _MOST_COLUMNS:
                self.columns.setdefault(name, Counter()).update(counts)
                self.types[name] = common_type(self.types.get(name), other.types.get(name))

    @classmethod
    def sum(cls, profiles: Iterable["Profile"]) -> "Profile":
        """Add up profiles. Names that differ only in spelling become one column, unless rows hold both."""
        whole, firsts = cls(), dict[str, str]()
        for profile in profiles:
            whole.add(profile)
        for name in list(whole.columns):
            first = firsts.setdefault(plain_name(name), name)
            if first != name and whole.nulls(first) + whole.nulls(name) >= whole.rows:
                whole.columns[first].update(whole.columns.pop(name) + Counter(respelled=1))
                whole.types[first] = common_type(whole.types[first], whole.types.pop(name))
        return whole

    def kinds(self, name: str) -> list[str]:
        """Return the kinds of the column's filled values, commonest first."""
        counts = self.columns[name]
        return sorted((kind for kind in KINDS if counts[kind]), key=lambda kind: -counts[kind])

    def kind(self, name: str) -> str:
        return next(iter(self.kinds(name)), "empty")

    def filled(self, name: str) -> int:
        return sum(self.columns[name][kind] for kind in KINDS)

    def nulls(self, name: str) -> int:
        """Count the rows in which the column is null or missing."""
        return self.rows - self.filled(name) - self.columns[name]["blank"]

    def mostly(self, name: str, fact: str) -> bool:
        return 2 * self.columns[name][fact] > self.filled(name)

    def is_binary(self, name: str) -> bool:
        """Return whether a column holds true and false.

        An odd word among those is a bad record, but one 2 among 0 and 1 makes the column a scale.
        """
        counts = self.columns[name]
        has_third = (counts["zero"] and counts["negative"]) or (
            counts["worded"] and counts["binary"] < self.filled(name)
        )
        return self.mostly(name, "binary") and not counts["scale"] and not has_third
