"""One pass over the verdicts: it counts them, lists the dropped records, and picks examples for the report."""

import functools
import io
import secrets
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np

from tokmill.core.base.job import Metrics, metric_key, ratio
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts
from tokmill.core.engine.part_store import Chunk
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile
from tokmill.core.store.arrays import ParquetFile, append_pickle, read_pickles
from tokmill.corpus.clean.histograms import BINS, SCALES
from tokmill.corpus.clean.ledger import KEPT
from tokmill.corpus.clean.urls import domains_of
from tokmill.corpus.clean.verdicts import DETAILS, Verdicts, signals_in, step_of
from tokmill.corpus.signals import language
from tokmill.corpus.signals.quality import SIGNALS

REMOVED = "removed.parquet"
EXAMPLES = 4  # of each reason
_MOST_DOMAINS = 200_000  # to carry from file to file, as a crawl has millions


@dataclass(frozen=True)
class Example:
    record: int
    url: str
    detail: str
    original: int | None  # the kept record that it copies


class Survey:
    def __init__(self, verdicts: Verdicts) -> None:
        self.records: dict[str, Counter[str]] = defaultdict(Counter)  # by source and reason
        self.sizes: dict[str, Counter[str]] = defaultdict(Counter)
        self.languages: dict[str, Counter[str]] = defaultdict(Counter)
        self.conversations: Counter[str] = Counter()  # by source
        self.edits, self.written_bytes = np.zeros(1, np.int64), 0  # in the kept records
        self._scales = verdicts.scales
        self.histograms = {name: np.zeros((2, BINS), np.int64) for name in self._scales}  # kept, dropped
        self.lengths = np.zeros((2, BINS), np.int64)
        self.examples: dict[str, dict[str, list[Example]]] = {}  # by reason and source
        self.domains, self.kept_domains = Counter[bytes](), Counter[bytes]()

    def look_at(self, verdicts: Verdicts, files: list[int], lists_removed: bool) -> Iterator[Chunk]:
        """Count the files' records, and if asked, yield the rows of REMOVED."""
        ledger = verdicts.ledger
        entries = ("sizes", "edited_sizes", "edits", "ids", "urls", "language_weights", "signal_weights", *DETAILS)
        for file, records, chunk in ledger.chunks(*entries, files=files):
            reasons = ledger.reasons[records]
            if "urls" in chunk:
                if records.start == ledger.starts[file]:  # not at any unit, whose size must not show
                    self._forget_rare_domains()
                self.domains.update(filter(None, domains := domains_of(chunk["urls"])))
                self.kept_domains.update(compress(domains, (reasons == KEPT).tolist()))
            urls = chunk.setdefault("urls", Texts(np.zeros(0, np.uint8), np.zeros(len(reasons) + 1, np.int64)))
            self._count(verdicts.source(file), ledger.names, reasons, chunk)
            if len(gone := np.flatnonzero(reasons)):
                self._pick(verdicts, file, records, chunk)
            if lists_removed and len(gone):
                rows, names = ledger.lines[records][gone], Texts.of(ledger.names).take(reasons[gone])
                details = Texts.of(verdicts.details(file, records, chunk, gone))
                yield _removed(verdicts.files[file], rows, chunk["ids"].take(gone), urls.take(gone), names, details)

    def add(self, later: "Survey") -> None:
        for own, theirs in (self.records, later.records), (self.sizes, later.sizes), (self.languages, later.languages):
            for source, counts in theirs.items():
                own[source].update(counts)
        self._forget_rare_domains()
        self.domains.update(later.domains)
        self.kept_domains.update(later.kept_domains)
        self.conversations.update(later.conversations)
        self.edits, self.written_bytes = self.edits + later.edits, self.written_bytes + later.written_bytes
        self.lengths += later.lengths
        self.histograms = {name: counts + later.histograms[name] for name, counts in self.histograms.items()}
        for reason, by_source in later.examples.items():
            for source, examples in by_source.items():
                picked = self.examples.setdefault(reason, {}).setdefault(source, [])
                picked += examples[: EXAMPLES - len(picked)]

    def metrics(self, reading: Reading, verdicts: Verdicts) -> Metrics:
        """Return the account, by source too. The reading has counted every good record as kept, which this mends."""
        ledger, records = verdicts.ledger, defaultdict[str, Counter[str]](Counter)
        for file in range(len(verdicts.files)):
            records[verdicts.source(file)].update(_totals(ledger.names, ledger.record_reasons(file), None))
        results, good = (sum(each.values(), Counter[str]()) for each in (self.records, records))
        for reason, count in good.items():
            reading.recount(count, "kept", reason)
        source_of = {file.name: metric_key(file.source) for each in reading.files for file in each.stored}
        for reject in reading.rejects:
            for counts in (records, self.records):
                counts[source_of[reject["file"]]]["bad"] += 1
        for archive, skipped in reading.skipped.items():
            records[metric_key(archive.source)].update(skipped)
        sources = {name: _account(records[name], self.sizes[name]) for name in sorted(set(source_of.values()))}
        for name, count in (+self.conversations).items():
            sources[name]["conversations"] = count
        metrics = _account(sum(records.values(), Counter()), sum(self.sizes.values(), Counter()))
        metrics |= {"records": reading.records(), "written": results["kept"], "written_bytes": self.written_bytes}
        if not_pages := [skipped for file, skipped in reading.skipped.items() if not file.members]:
            metrics["not_pages"] = dict(sorted(sum(not_pages, Counter[str]()).items()))
        if results != good:  # a filter made several records of one
            metrics["results"] = _account(results, Counter())["records"]
        for name, cut in verdicts.passages.items():
            sources[name]["repeated_passages"], total = dict(cut), metrics.get("repeated_passages", {})
            metrics["repeated_passages"] = {key: count + total.get(key, 0) for key, count in cut.items()}
            metrics["written_bytes"] -= cut["bytes"]
        return metrics | {"sources": sources}

    def chosen(self, reason: str) -> list[Example]:
        """Return the examples to show of a reason, from as many sources as have one."""
        lists = list(self.examples[reason].values())
        return [each[turn] for turn in range(EXAMPLES) for each in lists if turn < len(each)][:EXAMPLES]

    def _count(self, source: str, names: list[str], reasons: Array, chunk: Chunk) -> None:
        kept = reasons == KEPT
        self.records[source].update(_totals(names, reasons, None))
        self.sizes[source].update(_totals(names, reasons, chunk["sizes"]))
        self.conversations[source] += 0 if "signals" in chunk else len(reasons)
        weights = chunk["language_weights"] * ~chunk["empty"]
        self.languages[source].update(_totals(language.labels(), chunk["languages"], weights))

        self.edits = self.edits + chunk["edits"][kept].sum(axis=0)
        self.written_bytes += int(chunk["edited_sizes"][kept].sum())
        for side, mask in enumerate((kept, ~kept & ~chunk["empty"])):
            self.lengths[side] += SCALES["chars"].binned(chunk["sizes"][mask])
            for name, values in signals_in(chunk).items() if mask.any() else ():
                stands_for = chunk["signal_weights"] * mask if name in SIGNALS else mask
                self.histograms[name][side] += self._scales[name].binned(np.repeat(values, stands_for))

    def _forget_rare_domains(self) -> None:
        if len(self.domains) > _MOST_DOMAINS:
            self.domains = Counter(dict(self.domains.most_common(_MOST_DOMAINS // 2)))
            self.kept_domains &= self.domains

    def _pick(self, verdicts: Verdicts, file: int, records: slice, chunk: Chunk) -> None:
        reasons = verdicts.ledger.reasons[records]
        for code in np.unique(reasons[reasons != KEPT]):
            reason = verdicts.ledger.names[code]
            picked = self.examples.setdefault(reason, {}).setdefault(verdicts.source(file), [])
            indexes = np.flatnonzero(reasons == code)[: EXAMPLES - len(picked)]
            for at, detail in zip(indexes.tolist(), verdicts.details(file, records, chunk, indexes), strict=True):
                original = int(verdicts.copies.originals[records.start + at]) if verdicts.copies else -1
                url = chunk["urls"].row(at).tobytes().decode()
                picked.append(Example(records.start + at, url, detail, original if original >= 0 else None))


def survey_of(verdicts: Verdicts, removed_path: Path | None) -> Survey:
    """Survey each run of files on any worker, and return their sum."""
    ledger, survey, removed = verdicts.ledger, Survey(verdicts), ParquetFile(removed_path or io.BytesIO())
    removed.append(_removed(verdicts.files[0], np.zeros(0, np.int64), *[Texts.of([])] * 4))
    runs = ledger.in_runs(sorted(range(len(verdicts.files)), key=lambda file: verdicts.files[file].name))
    for later, spool in ledger.map(functools.partial(_surveyed, verdicts, removed_path is not None), runs):
        survey.add(later)
        for rows in read_pickles(spool):
            removed.append(rows)
        spool.unlink()
    removed.close()
    return survey


def _surveyed(verdicts: Verdicts, lists_removed: bool, files: list[int]) -> tuple[Survey, Path]:
    survey, spool = Survey(verdicts), verdicts.ledger.scratch / secrets.token_hex(8)
    spool.touch()
    for rows in survey.look_at(verdicts, files, lists_removed):
        append_pickle(spool, rows)
    return survey, spool


def left_after_steps(records: Counter[str], steps: list[str], limits: Collection[str]) -> list[int]:
    """Return how many records are good, and then how many are left after each step."""
    left = [records.total() - records["bad"]]
    for step in steps:
        gone = (reason for reason in records if reason not in ("kept", "bad") and step_of(reason, limits) == step)
        left.append(left[-1] - sum(map(records.__getitem__, gone)))
    return left


def _totals(names: list[str], codes: Array, weights: Array | None) -> Counter[str]:
    totals, sums = Counter[str](), np.bincount(codes, weights)
    for code in np.flatnonzero(sums):
        totals[names[code]] += int(sums[code])
    return totals


def _account(records: Counter[str], sizes: Counter[str]) -> Metrics:
    reasons = ["kept", *sorted(records.keys() - {"kept"})]
    return {
        "records": {"read": records.total(), **{reason: records[reason] for reason in reasons}},
        "bytes": {"read": sizes.total(), **{reason: sizes[reason] for reason in reasons if reason != "bad"}},
        "kept_share": ratio(records["kept"], records.total()),
    }


def _removed(file: InputFile, rows: Array, ids: Texts, urls: Texts, reasons: Texts, details: Texts) -> Chunk:
    has_id = ids.lengths > 0  # each starts with a letter for its kind
    plain = Texts.from_runs(ids.values, ids.offsets[:-1] + has_id, ids.lengths - has_id)
    numbers, rows = (rows - 1, np.ones_like(rows)) if file.members else (np.zeros(len(rows), np.int64), rows)
    files = Texts.of(each.name for each in file.stored).take(numbers)
    return {"file": files, "row": rows, "id": plain, "reason": reasons, "detail": details, "url": urls}
