"""One job's reading of its INPUT: it hands batches to the job's work, and keeps the account of every record."""

import contextlib
import functools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from tokmill.core.base.errors import DataError, ensure, warn
from tokmill.core.base.fields import plain_name
from tokmill.core.base.filesystem import sha256_of
from tokmill.core.base.metrics import records_line
from tokmill.core.engine.ordered import ordered_map
from tokmill.core.engine.progress import progress
from tokmill.core.read import delimited, json_lines, plain_text, tables
from tokmill.core.read.batch import Batch, Tally, Want
from tokmill.core.read.files import InputFile, list_files
from tokmill.core.read.settings import ReadSettings
from tokmill.core.read.stream import naming_faults
from tokmill.core.read.unit import Unit, UnitSize

Result = TypeVar("Result")
Work = Callable[..., Result]

_READERS = {
    "parquet": tables.parquet_units,
    "arrow": tables.arrow_units,
    "json": json_lines.units,
    "csv": delimited.units,
    "text": plain_text.units,
}


@dataclass(frozen=True)
class Done(Generic[Result]):
    file: InputFile
    first: int  # records, bad ones too, that this `map` read before the unit: add `batch.places` for an index
    value: Result


class Reading:
    def __init__(
        self, settings: ReadSettings, files: Sequence[InputFile] | None = None, *, unit_records: int | None = None
    ) -> None:
        self.settings = settings
        self.files = list(files or list_files(settings.input, getattr(settings, "out", None)))
        self.rejects: list[dict[str, Any]] = []
        self._size = UnitSize.of(unit_records)
        self._read = 0
        self._counts: Counter[str] = Counter()
        self._hashes: dict[InputFile, Future[str]] = {}
        self._hasher = ThreadPoolExecutor(1, "tokmill-hash")

    def again(self) -> "Reading":
        """A fresh account of the same files, for a further pass over them."""
        other = Reading(self.settings, self.files, unit_records=self._size.records)
        other._hashes, other._hasher = self._hashes, self._hasher
        return other

    def include(self, other: "Reading") -> None:
        """Take another reading's files and rejects into this one's manifest."""
        self._hashes.update(other._hashes)
        self.rejects += other.rejects

    def map(
        self,
        work: Work[Result],
        want: Want,
        files: Sequence[InputFile] | None = None,
        *,
        label: str = "reading",
        plans: dict[InputFile, list[Any]] | None = None,
    ) -> Generator[Done[Result], None, None]:
        """`work(batch)` for each unit, on the engine, in input order. `work` must be pure, and must pickle.

        With `plans`, made in an earlier pass, it is `work(batch, plan)`, and a file is read as far as its plans go.
        """
        files = self.files if files is None else files
        tasks = self._tasks(files, want, plans)
        results = ordered_map(functools.partial(_run, work, want), tasks, self.settings.workers)
        before = self._read
        file, position, found = None, 0, dict[str, None]()
        with contextlib.closing(results), progress(label, sum(file.size for file in files)) as advance:
            for unit_file, unit_position, tally, value in results:
                if unit_file != file:
                    _check_columns(file, found, want)
                    file, position, found = unit_file, 0, {}
                found.update(tally.found)
                if file.format != "json":  # elsewhere the first unit knows every column
                    _check_columns(file, found, want)
                first = self._read - before
                self._charge(file, tally)
                advance(unit_position - position)
                position = unit_position
                yield Done(file, first, value)
        _check_columns(file, found, want)

    def batches(self, want: Want, files: Sequence[InputFile] | None = None) -> Iterator[Batch]:
        """The batches one by one, with no account kept and no file hashed: for a look at the data."""
        files = self.files if files is None else files
        return (unit.load(want) for file in files for unit in self._units(file, want))

    def recount(self, records: int, old: str, new: str) -> None:
        """Move records to another reason, where that is known only once all are read."""
        ensure(0 <= records <= self._counts[old], f"{records} records cannot move from {old}")
        self._counts[old] -= records
        self._counts[new] += records

    def records(self, bad: str = "bad") -> dict[str, int]:
        """{"read": n, "kept": n, reason: n}, in which `read` is the sum of the others."""
        reasons = self._counts + Counter({bad: len(self.rejects)})
        ensure(self._read == reasons.total(), f"{self._read} records were read, but the job accounts for {reasons}")
        return {"read": self._read, "kept": reasons.pop("kept", 0), **dict(sorted(reasons.items()))}

    def require_kept(self, advice: str = "check the file and the column") -> None:
        if not self._counts["kept"]:
            raise DataError(f"{self.settings.input}: no usable record ({records_line(self.records())}); {advice}")
        self.warn_of_rejects()

    def warn_of_rejects(self) -> None:
        if self.rejects:
            warn(f"{len(self.rejects):,} bad record(s) were left out, the first at {_where(self.rejects[0])}")

    def inputs(self) -> dict[str, str]:
        """The SHA-256 of each file that was read, by its name within INPUT."""
        hashes = {}
        for file, future in self._hashes.items():
            with naming_faults(file):
                hashes[file.name] = future.result()
        return dict(sorted(hashes.items()))

    def _tasks(
        self, files: Iterable[InputFile], want: Want, plans: dict[InputFile, list[Any]] | None
    ) -> Iterator[tuple[Unit, tuple[Any, ...]]]:
        for file in files:
            if plans is not None and file not in plans:
                continue
            if file not in self._hashes:
                self._hashes[file] = self._hasher.submit(sha256_of, file.location)
            units = self._units(file, want)
            if plans is None:
                yield from ((unit, ()) for unit in units)
            else:
                yield from ((unit, (plan,)) for plan, unit in zip(plans[file], units, strict=False))

    def _units(self, file: InputFile, want: Want) -> Iterator[Unit]:
        return _READERS[file.format](file, self.settings, want, self._size)

    def _charge(self, file: InputFile, tally: Tally) -> None:
        self._read += tally.read
        self._counts.update(tally.counts)
        allowed = self.settings.max_bad
        for reject in sorted(tally.rejects, key=lambda reject: reject.line):
            if len(self.rejects) == allowed:
                remedy = f"that is more than the {allowed} that max_bad allows" if allowed else _REMEDY
                raise DataError(f"{file.location}:{reject.line}: {reject.reason} ({remedy})")
            self.rejects.append({"file": file.name, "line": reject.line, "id": reject.id, "reason": reject.reason})


_REMEDY = "mend the record, or leave out up to N such with --max-bad N"


def _run(work: Work[Result], want: Want, task: tuple[Unit, tuple[Any, ...]]) -> tuple[InputFile, int, Tally, Result]:
    unit, plan = task
    batch = unit.load(want)
    value = work(batch, *plan)
    return unit.file, unit.position, batch.tally, value


def _check_columns(file: InputFile | None, found: dict[str, None], want: Want) -> None:
    if file is None or not found:
        return
    there = {plain_name(name) for name in found}
    for name in want.needed:
        if plain_name(name) not in there and ("." not in name or plain_name(name.split(".")[0]) not in there):
            listed = ", ".join(map(repr, list(found)[:40]))
            how = " with --text (in params.yaml, `text:`)" if name == "text" and want.text_setting else ""
            raise DataError(
                f"{file.location}: no column {name!r}; its columns are {listed}. Name one{how}, or rename it"
            )


def _where(reject: dict[str, Any]) -> str:
    return f"{reject['file']}:{reject['line']}: {reject['reason']}"
