"""Where each record of an output came from: its source, file, row and id.

An origins file is Parquet with a row for each record: `file`, a number in the list of [source, name] that its metadata
holds under `files`; `row`; and `id`, which is a letter for its kind and then its text. Where the job counted a file
under another source than its raw one, as after `convert`, that source is a third item.
"""

import bisect
import functools
import json
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.engine.lineage import raw_files, raw_rows
from tokmill.core.read import record_ids
from tokmill.core.read.files import InputFile
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.store.folder import Files
from tokmill.core.store.opened import Opened

DETAIL = "origin_files"  # in a manifest's details: for each split, the name and the records of each origins file

_GROUP_ROWS = 2**16
_PLACE = np.dtype([("file", "<i4"), ("row", "<i8")])
_ENCODING = {"use_dictionary": False, "column_encoding": dict.fromkeys(("file", "row"), "DELTA_BINARY_PACKED")}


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
                parquet = pyarrow.parquet.ParquetFile(stored)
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
            parquet = pyarrow.parquet.ParquetFile(stored)
            return _files(parquet), parquet.read_row_group(group, use_threads=False)


def _files(parquet: Any) -> list[list[str]]:
    return list(json.loads(parquet.metadata.metadata[b"files"]))
