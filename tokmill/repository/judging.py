"""Holding the metrics of one snapshot to the gates, against those of an earlier one."""

import contextlib
import difflib
import functools
import math
from collections.abc import Iterator
from typing import Any

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.metrics import Metrics, flattened
from tokmill.repository.common_text import Pair, depends_on_the_text, paired
from tokmill.repository.gate_rules import Gate, gates_of, weakened
from tokmill.repository.outdated import outdated_jobs
from tokmill.repository.snapshot import Snapshot

Row = dict[str, Any]
_Numbers = dict[str, float | None]  # by dotted key; None for what is null or no number


class Judge:
    """With `accept`, the earlier rules are dropped, and what cannot be compared with the earlier metrics passes."""

    def __init__(self, before: Snapshot, now: Snapshot, accept: bool = False) -> None:
        self._before, self._now, self._accept = before, now, accept
        self._gates = gates_of(now.params, now.root)
        self.weakened: list[tuple[Gate, str]] = []
        with contextlib.suppress(SettingsError):  # rules with a typo never applied
            self.weakened = weakened(gates_of(before.params, before.root), self._gates)
        self.pair = functools.cache(functools.partial(paired, before, now))

    def rows(self) -> list[Row]:
        """A row for each gate and each metric that it matches, and for each gated job that has to run first."""
        earlier = [] if self._accept else [gate for gate, _ in self.weakened]
        outdated = outdated_jobs(self._now) if self._now.commit is None else []
        rows = []
        for section, name in self._now.jobs:
            if any(gate.reaches(f"{section}.{name}") for gate in self._gates + earlier):
                is_missing = self._now.metrics(section, name) is None
                if is_missing or (section, name) in outdated:
                    fault = "is missing or damaged" if is_missing else "is out of date"
                    rows.append(_row(f"metrics/{section}/{name}.json", None, None, "", f"{fault}; run tokmill repro"))
        before, now = _all_numbers(self._before), _all_numbers(self._now)
        rows += [row for gate in self._gates for row in self._judged(gate, before, now)]
        inherited = [row for gate in earlier for row in self._judged(gate, before, now)]
        return rows + [row | {"limits": f"{row['limits']}, from before"} for row in inherited]

    def _judged(self, gate: Gate, before: _Numbers, now: _Numbers) -> Iterator[Row]:
        limits = ", ".join(map(str, gate.limits))
        paths = [path for path in now | before if gate.matches(path)]
        if all(now.get(path) is None for path in paths):
            nearest = difflib.get_close_matches(gate.path, [path for path in now if now[path] is not None], n=1)
            yield _row(gate.path, before.get(gate.path), None, limits, "matches no metric", *nearest)
            return
        for path in paths:
            value, earlier = now.get(path), before.get(path)
            if value is not None and math.isfinite(value):
                yield self._limited(gate, path, earlier if earlier is None or math.isfinite(earlier) else None, value)
            elif path not in now:
                if earlier is not None and not self._accept:
                    yield _row(path, earlier, None, limits, "is gone")
            elif (value, earlier) != (None, None):  # some are never defined, such as a Hub tokenizer's seen_documents
                yield _row(path, earlier, None, limits, "is undefined now")

    def _limited(self, gate: Gate, path: str, earlier: float | None, value: float) -> Row:
        """Bounds hold for the job's own figure, and rises and falls for figures from one text."""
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


def _all_numbers(snapshot: Snapshot) -> _Numbers:
    return {key: n for job in snapshot.jobs for key, n in _numbers(*job, snapshot.metrics(*job)).items()}


def _numbers(section: str, name: str, metrics: Metrics | None) -> _Numbers:
    flat = flattened(metrics or {}, f"{section}.{name}.")
    return {path: +value if isinstance(value, int | float) else None for path, value in flat.items()}  # + makes True 1


def _row(
    metric: str, before: float | None, now: float | None, limits: str, breach: str | None, nearest: str | None = None
) -> Row:
    before = before if before is None or math.isfinite(before) else None
    row = {"metric": metric, "before": before, "now": now, "limits": limits, "breach": breach, "nearest": nearest}
    return row | {"text": "same"}
