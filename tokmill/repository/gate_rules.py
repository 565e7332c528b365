"""The rules under `gates:` in params.yaml."""

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import SettingsError, excerpt, suggest
from tokmill.stage import GATES, line_of

_BOUNDS, _CHANGES = ("min", "max"), ("max_rise", "max_fall")
_AMOUNT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(%?)\s*")


@dataclass(frozen=True)
class Limit:
    kind: str
    amount: Fraction  # exact, so that 1.0 to 1.1 is a rise of 0.1 and no more
    percent: bool  # of the value at the revision
    written: str

    @property
    def is_bound(self) -> bool:
        return self.kind in _BOUNDS

    def implies(self, other: "Limit") -> bool:
        """Whether all that passes this limit passes the other."""
        if self.kind != other.kind or (self.percent != other.percent and self.amount):
            return False
        return self.amount >= other.amount if self.kind == "min" else self.amount <= other.amount

    def holds(self, now: float, before: float | None) -> bool:
        value = Fraction(str(now))
        if self.is_bound:
            return value >= self.amount if self.kind == "min" else value <= self.amount
        if before is None:
            return True
        earlier = Fraction(str(before))
        change = value - earlier if self.kind == "max_rise" else earlier - value
        return change <= (self.amount * abs(earlier) / 100 if self.percent else self.amount)

    def __str__(self) -> str:
        return f"{self.kind} {self.written}"


@dataclass(frozen=True)
class Gate:
    path: str
    limits: list[Limit]

    def matches(self, metric: str) -> bool:
        return self.reaches(metric) and self.path.count(".") == metric.count(".")

    def reaches(self, start: str) -> bool:
        """Whether its path begins with these keys. `*` stands for any text within one key."""
        return all(
            re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), key, re.DOTALL)
            for pattern, key in zip(self.path.split("."), start.split("."), strict=False)
        )


def gates_of(params: dict[str, Any], root: Path) -> list[Gate]:
    section = {} if params.get(GATES) is None else params[GATES]
    if not isinstance(section, dict):
        raise SettingsError(
            f"{line_of(root, GATES)}: {GATES} must map metrics to limits, "
            "as in `comparisons.NAME.tokenizers.*.tokens_per_word: {max_rise: 1%}`"
        )
    gates = []
    for path, limits in section.items():
        if not isinstance(limits, dict) or not limits:
            raise SettingsError(
                f"{line_of(root, GATES, path)}: the gate {path} has no limits; "
                f"give it some of {', '.join(_BOUNDS + _CHANGES)}, as in `max: 2`"
            )
        checked = []
        for kind, value in limits.items():
            try:
                checked.append(_limit(str(kind), value))
            except SettingsError as error:
                raise SettingsError(f"{line_of(root, GATES, path, kind)}: the gate {path}: {error}") from None
        gates.append(Gate(str(path), checked))
    return gates


def weakened(earlier: list[Gate], gates: list[Gate]) -> list[tuple[Gate, str]]:
    """Each earlier limit that the gates no longer imply, as a gate of its own, with what became of it."""
    found = []
    for old in earlier:
        covering = [limit for gate in gates if gate.matches(old.path) for limit in gate.limits]
        for limit in old.limits:
            if not any(new.implies(limit) for new in covering):
                now = ", ".join(str(new) for new in covering if new.kind == limit.kind)
                found.append((Gate(old.path, [limit]), f"loosened to {now}" if now else "removed"))
    return found


def _limit(kind: str, value: Any) -> Limit:
    if kind not in _BOUNDS + _CHANGES:
        advice = "write a metric's path on one line, with dots" if isinstance(value, dict) else None
        raise SettingsError(f"unknown limit {kind!r}; {advice or suggest(kind, _BOUNDS + _CHANGES)}")
    found = _AMOUNT.fullmatch(str(value))
    if kind in _BOUNDS and (not found or found[2]):
        raise SettingsError(f"{kind} must be a number, not {excerpt(value)}; a share of 5% is 0.05")
    if not found or (kind in _CHANGES and Fraction(found[1]) < 0):
        raise SettingsError(f"{kind} must be 0 or more, as a number or as in 1.5%, not {excerpt(value)}")
    return Limit(kind, Fraction(found[1]), bool(found[2]), found[1] + found[2])
