"""The rules under `gates:` in params.yaml, and holding a state's metrics to them."""

import contextlib
import difflib
import functools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import SettingsError, excerpt, suggest
from tokmill.core.base.job import Metrics, flattened
from tokmill.repository.remeasure import Pair, comparable_metrics, depends_on_the_text
from tokmill.repository.state import State
from tokmill.stage import GATES, line_of

_BOUNDS, _CHANGES = ("min", "max"), ("max_rise", "max_fall")
_AMOUNT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(%?)\s*")
Row = dict[str, Any]
_Numbers = dict[str, float | None]  # by dotted key; None for what is null or no number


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
        """Whether the value `now` is within this limit. A new metric, with no `before`, cannot have risen or fallen."""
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
    """Return each earlier limit that the gates no longer imply, as a gate of its own, with what became of it."""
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


class Judge:
    """Holds one state's metrics to its gates, with rises and falls measured from an earlier state.

    With `accept`, the earlier rules are dropped, and what cannot be compared with the earlier metrics passes.
    """

    def __init__(self, before: State, now: State, accept: bool = False) -> None:
        self._before, self._now, self._accept = before, now, accept
        self._gates = gates_of(now.params, now.root)
        self.weakened: list[tuple[Gate, str]] = []
        with contextlib.suppress(SettingsError):  # rules with a typo never applied
            self.weakened = weakened(gates_of(before.params, before.root), self._gates)
        self.pair = functools.cache(functools.partial(comparable_metrics, before, now))

    def rows(self) -> list[Row]:
        """Return a row for each gate and each metric that it matches, and for each gated job that is stale."""
        earlier = [] if self._accept else [gate for gate, _ in self.weakened]
        stale = {stage.outs[0] for stage in self._now.stale() if stage.section} if self._now.commit is None else ()
        rows = []
        for section, name in self._now.jobs:
            if any(gate.reaches(f"{section}.{name}") for gate in self._gates + earlier):
                is_missing = self._now.metrics(section, name) is None
                if is_missing or Path("data", section, name) in stale:
                    fault = "is missing or damaged" if is_missing else "is out of date"
                    rows.append(_row(f"metrics/{section}/{name}.json", None, None, "", f"{fault}; run tokmill repro"))
        before, now = _all_numbers(self._before), _all_numbers(self._now)
        rows += [row for gate in self._gates for row in self._gate_rows(gate, before, now)]
        inherited = [row for gate in earlier for row in self._gate_rows(gate, before, now)]
        return rows + [row | {"limits": f"{row['limits']}, from before"} for row in inherited]

    def _gate_rows(self, gate: Gate, before: _Numbers, now: _Numbers) -> Iterator[Row]:
        limits = ", ".join(map(str, gate.limits))
        paths = [path for path in now | before if gate.matches(path)]
        if all(now.get(path) is None for path in paths):
            nearest = difflib.get_close_matches(gate.path, [path for path in now if now[path] is not None], n=1)
            yield _row(gate.path, before.get(gate.path), None, limits, "matches no metric", *nearest)
            return
        for path in paths:
            value, earlier = now.get(path), before.get(path)
            if value is not None and math.isfinite(value):
                yield self._metric_row(
                    gate, path, earlier if earlier is None or math.isfinite(earlier) else None, value
                )
            elif path not in now:
                if earlier is not None and not self._accept:
                    yield _row(path, earlier, None, limits, "is gone")
            elif (value, earlier) != (None, None):  # some are never defined, such as a Hub tokenizer's seen_documents
                yield _row(path, earlier, None, limits, "is undefined now")

    def _metric_row(self, gate: Gate, path: str, earlier: float | None, value: float) -> Row:
        """Return a metric's row. Bounds apply to the job's own figure, rises and falls to figures from one text."""
        limits, section, name = ", ".join(map(str, gate.limits)), *path.split(".")[:2]
        broken = [str(limit) for limit in gate.limits if limit.is_bound and not limit.holds(value, None)]
        changes = [limit for limit in gate.limits if not limit.is_bound]
        pair = self.pair(section, name) if changes and depends_on_the_text(path) else Pair(None, None)
        if earlier is not None and (pair.documents or pair.why_not):
            old, new = (_numbers(section, name, metrics).get(path) for metrics in (pair.before, pair.now))
            if pair.why_not or old is None or new is None:
                broken += [] if self._accept else ["the text changed, and it cannot be measured on one text"]
                return _row(path, earlier, value, limits, ", ".join(broken) or None) | {"text": "different"}
            broken += [str(limit) for limit in changes if not limit.holds(new, old)]
            return _row(path, old, new, limits, ", ".join(broken) or None) | {"text": "measured again"}
        broken += [str(limit) for limit in changes if not limit.holds(value, earlier)]
        return _row(path, earlier, value, limits, ", ".join(broken) or None)


def _all_numbers(state: State) -> _Numbers:
    return {key: n for job in state.jobs for key, n in _numbers(*job, state.metrics(*job)).items()}


def _numbers(section: str, name: str, metrics: Metrics | None) -> _Numbers:
    flat = flattened(metrics or {}, f"{section}.{name}.")
    return {path: +value if isinstance(value, int | float) else None for path, value in flat.items()}  # + makes True 1


def _row(
    metric: str, before: float | None, now: float | None, limits: str, breach: str | None, nearest: str | None = None
) -> Row:
    before = before if before is None or math.isfinite(before) else None
    row = {"metric": metric, "before": before, "now": now, "limits": limits, "breach": breach, "nearest": nearest}
    return row | {"text": "same"}
