"""Count a corpus's words and hold text out: the first half of `train`, from which `learn` can start many times."""

import io
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tokmill.core.base.errors import DataError, SettingsError, some_of, warn
from tokmill.core.base.job import Job, Metrics, picked, rounded, source_keys
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.base.settings import out_setting, recorded, size_text
from tokmill.core.engine.joined_parts import joined
from tokmill.core.engine.ordered import workers_sharing
from tokmill.core.engine.part_store import PartStore
from tokmill.core.engine.parts import Part, Step, scan
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile
from tokmill.core.read.template import TextTemplate
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.store.folder import output_folder
from tokmill.core.text.distinct import among, sorted_once, wide_set
from tokmill.core.text.patterns import PATTERNS
from tokmill.corpus.records.keys import DocumentReader
from tokmill.corpus.selection.holdout import holdouts
from tokmill.tokenizer.bpe.pretokenizer import Splitter, is_cut_at_marks
from tokmill.tokenizer.count.corpus import HELDOUT_MARK, Corpus, check_holdout, corpus_summary, write_corpus
from tokmill.tokenizer.count.drawn import FILL_TO
from tokmill.tokenizer.count.settings import BASE_MEMORY, CountSettings
from tokmill.tokenizer.count.totals import (
    TRAINED,
    Bounds,
    OverMemory,
    Plans,
    Totals,
    UnitCount,
    is_past_the_cap,
    plan_cap,
)

_STORED_SHARE = 1 / 16  # of the passages. Where those do not fill the sample, a second part has them all
TRIAL_BYTES = 2**26
"""How much of the files is counted into parts before it is first asked whether a cap or `max_memory` bites."""


@dataclass(frozen=True, kw_only=True)
class Settings(CountSettings):
    out: str = out_setting()


def run(settings: Settings) -> Metrics:
    with output_folder("count", settings) as folder:
        corpus, reading = count_corpus(settings, settings.splitter, folder.scratch, with_sample=True)
        return folder.finish(corpus.metrics, reading, details=write_corpus(folder, corpus))


def count_corpus(
    settings: CountSettings,
    splitter: Splitter,
    scratch: Path,
    *,
    with_sample: bool,
    check_sources: Callable[[Collection[str]], object] | None = None,
) -> tuple[Corpus, Reading]:
    """Return the counted corpus and its reading. `check_sources` may refuse the sources before they are read."""
    if settings.max_memory is not None and settings.max_memory <= BASE_MEMORY:
        raise SettingsError(f"max_memory must be over the {size_text(BASE_MEMORY)} that tokmill needs with no words")
    if bare := next((token for token in settings.special if re.fullmatch("[A-Z][A-Z0-9_]*", token)), None):
        warn(f"special token {bare!r} has no brackets; in YAML [{bare}] is a list, so write special: ['[{bare}]']")
    reading = Reading(settings, traced=True)
    listing, splits = reading.listing, reading.listing.with_train()
    learned = splits.pop("train")
    if settings.source_column is None:
        source_keys(file.source for file in reading.files)
    if check_sources and settings.source_column is None:
        check_sources(sorted(source_keys(file.source for file in learned).values()))
    unlearned = [file for files in splits.values() for file in files]
    bounds = Bounds(settings.heldout_max, settings.sample_size if with_sample else 0, settings.max_memory)
    by_file = holdouts(reading.files, settings)
    readers = DocumentReader.by_file(
        reading.files, settings.text, group=settings.group, source_column=settings.source_column
    )
    if not any(by_file[file].share for file in learned):
        # Keys are then only evidence, for which the first of two columns will do, at no cost.
        readers = {f: replace(r, finds_keys=len(TextTemplate(r.text).columns) != 2) for f, r in readers.items()}
    count = UnitCount(readers, by_file, splitter, settings.seed)
    totals, reading, share = _Passes(settings, bounds, count, learned, unlearned).run(reading, scratch)
    check_holdout({name: source.sizes for name, source in totals.sources.items()}, settings.holdout)
    if share < 1:
        assert settings.max_memory is not None
        reading.require_kept("its documents are too large for max_memory: split them, or allow more")
        warn(f"to stay within {size_text(settings.max_memory)}, a seeded sample of {share:.3%} is trained on")
    reading.require_kept("check the text column, and that holdout leaves something to train on")
    corpus = _corpus(totals, reading, settings, share)
    corpus.metrics.update(listing.metrics())
    cuts_marks = settings.pattern in PATTERNS.keys() - {"o200k"} and splitter == settings.splitter
    if cuts_marks and (cut := next((name for name, table in corpus.tables.items() if is_cut_at_marks(table)), None)):
        warn(f"the pattern {settings.pattern} cuts the words of {cut!r} at combining marks; o200k does not")
    return corpus, reading


class _CapReached(Exception):
    pass


@dataclass(frozen=True)
class _Passes:
    """Counts from stored parts, or unit by unit where a cap or `max_memory` chooses documents."""

    settings: CountSettings
    bounds: Bounds
    count: UnitCount
    learned: Sequence[InputFile]
    unlearned: Sequence[InputFile]

    def run(self, reading: Reading, scratch: Path) -> tuple[Totals, Reading, float]:
        """Return the totals, their account, and the share of the documents that `max_memory` allows."""
        reading.spare = PartStore(str(scratch), None)
        if reading.store is not None or workers_sharing([scratch]):
            try:
                self._check_long_files(reading)
                return *self._by_parts(reading, scratch), 1.0
            except (_CapReached, OverMemory) as limit:
                name = "cap_per_source" if isinstance(limit, _CapReached) else "max_memory"
                print(f"parts: not used, as {name} chooses documents across files", file=sys.stderr)
                if reading.store is not None:
                    reading.store.trim()
                reading = Reading(self.settings, reading.files)  # a cap on the head may leave files unread
        return self._by_units(reading)

    def _check_long_files(self, reading: Reading) -> None:
        """Raise `_CapReached` if a cap takes only the head of a long file, as a part would count all of it."""
        settings, cap = self.settings, self.settings.cap_per_source
        if cap and settings.sampling == "head" and settings.source_column is None:
            long = [file for file in self.learned if file.size > max(TRIAL_BYTES, 4 * cap)]
            if any(plan and plan[-1].is_last for plan in plan_cap(reading, long, settings, self.count).values()):
                raise _CapReached

    def _by_units(self, reading: Reading) -> tuple[Totals, Reading, float]:
        drops, held, share = self.settings.held_out_copies == "drop", wide_set([]), 1.0
        plans = None
        while True:
            totals, reading = Totals(self.bounds), reading.again()
            try:
                self._add_units(totals, reading, self.count, self.unlearned, None)
                held = wide_set([held, totals.held()]) if drops else held
                count = replace(self.count, trained_share=share, copies=dict.fromkeys(self.learned, held))
                if self.settings.cap_per_source and plans is None:
                    plans = plan_cap(reading, self.learned, self.settings, count)
                self._add_learned(totals, reading, count, plans)
            except OverMemory:
                share /= 2  # so the sample depends on the text alone, and not on when a pass gave up
                continue
            if not (drops and totals.may_have_copies()) or len(more := wide_set([held, totals.held()])) == len(held):
                return totals, reading, share
            held, share, plans = more, 1.0, None  # the draw took some

    def _add_learned(self, totals: Totals, reading: Reading, count: UnitCount, plans: Plans | None) -> None:
        # Files seldom hold less text than an eighth of their size. Ray would send the driver all that is sampled.
        needed = 8 * self.bounds.sample_max / max(1, sum(file.size for file in self.learned))
        count = replace(count, sampled_share=1.0 if plans and needed else min(1.0, needed / count.trained_share))
        self._add_units(totals, reading, count, self.learned, plans)
        if count.sampled_share < 1 and not totals.sample.is_full():
            self._add_units(totals, reading.again(), _sampling(count), self.learned, plans)

    def _by_parts(self, reading: Reading, scratch: Path) -> tuple[Totals, Reading]:
        """Return the totals and their account. Raise `_CapReached` or `OverMemory` where either limit bites."""
        count = replace(self.count, sampled_share=_STORED_SHARE)
        parts, taken = self._scan(reading, count, scratch, self.unlearned), Counter[str]()
        for files in self._stages():
            if parts[len(self.unlearned) :] and self.bounds.max_memory:
                self._add_parts(Totals(self.bounds), reading.again(), parts)
            try:
                new = self._scan(reading, count, scratch, files)
            except DataError:
                if self.settings.cap_per_source and self.settings.sampling == "head":
                    raise _CapReached from None  # the fault may lie beyond the cap
                raise
            self._check_cap(taken, new)
            parts += new
        totals = Totals(self.bounds)
        self._add_parts(totals, reading, parts)
        if self.settings.held_out_copies == "drop" and not self.count.copies and totals.may_have_copies():
            held = totals.held()  # a part is a sum, so each file with a copy is counted again
            copies = {part.file: _copies_in(part, held) for part in parts}
            return replace(self, count=replace(self.count, copies=copies))._by_parts(reading.again(), scratch)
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
                raise _CapReached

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
        for done in reading.map(count, count.want, files, label=_label(count), plans=plans, together=count.together):
            totals.add(done.value, done.file.source)


def _copies_in(part: Part, held: Array) -> Array:
    sources = (each for chunk in part.chunks("counted") for each in chunk["counted"].values())
    trained = (each["hashes"][kind] for each in sources for kind in TRAINED)
    copies: Array = held[among(held[:, 0], sorted_once(hashes[among(hashes, held[:, 0])] for hashes in trained))]
    return copies


def _sampling(count: UnitCount) -> UnitCount:
    return replace(count, splitter=None, sampled_share=1.0)


def _label(count: UnitCount) -> str:
    return "counting" if count.splitter else "sampling"


def _corpus(totals: Totals, reading: Reading, settings: CountSettings, share: float) -> Corpus:
    keys = source_keys(totals.sources)
    sources = dict(sorted((keys[name], source) for name, source in totals.sources.items()))
    heldout = {name: source.heldout.texts() for name, source in sources.items()}
    held = sum(map(len, heldout.values()))
    reading.recount(reading.records().get("held_out", 0) - held, "held_out", "over_heldout_max")
    if settings.holdout and (bare := [name for name, texts in heldout.items() if not len(texts)]):
        whose = f" of {some_of(bare)}" if held else ""
        warn(f"no document{whose} was held out at holdout {settings.holdout}; raise it to have text to compare on")

    fill_up = {name: s.fill_up.lowest(max(0, FILL_TO - len(heldout[name]))).texts for name, s in sources.items()}
    metrics: Metrics = {
        "records": reading.records(),
        "sources": {name: {**s.sizes, "heldout_documents": len(heldout[name])} for name, s in sources.items()},
    }
    if settings.max_memory:
        metrics["sampled_share"] = rounded(share)
    tables = {name: source.table.counted() for name, source in sources.items() if source.sizes["documents"]}
    sample = dict(sorted((keys[name], drawn.texts) for name, drawn in totals.sample.by_source().items()))
    return Corpus(tables, sample, totals.seen(), _parquet(heldout), _parquet(fill_up), recorded(settings), metrics)


def _parquet(by_source: dict[str, Texts]) -> bytes:
    stored = io.BytesIO()
    file = ParquetFile(stored, group_rows=1024)
    names = Texts.of(name for name, texts in by_source.items() for _ in range(len(texts)))
    file.append({"source": names, "text": Texts.stack(list(by_source.values()))})
    file.close({HELDOUT_MARK: ""})
    return stored.getvalue()


JOB = Job(
    about=__doc__,
    settings=Settings,
    run=run,
    summary=corpus_summary,
    headline=picked("records.kept"),
    own_files=("seen.npy",),
    skips_input=is_past_the_cap,
)
