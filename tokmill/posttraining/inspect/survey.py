"""What each mapping makes of the rows, and what is wrong with them. Surveys of parts add up to that of the whole."""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, pick
from tokmill.corpus.schema.profile import Classes
from tokmill.corpus.schema.row_functions import Turns, decoded, is_usable
from tokmill.posttraining.trainers.conversion import Conversion
from tokmill.posttraining.trainers.mappings import METHODS
from tokmill.posttraining.trainers.shapes import Shapes

Lengths = dict[str, Counter[int]]  # by column, the rows of each length
Measure = Callable[[Shapes, list[Row]], Lengths]

_MAY_FOLLOW = {
    None: ("system", "developer", "user"),
    "system": ("system", "developer", "user"),
    "developer": ("system", "developer", "user"),
    "user": ("assistant",),
    "assistant": ("user",),
    "call": ("tool", "user"),
    "tool": ("tool", "assistant"),
}


@dataclass
class Survey:
    outcomes: dict[str, Counter[str]] = field(default_factory=lambda: {method: Counter() for method in METHODS})
    first_faults: dict[str, str] = field(default_factory=dict)  # by method: where, and what
    checks: Counter[str] = field(default_factory=Counter)
    lengths: Lengths = field(default_factory=dict)
    examples: list[Row] = field(default_factory=list)  # the first row

    def add(self, other: "Survey") -> None:
        for method, counts in other.outcomes.items():
            self.outcomes[method].update(counts)
        self.first_faults = other.first_faults | self.first_faults
        self.checks.update(other.checks)
        self.examples = self.examples or other.examples
        for name, lengths in other.lengths.items():
            self.lengths.setdefault(name, Counter()).update(lengths)


class Surveyor:
    def __init__(self, shapes: Shapes, measure: Measure | None) -> None:
        self.shapes, self._measure = shapes, measure
        self.conversions = {method: Conversion(method, shapes) for method in METHODS}
        self._possible = {method: each for method, each in self.conversions.items() if each.groups}
        playing = {name for each in self._possible.values() for name in (*each.shape.columns.values(), *each.labels)}
        self._telling = sorted(playing or shapes.profile.columns)

    def survey(self, rows: list[Row], places: list[str], classes: Classes) -> Survey:
        survey = Survey(lengths=self._measure(self.shapes, rows) if self._measure else {}, examples=rows[:1])
        for row, place in zip(rows, places, strict=True):
            mapped = {method: _tried(each, row, classes, place, survey) for method, each in self._possible.items()}
            fullest = next(filter(None, map(mapped.get, ("DPO", "SFT", "GRPO"))), [{}])[0]
            if fullest.get("chosen") and fullest["chosen"] == fullest["rejected"]:
                survey.checks["chosen_equals_rejected"] += 1
            if not all(map(_in_order, _conversations(fullest))):
                survey.checks["broken_role_order"] += 1
        return survey

    def contents(self, rows: list[Row]) -> list[str]:
        """Return each row's columns that play a part, as JSON, so that an id of its own hides no copy."""
        return [json.dumps([_value(row, name) for name in self._telling], sort_keys=True, default=str) for row in rows]


@dataclass(frozen=True)
class Findings:
    """All that the report is made of, for a local dataset or one on the Hub."""

    surveyor: Surveyor
    survey: Survey
    records: dict[str, int]
    total: int
    config: str
    partial: bool = False
    types: dict[str, str] = field(default_factory=dict)  # where the dataset declares them


def _tried(conversion: Conversion, row: Row, classes: Classes, place: str, survey: Survey) -> list[Row]:
    method = conversion.method
    try:
        new = conversion(row, classes)
        tools = new[0].get("tools") if new and conversion.sources.get("tools") == ["tools"] else None
        if tools and decoded(tools) != decoded(row.get("tools")):
            survey.outcomes[method]["other_tools"] += 1
    except BadRecord as fault:
        survey.outcomes[method]["bad"] += 1
        survey.first_faults.setdefault(method, f"{place}: {fault}")
        return []
    survey.outcomes[method]["kept" if any(map(is_usable, new)) else "empty" if new else "undesirable"] += 1
    return new


def _value(row: Row, name: str) -> object:
    try:
        value = pick(row, name)
    except BadRecord:
        return row
    return "" if value is None else value


def _conversations(new: Row) -> list[Turns]:
    opening = new.get("messages", new.get("prompt"))
    if not opening or not isinstance(opening, list):
        return []
    return [opening + new[name] for name in ("completion", "chosen", "rejected") if name in new] or [opening]


def _in_order(messages: Turns) -> bool:
    return all(
        after["role"] in _MAY_FOLLOW.get("call" if before.get("tool_calls") else before.get("role"), ())
        for before, after in pairwise([{}, *messages])
    )
