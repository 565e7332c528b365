"""The two ways over a corpus: from stored parts, or unit by unit where a cap or `max_memory` chooses documents."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array
from tokmill.core.engine.joined_parts import joined
from tokmill.core.engine.parts import Part, Step, scan
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile
from tokmill.corpus.selection.copies import among, sorted_once
from tokmill.tokenizer.count.cap import Plans, plan_cap
from tokmill.tokenizer.count.settings import CountSettings
from tokmill.tokenizer.count.totals import Bounds, OverMemory, Totals, UnitCount

_STORED_SHARE = 1 / 16  # of the passages. Where those do not fill the sample, a second part has them all
TRIAL_BYTES = 2**26
"""How much of the files is counted into parts before it is first asked whether a cap or `max_memory` bites."""


class CapReached(Exception):
    pass


@dataclass(frozen=True)
class Passes:
    settings: CountSettings
    bounds: Bounds
    count: UnitCount
    learned: Sequence[InputFile]
    unlearned: Sequence[InputFile]

    def by_units(self, reading: Reading) -> tuple[Totals, Reading, float]:
        """Return the totals, their account, and the share of the documents that `max_memory` allows."""
        drops, held = self.settings.held_out_copies == "drop", np.zeros(0, np.uint64)
        if drops and self.unlearned:  # a quick look at them spares a second count of all the others
            found = reading.again().map(self._held_hashes, self.count.want, self.unlearned)
            held = sorted_once(done.value for done in found)
        while True:
            count, share = replace(self.count, copies=dict.fromkeys(self.learned, held)), 1.0
            plans = plan_cap(reading, self.learned, self.settings, count) if self.settings.cap_per_source else None
            # Halving until the table fits gives a sample that depends on the text alone, not on when a pass gave up.
            while (totals := self._within_memory(reading := reading.again(), count, plans, share)) is None:
                share /= 2
            if not (drops and totals.has_copies()):
                return totals, reading, share
            held = sorted_once([held, totals.hashes("held")])

    def _held_hashes(self, batch: Batch) -> Array:
        return self.count.left_out(batch)[0].hashes

    def _within_memory(self, reading: Reading, count: UnitCount, plans: Plans | None, share: float) -> Totals | None:
        """Count this share of the documents. Return None as soon as the tables pass `max_memory`."""
        # Files seldom hold less text than an eighth of their size. Ray would send the driver all that is sampled.
        needed = 8 * self.bounds.sample_max / max(1, sum(file.size for file in self.learned))
        count = replace(count, trained_share=share, sampled_share=min(1.0, needed / share))
        count = replace(count, sampled_share=1.0) if plans and needed else count
        totals = Totals(self.bounds)
        try:
            self._add_units(totals, reading, count, self.learned, plans)
            self._add_units(totals, reading, count, self.unlearned, None)
        except OverMemory:
            return None
        if count.sampled_share < 1 and not totals.sample.is_full():
            self._add_units(totals, reading.again(), _sampling(count), self.learned, plans)
        return totals

    def by_parts(self, reading: Reading, scratch: Path) -> tuple[Totals, Reading]:
        """Return the totals and their account. Raise `CapReached` or `OverMemory` where either limit bites."""
        count = replace(self.count, sampled_share=_STORED_SHARE)
        parts: list[Part] = []
        taken: Counter[str] = Counter()
        for files in self._stages():
            if parts and self.bounds.max_memory:
                self._add_parts(Totals(self.bounds), reading.again(), parts)
            try:
                new = self._scan(reading, count, scratch, files)
            except DataError:
                if self.settings.cap_per_source and self.settings.sampling == "head":
                    raise CapReached from None  # the fault may lie beyond the cap
                raise
            self._check_cap(taken, new)
            parts += new
        parts += self._scan(reading, count, scratch, self.unlearned)
        totals = Totals(self.bounds)
        self._add_parts(totals, reading, parts)
        if self.settings.held_out_copies == "drop" and totals.has_copies():
            held = totals.hashes("held")  # a part is a sum, so each file with a copy is counted again
            copies = {part.file: _copies_in(part, held) for part in parts}
            return replace(self, count=replace(self.count, copies=copies)).by_parts(reading.again(), scratch)
        if not totals.sample.is_full():
            self._add_parts(totals, reading, self._scan(reading.again(), _sampling(count), scratch, self.learned))
        return totals, reading

    def _stages(self) -> Iterator[Sequence[InputFile]]:
        """Yield the files to learn from. While a limit may bite they come in doubling runs, so little is wasted."""
        first = size = 0
        if self.settings.cap_per_source or self.settings.max_memory:
            most = TRIAL_BYTES
            for end, file in enumerate(self.learned[:-1], 1):
                size += file.size
                if size >= most:
                    yield self.learned[first:end]
                    first, most = end, 2 * size
        yield self.learned[first:]

    def _check_cap(self, taken: Counter[str], parts: Sequence[Part]) -> None:
        if self.settings.cap_per_source:
            for part in parts:
                for chunk in part.chunks("sizes"):
                    taken.update({name or part.file.source: size["bytes"] for name, size in chunk["sizes"].items()})
            if max(taken.values(), default=0) >= self.settings.cap_per_source:
                raise CapReached

    def _scan(self, reading: Reading, count: UnitCount, scratch: Path, files: Sequence[InputFile]) -> list[Part]:
        step = Step("count", count, count.want, count.key)
        return scan(reading, step, scratch, files, label=_label(count)) if files else []

    def _add_parts(self, totals: Totals, reading: Reading, parts: Sequence[Part]) -> None:
        groups = defaultdict(list)
        for part in parts:
            groups["" if self.settings.source_column else part.file.source].append(part)
        workers = 1 if self.bounds.max_memory else self.settings.workers
        for source, root in joined(reading, groups, self.bounds, workers).items():
            totals.add(next(root.chunks()), source)

    def _add_units(
        self, totals: Totals, reading: Reading, count: UnitCount, files: Sequence[InputFile], plans: Plans | None
    ) -> None:
        for done in reading.map(count, count.want, files, label=_label(count), plans=plans):
            totals.add(done.value, done.file.source)


def _copies_in(part: Part, held: Array) -> Array:
    trained = (each["hashes"]["trained"] for chunk in part.chunks("counted") for each in chunk["counted"].values())
    return sorted_once(hashes[among(hashes, held)] for hashes in trained)


def _sampling(count: UnitCount) -> UnitCount:
    return replace(count, splitter=None, sampled_share=1.0)


def _label(count: UnitCount) -> str:
    return "counting" if count.splitter else "sampling"
