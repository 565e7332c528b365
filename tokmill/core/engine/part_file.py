"""A part's file: arrays end to end, then an index in JSON. It holds data alone, and every byte is under a checksum."""

import struct
from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

import msgspec
import numpy as np
import xxhash

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.engine.part_store import NewFile, PartStore

Chunk = dict[str, Any]
"""What a step makes of one unit: arrays, `Ragged`, `Texts`, JSON values, and dicts of those."""

_END = struct.Struct("<QQ")  # the index's length and checksum
_RAGGED: dict[str, type[Ragged]] = {"Ragged": Ragged, "Texts": Texts}


class Damaged(Exception):
    pass


class NewPart(NewFile):
    """Writes a part's file. Unless `finish` is reached, `close` leaves nothing behind."""

    def __init__(self, store: PartStore, name: str) -> None:
        super().__init__(store, name)
        self._size = 0
        self._chunks: list[dict[str, Any]] = []

    def add(self, chunk: Chunk) -> None:
        self._chunks.append({name: self._stored(value) for name, value in chunk.items()})

    def finish(self, account: Any = None) -> None:
        index = msgspec.json.encode({"account": account, "chunks": self._chunks})
        self.write(index + _END.pack(len(index), _checksum(self._name, index)))
        self.publish()

    def _stored(self, value: Any) -> list[Any]:
        if isinstance(value, Ragged):
            return [type(value).__name__, self._stored(value.values), self._stored(value.offsets)]
        if isinstance(value, dict):
            return ["dict", [[key, self._stored(item)] for key, item in value.items()]]
        if not isinstance(value, np.ndarray):
            return ["json", value.item() if isinstance(value, np.generic) else value]
        data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        self.write(data)
        start, self._size = self._size, self._size + len(data)
        dtype = np.lib.format.dtype_to_descr(value.dtype)
        return ["array", dtype, value.shape, start, xxhash.xxh3_64_intdigest(data)]


class PartReader:
    """Reads a part's file. It raises `Damaged` for whatever is not as it was written under this name."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        end = file.seek(0, 2) - _END.size
        if end < 0:
            raise Damaged
        file.seek(end)
        length, checksum = _END.unpack(file.read(_END.size))
        if length > end:
            raise Damaged
        file.seek(end - length)
        if _checksum(name, index := file.read(length)) != checksum:
            raise Damaged
        parts = msgspec.json.decode(index, type=dict[str, msgspec.Raw])
        self.account, self._chunks = bytes(parts["account"]), parts["chunks"]

    def chunks(self, names: Collection[str]) -> Iterator[Chunk]:
        for chunk in msgspec.json.decode(self._chunks):
            yield {name: self._loaded(*stored) for name, stored in chunk.items() if not names or name in names}

    def _loaded(self, kind: str, *about: Any) -> Any:
        if kind in _RAGGED:
            return _RAGGED[kind](*(self._loaded(*array) for array in about))
        if kind == "dict":
            return {key: self._loaded(*item) for key, item in about[0]}
        return self._array(*about) if kind == "array" else about[0]

    def _array(self, described: Any, shape: list[int], start: int, checksum: int) -> Array:
        fields: Any = described if isinstance(described, str) else list(map(tuple, described))
        dtype = np.lib.format.descr_to_dtype(fields)
        if dtype.hasobject:
            raise Damaged
        array = np.empty(shape, dtype)
        data = array.reshape(-1).view(np.uint8).data
        self._file.seek(start)
        if self._file.readinto(data) != len(data) or xxhash.xxh3_64_intdigest(data) != checksum:  # type: ignore[attr-defined]
            raise Damaged
        return array


def _checksum(name: str, index: bytes) -> int:
    return xxhash.xxh3_64_intdigest(name.encode() + index)
