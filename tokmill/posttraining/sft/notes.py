"""What a record says besides its text: its action, its weight and its group."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from itertools import compress
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.core.base.fields import Row, as_label, as_number, pick, plain_name
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.read.batch import Batch

_NAMES = ("target", "target.action", "sample_weight")
_HIGHEST_WEIGHT = float(np.finfo(np.float32).max)


class Notes(NamedTuple):
    actions: Array
    weights: Array
    groups: Texts | None


def is_note(column: str, group: str | None) -> bool:
    return plain_name(column) in map(plain_name, ("id", *_NAMES, *([group, group.partition(".")[0]] if group else [])))


def read_notes(batch: Batch, actions: tuple[str, ...], group: str | None) -> tuple[Batch, Notes]:
    """Reject each record with a bad note, and give the others with theirs."""
    columns = set[str]().union(*batch.rows)
    target, flat, weight = (_getter(columns, name) for name in _NAMES)

    def notes(row: Row) -> tuple[int, float, str]:
        label = as_label(pick(row, group), group) if group else ""
        return _action(target(row), flat(row), actions), _weight(weight(row)), label

    parsed = dict(batch.parse(notes))
    if len(parsed) < len(batch):
        good = np.isin(np.arange(len(batch)), list(parsed))
        rows = list(compress(batch.rows, good))
        batch = dataclasses.replace(batch, lines=batch.lines[good], places=batch.places[good], rows=rows)
    numbers, weights, labels = zip(*parsed.values(), strict=True) if parsed else ((), (), ())
    return batch, Notes(np.array(numbers, "<i4"), np.array(weights, "<f4"), Texts.of(labels) if group else None)


def _getter(columns: Collection[str], name: str) -> Callable[[Row], Any]:
    """`pick` is slow where a field is absent, and only needed where a column spells its name otherwise."""
    alike = [column for column in columns if plain_name(column) == plain_name(name)]
    if not alike:
        return lambda row: None
    return methodcaller("get", name) if alike == [name] else functools.partial(pick, name=name)


def _action(target: Any, flat: Any, actions: tuple[str, ...]) -> int:
    target = None if isinstance(target, str) else target  # a text is a reply, which the layout reads
    if not isinstance(target, dict | None):
        raise BadRecord(f"'target' must be an object such as {{\"action\": ...}}, not {excerpt(target)}")
    action = pick(target, "action") if target else flat
    if action in (None, ""):
        return -1
    if action not in actions:
        raise BadRecord(f"the action {excerpt(action)} is none of {', '.join(actions)}; add it to actions")
    return actions.index(action)


def _weight(value: Any) -> float:
    weight = None if value is None else as_number(value, "sample_weight")
    if weight is not None and not 0 <= weight <= _HIGHEST_WEIGHT:
        raise BadRecord(f"'sample_weight' must be 0 or more, and fit in a float32, unlike {weight}")
    return 1.0 if weight is None else weight
