"""The examples of each split of the output, as the selection has chosen them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.job import Metrics
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.engine.parts import Part
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.corpus.records.keys import groups_by_file
from tokmill.corpus.selection.fates import HELD_OUT, NOT_DRAWN, Selection, Table, by_source
from tokmill.corpus.selection.holdout import holdouts
from tokmill.corpus.selection.mixture import source_metrics
from tokmill.posttraining.sft.dialogues import SAMPLE, Exchange, check_openings
from tokmill.posttraining.sft.examples import TABLE, mask_after
from tokmill.posttraining.sft.settings import Settings


class TooLong(NamedTuple):
    """An example that does not fit the context."""

    id: Any  # its record's, or else that record's index in its split
    line: int
    key: int
    tokens: int


class Scanned:
    """The examples of all the files, numbered in the order of their parts. Each split's files must stand together."""

    def __init__(self, parts: Sequence[Part], dtype: np.dtype[Any]) -> None:
        self.parts, self.dtype = parts, dtype
        self.too_long: dict[InputFile, list[TooLong]] = defaultdict(list)
        self.nothing_to_train: Counter[str | None] = Counter()
        self.met: Counter[str] = Counter()  # the layout's notes
        self.continued: dict[str, list[tuple[int, int]]] = defaultdict(list)  # by source, in train
        self.samples: dict[str, list[Exchange]] = defaultdict(list)
        self.sources: dict[InputFile, Texts] = {}  # each example's cell of `source_column`, if that is set
        self.chunk_sizes: list[list[int]] = []
        tables, firsts = [np.zeros(0, TABLE)], dict[str | None, int]()
        for part in parts:
            source, split, before = part.file.source, part.file.split, firsts.setdefault(part.file.split, part.first)
            self.chunk_sizes.append([])
            if cells := [chunk["sources"] for chunk in part.chunks("sources") if chunk["sources"] is not None]:
                self.sources[part.file] = Texts.stack(cells)
            for chunk in part.chunks("table", "too_long", "nothing_to_train", "met", "continued", "sample"):
                first = part.first - before + chunk["first"]
                tables.append(chunk["table"])
                tables[-1]["kept"] += first
                self.chunk_sizes[-1].append(len(tables[-1]))
                self.too_long[part.file] += [TooLong(id or first + at, *rest) for id, at, *rest in chunk["too_long"]]
                self.nothing_to_train[split] += chunk["nothing_to_train"]
                self.met.update(chunk["met"])
                if split == "train":
                    self.continued[source] += chunk["continued"]
                    self.samples[source] = sorted([*self.samples[source], *map(tuple, chunk["sample"])])[:SAMPLE]
        self.table = np.concatenate(tables)
        self.files = [part.file for part in parts]
        self.file_starts = offsets_of([sum(sizes) for sizes in self.chunk_sizes])

    def rejected(self, settings: Settings) -> dict[str, list[dict[str, Any]]]:
        """Return the examples that are too long, under the split that they would be in."""
        found: dict[str, list[dict[str, Any]]] = {split: [] for split in SPLITS}
        for file, holdout in holdouts(self.files, settings).items():
            long = self.too_long[file]
            taken = holdout.takes(np.array([e.key for e in long], np.uint64), np.array([e.line for e in long]))
            for each, is_taken in zip(long, taken, strict=True):
                split = "validation" if is_taken and file.split == "train" else str(file.split)
                found[split].append({"id": each.id, "tokens": each.tokens})
        return found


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

    def blocks(self, name: str) -> Iterator[Ragged]:
        """Yield the examples' "ids" or their "mask" in blocks, of which there is at least one."""
        yield Ragged.from_lists([], self.input.dtype if name == "ids" else bool)
        boundaries, lengths = self.input.table["boundaries"], self.input.table["lengths"]
        for _, numbers, picked, chunk in self._chunks(name):
            yield mask_after(boundaries[numbers], lengths[numbers]) if chunk[name] is None else chunk[name].take(picked)

    def origins(self) -> Iterator[tuple[InputFile, Array, Texts]]:
        """Yield the examples' files, lines and record ids, in blocks."""
        for file, numbers, picked, chunk in self._chunks("record_ids"):
            yield file, self.input.table["lines"][numbers], chunk["record_ids"].take(picked)

    def trained_bytes(self, byte_counts: Array) -> Counter[str]:
        """Return the bytes of text in each source's trained tokens. `byte_counts` has each id's length in bytes."""
        totals, masks = Counter[str](), islice(self.blocks("mask"), 1, None)
        for (file, numbers, picked, chunk), mask in zip(self._chunks("ids", "sources"), masks, strict=True):
            trained = byte_counts[chunk["ids"].take(picked).values[mask.values]].astype(np.int64)
            sizes = Ragged(trained, offsets_of(self.input.table["trained"][numbers])).sums()
            for source, rows in by_source(file, chunk["sources"] and chunk["sources"].take(picked)).items():
                totals[source] += int(sizes[rows].sum())
        return totals

    def _chunks(self, *names: str) -> Iterator[tuple[InputFile, Array, Array, dict[str, Any]]]:
        """Yield each chunk that holds some of the examples, with their numbers and their mask, once for each epoch."""
        scanned = self.input
        for epoch in np.split(self.examples, np.flatnonzero(np.diff(self.examples) <= 0) + 1):
            cuts = np.searchsorted(epoch, scanned.file_starts)
            for at in np.flatnonzero(np.diff(cuts)).tolist():
                part, starts = scanned.parts[at], scanned.file_starts[at] + offsets_of(scanned.chunk_sizes[at])
                wanted = epoch[cuts[at] : cuts[at + 1]]
                bounds = pairwise(starts[: np.searchsorted(starts, wanted[-1], "right") + 1])
                for (start, end), chunk in zip(bounds, part.chunks(*names), strict=False):
                    examples = wanted[slice(*np.searchsorted(wanted, [start, end]))]
                    if len(examples):
                        picked = np.zeros(end - start, bool)
                        picked[examples - start] = True
                        yield part.file, examples, picked, chunk


def choose(
    scanned: Scanned, settings: Settings, reading: Reading, scratch: Path
) -> tuple[dict[str, Chosen], Selection, Metrics]:
    """Return the splits, the selection that made them, and what each source gave to train."""
    spans = pairwise(scanned.file_starts.tolist())
    by_file = {file: scanned.table[start:end] for file, (start, end) in zip(scanned.files, spans, strict=True)}
    _check_openings(scanned, by_file, settings)

    def tables(file: InputFile) -> list[Table]:
        names = ("lines", "hashes", "trained", "keys", "own_keys", "prompt_hashes", "copy_hashes", "kept")
        return [Table._make([*(by_file[file][name] for name in names), scanned.sources.get(file)])]

    selection = Selection(settings, reading, tables, scratch=scratch)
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


def _check_openings(scanned: Scanned, by_file: dict[InputFile, Array], settings: Settings) -> None:
    sources: dict[str, list[tuple[Array, Array]]] = {}
    groups = groups_by_file(scanned.files, settings.group)
    for file, holdout in holdouts(scanned.files, settings).items():
        if file.split == "train" and holdout.share and not groups[file]:
            table = by_file[file]
            sources.setdefault(file.source, []).append((table, holdout.takes(table["keys"], table["lines"])))
    for source, files in sources.items():
        table, is_held_out = map(np.concatenate, zip(*files, strict=True))
        check_openings(source, table, is_held_out, scanned.continued[source], scanned.samples[source])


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
    scanned, totals = chosen.input, [Counter[str]() for _ in range(3)]
    times = np.bincount(chosen.examples, minlength=len(scanned.table))
    columns = times, times * scanned.table["lengths"], times * scanned.table["trained"]
    for file, (start, end) in zip(scanned.files, pairwise(scanned.file_starts), strict=True):
        for name, rows in by_source(file, scanned.sources.get(file)).items() if file.split == "train" else ():
            for total, column in zip(totals, columns, strict=True):
                total[name] += int(column[start:end][rows].sum())
    return totals
