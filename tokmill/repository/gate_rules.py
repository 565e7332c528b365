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

from tokmill.core.base.errors import SettingsError, TokmillError, excerpt, suggest
from tokmill.core.base.job import Metrics, flattened
from tokmill.core.base.markdown import code
from tokmill.repository.harms import harms
from tokmill.repository.moves import id_origins, move_metrics, moved
from tokmill.repository.own_metrics import beside, key_of, own_files, own_metrics, read_metrics
from tokmill.repository.remeasure import (
    Measured,
    comparable_metrics,
    depends_on_the_text,
    earlier_metrics,
    measured_key,
)
from tokmill.repository.state import State
from tokmill.stage import GATES, line_of
from tokmill.tokenizer.compare.evaluation import FILLED
from tokmill.tokenizer.compare.verdict import SOURCE_LIMIT
from tokmill.tokenizer.report.figures import FEWER

_BOUNDS, _CHANGES = ("min", "max"), ("max_rise", "max_fall")
_AMOUNT = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*(%?)\s*")
_OF_TOKENS = ("tokens", "tokens_per_word", "tokens_per_char", "bytes_per_token", FEWER)  # these have a known noise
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

    @property
    def changes(self) -> list[Limit]:
        return [limit for limit in self.limits if not limit.is_bound]

    def matches(self, metric: str) -> bool:
        return self.reaches(metric) and self.path.count(".") == metric.count(".")

    def names(self, metric: str) -> bool:
        """Whether it matches a metric with no `*` in the last key. `sft.a.*` is meant for what the job stores."""
        return self.matches(metric) and self.path.endswith(metric[metric.rfind(".") :])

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

    With `accept`, the earlier rules are dropped, and the breaches that a reviewer may accept pass.
    """

    def __init__(self, before: State, now: State, accept: bool = False) -> None:
        self._before, self._now, self._accept = before, now, accept
        self._gates = gates_of(now.params, now.root)
        self.weakened: list[tuple[Gate, str]] = []
        with contextlib.suppress(SettingsError):  # rules with a typo never applied
            self.weakened = weakened(gates_of(before.params, before.root), self._gates)
        self.pair = functools.cache(functools.partial(comparable_metrics, before, now))
        self._key = functools.cache(lambda is_now, *job: measured_key(now if is_now else before, *job))
        self._own = own_metrics(before), own_metrics(now)
        self.moved = functools.cache(functools.partial(moved, before, now))

    def rows(self) -> list[Row]:
        """Return a row for each gate and each metric that it matches, for each stale gated job, and for each harm."""
        earlier = [] if self._accept else [gate for gate, _ in self.weakened]
        stale = {out for stage in self._now.stale() for out in stage.in_git} if self._now.params else ()
        rows = []
        ours = [Path(f"metrics/{section}/{name}.json") for section, name in self._now.jobs]
        for file in [*ours, *own_files(self._now)]:
            if any(gate.reaches(key_of(file)) for gate in self._gates + earlier):
                is_missing = not read_metrics(self._now, file)
                if is_missing or file in stale:
                    fault = "is missing or damaged" if is_missing else "is out of date"
                    rows.append(_row(file.as_posix(), None, None, "", f"{fault}; run tokmill repro") | {"stale": True})
        for section, name in self._now.jobs:
            for key, was, it_is, cause in harms(self._before, self._now, section, name, self.pair(section, name)):
                rows.append(self._acceptable(_row(f"{section}.{name}.{key}", was, it_is, "", cause)))
        old = {job: earlier_metrics(self._before, self._now, *job) for job in self._before.jobs}
        new = {job: self._now.metrics(*job) for job in self._now.jobs}
        before, now = map(_numbers, (old, new), self._own)
        rows += [row for gate in self._gates for row in self._gate_rows(gate, before, now)]
        inherited = [row for gate in earlier for row in self._gate_rows(gate, before, now)]
        return rows + [row | {"limits": f"{row['limits']}, from before"} for row in inherited]

    def source_limit(self, section: str, name: str) -> float:
        """Return the share by which a source's fertility may rise: the job's strictest gate on that, or a default."""
        path = f"{section}.{name}.tokenizers.{measured_key(self._now, section, name)}.tokens_per_word"
        limits = (limit for gate in self._gates if self._matches(gate, path) for limit in gate.limits)
        shares = (float(limit.amount) / 100 for limit in limits if limit.kind == "max_rise" and limit.percent)
        return min(shares, default=SOURCE_LIMIT)

    def _matches(self, gate: Gate, path: str) -> bool:
        """Whether a gate names a metric. A comparison's tokenizer also goes by its earlier key and its job's name."""
        keys = path.split(".")
        if keys[2:4] != ["tokenizers", self._key(True, *keys[:2])]:
            return gate.matches(path)
        names = {keys[3], self._key(False, *keys[:2]) or keys[3], keys[1]}
        return any(gate.matches(".".join([*keys[:3], name, *keys[4:]])) for name in names)

    def _acceptable(self, row: Row) -> Row:
        """Mark a row whose breach a reviewer may accept, and let it pass if they have."""
        return row | {"acceptable": True} | ({"breach": None, "accepted": row["breach"]} if self._accept else {})

    def _gate_rows(self, gate: Gate, before: _Numbers, now: _Numbers) -> Iterator[Row]:
        limits = ", ".join(map(str, gate.limits))
        paths, moves = [path for path in now | before if self._matches(gate, path)], list(self._move_rows(gate))
        yield from moves
        if not moves and all(now.get(path) is None for path in paths):
            nearest = difflib.get_close_matches(gate.path, [path for path in now if now[path] is not None], n=1)
            yield _row(gate.path, before.get(gate.path), None, limits, "matches no metric", *nearest)
            return
        for path in paths:
            value, earlier = now.get(path), before.get(path)
            if value is not None and math.isfinite(value):
                yield from self._stored_rows(
                    gate, path, earlier if earlier is None or math.isfinite(earlier) else None, value
                )
            elif path not in now:
                if earlier is not None:
                    yield self._acceptable(_row(path, earlier, None, limits, "is gone"))
            elif (value, earlier) != (None, None):  # some are never defined, such as a Hub tokenizer's seen_documents
                yield _row(path, earlier, None, limits, "is undefined now")
        for section, name in self._now.jobs if gate.changes else ():
            for text in self.pair(section, name).texts if gate.reaches(f"{section}.{name}") else ():
                yield from self._measured_rows(gate, section, name, text, now)

    def _move_rows(self, gate: Gate) -> Iterator[Row]:
        """Yield the rows of `ids_changed` and `groups_moved`, which no job stores, as they count from the revision.

        A gate on a tokenizer holds each job that has or had its ids too, and shows any that fail.
        """
        for path, job in move_metrics(self._now).items():
            origins = (origin for state in (self._before, self._now) for origin in id_origins(state, *job))
            if gate.names(path) or any(map(gate.names, origins)):
                try:
                    row = _judged(path, 0, self.moved(*job), gate.limits)
                except TokmillError as error:
                    row = _row(path, 0, None, "", f"cannot be worked out: {code(str(error))}")
                if row["breach"] or gate.names(path):
                    yield self._acceptable(row)

    def _stored_rows(self, gate: Gate, path: str, earlier: float | None, value: float) -> Iterator[Row]:
        """Yield a metric's rows from the job's own figures. Where those are of two texts, only bounds apply to them."""
        if is_own := path in self._own[1]:  # only the user's stage could measure it again
            text_changed = beside(self._own[0], path, "text") != beside(self._own[1], path, "text")
        else:
            text_changed = depends_on_the_text(path) and self.pair(*path.split(".")[:2]).text_changed
        if not gate.changes or earlier is None or not text_changed:
            yield _judged(path, earlier, value, gate.limits)
            return
        if bounds := [limit for limit in gate.limits if limit.is_bound]:
            yield _judged(path, earlier, value, bounds) | {"text": "different"}
        if is_own or self.pair(*path.split(".")[:2]).why_not:
            breach = {"breach": "the text changed, and it cannot be measured on one text", "text": "different"}
            yield self._acceptable(_judged(path, earlier, value, gate.changes) | breach)

    def _measured_rows(self, gate: Gate, section: str, name: str, text: Measured, stored: _Numbers) -> Iterator[Row]:
        """Yield the rows of figures from one text. A gate on a total holds each source too, and shows any that fail."""
        old, new = (_numbers({(section, name): metrics}, {}) for metrics in (text.before, text.now))
        which = self.pair(section, name).which(text)
        for path, value in new.items():
            if value is None or not depends_on_the_text(path) or (keys := path.split("."))[-1] == FILLED:
                continue
            source, is_named = keys[5] if keys[4] == "sources" else None, self._matches(gate, path)
            if is_named and path in stored and not which:
                continue  # the stored figures have its row
            if is_named or (source and self._matches(gate, ".".join([*keys[:4], keys[-1]]))):
                row = _judged(path, old.get(path), value, gate.changes)
                is_noise = row["breach"] and keys[-1] in _OF_TOKENS and text.is_noise(keys[3], source)
                row |= {"text": "measured again", "which_text": which}
                row |= {FILLED: new.get(".".join([*keys[:-1], FILLED]))}
                if is_named or (row["breach"] and not is_noise):
                    yield self._acceptable(row | ({"breach": None, "noise": True} if is_noise else {}))


def _judged(path: str, earlier: float | None, value: float, limits: list[Limit]) -> Row:
    broken = [str(limit) for limit in limits if not limit.holds(value, earlier)]
    return _row(path, earlier, value, ", ".join(map(str, limits)), ", ".join(broken) or None)


def _numbers(jobs: dict[tuple[str, str], Metrics | None], own: Metrics) -> _Numbers:
    """Return the metrics of these jobs, and those of the user's own stages, by dotted key."""
    flat = flattened({f"{section}.{name}": metrics or {} for (section, name), metrics in jobs.items()}) | own
    return {path: +value if isinstance(value, int | float) else None for path, value in flat.items()}  # + makes True 1


def _row(
    metric: str, before: float | None, now: float | None, limits: str, breach: str | None, nearest: str | None = None
) -> Row:
    before = before if before is None or math.isfinite(before) else None
    row = {"metric": metric, "before": before, "now": now, "limits": limits, "breach": breach, "nearest": nearest}
    return row | {"text": "same"}
