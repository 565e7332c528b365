"""Check a folder of planes: the index tiles them, their values are in range, and the stats count them."""

import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tokmill.core.read.files import InputFile
from tokmill.core.store.arrays import read_blocks
from tokmill.core.store.manifest import Manifest
from tokmill.greek.tables import ALPHABET, PLANES

_INDEX = pa.schema(
    {
        "offset": pa.int64(),
        "length": pa.int64(),
        "tier": pa.string(),
        "clean": pa.float64(),
        "source": pa.string(),
        "id": pa.string(),
    }
)
_HIGHEST = {"chars": len(ALPHABET) - 1, "boundary": 2, "dia": 47, "cap": 1, "punct": 5}


def faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    for name in manifest["outputs"]:
        shard = name.removesuffix("/index.parquet")
        if shard != name and (fault := _fault(folder / shard)):
            yield f"{shard}: {fault}"


def is_other_part_of_a_fold(file: InputFile, read: list[InputFile], manifest: Manifest) -> bool:
    """Return whether the input was folds, and this file is of a split that was not converted."""
    return all(each.name.startswith("fold_") and each.split != file.split for each in read)


def unexpected_files(names: set[str], manifest: Manifest) -> set[str]:
    """Return the unlisted files that are a fault. If the planes lie in their input's folder, only shards/ counts."""
    if names & {Path(name).name for name in manifest["inputs"]}:
        return {name for name in names if name.startswith("shards/")}
    return names


def _fault(shard: Path) -> str | None:
    """Return a shard's first fault, or None. Each check relies on those before it."""
    stats = json.loads((shard / "stats.json").read_bytes())
    letters = stats["letters"]
    for plane in PLANES:
        path = shard / f"{plane}.bin"
        if path.stat().st_size != letters:
            return f"{path.name} does not hold the {letters:,} letters that stats.json counts"
        if any(block.max() > _HIGHEST[plane] for block in read_blocks(path, np.dtype(np.uint8), 0)):
            return f"{path.name} has a value above {_HIGHEST[plane]}"

    index = pyarrow.parquet.ParquetFile(shard / "index.parquet")
    if index.schema_arrow != _INDEX:
        return f"the index must have the columns {', '.join(f'{field.name} ({field.type})' for field in _INDEX)}"
    if index.metadata.num_rows != stats["records_kept"]:
        return "the index does not have the rows that stats.json counts"
    reached = 0
    for rows in index.iter_batches(columns=["offset", "length"]):
        offsets, lengths = (np.asarray(column) for column in rows.columns)
        ends = reached + np.cumsum(lengths)
        if lengths.min() < 1 or ends[-1] > letters or (offsets != ends - lengths).any():
            return "the index's rows do not lie end to end within the planes"
        if (np.memmap(shard / "boundary.bin", np.uint8, "r")[ends - 1] != 2).any():
            return "a row's last letter does not end a sentence"
        reached = int(ends[-1])
    return None if reached == letters else "the index ends before the planes do"
