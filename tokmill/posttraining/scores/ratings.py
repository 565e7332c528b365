"""One unit's records as encoded pairs and their scores."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tokmill.core.base.errors import BadRecord, excerpt
from tokmill.core.base.fields import Row, as_number, as_text, pick
from tokmill.core.base.kernel import Array
from tokmill.core.read.batch import Batch
from tokmill.posttraining.scores.pairs import PairEncoder, Pairs
from tokmill.posttraining.scores.settings import Settings

_HIGHEST_LABEL = float(np.finfo(np.float32).max)


class _Rating(NamedTuple):
    context: str
    summary: str
    scores: list[float]
    row: Row


class Ratings(NamedTuple):
    pairs: Pairs
    scores: Array  # a column for each candidate axis, and NaN for null
    columns: list[str]  # the names that the records have, where an axis has no score


def encode_ratings(settings: Settings, encoder: PairEncoder, batch: Batch) -> Ratings:
    parsed = [rating for _, rating in batch.parse(lambda row: _rating(row, settings))]
    ratings = [rating for rating in parsed if rating.summary]
    batch.count("kept", len(ratings))
    batch.count("empty", len(parsed) - len(ratings))
    pairs = encoder.encode([rating.context for rating in ratings], [rating.summary for rating in ratings])
    scores = np.array([rating.scores for rating in ratings], np.float64)
    scores = scores.reshape(len(ratings), len(settings.candidate_axes))
    looked_at = ratings if np.isnan(scores).all(axis=0).any() else ()
    return Ratings(pairs, scores, list(dict.fromkeys(name for rating in looked_at for name in _columns(rating.row))))


def _columns(row: Row) -> Iterator[str]:
    """With the names within an object, at any depth."""
    for name, value in row.items():
        yield from (f"{name}.{inner}" for inner in _columns(value)) if isinstance(value, dict) else (name,)


def _rating(row: Row, settings: Settings) -> _Rating:
    for group in ("summary", "summary.axes") if settings.summary_column == "summary.text" else ():
        if not isinstance(held := pick(row, group), dict) and held not in (None, ""):
            advice = "; for flat columns set summary_column and context_column" if group == "summary" else ""
            raise BadRecord(f"{group!r} must be an object, not {excerpt(held)}{advice}")
    summary = as_text(pick(row, settings.summary_column), settings.summary_column)
    scores = [_score(row, axis, settings.scale) for axis in settings.candidate_axes]
    return _Rating(_context(row, settings.context_column), summary, scores, row)


def _context(row: Row, columns: tuple[str, ...]) -> str:
    # Empty counts as null, as a CSV cannot tell them apart.
    if context := next(filter(None, (as_text(pick(row, name), name) for name in columns)), None):
        return context
    raise BadRecord(
        f"no context in {' or '.join(map(repr, columns))}; "
        f"the record's columns are {', '.join(map(repr, list(row)[:40]))}, and context_column names another"
    )


def _score(row: Row, axis: str, scale: float) -> float:
    nested = pick(row, f"summary.axes.{axis}")
    score = as_number(pick(row, axis) if nested is None else nested, axis)
    if score is not None and abs(score / scale) > _HIGHEST_LABEL:
        raise BadRecord(f"{axis!r} must give a label that fits in a float32, unlike {score}")
    return math.nan if score is None else score + 0.0  # -0.0 is 0.0 in some formats
