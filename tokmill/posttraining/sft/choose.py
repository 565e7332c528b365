"""Which examples go to which split: copies are dropped, then validation is held out, then train is mixed."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, records_line, source_keys
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.corpus.selection.copies import Seen
from tokmill.corpus.selection.mixture import Mixture
from tokmill.corpus.selection.shares import source_metrics
from tokmill.posttraining.sft.input_split import InputSplit
from tokmill.posttraining.sft.settings import Settings


class Chosen(NamedTuple):
    """A split of the output."""

    input: InputSplit
    examples: Array  # their numbers in `input`, epoch after epoch

    def column(self, name: str) -> Array:
        values: Array = self.input.table[name][self.examples]
        return values

    def take(self, picked: Array) -> "Chosen":
        return Chosen(self.input, self.examples[picked])

    @property
    def record_starts(self) -> Array:
        """Where each record's examples start, where none is repeated."""
        return np.flatnonzero(np.diff(self.column("kept"), prepend=-1))

    @property
    def file_numbers(self) -> Array:
        return np.searchsorted(self.input.file_starts, self.examples, "right") - 1


def choose(inputs: dict[str, InputSplit], settings: Settings, reading: Reading) -> tuple[dict[str, Chosen], Metrics]:
    """Return the splits, and what each source gave to train. The reading's account is brought up to date."""
    splits = {name: Chosen(input, np.arange(len(input.table))) for name, input in inputs.items()}
    if settings.dedup:
        splits = _without_copies(splits, reading)
    if settings.holdout and "validation" in splits:
        warn(f"{settings.input} has its own validation split, so holdout is not used")
    elif settings.holdout:
        held = within(draws(splits["train"].column("group_hashes"), settings.seed, "holdout"), settings.holdout)
        splits["validation"] = splits["train"].take(held)
        splits["train"] = _keeping(splits["train"], ~held, reading, "held_out")
        if not held.any():
            warn("no record is held out, so the validation split is empty; raise holdout")
    if not len(splits["train"].examples):
        raise DataError(
            f"{settings.input}: no record is left to train on ({records_line(reading.records())}); check holdout and "
            "dedup. Records with one prompt, or one value of --group, are held out together"
        )
    available = splits["train"]
    if settings.is_mixed:
        splits["train"] = _mixed(available, settings, reading)
    return {name: splits[name] for name in SPLITS if name in splits}, _sources(splits["train"], available)


def _keeping(chosen: Chosen, picked: Array, reading: Reading, reason: str) -> Chosen:
    """A record that loses all of its examples is counted under `reason`."""
    left = chosen.take(picked)
    reading.recount(len(chosen.record_starts) - len(left.record_starts), "kept", reason)
    return left


def _without_copies(splits: dict[str, Chosen], reading: Reading) -> dict[str, Chosen]:
    """Within a split, the same text under another mask is no copy. Between two, it is."""
    left, later = {}, np.zeros(0, np.uint64)
    for name, chosen in reversed(splits.items()):  # train comes last, so that of two copies it is train's that goes
        fresh = Seen().add(chosen.column("copy_hashes")) & ~np.isin(chosen.column("hashes"), later)
        left[name] = _keeping(chosen, fresh, reading, "duplicate")
        later = np.concatenate([later, chosen.column("hashes")])
    return left


def _mixed(train: Chosen, settings: Settings, reading: Reading) -> Chosen:
    """Records are drawn whole, and weigh their trained tokens."""
    starts, names = train.record_starts, source_names(train.input.files)
    hashes, sizes = (np.add.reduceat(train.column(name), starts) for name in ("copy_hashes", "trained"))
    by_file = np.searchsorted(train.file_numbers[starts], np.arange(len(names) + 1)).tolist()

    def tables() -> Iterator[tuple[str, Array, Array]]:
        return ((name, hashes[a:b], sizes[a:b]) for name, (a, b) in zip(names, pairwise(by_file), strict=True))

    mixture = Mixture(settings, dict.fromkeys(names), tables, settings.seed)
    epochs = [
        np.concatenate([mixture.drawn(epoch, source, its_hashes) for source, its_hashes, _ in tables()])
        for epoch in range(mixture.epochs)
    ]
    if not epochs[0].any():
        raise DataError(f"the budget is too small for one record of {settings.input}; raise tokens, or max_epochs")
    reading.recount(int(np.count_nonzero(~epochs[0])), "kept", "not_drawn")
    examples_each = np.diff(starts, append=len(train.examples))
    return train.take(np.concatenate([np.flatnonzero(np.repeat(drawn, examples_each)) for drawn in epochs]))


def source_names(files: list[InputFile]) -> list[str]:
    keys = source_keys(file.source for file in files)
    return [keys[file.source] for file in files]


def _sources(train: Chosen, available: Chosen) -> Metrics:
    """Shares and epochs are those of the trained tokens."""
    documents, tokens, trained = _totals(train)
    _, all_tokens, all_trained = _totals(available)
    return {
        source: each
        | {"tokens": tokens[source], "available_tokens": all_tokens[source]}
        | {"response_tokens": trained[source], "available_response_tokens": all_trained[source]}
        for source, each in source_metrics(documents, trained, all_trained).items()
    }


def _totals(chosen: Chosen) -> list[Counter[str]]:
    """Each source's examples, tokens and trained tokens."""
    names, files, totals = source_names(chosen.input.files), chosen.file_numbers, []
    for weights in (None, chosen.column("lengths"), chosen.column("trained")):
        totals.append(Counter[str]())
        for name, total in zip(names, np.bincount(files, weights, len(names)).tolist(), strict=True):
            totals[-1][name] += int(total)
    return totals
