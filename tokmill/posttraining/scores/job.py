"""Tokenize contexts and their scored summaries, for a model that predicts quality on several axes at once."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np

from tokmill.core.base.errors import DataError, excerpt, warn
from tokmill.core.base.fields import plain_name
from tokmill.core.base.job import Job
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, input_lines, metric_key, picked, rounded
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Rows
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.store.arrays import Spool, id_dtype, write_npz
from tokmill.core.store.folder import Folder, output_folder
from tokmill.posttraining.scores.pairs import PairEncoder, padding_id
from tokmill.posttraining.scores.ratings import encode_ratings
from tokmill.posttraining.scores.settings import Settings
from tokmill.posttraining.scores.verify import faults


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
    work = functools.partial(encode_ratings, settings, encoder)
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


def _means(scores: Array, fit: str, settings: Settings) -> dict[str, float]:
    """Each axis's mean score, in label order. An exact sum is the same on every machine."""
    given = {axis: column[~np.isnan(column)] for axis, column in zip(settings.candidate_axes, scores.T, strict=True)}
    lacking = [axis for axis, column in given.items() if not len(column)]
    if lacking and (settings.axes or len(lacking) == len(given)):
        raise DataError(
            f"{settings.input}: the {fit} split has no score for {', '.join(map(repr, lacking))}, "
            "in summary.axes or in a column of that name; change axes or fit_split"
        )
    return {axis: math.fsum(column) / len(column) for axis, column in given.items() if len(column)}


def _check_scored(name: str, split: _Split, means: dict[str, float], settings: Settings) -> None:
    """A named axis needs its column in each split. Within `summary.axes`, a null score may be left out."""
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
    write_npz(folder, f"{name}-meta.npz", meta | ({"token_type_ids": _padded(split.types)} if has_types else {}))
    return {
        "examples": len(lengths),
        "tokens": int(lengths.sum()),
        "contexts_cut": split.contexts_cut,
        "summaries_cut": split.summaries_cut,
        "null_scores": int((~given).sum()),
    }


def _padded(types: Spool) -> Array:
    """On disk, as it is as large as the ids."""
    rows, width = len(types.lengths), int(types.lengths.max(initial=0))
    if not rows * width:
        return np.zeros((rows, width), np.uint8)
    path = types.path.with_suffix(".padded")
    with path.open("wb") as file:
        file.writelines(block.padded(width, 0).tobytes() for block in types.blocks(max(1, 2**21 // width)))
    return np.memmap(path, np.uint8, "r", shape=(rows, width))


JOB = Job(
    name="scores",
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    section="scores",
    verify=faults,
    headline=picked("records.kept"),
    own_files=("*-meta.npz",),
)
