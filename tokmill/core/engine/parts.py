"""Stored parts: the result of one pure step on one input file, kept under a hash of all that decides it.

    step = Step("lengths", measure, Columns(("text",)), key={"tokenizer": tokenizer.identity})
    for done in stream(reading, step): ...              # as `reading.map`; with no store, it is just that
    for part in scan(reading, step, folder.scratch):    # for several passes, or for work on any worker
        for chunk in part.chunks("lengths"): ...

Either way the reading accounts for every record. A part is only a cache: where it is lost or damaged, it is made again.
"""

import contextlib
import dataclasses
import functools
import itertools
import secrets
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.ragged import Ragged, offsets_of
from tokmill.core.engine.code_key import code_key, modules_held_by
from tokmill.core.engine.extraction import Extraction
from tokmill.core.engine.input_hashes import Stamp, check_unchanged, hash_of, stamped
from tokmill.core.engine.ordered import (
    Shared,
    map_on_files,
    ordered_map,
    places_of,
    progress,
    thread_map,
    workers_for,
    workers_sharing,
)
from tokmill.core.engine.part_store import PART, Chunk, NewPart, PartReader, PartStore, name_of
from tokmill.core.engine.reading import Done, Reading, Result, Wanted, Work, want_of
from tokmill.core.engine.small_files import Together
from tokmill.core.read.batch import Batch, Tally
from tokmill.core.read.files import InputFile
from tokmill.core.read.settings import ReadOptions, ReadSettings
from tokmill.core.read.unit import UnitSize
from tokmill.core.read.web_archives import library_versions
from tokmill.core.store.folder import Files, Folder

_DECIDE_NO_PART = ("workers", "max_bad", "splits", "config", "include", "exclude")
_DRIVER_FEEDS = 4  # cores, about: with fewer files than that, a cluster does better unit by unit


@dataclass(frozen=True)
class Step:
    name: str
    # Pure, and it must pickle. It may not warn, nor let the file's name, source or split decide what `key` omits.
    work: Callable[[Batch], Chunk]
    want: Wanted
    # All else that decides the result, as plain values, or a function from a file to that. The file's content, the
    # reading settings, `want`, the libraries' versions and the code that `work` can reach are in every key. Code that
    # only prepares a value for `work` is not, so put that value here.
    key: Any = None
    # If given, small files with equal keys are worked on as one batch. It gets that batch's chunk, one file's batch and
    # its rows in the chunk, and returns that file's chunk. `work` must count as "kept" the records that it leaves.
    cut: Callable[[Chunk, Batch, slice], Chunk] | None = None

    def key_of(self, file: InputFile) -> Any:
        return self.key(file) if callable(self.key) else self.key

    @property
    def together(self) -> Together:
        return Together(self.key_of, self._work_on_all)

    def _work_on_all(self, batches: list[Batch]) -> list[Chunk]:
        if self.cut is None:
            return list(map(self.work, batches))
        chunk, chunks = self.work(whole := Batch.joined(batches, Tally())), []
        ends = np.searchsorted(whole.places, offsets_of(list(map(len, batches)))).tolist()
        for batch, (first, last) in zip(batches, itertools.pairwise(ends), strict=True):
            if last - first < len(batch):  # its own tally must tell why a record went
                chunks.append(self.work(batch))
            else:
                batch.count("kept", len(batch))
                chunks.append(self.cut(chunk, batch, slice(first, last)))
        return chunks


def rows_in(value: Any, rows: slice) -> Any:
    """Return these rows of a chunk, or of one entry, that has a row for each record."""
    if isinstance(value, dict):
        return {name: rows_in(each, rows) for name, each in value.items()}
    return value.between(rows.start, rows.stop) if isinstance(value, Ragged) else None if value is None else value[rows]


@dataclass(frozen=True)
class Part:
    """The handle of one file's stored result. It pickles, so any worker that reaches `place` can read it."""

    file: InputFile
    stamp: Stamp
    name: str
    store: PartStore
    scanner: "Shared[_Scanner]"
    first: int = 0  # records, bad ones too, that this scan read before the file

    @property
    def place(self) -> str:
        return self.store.location

    def chunks(self, *names: str) -> Iterator[Chunk]:
        """Yield these entries (default: all) of each unit, and `first`: the file's records before the unit."""
        wanted, scanner = {*names, "first"} if names else set(), self.scanner
        return self.store.chunks(self.name, wanted, lambda: (chunk for chunk, _ in scanner.value.make(self, Tally())))


def stream(
    reading: Reading, step: Step, files: Sequence[InputFile] | None = None, *, label: str = "reading"
) -> Generator[Done[Chunk], None, None]:
    """Yield each unit's chunk in input order, as `reading.map(step.work, step.want)` does."""
    if reading.store is None:
        yield from reading.map(step.work, step.want, files, label=label, together=step.together)
        return
    for part, made in _parts(reading, step, reading.store, files, label):
        for chunk in part.chunks() if made is None else made:
            yield Done(part.file, part.first + chunk.pop("first"), chunk)


def scan(
    reading: Reading, step: Step, scratch: Path, files: Sequence[InputFile] | None = None, *, label: str = "reading"
) -> list[Part]:
    """Return a part for each file. With no store, they are kept in `scratch`."""
    store, spare, parts = store_for(reading, scratch), PartStore(str(scratch), None), []
    for part, made in _parts(reading, step, store, files, label):
        for _ in made or ():
            pass
        # What the store could not take is made once more, into `scratch`, and not again in each pass.
        parts.append(part if made is None or store.is_writable else dataclasses.replace(part, store=spare))
    return parts


def store_for(reading: Reading, scratch: Path) -> PartStore:
    """Return the reading's store if it can take parts, and else one in `scratch`."""
    reading.spare = PartStore(str(scratch), None)
    if reading.store:
        reading.store.prepare()
    return reading.store if reading.store and reading.store.is_writable else reading.spare


def write_from(
    parts: Sequence[Part], folder: Folder, work: Work[Result], tasks: Iterable[tuple[Any, ...]], workers: int | None
) -> Iterator[Result]:
    """Yield `work(files, *task)` for each part's task, from any worker that reaches it. Its files join `folder`."""
    places = [str(folder.scratch), *{part.place for part in parts}, *places_of(part.file for part in parts)]
    workers = workers_for([part.file for part in parts], workers, parts[0].place if parts else "")
    sealing = functools.partial(_sealing, work, folder.for_worker())
    for result, hashes in map_on_files(sealing, tasks, places, workers, [part.file.size for part in parts]):
        folder.adopt(hashes)
        yield result


def _sealing(work: Work[Result], base: Files, task: tuple[Any, ...]) -> tuple[Result, dict[str, str]]:
    files = base.for_worker()
    return work(files, *task), files.sealed()


def _parts(
    reading: Reading, step: Step, store: PartStore, files: Sequence[InputFile] | None, label: str
) -> Iterator[tuple[Part, Iterator[Chunk] | None]]:
    """Yield each part in order. One that is still to be made comes with its chunks, which must be taken to the end."""
    files, first = reading.files if files is None else files, 0
    found = look_up(reading, step, store, files, label, may_make=True)
    missing = [part.file for part, account in found if account is None]
    with contextlib.closing(reading.work(step.work, step.want, missing, label, together=step.together)) as units:
        for part, account in found:
            part = dataclasses.replace(part, first=first)
            if account is None:
                account = Tally()
                made = reading.charged(part.file, _written(part, iter(units.__next__, None), account), step.want)
                yield part, (chunk for chunk, _ in made)
            else:
                list(reading.charged(part.file, [(None, account)], step.want))
                yield part, None
            first += account.read


def look_up(
    reading: Reading, step: Step, store: PartStore, files: Sequence[InputFile], label: str, *, may_make: bool = False
) -> list[tuple[Part, Tally | None]]:
    """Return each file's part, with its tally if it is stored. A cluster that reaches the store `may_make` others."""
    shared = Shared(scanner := _Scanner(step, reading.settings, reading.unit_size, store))
    store.prepare()
    cores = workers_sharing([store.location, *places_of(files)])
    on_cluster = may_make and 0 < min(cores, _DRIVER_FEEDS) <= len(files)
    if store.most_bytes is None and not on_cluster:  # nothing to look up, so nothing need wait for a hash
        return [(Part(file, None, name_of(PART, secrets.token_hex(16)), store, shared), None) for file in files]
    results = []
    modules = modules_held_by((scanner.step.work, scanner.step.want))
    find = functools.partial(scanner.look_up, modules=modules, code=code_key(modules), make=on_cluster)
    workers, sizes = workers_for(files, reading.settings.workers, store.location), [file.size for file in files]
    found = ordered_map(find, files, workers, sizes) if on_cluster else thread_map(find, files, workers)
    with contextlib.closing(found), progress(label, sum(sizes)) as advance:
        for file, (stamp, sha256, name, account, was_stored) in zip(files, found, strict=True):
            reading.note_part(file, stamp, sha256, name, was_stored=was_stored)
            if file.has_html:
                reading.need_part(Extraction(scanner.settings, scanner.size, store).name(file, sha256), file)
            results.append((Part(file, stamp, name, store, shared), account))
            advance(file.size)
            if account and len(account.rejects) > reading.settings.max_bad:
                break  # charging it ends the job
    return results


@dataclass(frozen=True)
class _Scanner:
    step: Step
    settings: ReadSettings
    size: UnitSize
    store: PartStore

    def look_up(
        self, file: InputFile, *, modules: frozenset[str], code: str, make: bool
    ) -> tuple[Stamp, str, str, Tally | None, bool]:
        """Return the file's stamp and hash, its part's name and account, and whether that part was there already."""
        stamp = stamped(file)
        sha256 = hash_of(file, stamp, self.store)
        if make and code != code_key(modules):
            raise DataError("a node of the cluster has another tokmill, Python or library; install the same on each")
        name = self._name(file, sha256, code)
        with contextlib.suppress(Exception), self.store.open(name) as stored:
            account = msgspec.json.decode(PartReader(stored, name).account, type=Tally, dec_hook=_as_counter)
            self.store.touch(name)
            return stamp, sha256, name, account, True
        if not make:
            return stamp, sha256, name, None, False
        account = Tally()
        for _ in self.make(Part(file, stamp, name, self.store, Shared(self)), account):
            if len(account.rejects) > self.settings.max_bad:
                break
        return stamp, sha256, name, account, False

    def make(self, part: Part, account: Tally) -> Iterator[tuple[Chunk, Tally]]:
        """Make a part on this thread."""
        want = want_of(self.step.want, part.file)
        batches = Extraction(self.settings, self.size, self.store).batches(part.file, want)
        return _written(part, ((self.step.work(batch), batch.tally) for batch in batches), account)

    def _name(self, file: InputFile, sha256: str, code: str) -> str:
        options = [each.name for each in dataclasses.fields(ReadOptions) if each.name not in _DECIDE_NO_PART]
        reading = (file.format, file.compression, self.size, [getattr(self.settings, name) for name in options])
        names = [each.name for each in file.stored if file.format in ("html", "bundle")]  # its records have them
        content = sha256, file.has_html and library_versions(), names
        # It refuses what is no plain value. Not sorted: a template sees the order.
        key = msgspec.to_builtins(self.step.key_of(file))
        return name_of(PART, (code, content, reading, self.step.name, want_of(self.step.want, file), key))


def _written(part: Part, results: Iterable[tuple[Chunk, Tally]], account: Tally) -> Iterator[tuple[Chunk, Tally]]:
    """Pass the results on, and store them once the last has come."""
    with contextlib.closing(NewPart(part.store, part.name)) as stored:
        for chunk, tally in results:
            chunk = chunk | {"first": account.read}
            account.add(tally)
            stored.add(chunk)
            yield chunk, tally
        check_unchanged(part.file, part.stamp)
        stored.finish(account)


def _as_counter(kind: type, value: Any) -> Any:
    return Counter(value)
