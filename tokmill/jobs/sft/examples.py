"""One unit's records as examples: prompt, response and end token."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tokmill.base.errors import BadRecord, excerpt
from tokmill.base.fields import Row, as_number, as_text, pick
from tokmill.base.kernel import Array
from tokmill.base.ragged import Ragged, Texts
from tokmill.encode.tokenizer import Tokenizer
from tokmill.jobs.sft.settings import Settings
from tokmill.read.batch import Batch
from tokmill.store.arrays import id_dtype

_HIGHEST_WEIGHT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Examples:
    ids: Ragged
    meta: dict[str, Array]  # `kept` counts from the unit's first record
    too_long: list[tuple[str | None, int, int]]  # id, index in the unit, tokens


class _Pair(NamedTuple):
    prompt: str
    response: str
    action: int
    weight: float


def encode_pairs(settings: Settings, tokenizer: Tokenizer, batch: Batch) -> Examples:
    parsed = list(batch.parse(lambda row: _pair(row, settings.actions)))
    filled = [(index, pair) for index, pair in parsed if pair.prompt and pair.response]
    batch.count("empty", len(parsed) - len(filled))
    indexes, pairs = np.array([index for index, _ in filled], np.int64), [pair for _, pair in filled]

    prompts = _with_bos(tokenizer.encode(Texts.of(p.prompt for p in pairs), specials=True), tokenizer.leading_ids)
    responses = tokenizer.encode(Texts.of(p.response for p in pairs), specials=settings.response_specials == "parse")
    end = np.array([tokenizer.end_id(settings.end_token)], np.uint32)
    ids = Ragged.join([prompts, responses, end], id_dtype(tokenizer.highest_id))

    fits = ids.lengths <= settings.context + 1
    batch.count("kept", fits)
    batch.count("too_long", ~fits)
    meta = {
        "boundaries": prompts.lengths - 1,
        "actions": np.array([pair.action for pair in pairs]),
        "kept": batch.places[indexes],
        "sample_weights": np.array([pair.weight for pair in pairs]),
    }
    too_long = zip(indexes[~fits].tolist(), ids.lengths[~fits].tolist(), strict=True)
    rejected = [(batch.id(index), int(batch.places[index]), tokens) for index, tokens in too_long]
    return Examples(ids.take(fits), {name: values[fits] for name, values in meta.items()}, rejected)


def _with_bos(prompts: Ragged, bos: Array) -> Ragged:
    """Once: a prompt that spells it out gets no second one."""
    if not len(bos):
        return prompts
    lacks = np.array([not np.array_equal(row[: len(bos)], bos) for row in prompts.rows()], bool)
    return Ragged.join([Ragged.from_runs(bos, np.zeros(len(prompts), np.int64), lacks * len(bos)), prompts])


def _pair(row: Row, actions: tuple[str, ...]) -> _Pair:
    return _Pair(_needed(row, "prompt"), _needed(row, "response"), _action(row, actions), _weight(row))


def _needed(row: Row, name: str) -> str:
    if (value := pick(row, name)) is None:
        there = ", ".join(repr(key) for key, held in row.items() if held is not None)
        raise BadRecord(f"no {name!r}; the record's columns are {there or 'all null'}")
    return as_text(value, name)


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
