"""Where each record of an output came from: its source, file, row and id.

A job that writes records passes on their *lineage*: two arrays for each file in `.origins/`, of the raw rows and of the
split keys, which its manifest names. A job that writes tokens ends that chain with an origins file.

An origins file is Parquet with a row for each record: `file`, a number in the list of [source, name] that its metadata
holds under `files`; `row`; and `id`, which is a letter for its kind and then its text. Where the job counted a file
under another source than its raw one, as after `convert`, that source is a third item.
"""

import bisect
import contextlib
import functools
import io
import json
import os
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.errors import printable
from tokmill.core.base.filesystem import is_url, open_binary, sha256_of
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.read import record_ids
from tokmill.core.read.files import InputFile, Lineage, RawFile
from tokmill.core.read.stream import naming_faults
from tokmill.core.store.arrays import ParquetFile, write_npy
from tokmill.core.store.folder import Files
from tokmill.core.store.manifest import MANIFEST, Manifest, is_ours
from tokmill.core.store.opened import Opened

DETAIL = "origin_files"  # in a manifest's details: for each split, the name and the records of each origins file

_GROUP_ROWS = 2**16
_PLACE = np.dtype([("file", "<i4"), ("row", "<i8")])
_ENCODING = {"use_dictionary": False, "column_encoding": dict.fromkeys(("file", "row"), "DELTA_BINARY_PACKED")}


def claimed_lineages(files: Sequence[InputFile]) -> dict[InputFile, Lineage]:
    """Return what manifests say of these files, also where the input is only a part of an output folder."""

    @functools.cache
    def output_around(folder: Path) -> tuple[Path, Manifest] | None:
        if is_ours(folder / MANIFEST):
            with contextlib.suppress(ValueError):
                return folder, json.loads((folder / MANIFEST).read_bytes())
        return output_around(folder.parent) if folder != folder.parent else None

    def lineage_of(file: InputFile) -> Lineage | None:
        path = Path(os.path.abspath(file.location))
        if file.lineage or is_url(file.location) or not (output := output_around(path.parent)):
            return file.lineage
        return Lineage.of(output[1], str(output[0]), path.relative_to(output[0]).as_posix())

    return {file: lineage for file in files if (lineage := lineage_of(file))}


def is_intact(file: InputFile, sha256: str, lineage: Lineage) -> bool:
    """Tell whether a file with this hash, and the arrays beside it, are as they were written."""
    with naming_faults(file), contextlib.suppress(FileNotFoundError):
        return (sha256, *map(sha256_of, filter(None, (lineage.rows, lineage.keys)))) == lineage.sha256
    return False


def raw_rows(file: InputFile, lines: Array) -> Array:
    """Return the row that each of these records had in its raw file."""
    if file.members:
        return np.ones_like(lines)
    return lines if file.lineage is None else _stored(file.lineage.rows, file.lineage)[lines - 1]


def raw_files(file: InputFile, lines: Array) -> tuple[list[tuple[str, str]], Array]:
    """Return the source and name of each raw file behind `file`, and for each record the index of its own."""
    each_has = 1 if file.members else 2**62
    raws = file.lineage.raw_files if file.lineage else [RawFile(None, each.name, each_has) for each in file.stored]
    ends = np.cumsum([raw.records for raw in raws])
    return [(raw.source or file.source, raw.name) for raw in raws], np.searchsorted(ends, lines)


def stored_keys(file: InputFile, lines: Array) -> Array | None:
    """Return these records' split keys, or None if the file has none stored."""
    return _stored(file.lineage.keys, file.lineage)[lines - 1] if file.lineage and file.lineage.keys else None


def keys_identity(file: InputFile) -> tuple[str, ...]:
    """Return the hashes that identify the file's stored split keys, for a part's key, or () if it has no such keys."""
    return (*file.lineage.sha256[2:], *["texts"] * file.has_text_keys) if file.lineage else ()


def write_lineage(
    folder: Files, name: str, inputs: Sequence[tuple[InputFile, Array]], keys: Array, *, merged: bool = False
) -> dict[str, Any]:
    """Store where the records of the output `name` came from, and return its entry for `details["origins"]`.

    `inputs` has each input file with the lines of the records that it gave, in the order in which they were written.
    `merged` is for an output whose name and place do not tell its records' sources.
    """
    entry: dict[str, Any] = {"rows": f".origins/{name}.npy", "keys": f".origins/{name}.keys.npy"}
    rows = [raw_rows(*each) for each in inputs]
    write_npy(folder, entry["rows"], "<i8", (sum(map(len, rows)),), rows)
    write_npy(folder, entry["keys"], "<u8", keys.shape, [keys])
    runs, (first, _) = [], inputs[0]
    for file, lines in inputs:
        raws, indexes = raw_files(file, lines)
        runs += [[*raw, count] for raw, count in zip(raws, np.bincount(indexes, None, len(raws)).tolist(), strict=True)]
    # A file that stands for one input file takes its source from where it is read, as that one would.
    is_merged = merged or bool(first.lineage and first.lineage.raw_files[0].source)
    runs = runs if is_merged else [[None, *run[1:]] for run in runs]
    return ({"files": runs} if is_merged or len(runs) > 1 else {"file": runs[0][1]}) | entry


def lineage_faults(folder: Path, manifest: Manifest, name: str, records: int) -> Iterator[str]:
    """Yield what `verify` finds wrong with the lineage of a file that holds this many records."""
    if (lineage := Lineage.of(manifest, str(folder), name)) is None:
        return
    counts = {len(np.load(path, mmap_mode="r")) for path in (lineage.rows, lineage.keys) if path}
    ends = np.cumsum([raw.records for raw in lineage.raw_files])
    is_rising = all((np.diff(rows) >= 0).all() for rows in np.split(np.load(lineage.rows), ends[:-1]))
    if counts != {records} or ends[-1] < records or not is_rising:
        yield f"{name}: its origins are not one for each record, in order"


def origin_text(origin: dict[str, Any]) -> str:
    id = "" if origin["id"] is None else f", id {origin['id']}"
    return printable(f"{origin['file']}:{origin['row']} (source {origin['source']}{id})")


def _stored(location: str, lineage: Lineage) -> Array:
    array: Array = _fetched(location, lineage.sha256) if is_url(location) else np.load(location, mmap_mode="r")
    return array


@functools.lru_cache(4)
def _fetched(location: str, hashes: tuple[str, ...]) -> Any:
    with open_binary(location) as stored:
        return np.load(io.BytesIO(stored.read()))


class OriginWriter:
    """Writes an origins file. Between `pack` and `add`, the rows may be picked, repeated or shuffled."""

    def __init__(self, folder: Files, stem: str) -> None:
        self._folder, self._name, self._records = folder, f"origins/{stem}.parquet", 0
        self._files: list[list[str]] = []
        self._firsts: dict[InputFile, int] = {}  # the number of each input file's first raw file
        self._parquet: ParquetFile | None = None

    def pack(self, file: InputFile, lines: Array, ids: Texts) -> Ragged:
        """Return a row of bytes for each record, from its `batch.lines` and `batch.record_ids()`."""
        places = np.empty(len(lines), _PLACE)
        if len(lines):
            raws, indexes = raw_files(file, lines)
            if file not in self._firsts:
                self._firsts[file] = len(self._files)
                self._files += [[source, name, *[file.source] * (source != file.source)] for source, name in raws]
            places["file"], places["row"] = self._firsts[file] + indexes, raw_rows(file, lines)
        return Ragged.join([Ragged(places.view(np.uint8), np.arange(len(lines) + 1) * _PLACE.itemsize), ids])

    def add(self, packed: Ragged) -> None:
        if not len(packed):
            return
        starts, width = packed.offsets[:-1], _PLACE.itemsize
        places = Ragged.from_runs(packed.values, starts, np.full(len(packed), width)).values.view(_PLACE)
        ids = Texts.from_runs(packed.values, starts + width, packed.lengths - width)
        self._parquet = self._parquet or ParquetFile(self._folder.path(self._name), _GROUP_ROWS, **_ENCODING)
        self._parquet.append({"file": places["file"], "row": places["row"], "id": ids})
        self._records += len(packed)

    def close(self) -> list[list[Any]]:
        """Return its entries for the split's list under DETAIL: one, or none if it had no record."""
        if self._parquet is None:
            return []
        self._parquet.close({"files": json.dumps(self._files)})
        return [[self._name, self._records]]


class Origins:
    """The origins of one split. An output from before they were stored has none."""

    def __init__(self, opened: Opened, split: str) -> None:
        self._opened, self._listed = opened, opened.manifest["details"].get(DETAIL, {}).get(split)
        self._before = [0, *accumulate(records for _, records in self._listed or ())]
        self._group = functools.lru_cache(4)(self._read_group)

    @property
    def is_stored(self) -> bool:
        return self._listed is not None

    def of(self, index: int) -> dict[str, Any] | None:
        if not self.is_stored:
            return None
        number = bisect.bisect_right(self._before, index) - 1
        group, within = divmod(index - self._before[number], _GROUP_ROWS)
        files, table = self._group(self._listed[number][0], group)
        (record,) = table.slice(within, 1).to_pylist()
        source, name, *_ = files[record["file"]]
        return {"source": source, "file": name, "row": record["row"], "id": record_ids.value_of(record["id"].encode())}

    def by_source(self) -> dict[str, Array]:
        """Return the indexes of each source's records, by the sources of the metrics."""
        import pyarrow.parquet

        codes: dict[str, int] = {}
        coded = [np.zeros(0, np.int32)]
        for name, _ in self._listed or ():
            with self._opened.open(name) as stored:
                parquet = pyarrow.parquet.ParquetFile(stored, pre_buffer=False)
                counted = ((other or [source])[0] for source, _, *other in _files(parquet))
                sources = np.array([codes.setdefault(source, len(codes)) for source in counted], np.int32)
                coded.append(sources[np.asarray(parquet.read(["file"], use_threads=False)["file"])])
        joined = np.concatenate(coded)
        indexes = np.split(np.argsort(joined, kind="stable"), np.cumsum(np.bincount(joined, minlength=len(codes))))
        return dict(zip(codes, indexes, strict=False))

    def faults(self, records: int) -> Sequence[str]:
        """Return what `verify` finds wrong, given the number of records that the split has."""
        import pyarrow.parquet

        stored = [pyarrow.parquet.read_metadata(self._opened.folder / name).num_rows for name, _ in self._listed or ()]
        is_whole = self._before == [0, *accumulate(stored)] and sum(stored) == records
        return ["its origins do not have a row for each record"] if self.is_stored and not is_whole else []

    def _read_group(self, name: str, group: int) -> tuple[list[list[str]], Any]:
        import pyarrow.parquet

        with self._opened.open(name) as stored:
            # One of Arrow's threads that still holds Python's bytes as the interpreter ends would abort the process.
            parquet = pyarrow.parquet.ParquetFile(stored, pre_buffer=False)
            return _files(parquet), parquet.read_row_group(group, use_threads=False)


def _files(parquet: Any) -> list[list[str]]:
    return list(json.loads(parquet.metadata.metadata[b"files"]))
