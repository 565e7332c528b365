"""Measuring the tokenizers of several revisions on one text. Figures from two texts say nothing about a change."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import DataError, TokmillError
from tokmill.core.base.job import Metrics
from tokmill.core.encode.sources import load_tokenizer
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.reading import Reading
from tokmill.corpus.selection.copies import heldout_of
from tokmill.outputs.lock import LOCK
from tokmill.repository.state import State
from tokmill.stage import job_settings
from tokmill.tokenizer.compare.bootstrap import FEW_DOCUMENTS
from tokmill.tokenizer.compare.evaluation import SOURCE, Evaluation
from tokmill.tokenizer.revisions import load_at

COMPARISONS, SWEEPS = "comparisons", "sweeps"
_TEXT_INDEPENDENT = ("vocab_size", "seen_documents")


@dataclass(frozen=True)
class Pair:
    """A job's metrics at two revisions. If its text changed, the figures of its tokenizers are measured again."""

    before: Metrics | None
    now: Metrics | None
    documents: int | None = None  # of the text that both were measured on, if they were measured again
    why_not: str | None = None  # the text changed, and they could not be


def comparable_metrics(before: State, now: State, section: str, name: str) -> Pair:
    """Return a job's metrics in both states. If its text changed, both tokenizers are measured on the new text."""
    old, new = before.metrics(section, name), now.metrics(section, name)
    if section not in (COMPARISONS, SWEEPS) or not old or not new or not _text_differs(before, now, section, name):
        return Pair(old, new)
    try:
        sides = {"before": _tokenizers(before, section, name), "now": _tokenizers(now, section, name)}
        tokenizers = {f"{side}/{key}": each for side, named in sides.items() for key, each in named.items()}
        evaluation = Evaluation(tokenizers, detailed=section == COMPARISONS)
        measure_on_job_text(evaluation, now, section, name, next(iter(sides["now"].values())), unseen=True)
    except TokmillError as error:
        return Pair(old, new, why_not=str(error))
    documents = evaluation.metrics()["text"]["documents"]
    if documents < min(FEW_DOCUMENTS, new["text"]["documents"]):
        return Pair(old, new, why_not=f"only {documents} of its documents are new to both tokenizers")

    def measured_again(side: str, stored: Metrics) -> Metrics:
        baseline = list(sides[side])[-1 if section == COMPARISONS else 0]
        again = evaluation.metrics(f"{side}/{baseline}")["tokenizers"]
        figures = {
            key: again[f"{side}/{key}"] | {same: each[same] for same in _TEXT_INDEPENDENT if same in each}
            for key, each in stored["tokenizers"].items()
        }
        return stored | {"tokenizers": figures}

    return Pair(measured_again("before", old), measured_again("now", new), documents)


def depends_on_the_text(metric: str) -> bool:
    """Whether a dotted key, from its section on, is a figure that `comparable_metrics` measures again."""
    keys = metric.split(".")
    return keys[0] in (COMPARISONS, SWEEPS) and keys[2] == "tokenizers" and keys[-1] not in _TEXT_INDEPENDENT


def tokenizer_at(state: State, path: Path) -> Tokenizer:
    """Load the tokenizer that a state's metrics came from. The workspace may hold another, or none."""
    if state.commit:
        return load_at(state.root / path, state.commit)
    out, digest = state.locked_out(path)
    if digest is None or state.holds(out, digest):
        return load_tokenizer(str(state.root / path))
    if (head := State.of(state.root, "HEAD")).locked_out(path) == (out, digest):
        return tokenizer_at(head, path)
    raise DataError(f"{out} is not what {LOCK} says; run `dvc checkout` or `tokmill repro`")


def measure_on_job_text(
    evaluation: Evaluation, state: State, section: str, name: str, tokenizer: Tokenizer, *, unseen: bool
) -> None:
    """Measure on a comparison's input, or else on the text that was held out from the job's tokenizer."""
    heldout = heldout_of(tokenizer)
    if section == COMPARISONS:
        settings = job_settings(state.params, section, name, state.root)
        locked = state.locked_dep(section, name, settings.input)
        is_plain = (settings.text, settings.source_column) == ("text", SOURCE)
        if not (heldout and is_plain and hashlib.md5(heldout).hexdigest() == locked):
            if not State.of(state.root).holds(Path(settings.input), locked):
                raise DataError(f"{settings.input} is not here as {state.name} has it; `dvc pull` it")
            reading = Reading(dataclasses.replace(settings, input=str(state.root / settings.input)))
            return evaluation.read(reading, settings.text, settings.source_column, unseen=unseen)
    if heldout is None:
        raise DataError(f"{section}.{name} holds out no text; give it a holdout")
    return evaluation.read_heldout(heldout, unseen=unseen)


def _text_differs(before: State, now: State, section: str, name: str) -> bool:
    """Whether a job was measured on another text in the two states."""

    def measured(state: State) -> tuple[object, object, object]:
        metrics, job = state.metrics(section, name) or {}, state.params[section][name]
        text = state.locked_dep(section, name, job.get("input", "")), job.get("text")
        return metrics.get("text"), text, metrics.get("tokenizers")

    (old_sizes, old_text, old_figures), (new_sizes, new_text, new_figures) = measured(before), measured(now)
    # A new PyArrow gives the same text another hash, and lower-casing gives another text the same sizes.
    return old_sizes != new_sizes or (old_text != new_text and old_figures != new_figures)


def _tokenizers(state: State, section: str, name: str) -> dict[str, Tokenizer]:
    """Load a job's tokenizers, by their keys in its metrics."""
    keys, job = list((state.metrics(section, name) or {}).get("tokenizers", ())), state.params[section][name]
    paths = (
        [f"data/{section}/{name}/{key}" for key in keys] if section == SWEEPS else [job["tokenizer"], job["baseline"]]
    )
    if not 0 < len(keys) <= len(paths):
        raise DataError(f"metrics/{section}/{name}.json is damaged at {state.name}")
    return {key: tokenizer_at(state, Path(path)) for key, path in zip(keys, paths, strict=False)}
