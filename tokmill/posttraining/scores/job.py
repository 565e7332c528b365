"""Tokenize contexts and their scored summaries, for a model that predicts quality on several axes at once."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from tokmill.core.base.errors import BadRecord, DataError, SettingsError, excerpt, warn
from tokmill.core.base.fields import Row, as_number, as_text, pick, plain_name
from tokmill.core.base.job import Job, Metrics, input_lines, metric_key, picked, rounded
from tokmill.core.base.kernel import Array
from tokmill.core.base.settings import out_setting, path_setting, setting
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.read.settings import ReadSettings
from tokmill.core.store.arrays import Spool, id_dtype, write_npz
from tokmill.core.store.folder import Files, Folder, output_folder
from tokmill.posttraining.scores.pairs import PairEncoder, Pairs, padding_id
from tokmill.posttraining.scores.verify import faults

_USUAL_AXES = ("overall", "accuracy", "coverage", "coherence")


_HIGHEST_LABEL = float(np.finfo(np.float32).max)


@dataclass(frozen=True, kw_only=True)
class Settings(ReadSettings):
    tokenizer: str = path_setting("a tokenizer.json, a folder with one, a Hub id or a tiktoken name")
    out: str = out_setting()
    max_length: int = setting(300, "the most tokens in a pair, special ones included", least=2, most=2**31 - 1)
    truncation: Literal["only_first", "longest_first"] = setting(
        "only_first", "cut the context and keep the summary whole, or cut the longer of the two"
    )
    axes: tuple[str, ...] = setting(
        (), f"the scores in label order (default: those of {' '.join(_USUAL_AXES)} that the fitting split has)"
    )
    scale: float = setting(10.0, "a label is its score divided by this")
    fit_split: Literal["train", "validation", "test"] | None = setting(
        None, "the split whose means stand in for null scores (default: train, else validation)"
    )
    context_column: tuple[str, ...] = setting(
        ("info.article", "info.post"), "the context is the first of these columns that has text"
    )
    summary_column: str = setting("summary.text", "the column of the summary")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "axes", tuple(name.strip() for axis in self.axes for name in axis.split(",")))
        if len({plain_name(metric_key(axis)) for axis in self.axes if axis}) < len(self.axes):
            raise SettingsError(f"axes must be names that differ, unlike {list(self.axes)}")
        if self.scale <= 0:
            raise SettingsError(f"scale must be above 0, not {self.scale}")
        if not self.context_column:
            raise SettingsError("context_column is empty; name the column of the text that was summarised")

    @property
    def candidate_axes(self) -> tuple[str, ...]:
        return self.axes or _USUAL_AXES


@dataclass
class _Split:
    ids: Spool
    types: Spool
    scores: Array
    contexts_cut: int = 0
    summaries_cut: int = 0
    columns: dict[str, None] = field(default_factory=dict)


def run(settings: Settings) -> Metrics:
    reading = Reading(settings)
    files = reading.listing.by_split()
    fit = settings.fit_split or ("train" if "train" in files else "validation")
    if fit not in files:
        raise DataError(f"{settings.input}: has no {fit} split to fit on, only {' and '.join(files)}; set fit_split")
    tokenizer = load_tokenizer(settings.tokenizer)
    encoder = PairEncoder(tokenizer, settings.max_length, settings.truncation)
    pad_id = padding_id(tokenizer) or 0
    with output_folder("scores", settings) as folder:
        spools = {name: Spool(folder.scratch / name, id_dtype(tokenizer.highest_id)) for name in files}
        splits = {name: _read(name, files[name], spools[name], reading, settings, encoder) for name in files}
        reading.require_kept("each needs a context and a summary")
        means = _means(splits[fit].scores, fit, settings)
        for name, split in splits.items():
            _check_scored(name, split, means, settings)
        metrics: Metrics = {
            "records": reading.records(),
            **reading.listing.metrics(),
            "label2idx": {metric_key(axis): index for index, axis in enumerate(means)},
            "label2mean": {metric_key(axis): rounded(mean) for axis, mean in means.items()},
        }
        for name, split in splits.items():
            split.ids.write_padded(folder, f"{name}-ids.npy", pad_id)
            metrics[name] = _write_meta(folder, name, split, means, settings, encoder.has_types)
        details = {"splits": list(splits), "fit_split": fit, "label2mean": means, "pad_id": pad_id}
        return folder.finish(metrics, reading, tokenizer=tokenizer.identity, details=details)


def summary(metrics: Metrics) -> str:
    labels = ", ".join(f"{axis} (mean {mean:.3g})" for axis, mean in metrics["label2mean"].items())
    lines = [
        f"  {split}: {each['examples']:,} examples; "
        f"{each['contexts_cut']:,} contexts and {each['summaries_cut']:,} summaries cut; "
        f"labels filled with a mean: {each['null_scores']:,}"
        for split in SPLITS
        if (each := metrics.get(split))
    ]
    return "\n".join([input_lines(metrics), f"labels: {labels}", *lines])


def _read(
    name: str, files: list[InputFile], ids: Spool, reading: Reading, settings: Settings, encoder: PairEncoder
) -> _Split:
    split = _Split(ids, Spool(ids.path.with_suffix(".types"), np.uint8), np.zeros((0, len(settings.candidate_axes))))
    parts = [split.scores]
    work = functools.partial(_encode_ratings, settings, encoder)
    for done in reading.map(work, Rows(needed=(settings.summary_column,)), files, label=name):
        pairs, scores, columns = done.value
        split.columns |= dict.fromkeys(columns)
        split.ids.append(pairs.ids)
        split.types.append(pairs.types)
        split.contexts_cut += int(pairs.first_cut.sum())
        split.summaries_cut += int(pairs.second_cut.sum())
        parts.append(scores)
    split.scores = np.concatenate(parts)
    return split


def _encode_ratings(settings: Settings, encoder: PairEncoder, batch: Batch) -> tuple[Pairs, Array, list[str]]:
    """Return a unit's pairs, their scores by candidate axis (NaN for null) and, if an axis has none, its columns."""
    parsed = dict(batch.parse(lambda row: _rating(row, settings)))
    kept = {at: (context, summary, scores) for at, (context, summary, scores) in parsed.items() if summary}
    batch.count("kept", len(kept))
    batch.count("empty", len(parsed) - len(kept))
    contexts, summaries, rated = zip(*kept.values(), strict=True) if kept else ((), (), ())
    scores = np.array(rated, np.float64).reshape(len(kept), len(settings.candidate_axes))
    looked_at = kept if np.isnan(scores).all(axis=0).any() else ()
    return (
        encoder.encode(contexts, summaries),
        scores,
        [*dict.fromkeys(name for at in looked_at for name in _columns(batch.rows[at]))],
    )


def _columns(row: Row) -> Iterator[str]:
    """Yield a record's column names, with the dotted names within an object at any depth."""
    for name, value in row.items():
        yield from (f"{name}.{inner}" for inner in _columns(value)) if isinstance(value, dict) else (name,)


def _rating(row: Row, settings: Settings) -> tuple[str, str, list[float]]:
    """Return a record's context, its summary, and its score on each candidate axis."""
    for group in ("summary", "summary.axes") if settings.summary_column == "summary.text" else ():
        if not isinstance(held := pick(row, group), dict) and held not in (None, ""):
            advice = "; for flat columns set summary_column and context_column" if group == "summary" else ""
            raise BadRecord(f"{group!r} must be an object, not {excerpt(held)}{advice}")
    summary = as_text(pick(row, settings.summary_column), settings.summary_column)
    scores = [_score(row, axis, settings.scale) for axis in settings.candidate_axes]
    return _context(row, settings.context_column), summary, scores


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


def _means(scores: Array, fit: str, settings: Settings) -> dict[str, float]:
    """Return each axis's mean score, in label order. An exact sum is the same on every machine."""
    given = {axis: column[~np.isnan(column)] for axis, column in zip(settings.candidate_axes, scores.T, strict=True)}
    lacking = [axis for axis, column in given.items() if not len(column)]
    if lacking and (settings.axes or len(lacking) == len(given)):
        raise DataError(
            f"{settings.input}: the {fit} split has no score for {', '.join(map(repr, lacking))}, "
            "in summary.axes or in a column of that name; change axes or fit_split"
        )
    return {axis: math.fsum(column) / len(column) for axis, column in given.items() if len(column)}


def _check_scored(name: str, split: _Split, means: dict[str, float], settings: Settings) -> None:
    """Warn of an axis with no score in this split. Stop if `axes` names it, and a flat file lacks its column."""
    present, is_nested = set(map(plain_name, split.columns)), any(c.startswith("summary.axes") for c in split.columns)
    for axis, column in zip(settings.candidate_axes, split.scores.T, strict=True):
        if axis not in means or not len(column) or not np.isnan(column).all():
            continue
        if settings.axes and not is_nested and plain_name(axis) not in present:
            raise DataError(
                f"{settings.input}: the {name} split has no column {axis!r}, only {excerpt(list(split.columns), 200)}; "
                "rename the column there, or add it empty if the split has no scores"
            )
        warn(f"the {name} split has no score for {axis!r}, so all those labels are the fitting split's mean")


def _write_meta(
    folder: Folder, name: str, split: _Split, means: dict[str, float], settings: Settings, has_types: bool
) -> Metrics:
    scores = np.ascontiguousarray(split.scores[:, [settings.candidate_axes.index(axis) for axis in means]])
    given = ~np.isnan(scores)
    labels = np.where(given, scores, list(means.values())) / settings.scale
    lengths = split.ids.lengths
    meta = {"lengths": lengths.astype("<i4"), "labels": labels.astype("<f4"), "label_mask": given}
    if has_types:  # they are as many as the ids, and so are mapped from disk
        split.types.write_padded(Files(folder.scratch, folder.scratch, folder.scratch), f"{name}-types.npy", 0)
        meta["token_type_ids"] = np.load(folder.scratch / f"{name}-types.npy", mmap_mode="r")
    write_npz(folder, f"{name}-meta.npz", meta)
    return {
        "examples": len(lengths),
        "tokens": int(lengths.sum()),
        "contexts_cut": split.contexts_cut,
        "summaries_cut": split.summaries_cut,
        "null_scores": int((~given).sum()),
    }


def headline(metrics: Metrics) -> Metrics:
    """Return the records that were kept and, over all splits, the tokens and the texts that `max_length` cut."""
    splits = [metrics[name] for name in SPLITS if name in metrics]
    totals = {key: sum(split[key] for split in splits) for key in ("tokens", "contexts_cut", "summaries_cut")}
    return picked("records.kept")(metrics) | totals


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    verify=faults,
    headline=headline,
    own_files=("*-meta.npz",),
)
