"""Which records are exact copies, and which a tokenizer that tokmill trained has seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.encode.model_folder import SEEN
from tokmill.core.encode.tokenizer import MODEL, Tokenizer
from tokmill.core.store.arrays import write_npy
from tokmill.core.store.folder import Folder
from tokmill.core.store.manifest import MANIFEST, is_ours, read_manifest
from tokmill.core.store.partitions import partitions
from tokmill.core.text.distinct import among, firsts

_ROW = np.dtype([("key", "u8"), ("rest", "u8"), ("place", "i8")])


def repeats(hashes: Iterable[Array], scratch: Path | None = None) -> Array:
    """Return a mask over all the wide hashes, of those that came before. They are compared on disk, in `scratch`."""
    count = 0

    def numbered(wide: Array) -> Array:
        nonlocal count
        count += len(wide)
        return np.column_stack([wide, np.arange(count - len(wide), count, dtype=np.uint64)]).view(_ROW).ravel()

    mask = np.zeros(0, bool)
    for rows in partitions(map(numbered, hashes), scratch):
        mask.resize(count, refcheck=False)
        mask[rows["place"]] = ~firsts(rows.view(np.uint64).reshape(-1, 3)[:, :2])
    return mask


@dataclass(frozen=True)
class Seen:
    hashes: Array  # sorted: of the texts, and the split keys that no held-out record shares
    complete: bool  # not so where it extends a tokenizer whose text is unknown

    def holds(self, hashes: Array) -> Array:
        return among(hashes, self.hashes)


def seen_by(tokenizer: Tokenizer) -> Seen | None:
    """Return what the tokenizer was trained on, or None where nothing is known of that."""
    if tokenizer.folder is None:
        return None
    own = tokenizer.folder.resolve()
    for folder, model in ((own, MODEL), (own.parent, f"{own.name}/{MODEL}")):  # as for one of a sweep's sizes
        manifest = read_manifest(folder) if is_ours(folder / MANIFEST) else {"outputs": {}}
        outputs, details = manifest["outputs"], manifest.get("details") or {}
        if SEEN in outputs and outputs.get(model, {}).get("sha256") == tokenizer.sha256:
            return Seen(np.load(folder / SEEN, mmap_mode="r"), details.get("seen_complete", "extends" not in details))
    return None


def copy_seen(folder: Folder, tokenizer: Tokenizer, name: str) -> None:
    """Write what the tokenizer was trained on, if that is known, into an output that has a copy of the tokenizer."""
    if seen := seen_by(tokenizer):
        write_npy(folder, name, "<u8", seen.hashes.shape, [seen.hashes])
        folder.details["seen_complete"] = seen.complete
