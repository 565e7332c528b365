"""Learn a filter from labelled examples, or from two sources, for `clean --score`.

It is logistic regression on hashed n-grams, for any script. A score is the probability of the label 1.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, excerpt, some_of, suggest
from tokmill.core.base.job import Job, Metrics, input_lines, picked, ratio, records_line
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.base.settings import out_setting, setting
from tokmill.core.engine.ordered import thread_map
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.template import TextSettings, TextTemplate, text_by_source
from tokmill.core.store.folder import output_folder
from tokmill.core.store.manifest import Manifest
from tokmill.corpus.classify.features import features_of
from tokmill.corpus.classify.model import FILE, Classifier
from tokmill.corpus.selection.copies import repeats

_FOLDS = 5
_LABELS = {"0": 0, "0.0": 0, "false": 0, "1": 1, "1.0": 1, "true": 1}


@dataclass(frozen=True, kw_only=True)
class Settings(TextSettings):
    out: str = out_setting()
    label: str | None = setting(None, "the column that holds 1 or 0, true or false, or the values of `positive`")
    positive: tuple[str, ...] = setting((), "the labels that count as 1; without `label`, the sources that do")
    max_examples: int = setting(20_000, "the most examples to take of each label, drawn by their hash", least=_FOLDS)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.label and not self.positive:
            raise SettingsError("name the column of the labels with --label, or the good sources with --positive")

    def check_for_stage(self) -> None:
        if Path(self.input).parts[:2] == ("data", "cleaned"):
            raise SettingsError(
                "input is cleaned text, but each `cleaned` job depends on the classifiers; name raw text"
            )


def run(settings: Settings) -> Metrics:
    reading = Reading(settings)
    with output_folder("classify", settings) as folder:
        zeros, ones = _examples(reading, settings)
        labels = np.repeat([0, 1], [len(zeros), len(ones)])
        features, rows = features_of(Texts.of_bytes(zeros + ones)), np.arange(len(labels))
        scores = np.empty(len(rows), np.float32)
        fit = functools.partial(Classifier.fit, features, labels)
        others = (rows[rows % _FOLDS != fold] for fold in range(_FOLDS + 1))
        for fold, model in enumerate(thread_map(fit, others, settings.workers)):
            scores[rows % _FOLDS == fold] = model.predict(features)[rows % _FOLDS == fold]
        model.save(folder)  # no row is in the last fold, so this one has learned from all
        metrics = {"records": reading.records(), "positive": len(ones), "negative": len(zeros)}
        return folder.finish(reading.listing.metrics() | metrics | quality(scores, labels), reading)


def _examples(reading: Reading, settings: Settings) -> list[list[bytes]]:
    """Return the distinct texts of each label, in the order of their hashes, as far as `max_examples` goes."""
    texts = text_by_source(settings.text, (file.source for file in reading.files))
    for name in (name for name in settings.positive if not settings.label and name not in texts):
        raise SettingsError(f"positive: there is no source {name!r}; {suggest(name, texts)}")
    templates, label = {name: TextTemplate(each) for name, each in texts.items()}, (*filter(None, [settings.label]),)
    wants = {file: Columns(templates[file.source].columns, label, label, text_setting=True) for file in reading.files}
    by_label, seen = [dict[tuple[int, ...], bytes]() for _ in range(2)], [list[Array]() for _ in range(2)]
    for done in reading.map(functools.partial(_labelled, settings, templates), wants.__getitem__):
        for at, (own, hashes) in enumerate(done.value):
            seen[at].append(hashes)
            by_label[at].update(zip(map(tuple, hashes.tolist()), map(bytes, own.views()), strict=True))
            if len(by_label[at]) > 2 * settings.max_examples:  # sorting after each unit would take most of the time
                by_label[at] = dict(sorted(by_label[at].items())[: settings.max_examples])
    by_label = [dict(sorted(taken.items())[: settings.max_examples]) for taken in by_label]
    for repeated, taken in zip(map(repeats, seen), by_label, strict=True):
        reading.recount(int(repeated.sum()), "kept", "duplicate")
        reading.recount(int((~repeated).sum()) - len(taken), "kept", "over_max_examples")
    if min(counts := list(map(len, by_label))) < _FOLDS:
        advice = f"check that --positive {some_of(settings.positive)} names some" if settings.positive else "add more"
        raise DataError(
            f"{settings.input}: has {counts[1]:,} different examples of 1 and {counts[0]:,} of 0, and each needs "
            f"{_FOLDS} ({records_line(reading.records())}); {advice}"
        )
    reading.warn_of_rejects()
    return [list(taken.values()) for taken in by_label]


def _labelled(settings: Settings, templates: dict[str, TextTemplate], batch: Batch) -> list[tuple[Texts, Array]]:
    """Account for a unit's records, and return the texts of each label with their hashes."""
    template = templates[batch.file.source]
    batch.drop("held_out", np.full(len(batch), batch.file.split != "train"))
    batch.drop("empty", template.render(batch).lengths == 0)
    if settings.label:
        batch.drop("unlabelled", batch.columns[settings.label].lengths == 0)
    labels = np.full(len(batch), batch.file.source in settings.positive, np.int64)  # unless a column tells
    for at, name in enumerate(batch.columns[settings.label].tolist() if settings.label else ()):
        labels[at] = name in settings.positive if settings.positive else _LABELS.get(name.strip().lower(), -1)
        if labels[at] < 0:
            batch.reject(at, f"the label {excerpt(name)} is not 1, 0, true or false; --positive names those that are 1")
    batch.count("kept", labels >= 0)
    return [(texts, texts.wide_hashes()) for texts in map(template.render(batch).take, (labels == 0, labels == 1))]


def quality(scores: Array, labels: Array) -> Metrics:
    """Return the AUC, and the share of each label whose score reaches 0.5."""
    zeros, ones = np.sort(scores[labels == 0]), scores[labels == 1]
    below = np.searchsorted(zeros, ones, "left").sum() + np.searchsorted(zeros, ones, "right").sum()  # a tie is half
    return {
        "auc": ratio(below, 2 * len(zeros) * len(ones)),
        "recall": ratio((ones >= 0.5).sum(), len(ones)),
        "false_positive_rate": ratio((zeros >= 0.5).sum(), len(zeros)),
        "recall_at_1_percent": ratio((ones > zeros[-1 - len(zeros) // 100]).sum(), len(ones)),
    }


def summary(metrics: Metrics) -> str:
    return (
        f"{input_lines(metrics)}\nexamples: {metrics['positive']:,} of 1, {metrics['negative']:,} of 0\n"
        f"cross-validated: AUC {metrics['auc']:.3f}; a limit of 0.5 keeps {metrics['recall']:.1%} of the 1s "
        f"and {metrics['false_positive_rate']:.1%} of the 0s"
    )


def _faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    metrics = manifest["metrics"]
    if not np.isfinite(Classifier.load(str(folder)).weights).all():
        yield f"{FILE}: has a weight that is no number"
    if metrics["positive"] + metrics["negative"] != metrics["records"]["kept"]:
        yield "the examples of the two labels do not add up to the kept records"


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=summary,
    headline=picked("auc"),
    verify=_faults,
    own_files=(FILE,),
)
