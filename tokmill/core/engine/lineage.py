"""How a record keeps its raw file, its row and its split key from one job to the next.

A job that writes records puts two arrays for each file in `.origins/`, and names them in its manifest.
"""

import contextlib
import functools
import io
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.filesystem import is_url, open_binary, sha256_of
from tokmill.core.base.kernel import Array
from tokmill.core.read.files import InputFile, Lineage, RawFile
from tokmill.core.read.stream import naming_faults
from tokmill.core.store.folder import Files
from tokmill.core.store.manifest import MANIFEST, Manifest, is_ours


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
    return lines if file.lineage is None else _stored(file.lineage.rows, file.lineage)[lines - 1]


def raw_files(file: InputFile, lines: Array) -> tuple[list[tuple[str, str]], Array]:
    """Return the source and name of each raw file behind `file`, and for each record the index of its own."""
    raws = file.lineage.raw_files if file.lineage else [RawFile(None, file.name, 2**62)]
    ends = np.cumsum([raw.records for raw in raws])
    return [(raw.source or file.source, raw.name) for raw in raws], np.searchsorted(ends, lines)


def stored_keys(file: InputFile, lines: Array) -> Array | None:
    """Return these records' split keys, or None if the file has none stored."""
    return _stored(file.lineage.keys, file.lineage)[lines - 1] if file.lineage and file.lineage.keys else None


def keys_identity(file: InputFile) -> tuple[str, ...]:
    """Return what tells the file's stored keys from any others, for the key of a part. It is empty if it has none."""
    return (*file.lineage.sha256[2:], *["texts"] * file.has_text_keys) if file.lineage else ()


def write_lineage(
    folder: Files, name: str, inputs: Sequence[tuple[InputFile, Array]], keys: Array, *, merged: bool = False
) -> dict[str, Any]:
    """Store where the records of the output `name` came from, and return its entry for `details["origins"]`.

    `inputs` has each input file with the lines of the records that it gave, in the order in which they were written.
    `merged` is for an output whose name and place do not tell its records' sources.
    """
    entry: dict[str, Any] = {"rows": f".origins/{name}.npy", "keys": f".origins/{name}.keys.npy"}
    np.save(folder.path(entry["rows"]), np.concatenate([raw_rows(*each) for each in inputs]).astype("<i8"))
    np.save(folder.path(entry["keys"]), keys.astype("<u8"))
    runs, (first, _) = [], inputs[0]
    for file, lines in inputs:
        raws, indexes = raw_files(file, lines)
        runs += [[*raw, count] for raw, count in zip(raws, np.bincount(indexes, None, len(raws)).tolist(), strict=True)]
    # A file that stands for one input file takes its source from where it is read, as that one would.
    is_merged = merged or bool(first.lineage and first.lineage.raw_files[0].source)
    return ({"files": runs} if is_merged else {"file": runs[0][1]}) | entry


def lineage_faults(folder: Path, manifest: Manifest, name: str, records: int) -> Iterator[str]:
    """Yield what `verify` finds wrong with the lineage of a file that holds this many records."""
    if (lineage := Lineage.of(manifest, str(folder), name)) is None:
        return
    counts = {len(np.load(path, mmap_mode="r")) for path in (lineage.rows, lineage.keys) if path}
    ends = np.cumsum([raw.records for raw in lineage.raw_files])
    is_rising = all((np.diff(rows) >= 0).all() for rows in np.split(np.load(lineage.rows), ends[:-1]))
    if counts != {records} or ends[-1] < records or not is_rising:
        yield f"{name}: its origins are not one for each record, in order"


def _stored(location: str, lineage: Lineage) -> Array:
    array: Array = _fetched(location, lineage.sha256) if is_url(location) else np.load(location, mmap_mode="r")
    return array


@functools.lru_cache(4)
def _fetched(location: str, hashes: tuple[str, ...]) -> Any:
    with open_binary(location) as stored:
        return np.load(io.BytesIO(stored.read()))
