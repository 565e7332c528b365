"""A folder of character planes, memory-mapped."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.kernel import Array
from tokmill.core.store.manifest import MANIFEST, is_ours, open_output
from tokmill.greek.decode import to_text
from tokmill.greek.tables import PLANES


class Planes:
    """`planes[i]` is a dict of the row's index fields and its five arrays. Other programs' folders open too."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        # The manifest stands above shards/NAME, or above fold_k/shards/NAME.
        for root in self.folder.resolve().parents[1:3]:
            if is_ours(root / MANIFEST):
                open_output(root)
                break
        try:
            self._index = pyarrow.parquet.ParquetFile(self.folder / "index.parquet").read()
            self._offsets, self._lengths = (np.asarray(self._index[name]) for name in ("offset", "length"))
            self._planes = {name: self._map(name) for name in PLANES if name != "punct"}
        except (OSError, KeyError, pa.ArrowException) as error:
            raise DataError(
                f"{folder}: is no whole folder of planes ({first_line(error)}); name one such as ROOT/shards/v1_punct"
            ) from None
        letters = len(self._planes["chars"])
        has_punct = (self.folder / "punct.bin").exists()  # older folders of other programs lack it
        self._planes["punct"] = self._map("punct") if has_punct else np.broadcast_to(np.uint8(0), letters)
        if {len(plane) for plane in self._planes.values()} != {letters} or (
            self._offsets + self._lengths > letters
        ).any():
            raise DataError(f"{folder}: is incomplete, as its planes and index differ in length; make it again")

    def __reduce__(self) -> tuple[Any, ...]:
        return Planes, (self.folder,)

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = range(len(self))[index]
        letters = slice(self._offsets[row], self._offsets[row] + self._lengths[row])
        fields = {name: self._index[name][row].as_py() for name in self._index.column_names}
        return fields | {name: plane[letters] for name, plane in self._planes.items()}

    def text(self, index: int) -> str:
        row = self[index]
        return to_text(*(row[name] for name in PLANES))

    def _map(self, name: str) -> Array:
        path = self.folder / f"{name}.bin"
        return np.memmap(path, np.uint8, "r") if path.stat().st_size else np.zeros(0, np.uint8)
