"""Check scored summaries: shapes, labels, padding, and ids within the vocabulary."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tokmill.core.store.manifest import Manifest

_BLOCK_ROWS = 4096


def faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    for split in manifest["details"]["splits"]:
        yield from (f"{split}: {fault}" for fault in dict.fromkeys(_split_faults(folder, split, manifest)))


def _split_faults(folder: Path, split: str, manifest: Manifest) -> Iterator[str]:
    details, settings = manifest["details"], manifest["settings"]
    ids = np.load(folder / f"{split}-ids.npy", mmap_mode="r")
    with np.load(folder / f"{split}-meta.npz") as stored:
        meta = dict(stored)
    means = (np.array(list(details["label2mean"].values())) / settings["scale"]).astype(np.float32)
    by_axis = (len(ids), len(means))
    shapes = {"lengths": (len(ids),), "labels": by_axis, "label_mask": by_axis}
    shapes |= {"token_type_ids": ids.shape} if "token_type_ids" in meta else {}
    if misshapen := [name for name, shape in shapes.items() if meta[name].shape != shape]:
        yield f"the shape of {', '.join(misshapen)} does not fit the ids and the axes"
        return
    lengths = meta["lengths"]
    if lengths.min(initial=0) < 0 or lengths.max(initial=0) != ids.shape[1]:
        yield "the lengths do not fit the width of the ids"
    if not np.isfinite(meta["labels"]).all():
        yield "a label is no finite number"
    if (~meta["label_mask"] & (meta["labels"] != means)).any():
        yield "a masked label is not its axis's mean"
    for first in range(0, len(ids), _BLOCK_ROWS):
        block = ids[first : first + _BLOCK_ROWS]
        if block.max(initial=0) > manifest["tokenizer"]["highest_id"]:
            yield "an id is beyond the vocabulary"
        if (block[np.arange(ids.shape[1]) >= lengths[first : first + _BLOCK_ROWS, None]] != details["pad_id"]).any():
            yield "a row goes on after its length"
