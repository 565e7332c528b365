"""Check supervised data: shapes, bounds, padding, masks, ids within the vocabulary, and sources."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.job import Metrics, metric_key
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, offsets_of
from tokmill.core.engine.origins import Origins
from tokmill.core.store.batches import IGNORED
from tokmill.core.store.manifest import Manifest
from tokmill.core.store.opened import Opened
from tokmill.corpus.selection.mixture import share_faults
from tokmill.posttraining.sft.loader import packed_order

_BLOCK_CELLS = 2**21

_Blocks = Iterator[tuple[int, Array, Array | None]]  # a number of rows, and their ids and masks without padding


class _Fault(Exception):
    pass


def faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    for split in manifest["details"]["splits"]:
        try:
            _check(folder, manifest, split)
        except _Fault as fault:  # the first one: each check relies on those before it
            yield f"{split}: {fault}"


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise _Fault(fault)


def _check(folder: Path, manifest: Manifest, split: str) -> None:
    settings, counted = manifest["settings"], manifest["metrics"][split]
    with np.load(folder / f"{split}-meta.npz") as stored:
        meta = dict(stored)
    records = _checked_rows(meta, counted, settings["context"] + 1)
    _check_order(meta["kept"], settings, split, settings.get("turns") == "each" or counted.get("turns_apart", 0) > 0)
    lengths, boundaries = meta["lengths"][records.values], meta["boundaries"][records.values]
    in_rows = Ragged(lengths, records.offsets)
    if settings["format"] == "parquet":
        blocks = _parquet_blocks(folder / f"{split}.parquet", in_rows, settings["pack"])
    else:
        blocks = _npy_blocks(folder, manifest, split, in_rows)
    row, trained, end_id = 0, np.zeros(len(lengths), np.int64), manifest["details"]["end_id"]
    for rows, ids, mask in blocks:
        held = slice(records.offsets[row], records.offsets[row + rows])
        row, offsets = row + rows, offsets_of(lengths[held])
        highest = manifest["tokenizer"]["highest_id"]
        _require(ids.min() >= 0 and ids.max() <= highest, f"an id is outside the vocabulary, which ends at {highest:,}")
        _require(end_id is None or (ids[offsets[1:] - 1] == end_id).all(), "a record lacks its end token")
        firsts = offsets[:-1] + boundaries[held] + 1
        if mask is None:
            trained[records.values[held]] = offsets[1:] - firsts
            continue
        before = offsets_of(mask)
        starts_right = mask[firsts].all() and (before[firsts] == before[offsets[:-1]]).all()
        _require(starts_right, "a mask does not start right after its record's boundary")
        trained[records.values[held]] = np.diff(before[offsets])
    as_counted = trained.sum() == counted["response_tokens"]
    _require(as_counted, "its masks do not hold the trained tokens that the metrics count")
    origins = Origins(Opened(folder, manifest), split)
    for fault in origins.faults(len(lengths)):
        raise _Fault(fault)
    if split == "train" and settings.get("source_column"):  # origins name only each file's source
        for fault in share_faults(manifest["metrics"]["sources"], len(trained), int(meta["lengths"].sum())):
            raise _Fault(fault.removeprefix("train: "))
    elif split == "train" and origins.is_stored:
        _check_sources(origins.by_source(), meta["lengths"], trained, manifest["metrics"]["sources"])


def _check_order(kept: Array, settings: dict[str, Any], split: str, may_repeat: bool) -> None:
    """Check that records come in input order: once an epoch, and in validation once more for those drawn."""
    steps = np.diff(kept, prepend=-1)
    restarts = np.count_nonzero(steps < 0 if may_repeat else steps <= 0)
    epochs = math.ceil(settings["max_epochs"]) if split == "train" and settings.get("tokens") else 1
    epochs += split == "validation" and settings.get("holdout", 0) > 0
    _require(restarts < epochs and (kept >= 0).all(), "`kept` does not rise")


def _check_sources(held: dict[str, Array], lengths: Array, trained: Array, sources: Metrics) -> None:
    keys = ("documents", "tokens", "response_tokens")
    found = {metric_key(name): [len(its), lengths[its].sum(), trained[its].sum()] for name, its in held.items()}
    counted = {name: [each[key] for key in keys] for name, each in sources.items() if each["documents"]}
    _require(found == counted, "its sources do not hold the examples and tokens that the metrics count")


def _checked_rows(meta: dict[str, Array], counted: dict[str, int], width: int) -> Ragged:
    """Check the split's meta, and return the records of each row."""
    lengths = meta["lengths"]
    whole = all(values.shape == (counted["examples"],) for values in meta.values())
    _require(whole and lengths.sum() == counted["tokens"], "its meta does not hold what the metrics count")
    _require(((lengths > 0) & (lengths <= width)).all(), "a length is not within 1 and context + 1")
    _require(((meta["boundaries"] >= -1) & (meta["boundaries"] < lengths - 1)).all(), "a boundary is out of its record")
    _require((np.isfinite(meta["sample_weights"]) & (meta["sample_weights"] >= 0)).all(), "a weight is not 0 or more")
    if "rows" not in meta:
        return Ragged(np.arange(len(lengths)), np.arange(len(lengths) + 1))
    _require(((meta["rows"] >= 0) & (meta["rows"] < counted["rows"])).all(), "a record is in no row")
    records = Ragged(*packed_order(meta))
    offsets = offsets_of(lengths[records.values])
    starts = offsets[:-1] - np.repeat(offsets[records.offsets[:-1]], records.lengths)
    tiled = records.lengths.all() and (starts == meta["starts"][records.values]).all()
    _require(tiled and (meta["starts"] + lengths <= width).all(), "its records do not lie end to end in their rows")
    return records


def _npy_blocks(folder: Path, manifest: Manifest, split: str, in_rows: Ragged) -> _Blocks:
    settings, lengths = manifest["settings"], in_rows.sums()
    width = settings["context"] + 1 if settings["pack"] else int(lengths.max(initial=0))
    names = [name for name in (f"{split}-ids.npy", f"{split}-mask.npy") if name in manifest["outputs"]]
    ids, *masks = tables = [np.load(folder / name, mmap_mode="r") for name in names]
    _require(all(table.shape == (len(lengths), width) for table in tables), "an array has the wrong shape")
    step = max(1, _BLOCK_CELLS // max(1, width))
    for first in range(0, len(lengths), step):
        block = slice(first, first + step)
        filled = np.arange(width) < lengths[block, None]
        _require((ids[block][~filled] == manifest["details"]["pad_id"]).all(), "its padding holds another id")
        _require(not masks or not masks[0][block][~filled].any(), "its mask is true on padding")
        yield len(filled), ids[block][filled], masks[0][block][filled] if masks else None


def _parquet_blocks(path: Path, in_rows: Ragged, packed: bool) -> _Blocks:
    import pyarrow.parquet

    file, first = pyarrow.parquet.ParquetFile(path), 0
    _require(file.metadata.num_rows == len(in_rows), "its table has the wrong number of rows")
    for group in map(file.read_row_group, range(file.num_row_groups)):
        held, first = in_rows.between(first, first + len(group)), first + len(group)
        columns = {name: group[name].combine_chunks() for name in group.schema.names}
        ids, labels = (columns[name].flatten().to_numpy() for name in ("input_ids", "labels"))
        sizes = (column.value_lengths().to_numpy() for name, column in columns.items() if name != "seq_lengths")
        _require(all((size == held.sums()).all() for size in sizes), "a row is not as long as its records")
        bounds_agree = not packed or np.array_equal(columns["seq_lengths"].flatten().to_numpy(), held.values)
        _require(bounds_agree, "its seq_lengths are not its records' lengths")
        _require(((labels == ids) | (labels == IGNORED)).all(), "a label is neither its id nor -100")
        attends = "attention_mask" not in columns or (columns["attention_mask"].flatten().to_numpy() == 1).all()
        _require(attends, "its attention_mask is not all ones")
        yield len(group), ids, labels != IGNORED
