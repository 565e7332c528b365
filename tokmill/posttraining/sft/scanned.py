"""The input as examples: a table in memory, and the tokens in stored parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.core.engine.parts import Part
from tokmill.core.read.files import InputFile
from tokmill.posttraining.sft.examples import mask_after
from tokmill.posttraining.sft.scan import TABLE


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
