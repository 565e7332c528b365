"""The two ways over a corpus: from stored parts, or unit by unit where a cap or `max_memory` chooses documents."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokmill.core.base.errors import DataError
from tokmill.core.engine.joined_parts import joined
from tokmill.core.engine.parts import Part, Step, scan
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile
from tokmill.tokenizer.count.cap import Plans
from tokmill.tokenizer.count.settings import CountSettings
from tokmill.tokenizer.count.totals import Bounds, Totals, UnitCount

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

    def by_units(self, reading: Reading, plans: Plans | None, share: float) -> Totals:
        """Raise `OverMemory` as soon as the tables pass `max_memory`."""
        # Files seldom hold less text than an eighth of their size. Ray would send the driver all that is sampled.
        needed = 8 * self.bounds.sample_max / max(1, sum(file.size for file in self.learned))
        count = replace(self.count, trained_share=share, sampled_share=min(1.0, needed / share))
        count = replace(count, sampled_share=1.0) if plans and needed else count
        totals = Totals(self.bounds)
        self._add_units(totals, reading, count, self.learned, plans)
        self._add_units(totals, reading, replace(count, holdout=1.0), self.unlearned, None)
        if count.sampled_share < 1 and not totals.sample.is_full():
            self._add_units(totals, reading.again(), _sampling(count), self.learned, plans)
        return totals

    def by_parts(self, reading: Reading, scratch: Path) -> Totals:
        """Raise `CapReached` or `OverMemory` where documents must be chosen across files."""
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
        parts += self._scan(reading, replace(count, holdout=1.0), scratch, self.unlearned)
        totals = Totals(self.bounds)
        self._add_parts(totals, reading, parts)
        if not totals.sample.is_full():
            self._add_parts(totals, reading, self._scan(reading.again(), _sampling(count), scratch, self.learned))
        return totals

    def _stages(self) -> Iterator[Sequence[InputFile]]:
        """The learned files. While a limit may bite, they come in runs of doubling size, so that little is wasted."""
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


def _sampling(count: UnitCount) -> UnitCount:
    return replace(count, splitter=None, sampled_share=1.0)


def _label(count: UnitCount) -> str:
    return "counting" if count.splitter else "sampling"
