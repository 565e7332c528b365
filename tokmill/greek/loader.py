"""A folder of character planes, memory-mapped."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.kernel import Array
from tokmill.core.store.batches import Batched, Collate, Item, Tensors
from tokmill.core.store.manifest import MANIFEST, is_ours
from tokmill.core.store.opened import Opened
from tokmill.greek.tables import ALPHABET, PLANES

_ACCENTS = ("", "\u0301", "\u0300", "\u0342")
_BREATHINGS = ("", "\u0313", "\u0314")
_SIGNS = ("", ",", "\u00b7", ":", ".", ";")


class Planes(Batched):
    """`planes[i]` is a dict of the row's index fields and its five arrays. Other programs' folders open too."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        path = Path(folder).resolve()
        if not path.is_dir():
            raise _no_planes(folder, "no such folder")
        # The manifest stands above shards/NAME, and above fold_k/ or fold_k/val/ if there are folds.
        root = next((root for root in path.parents[1:4] if is_ours(root / MANIFEST)), None)
        opened = None if root is None else Opened.of(root)
        if opened is None or f"{path.relative_to(opened.folder).as_posix()}/index.parquet" not in opened:
            opened = Opened(path, None)
        self.__setstate__((opened, path.relative_to(opened.folder)))
        self.folder = Path(folder)

    def __setstate__(self, state: tuple[Opened, Path]) -> None:
        self._opened, self._within = state
        self.folder = self._opened.folder / self._within
        self.fingerprint = f"{self._opened.fingerprint} {self._within}"
        files = {name: (self._within / f"{name}.bin").as_posix() for name in PLANES}
        try:
            with self._opened.open((self._within / "index.parquet").as_posix()) as index:
                self._index = pyarrow.parquet.ParquetFile(index, pre_buffer=False).read(use_threads=False)
            self._offsets, self._lengths = (np.asarray(self._index[name]) for name in ("offset", "length"))
            self._planes = {name: self._opened.map(files[name]) for name in PLANES if name != "punct"}
        except (OSError, KeyError, pa.ArrowException) as error:
            raise _no_planes(self.folder, first_line(error)) from None
        letters = len(self._planes["chars"])
        # Older folders of other programs lack this plane.
        has_punct = files["punct"] in self._opened
        self._planes["punct"] = self._opened.map(files["punct"]) if has_punct else np.broadcast_to(np.uint8(0), letters)
        if set(map(len, self._planes.values())) != {letters} or (self._offsets + self._lengths > letters).any():
            raise DataError(f"{self.folder}: is incomplete, as its planes and index differ in length; make it again")

    def __getstate__(self) -> tuple[Opened, Path]:
        return self._opened, self._within

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = range(len(self))[index]
        self._opened.check()
        letters = slice(self._offsets[row], self._offsets[row] + self._lengths[row])
        fields = {name: self._index[name][row].as_py() for name in self._index.column_names}
        return fields | {name: plane[letters] for name, plane in self._planes.items()}

    def text(self, index: int) -> str:
        row = self[index]
        return to_text(*(row[name] for name in PLANES))

    def collator(self, return_tensors: Tensors = "np") -> Collate:
        """Return a `collate_fn` that pads the five planes with 0, and adds `attention_mask`, `length` and `clean`."""
        return _CollatePlanes(0, return_tensors)


@dataclass(frozen=True)
class _CollatePlanes(Collate):
    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        numeric = [name for name in (*PLANES, "length", "clean") if name in items[0]]
        masks = ({"attention_mask": np.ones(item["length"], bool)} for item in items)
        return super().__call__(
            [{name: item[name] for name in numeric} | mask for item, mask in zip(items, masks, strict=True)]
        )


def _no_planes(folder: object, cause: str) -> DataError:
    return DataError(f"{folder}: is no whole folder of planes ({cause}); name one such as ROOT/shards/v1_punct")


def to_text(chars: Array, boundary: Array, dia: Array, cap: Array, punct: Array) -> str:
    """Return NFC text with capitals, final sigma and punctuation. What the planes strip, such as digits, is gone."""
    parts = []
    rows = zip(*(plane.tolist() for plane in (chars, boundary, dia, cap, punct)), strict=True)
    starts_word = True
    for char, ending, marks, capital, sign in rows:
        letter = ALPHABET[char].upper() if capital else ALPHABET[char]
        if letter == "σ" and ending and not starts_word:  # alone it is elided or a numeral, as in σ᾽
            letter = "ς"
        above = _BREATHINGS[marks // 4 % 3] + "\u0308" * (marks & 1) + _ACCENTS[marks // 12]
        parts.append(letter + above + "\u0345" * (marks >> 1 & 1) + _SIGNS[sign] + " " * bool(ending))
        starts_word = bool(ending)
    return unicodedata.normalize("NFC", "".join(parts).rstrip(" "))
