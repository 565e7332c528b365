"""One unit's records as examples, whatever kind of record they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.core.base.fields import Row, as_number, pick
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.read.batch import Batch

_HIGHEST_WEIGHT = float(np.finfo(np.float32).max)


class Notes(NamedTuple):
    """What a record says besides its text."""

    action: int
    weight: float


@dataclass(frozen=True)
class Examples:
    ids: Ragged
    mask: Ragged | None  # None where `boundaries` say it all
    meta: dict[str, Array]  # a value for each example. `kept` counts from the unit's first record
    too_long: list[tuple[str | None, int, int]]  # id, index in the unit, tokens
    audit: dict[str, int]


def examples_of(
    batch: Batch,
    records: Sequence[tuple[int, Notes]],
    ids: Ragged,
    mask: Ragged | None,
    boundaries: Array,
    findings: dict[str, Array],
    context: int,
) -> Examples:
    """Those that fit. `records` has each one's index in the batch, and `findings` flags them for the audit."""
    indexes, fits = np.array([index for index, _ in records], np.int64), ids.lengths <= context + 1
    batch.count("kept", fits)
    batch.count("too_long", ~fits)
    too_long = zip(indexes[~fits].tolist(), ids.lengths[~fits].tolist(), strict=True)
    meta = {
        "boundaries": boundaries,
        "lengths": ids.lengths,
        "actions": np.array([notes.action for _, notes in records]),
        "kept": batch.places[indexes],
        "sample_weights": np.array([notes.weight for _, notes in records]),
        "hashes": Texts(ids.values.view(np.uint8), ids.offsets * ids.values.itemsize).hashes(),
    }
    audit = {name: int(np.count_nonzero(flags & fits)) for name, flags in findings.items()}
    return Examples(
        ids.take(fits),
        None if mask is None else mask.take(fits),
        {name: values[fits] for name, values in meta.items()},
        [(batch.id(index), int(batch.places[index]), tokens) for index, tokens in too_long],
        audit | {"nothing_to_train": batch.tally.counts["nothing_to_train"]},
    )


def notes_of(row: Row, actions: tuple[str, ...]) -> Notes:
    return Notes(_action(row, actions), _weight(row))


def needed(row: Row, name: str) -> Any:
    if (value := pick(row, name)) is None:
        there = ", ".join(repr(key) for key, held in row.items() if held is not None)
        raise BadRecord(f"no {name!r}; the record's columns are {there or 'all null'}")
    return value


def _action(row: Row, actions: tuple[str, ...]) -> int:
    target: Any = pick(row, "target")
    if target not in (None, "") and not isinstance(target, dict):
        raise BadRecord(f"'target' must be an object such as {{\"action\": ...}}, not {excerpt(target)}")
    action = pick(target, "action") if target else pick(row, "target.action")
    if action in (None, ""):
        return -1
    if action not in actions:
        raise BadRecord(f"the action {excerpt(action)} is none of {', '.join(actions)}; add it to actions")
    return actions.index(action)


def _weight(row: Row) -> float:
    weight = as_number(pick(row, "sample_weight"), "sample_weight")
    if weight is not None and not 0 <= weight <= _HIGHEST_WEIGHT:
        raise BadRecord(f"'sample_weight' must be 0 or more, and fit in a float32, unlike {weight}")
    return 1.0 if weight is None else weight
