"""The examples of each split of the output, as the selection has chosen them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.job import Metrics, source_keys
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.engine.parts import Part
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.corpus.records.keys import groups_by_file
from tokmill.corpus.selection.fates import HELD_OUT, NOT_DRAWN, Selection, Table
from tokmill.corpus.selection.holdout import holdouts
from tokmill.corpus.selection.mixture import source_metrics
from tokmill.posttraining.sft.dialogues import check_openings
from tokmill.posttraining.sft.examples import mask_after
from tokmill.posttraining.sft.scan import TABLE
from tokmill.posttraining.sft.settings import Settings


class Scanned:
    """The examples of all the files, numbered in the order of their parts. Each split's files must stand together."""

    def __init__(self, parts: Sequence[Part], dtype: np.dtype[Any]) -> None:
        self._parts, self.dtype = parts, dtype
        self.rejected: dict[str | None, list[dict[str, Any]]] = defaultdict(list)  # by the split of their file
        self.nothing_to_train: Counter[str | None] = Counter()
        self.met: Counter[str] = Counter()  # the layout's notes
        self.continued: dict[str, list[Array]] = defaultdict(list)  # by source, in train
        self._chunk_sizes: list[list[int]] = []
        tables, firsts = [np.zeros(0, TABLE)], dict[str | None, int]()
        for part in parts:
            split, before = part.file.split, firsts.setdefault(part.file.split, part.first)
            self._chunk_sizes.append([])
            for chunk in part.chunks("table", "too_long", "nothing_to_train", "met", "continued"):
                first = part.first - before + chunk["first"]
                tables.append(chunk["table"])
                tables[-1]["kept"] += first
                self._chunk_sizes[-1].append(len(tables[-1]))
                self.rejected[split] += [{"id": id or first + at, "tokens": size} for id, at, size in chunk["too_long"]]
                self.nothing_to_train[split] += chunk["nothing_to_train"]
                self.met.update(chunk["met"])
                self.continued[part.file.source] += [chunk["continued"]] * (split == "train")
        self.table = np.concatenate(tables)
        self.files = [part.file for part in parts]
        self.file_starts = offsets_of([sum(sizes) for sizes in self._chunk_sizes])

    def ids(self, chosen: Array) -> Iterator[Ragged]:
        """Yield these examples' ids in blocks, of which there is at least one."""
        yield Ragged.from_lists([], self.dtype)
        for _, _, picked, chunk in self._chunks(chosen, "ids"):
            yield chunk["ids"].take(picked)

    def masks(self, chosen: Array) -> Iterator[Ragged]:
        """Yield their masks, in the same blocks."""
        yield Ragged.from_lists([], bool)
        for _, examples, picked, chunk in self._chunks(chosen, "mask"):
            if chunk["mask"] is None:
                yield mask_after(self.table["boundaries"][examples], self.table["lengths"][examples])
            else:
                yield chunk["mask"].take(picked)

    def origins(self, chosen: Array) -> Iterator[tuple[InputFile, Array, Texts]]:
        """Yield their files, lines and record ids."""
        for file, examples, picked, chunk in self._chunks(chosen, "record_ids"):
            yield file, self.table["lines"][examples], chunk["record_ids"].take(picked)

    def _chunks(self, chosen: Array, *names: str) -> Iterator[tuple[InputFile, Array, Array, dict[str, Any]]]:
        """Yield each chunk that holds some of `chosen`, with their numbers and their mask, once for each epoch."""
        for epoch in np.split(chosen, np.flatnonzero(np.diff(chosen) <= 0) + 1):
            cuts = np.searchsorted(epoch, self.file_starts)
            for number in np.flatnonzero(np.diff(cuts)).tolist():
                part, starts = self._parts[number], self.file_starts[number] + offsets_of(self._chunk_sizes[number])
                wanted = epoch[cuts[number] : cuts[number + 1]]
                bounds = pairwise(starts[: np.searchsorted(starts, wanted[-1], "right") + 1])
                for (start, end), chunk in zip(bounds, part.chunks(*names), strict=False):
                    examples = wanted[slice(*np.searchsorted(wanted, [start, end]))]
                    if len(examples):
                        picked = np.zeros(end - start, bool)
                        picked[examples - start] = True
                        yield part.file, examples, picked, chunk


class Chosen(NamedTuple):
    """A split of the output."""

    input: Scanned
    examples: Array  # their numbers in `input`, epoch after epoch

    def column(self, name: str) -> Array:
        values: Array = self.input.table[name][self.examples]
        return values

    def take(self, picked: Array) -> "Chosen":
        return Chosen(self.input, self.examples[picked])

    @property
    def file_numbers(self) -> Array:
        return np.searchsorted(self.input.file_starts, self.examples, "right") - 1


def choose(scanned: Scanned, settings: Settings, reading: Reading) -> tuple[dict[str, Chosen], Selection, Metrics]:
    """Return the splits, the selection that made them, and what each source gave to train."""
    spans = pairwise(scanned.file_starts.tolist())
    by_file = {file: scanned.table[start:end] for file, (start, end) in zip(scanned.files, spans, strict=True)}
    _check_openings(scanned, by_file, settings)

    def tables(file: InputFile) -> list[Table]:
        names = ("lines", "hashes", "trained", "keys", "own_keys", "prompt_hashes", "copy_hashes", "kept")
        return [Table(*(by_file[file][name] for name in names))]

    selection = Selection(settings, reading, tables)
    fates = np.concatenate([selection.fates[file][0] for file in scanned.files])
    read_from = np.repeat([SPLITS.index(str(file.split)) for file in scanned.files], np.diff(scanned.file_starts))
    splits = {}
    for name in selection.splits:
        times = np.where(read_from == SPLITS.index(name), fates, (fates == HELD_OUT) & (name == "validation"))
        epochs = [np.flatnonzero(times > epoch) for epoch in range(max(1, times.max(initial=0)))]
        splits[name] = Chosen(scanned, np.concatenate(epochs))
    if not len(splits["train"].examples):
        raise DataError(f"the budget is too small for one record of {settings.input}; raise tokens, or max_epochs")
    available = Chosen(scanned, np.flatnonzero((read_from == 0) & (fates >= NOT_DRAWN)))
    return splits, selection, _sources(splits["train"], available)


def source_names(files: list[InputFile]) -> list[str]:
    keys = source_keys(file.source for file in files)
    return [keys[file.source] for file in files]


def _check_openings(scanned: Scanned, by_file: dict[InputFile, Array], settings: Settings) -> None:
    sources: dict[str, list[tuple[Array, Array]]] = {}
    groups = groups_by_file(scanned.files, settings.group)
    for file, holdout in holdouts(scanned.files, settings).items():
        if file.split == "train" and holdout.share and not groups[file]:
            table = by_file[file]
            sources.setdefault(file.source, []).append((table, holdout.takes(table["keys"], table["lines"])))
    for source, files in sources.items():
        table, is_held_out = map(np.concatenate, zip(*files, strict=True))
        check_openings(source, table, is_held_out, np.concatenate([np.zeros((0, 2), "u8"), *scanned.continued[source]]))


def _sources(train: Chosen, available: Chosen) -> Metrics:
    """Return each source's metrics. Shares and epochs are those of the trained tokens."""
    documents, tokens, trained = _totals(train)
    _, all_tokens, all_trained = _totals(available)
    return {
        source: each
        | {"tokens": tokens[source], "available_tokens": all_tokens[source]}
        | {"response_tokens": trained[source], "available_response_tokens": all_trained[source]}
        for source, each in source_metrics(documents, trained, all_trained).items()
    }


def _totals(chosen: Chosen) -> list[Counter[str]]:
    """Return each source's examples, tokens and trained tokens, for examples of train's files."""
    names, totals = source_names([file for file in chosen.input.files if file.split == "train"]), []
    for weights in (None, chosen.column("lengths"), chosen.column("trained")):
        totals.append(Counter[str]())
        for name, total in zip(names, np.bincount(chosen.file_numbers, weights, len(names)).tolist(), strict=True):
            totals[-1][name] += int(total)
    return totals
