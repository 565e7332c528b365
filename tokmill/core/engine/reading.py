"""One job's reading of its INPUT: it hands batches to the job's work, and keeps the account of every record."""

import contextlib
import copy
import functools
import itertools
import os
import sys
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from tokmill.core.base.errors import DataError, TokmillError, ensure, warn, without_secrets
from tokmill.core.base.filesystem import is_url
from tokmill.core.base.job import records_line
from tokmill.core.base.settings import Size
from tokmill.core.engine.extraction import Extraction
from tokmill.core.engine.input_hashes import Stamp, absolute, check_unchanged, hash_of, stamped
from tokmill.core.engine.ordered import map_on_files, places_of, progress, thread_map, workers_for
from tokmill.core.engine.origins import claimed_lineages, is_intact
from tokmill.core.engine.part_store import USE, PartStore, name_of
from tokmill.core.engine.processes import Processes
from tokmill.core.engine.small_files import Task, Together, gathered
from tokmill.core.read.batch import Batch, ColumnCheck, Tally, Want
from tokmill.core.read.files import InputFile
from tokmill.core.read.listing import Listing, list_input
from tokmill.core.read.settings import DEEPEST, ReadSettings
from tokmill.core.read.unit import Unit, UnitSize
from tokmill.core.read.web_archives import WebUnit

Result = TypeVar("Result")
Work = Callable[..., Result]
Wanted = Want | Callable[[InputFile], Want]  # the same of every file, or by file


@dataclass(frozen=True)
class Done(Generic[Result]):
    file: InputFile
    first: int  # records, bad ones too, that this `map` read before the unit: add `batch.places` for an index
    value: Result


class Reading:
    def __init__(
        self,
        settings: ReadSettings,
        files: Sequence[InputFile] | None = None,
        *,
        unit_records: int | None = None,
        traced: bool = False,
    ) -> None:
        """List the input, unless `files` are given. With `traced`, a file has its lineage only if that still holds."""
        self.settings, self._out = settings, getattr(settings, "out", None)
        self.files = list(files or self.listing.files)
        self.rejects: list[dict[str, Any]] = []
        self.skipped: dict[InputFile, Counter[str]] = {}  # by reason, what the reader left out, such as a WARC request
        self.spare: PartStore | None = None  # where a job of several passes keeps extracted text if no store does
        self.unit_size = UnitSize.of(unit_records)
        self._read = 0
        self._counts: Counter[str] = Counter()
        self._hashes: dict[InputFile, tuple[Stamp, Future[str] | str]] = {}
        self._hasher = ThreadPoolExecutor(1, "tokmill-hash")
        self._parts: dict[str, list[str]] = {}  # the locations of the files behind each
        self._reused: dict[InputFile, bool] = {}
        self._checked: dict[InputFile, tuple[Stamp, str]] = {}
        if traced:
            self.files = self._traced()
            if not files:
                self.listing.files = self.files

    @functools.cached_property
    def listing(self) -> Listing:
        return list_input(self.settings, self._out)

    @functools.cached_property
    def store(self) -> PartStore | None:
        """Return the store of parts, or None if parts are off."""
        return PartStore.configured()

    def again(self) -> "Reading":
        """Return a fresh account of the same files, for a further pass over them."""
        other = copy.copy(self)
        other.rejects, other._read, other._counts, other.skipped = [], 0, Counter(), {}
        return other

    def include(self, other: "Reading") -> None:
        """Take another reading's files and rejects into this one's manifest."""
        self._hashes.update(other._hashes)
        self.rejects += other.rejects

    def map(
        self,
        work: Work[Result],
        want: Wanted,
        files: Sequence[InputFile] | None = None,
        *,
        label: str = "reading",
        plans: dict[InputFile, list[Any]] | None = None,
        together: Together | None = None,
    ) -> Generator[Done[Result], None, None]:
        """Yield `work(batch)` for each unit, from the engine, in input order. `work` must be pure, and must pickle.

        With `plans`, made in an earlier pass, it is `work(batch, plan)`, and a file is read as far as its plans go.
        """
        files = [file for file in (self.files if files is None else files) if plans is None or file in plans]
        first = 0
        with contextlib.closing(self.work(work, want, files, label, plans, together)) as results:
            for file in files:
                for value, tally in self.charged(file, iter(results.__next__, None), want):
                    yield Done(file, first, value)
                    first += tally.read

    def work(
        self,
        work: Work[Result],
        want: Wanted,
        files: Sequence[InputFile],
        label: str,
        plans: dict[InputFile, list[Any]] | None = None,
        together: Together | None = None,
    ) -> Generator[tuple[Result, Tally] | None, None, None]:
        """Yield each unit's result and tally, not yet charged, and None at the end of each file."""
        ends: deque[tuple[int, int]] = deque()  # of each unit that is sent: its file's number, and its position
        started, extraction, processes = 0, self.extraction(), Processes()

        def tasks() -> Iterator[Task]:
            nonlocal started
            for started, file in enumerate(files):
                self._hash(file)
                units = extraction.units(file, its_want := want_of(want, file))
                extras = itertools.repeat(()) if plans is None else zip(plans[file])
                for extra, unit in zip(extras, units, strict=False):
                    ends.append((started, unit.position))
                    yield unit, its_want, extra

        opened = places_of(file for file in files if file.format == "parquet" or file.lineage)  # by the workers
        sent = gathered(tasks(), together, self.unit_size) if together and plans is None else tasks()
        results = map_on_files(functools.partial(_run, work, together, processes), sent, opened, self.settings.workers)
        current = position = 0
        bar = progress(label, sum(file.size for file in files))
        with contextlib.closing(processes), contextlib.closing(extraction), contextlib.closing(results), bar as advance:
            try:
                for result, extracted in itertools.chain.from_iterable(results):
                    extraction.keep(extracted)
                    number, reached = ends.popleft()
                    for _ in range(current, number):
                        current, position = number, 0
                        yield None
                    advance(reached - position)
                    position = reached
                    yield result
            except TokmillError:
                # The files before the faulty one are whole, and their parts worth keeping.
                yield from [None] * ((ends[0][0] if ends else started) - current)
                raise
        for file, (stamp, sha256, was_stored) in extraction.found.items():
            self.note_part(file, stamp, sha256, extraction.name(file, sha256), was_stored=was_stored)
        yield from [None] * (len(files) - current)

    def extraction(self) -> Extraction:
        if self.store and any(file.has_html for file in self.files):
            self.store.prepare()
        store = self.store if self.store and self.store.is_writable else self.spare or self.store
        return Extraction(self.settings, self.unit_size, store)

    def charged(
        self, file: InputFile, results: Iterable[tuple[Result, Tally]], wanted: Wanted
    ) -> Iterator[tuple[Result, Tally]]:
        """Pass on one file's results, as each is entered in the account."""
        check = ColumnCheck(file, want_of(wanted, file))
        for value, tally in results:
            check.add(tally)
            self._charge(file, tally)
            yield value, tally
        check.close()

    def batches(self, want: Want, files: Sequence[InputFile] | None = None) -> Iterator[Batch]:
        """Yield the batches one by one, with no account kept and no file hashed: for a look at the data."""
        for file in self.files if files is None else files:
            for batch in self.extraction().batches(file, want):
                for warning in batch.tally.warnings:
                    file.warn_once(warning)
                yield batch

    def recount(self, records: int, old: str, new: str) -> None:
        """Move records to another reason, where that is known only once all are read."""
        ensure(0 <= records <= self._counts[old], f"{records} records cannot move from {old}")
        self._counts[old] -= records
        self._counts[new] += records

    def records(self, bad: str = "bad") -> dict[str, int]:
        """Return the account, {"read": n, "kept": n, reason: n}, in which `read` is the sum of the others."""
        reasons = self._counts + Counter({bad: len(self.rejects)})
        ensure(self._read == reasons.total(), f"{self._read} records were read, but the job accounts for {reasons}")
        return {"read": self._read, "kept": reasons.pop("kept", 0), **dict(sorted(reasons.items()))}

    def require_kept(self, advice: str = "check the file and the column") -> None:
        if not self._counts["kept"]:
            raise DataError(f"{self.settings.input}: no usable record ({records_line(self.records())}); {advice}")
        self.warn_of_rejects()

    def warn_of_rejects(self) -> None:
        if self.rejects:
            first = "{file}:{line}: {reason}".format_map(self.rejects[0])
            warn(f"{len(self.rejects):,} bad record(s) were left out, the first at {first}")

    def inputs(self) -> dict[str, str]:
        """Return the SHA-256 of each file that was read, by its name within INPUT. None may have changed since."""
        hashes: dict[str, str] = {}
        for file, (stamp, digest) in self._hashes.items():
            digests = (digest if isinstance(digest, str) else digest.result()).split()
            hashes.update(zip((each.name for each in file.stored), digests, strict=True))
            check_unchanged(file, stamp)
        return dict(sorted(hashes.items()))

    def note_part(self, file: InputFile, stamp: Stamp, sha256: str, name: str, *, was_stored: bool) -> None:
        self._hashes.setdefault(file, (stamp, sha256))
        self.need_part(name, file)
        self._reused[file] = was_stored and self._reused.get(file, True)

    def need_part(self, name: str, *files: InputFile) -> None:
        """Keep this part from `tokmill parts --prune`, for as long as all its files and this job's output are there."""
        self._parts[name] = [each.location for file in files for each in file.stored]

    def close(self) -> None:
        """End the job: say what was reused, note what this output needs, and keep the store within its bound."""
        if not self._parts or self.store is None:
            return
        print(f"parts: {sum(self._reused.values()):,} of {len(self._reused):,} files reused", file=sys.stderr)
        if self._out is not None:
            encoded = functools.cache(lambda location: os.fsencode(absolute(without_secrets(location))))
            needed = {name: b"\0".join(map(encoded, locations)) for name, locations in self._parts.items()}
            out = absolute(os.path.expanduser(self._out))
            self.store.write_note(name_of(USE, out), {"out": os.fsencode(out), "parts": needed})
        self.store.trim()

    def _traced(self) -> list[InputFile]:
        lineages, store = claimed_lineages(self.files), self.store

        def holds(file: InputFile) -> bool:
            self._checked[file] = (stamp := stamped(file)), hash_of(file, stamp, store)
            return is_intact(file, self._checked[file][1], lineages[file])

        if store and lineages:
            store.prepare()
        workers = workers_for(self.files, self.settings.workers, store.location if store else "")
        for file, is_whole in zip([*lineages], [*thread_map(holds, lineages, workers)], strict=True):
            if not is_whole:
                del lineages[file]
                warn(
                    f"{file.location}: is not as tokmill wrote it, or lacks its .origins folder, so it counts as raw: "
                    "origins name its own rows, and its own text decides what is held out"
                )
        return [replace(file, lineage=lineages.get(file)) for file in self.files]

    def _hash(self, file: InputFile) -> None:
        if file in self._checked:
            self._hashes.setdefault(file, self._checked[file])
        if file not in self._hashes:
            stamp = stamped(file)
            hashing = functools.partial(hash_of, file, stamp, None)
            is_quick = self.unit_size.is_small(file) and not is_url(file.location)
            self._hashes[file] = stamp, hashing() if is_quick else self._hasher.submit(hashing)

    def _charge(self, file: InputFile, tally: Tally) -> None:
        self._read += tally.read
        self._counts.update(tally.counts)
        if tally.skipped:
            self._counts.update(tally.skipped)
            self.skipped.setdefault(file, Counter()).update(tally.skipped)
        allowed = self.settings.max_bad
        for reject in sorted(tally.rejects, key=lambda reject: reject.line):
            stored, line = file.place(reject.line)
            if len(self.rejects) == allowed:
                remedy = f"that is more than the {allowed} that max_bad allows" if allowed else _REMEDY
                raise DataError(f"{stored.location}:{line}: {reject.reason} ({remedy})")
            self.rejects.append({"file": stored.name, "line": line, "id": reject.id, "reason": reject.reason})


_REMEDY = "mend the record, or leave out up to N such with --max-bad N"


def read_back(path: os.PathLike[str], want: Want) -> Iterator[Batch]:
    """Yield the batches of an output file. The limits are the widest, as its job may have run with high ones."""
    return Reading(ReadSettings(input=str(path), max_record=Size(2**62), max_depth=DEEPEST)).batches(want)


def want_of(wanted: Wanted, file: InputFile) -> Want:
    return wanted(file) if callable(wanted) else wanted


def _run(
    work: Work[Result], together: Together | None, call: Processes, task: Task | list[Batch]
) -> list[tuple[tuple[Result, Tally], Unit | None]]:
    """Return each unit's result and tally and, if text was extracted for it, the unit with that text."""
    if isinstance(task, list):
        results = together.work(task) if together and task[1:] else map(work, task)
        return [((result, batch.tally), None) for result, batch in zip(results, task, strict=True)]
    unit, want, plan = task
    extracted = unit.extracted(call) if isinstance(unit, WebUnit) and unit.file.has_html else None
    batch = (extracted or unit).load(want)
    return [((work(batch, *plan), batch.tally), extracted)]
