"""The verdicts, decided from what was measured. A record leaves at the first step that it fails."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tokmill.core.base.job import metric_key
from tokmill.core.base.kernel import Array
from tokmill.core.engine.part_store import Chunk
from tokmill.core.read.files import InputFile
from tokmill.core.store.partitions import partitions
from tokmill.corpus.clean.dedup import EXACT_COPY, NEAR_COPY, Copies, drop_copies
from tokmill.corpus.clean.histograms import Scale
from tokmill.corpus.clean.ledger import KEPT, Ledger
from tokmill.corpus.clean.quality_rules import LIMITS, Rules
from tokmill.corpus.clean.screening import BLOCKED, BLOCKED_COPY, WHERE
from tokmill.corpus.clean.settings import Settings
from tokmill.corpus.signals import language
from tokmill.corpus.signals.decontamination import Benchmarks
from tokmill.corpus.signals.quality import SIGNALS

EMPTY, STRIPPED, LANGUAGE, BENCHMARK = "empty", "only_repeated_lines", "language", "benchmark"
ALL_CUT = "only_repeated_passages"
STEPS = {
    "filter": (),
    "block": (BLOCKED, BLOCKED_COPY),
    "where": (WHERE,),
    "empty": (EMPTY, STRIPPED),
    "language": (LANGUAGE,),
    "rules": LIMITS,
    "benchmarks": (BENCHMARK,),
    "copies": (EXACT_COPY, NEAR_COPY),
    "passages": (ALL_CUT,),
}
_UNSPACED = "unspaced"
_PREFERENCE = np.dtype([("key", np.uint64), ("record", np.int64)])
SIGNAL_ENTRIES = ("signals", "scores")  # the entries of a chunk that `signals_in` reads
DETAILS = (*SIGNAL_ENTRIES, "languages", "items", "covered")  # the entries of a chunk that `detail` reads


def step_of(reason: str, limits: Collection[str] = ()) -> str:
    """Return the step that gives a reason. `limits` has those on further signals."""
    steps = (step for step, reasons in STEPS.items() if reason in reasons)
    return next(steps, "rules" if reason in limits else "filter")


def signals_in(chunk: Chunk) -> dict[str, Array]:
    """Return a chunk's signals by name: ours, which only documents have, and the further ones. NaN is no value."""
    ours = dict(zip(SIGNALS, chunk["signals"].T, strict=True)) if "signals" in chunk else {}
    return {**ours, **chunk.get("scores", {})}


@dataclass
class Verdicts:
    ledger: Ledger
    files: Sequence[InputFile]  # the raw ones, in the ledger's order
    rules: dict[str, Rules]  # by source
    benchmarks: Benchmarks | None
    scales: dict[str, Scale] = field(kw_only=True)  # of every signal, the further ones too
    annotations: dict[str, str] = field(kw_only=True)  # the signal that each new column holds
    # By source: the records that each limit would drop if it were the only one, and those judged without word rules.
    beyond: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    unspaced: Counter[str] = field(default_factory=Counter)
    leaked: Array = field(init=False)  # a mask over the benchmarks' items
    copies: Copies | None = None
    contradictions: Array | None = None
    cuts: dict[int, Path] = field(default_factory=dict)  # by file: where its repeated passages are listed
    passages: dict[str, Counter[str]] = field(default_factory=dict)  # their counts, by source

    @property
    def limits(self) -> set[str]:
        return {limit for rules in self.rules.values() for limit in rules.limits}

    def source(self, file: int) -> str:
        return metric_key(self.files[file].source)

    def decide(self, settings: Settings, languages: Mapping[str, Sequence[str]]) -> None:
        ledger = self.ledger
        self.leaked = np.zeros(len(self.benchmarks.items) if self.benchmarks else 0, bool)
        codes = {reason: ledger.code(reason) for reason in (STRIPPED, EMPTY, LANGUAGE, *sorted(self.limits), BENCHMARK)}
        judge = functools.partial(self._judged, languages, codes)
        for records, reasons, counts, leaked in ledger.map(judge, ledger.runs):
            ledger.reasons[records], self.leaked[leaked] = reasons, True
            for (source, limit), count in counts.items():
                self.beyond[source][limit] += count
        self.unspaced.update({source: counts.pop(_UNSPACED) for source, counts in self.beyond.items()})
        if settings.dedup != "none":
            self.copies = drop_copies(ledger, settings, with_counts="copies" in self.annotations.values())
        if ledger.files_with["preferences"]:
            self.contradictions = _contradictions(ledger)

    def where(self, record: int, row: int | None = None) -> str:
        """Return a record's file and row. Giving the `row` saves a read from disk."""
        file, line = self.files[self.ledger.file_of(record)].place(int(row or self.ledger.lines[record]))
        return f"{file.name}:{line}"

    def details(self, file: int, records: slice, chunk: Chunk, indexes: Array) -> Iterator[str]:
        """Yield why each of these records was dropped: the value and its limit, or what it copies or holds."""
        limits, signals = self.rules[self.source(file)].limits, signals_in(chunk)
        if self.copies:
            originals, similarities = self.copies.originals[records], self.copies.similarities[records]
            rows = self.ledger.lines[originals]
        for at, code in zip(indexes.tolist(), self.ledger.reasons[records][indexes].tolist(), strict=True):
            reason = self.ledger.names[code]
            if reason in limits:
                side = "below" if reason.startswith("min") else "above"
                yield f"{_distinct(signals[reason[4:]][at], limits[reason])} is {side} {limits[reason]}"
            elif reason == LANGUAGE:
                yield language.labels()[chunk["languages"][at]]
            elif reason == BENCHMARK and self.benchmarks:
                item = self.benchmarks.items[chunk["items"].row(at)[0]]
                yield f"{item.where}, {chunk['covered'][at]:.0%} of its words"
            elif reason in (EXACT_COPY, NEAR_COPY) and self.copies:
                alike = f", similarity {similarities[at]:.3f}" if reason == NEAR_COPY else ""
                yield self.where(originals[at], rows[at]) + alike
            else:
                yield self.ledger.causes[code]

    def _judged(
        self, languages: Mapping[str, Sequence[str]], codes: dict[str, int], files: list[int]
    ) -> tuple[Array, Array, Counter[tuple[str, str]], list[int]]:
        """Return a run's dropped records and their reasons, its counts by source and limit, and the leaked items."""
        first, counts, leaked = self.ledger.starts[files[0]], Counter[tuple[str, str]](), set[int]()
        everyone = self.ledger.reasons[first : self.ledger.starts[files[-1] + 1]]
        for file, records, chunk in self.ledger.chunks("edits", *DETAILS, files=files):
            reasons, source = everyone[records.start - first : records.stop - first], self.source(file)
            steps = {STRIPPED: chunk["empty"] & (chunk["edits"][:, -1] > 0), EMPTY: chunk["empty"]}
            if wanted := languages[self.files[file].source]:
                steps[LANGUAGE] = language.foreign(chunk["languages"], wanted)
            left, signals = (reasons == KEPT) & ~np.any(list(steps.values()), axis=0), signals_in(chunk)
            steps |= (broken := self.rules[source].broken(signals))
            for limit, mask in (broken | {_UNSPACED: np.isnan(signals.get("word_length", 0))}).items():
                counts[source, limit] += int((mask & left).sum())
            if "items" in chunk and self.files[file].split == "train":  # the benchmark may be the input's own test
                leaked.update(chunk["items"].values.tolist())
                steps[BENCHMARK] = chunk["items"].lengths > 0
            for reason, mask in steps.items():
                reasons[mask & (reasons == KEPT)] = codes[reason]
        dropped = np.flatnonzero(everyone)
        return first + dropped, everyone[dropped], counts, list(leaked)


def _distinct(value: float, limit: float) -> str:
    """Write the value with as few digits as tell it from the limit."""
    written = (f"{round(float(value), digits):.15g}" for digits in range(3, 12))
    return next((text for text in written if float(text) != limit), str(value))


def _contradictions(ledger: Ledger) -> Array:
    """Return, as rows of two, the kept pairs that have the same replies and prefer different ones."""

    def rows() -> Iterator[Array]:
        for _, records, chunk in ledger.chunks("preferences", files=ledger.files_with["preferences"]):
            own = np.flatnonzero(ledger.kept(records) & (chunk["preferences"] > 0))
            yield np.rec.fromarrays([chunk["preferences"][own], own + records.start], _PREFERENCE)

    found = [np.zeros((0, 2), np.int64)]
    for some in partitions(rows(), ledger.scratch):
        ordered, firsts = np.unique(some["key"], return_index=True)
        at = np.flatnonzero((ordered[1:] ^ ordered[:-1]) == 1)
        found.append(some["record"][firsts[np.stack([at, at + 1], axis=1)]])
    return np.sort(np.concatenate(found))
