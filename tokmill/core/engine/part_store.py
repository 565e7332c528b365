"""Where parts are kept: a folder or an fsspec URL, in which only files with our own kind of name are ever deleted.

A part's file is arrays end to end, then an index in JSON. It holds data alone, and every byte is under a checksum.
"""

import contextlib
import errno
import fcntl
import io
import itertools
import os
import secrets
import struct
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from os.path import exists
from typing import Any, BinaryIO, NamedTuple, cast

import msgspec
import numpy as np
import xxhash

from tokmill.core.base.errors import SettingsError, TokmillError, first_line, warn
from tokmill.core.base.filesystem import file_system, is_url, url_within
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.settings import parse_size, size_text
from tokmill.core.store.room import STORED, crowded_out, is_abandoned, store_location

PART, HASH, USE = "part", "hash", "use"  # a step's result; an input file's hash; the parts of one output's last run

_ABANDONED_SECONDS = 24 * 3600  # where no lock tells whether a half-written file's run is alive
_TIME_KEYS = ("mtime", "LastModified", "updated", "created")
Chunk = dict[str, Any]
"""What a step makes of one unit: arrays, `Ragged`, `Texts`, JSON values, and dicts of those."""

_READ_WHOLE = 2**16
_END = struct.Struct("<QQ")  # the index's length and checksum
_RAGGED: dict[str, type[Ragged]] = {"Ragged": Ragged, "Texts": Texts}


class Entry(NamedTuple):
    name: str
    size: int
    used: float


def name_of(kind: str, key: Any) -> str:
    # `ascii`, as a path may hold bytes that are no UTF-8.
    return f"{xxhash.xxh3_128_hexdigest(ascii(key).encode())}.tokmill-{kind}"


@dataclass
class PartStore:
    location: str
    most_bytes: int | None  # None for a job's scratch folder, whose faults are the job's
    is_writable: bool = True

    @classmethod
    def configured(cls) -> "PartStore | None":
        """Return the store that TOKMILL_PARTS names, else the data repository's, else None."""
        if (named := store_location()) is None:
            return None
        try:
            most = parse_size(os.environ.get("TOKMILL_PARTS_MAX") or "100GiB")
        except ValueError as error:
            raise SettingsError(f"TOKMILL_PARTS_MAX must be a size such as 100GiB, not {error}") from None
        if is_url(named):
            file_system(named)  # refuses a kind of URL that cannot be opened
        return cls(named, most)

    def prepare(self) -> None:
        try:
            if is_url(self.location):
                system, path = file_system(self.location)
                if (bucket := path.partition("/")[0]) and not system.exists(bucket):  # `makedirs` would create it
                    raise FileNotFoundError(f"there is no bucket {bucket!r}, or no access to it; check TOKMILL_PARTS")
                system.makedirs(path, exist_ok=True)
            else:
                os.makedirs(self.location, exist_ok=True)
            self.check_room()
        except Exception as error:  # each file system has errors of its own
            self.turn_off(error)

    def check_room(self) -> None:
        if self.location in crowded_out:
            raise OSError(errno.ENOSPC, "the output needs the rest of the disk")

    def open(self, name: str, mode: str = "rb") -> BinaryIO:
        if not is_url(self.location):
            return cast(BinaryIO, open(self._path(name), mode))
        system, path = file_system(self._path(name))
        return cast(BinaryIO, system.open(path, mode))

    def chunks(self, name: str, wanted: Collection[str], remake: Callable[[], Iterable[Chunk]]) -> Iterator[Chunk]:
        """Yield these entries (default: all) of a part's chunks. Where it is lost or damaged, `remake` gives them."""
        done = 0
        try:
            with self.open(name) as file:
                for chunk in PartReader(file, name).chunks(wanted):
                    yield chunk
                    done += 1
            return
        except MemoryError:
            raise
        except Exception:  # damaged, or another run has freed it; each file system has errors of its own
            pass
        for chunk in itertools.islice(remake(), done, None):
            yield {key: value for key, value in chunk.items() if not wanted or key in wanted}

    def touch(self, name: str) -> None:
        with contextlib.suppress(OSError):  # an object store has no such call; there the USE notes tell
            os.utime(self._path(name))

    def rename(self, old: str, new: str) -> None:
        if not is_url(self.location):
            os.replace(self._path(old), self._path(new))
            return
        system, path = file_system(self._path(old))
        system.mv(path, file_system(self._path(new))[1])

    def remove(self, name: str) -> None:
        with contextlib.suppress(Exception):  # another run was first, or the store is not ours to change
            if is_url(self.location):
                system, path = file_system(self._path(name))
                system.rm_file(path)
            else:
                os.unlink(self._path(name))

    def read_note(self, name: str) -> Any:
        """Return what `write_note` stored, or None if it is missing or damaged."""
        with contextlib.suppress(Exception), self.open(name) as file:
            checksum, content = file.read(8), file.read()
            if checksum == xxhash.xxh3_64_digest(name.encode() + content):
                return msgspec.msgpack.decode(content)
        return None

    def write_note(self, name: str, value: Any) -> None:
        content, file = msgspec.msgpack.encode(value), NewFile(self, name)
        file.write(xxhash.xxh3_64_digest(name.encode() + content) + content)
        file.publish()

    def entries(self) -> list[Entry]:
        """List the store's own files, least recently used first."""
        found = {name: entry for name, entry in self._listed() if STORED.fullmatch(name)}
        for use in [entry for name, entry in found.items() if name.endswith(USE) and is_url(self.location)]:
            for name in found.keys() & (self.read_note(use.name) or {}).get("parts", ()):
                found[name] = found[name]._replace(used=max(found[name].used, use.used))
        return sorted(found.values(), key=lambda entry: entry.used)

    def needed(self, entries: list[Entry]) -> dict[str, dict[str, str]]:
        """Return, by each existing output's note, the parts that its last run used and their first inputs' locations.

        A part is left out once any of its inputs is gone, as it may hold that file's text.
        """
        notes = {entry.name: self.read_note(entry.name) for entry in entries if entry.name.endswith(USE)}
        needed = {}
        for name, use in notes.items():
            if use and os.path.isdir(use["out"]):
                inputs = ((part, os.fsdecode(files).split("\0")) for part, files in use["parts"].items())
                needed[name] = {part: own[0] for part, own in inputs if all(is_url(at) or exists(at) for at in own)}
        return needed

    def trim(self) -> None:
        """Delete what killed runs left half written, then the least recently used files that pass the bound."""
        entries = []
        for entry in self.entries():
            if entry.name.endswith((PART, HASH, USE)):
                entries.append(entry)
            elif self._is_abandoned(entry):
                self.remove(entry.name)
        if (excess := sum(entry.size for entry in entries) - (self.most_bytes or 0)) <= 0:
            return
        needed, lost = {part for parts in self.needed(entries).values() for part in parts}, 0
        for entry in sorted(entries, key=lambda entry: PART not in entry.name):  # the notes are tiny
            if excess > 0:
                self.remove(entry.name)
                excess, lost = excess - entry.size, lost + (entry.name in needed)
        if lost:
            size = size_text(sum(entry.size for entry in entries if entry.name in needed))
            warn(
                f"{self.location}: TOKMILL_PARTS_MAX ({size_text(self.most_bytes or 0)}) is too small for the {size} "
                f"of parts that the outputs use, so {lost:,} of them were deleted and cannot be reused; raise it"
            )

    def _is_abandoned(self, partial: Entry) -> bool:
        if is_url(self.location):
            return isinstance(partial.used, float | int) and 0 < partial.used < time.time() - _ABANDONED_SECONDS
        return is_abandoned(self._path(partial.name))

    def turn_off(self, error: Exception) -> None:
        if self.most_bytes is None:
            raise error
        if self.is_writable:
            cause = getattr(error, "strerror", None) or first_line(error)
            warn(f"{self.location}: parts cannot be stored ({cause}), so this run keeps none")
        self.is_writable = False

    def _path(self, name: str) -> str:
        return url_within(self.location, name)

    def _listed(self) -> Iterable[tuple[str, Entry]]:
        if not is_url(self.location):
            with contextlib.suppress(OSError), os.scandir(self.location) as listing:
                for file in listing:
                    with contextlib.suppress(FileNotFoundError):
                        if file.is_file(follow_symlinks=False):
                            yield file.name, Entry(file.name, file.stat().st_size, file.stat().st_mtime)
            return
        system, path = file_system(self.location)
        with contextlib.suppress(OSError, TokmillError):
            system.invalidate_cache(path)
            for info in system.ls(path, detail=True):
                name, used = info["name"].rpartition("/")[2], next(filter(None, map(info.get, _TIME_KEYS)), 0.0)
                if info["type"] == "file":
                    yield name, Entry(name, info["size"], used.timestamp() if hasattr(used, "timestamp") else used)


class NewFile:
    """A file that appears whole under its name. A failure to write it only turns the store off."""

    def __init__(self, store: PartStore, name: str) -> None:
        self._store, self._name, self._partial = store, name, f"{name}.{secrets.token_hex(8)}"
        self._file: BinaryIO | None = None

    def write(self, data: Any) -> None:
        if self._store.is_writable:
            try:
                self._store.check_room()
                if self._file is None:
                    self._file = self._store.open(self._partial, "wb")
                    with contextlib.suppress(OSError):  # not every file system has locks
                        fcntl.flock(self._file, fcntl.LOCK_EX)
                self._file.write(data)
            except Exception as error:  # each file system has errors of its own
                self._store.turn_off(error)
        if not self._store.is_writable:
            self.close()

    def publish(self) -> None:
        try:
            if self._file and self._store.is_writable:
                self._file.close()
                with contextlib.suppress(FileNotFoundError):  # another run has deleted it
                    self._store.rename(self._partial, self._name)
                self._file = None
        except Exception as error:
            self._store.turn_off(error)
        finally:
            self.close()

    def close(self) -> None:
        """Remove what was written, unless it is published."""
        if self._file:
            with contextlib.suppress(Exception):
                self._file.close()
            self._store.remove(self._partial)
            self._file = None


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
        dtype = np.lib.format.dtype_to_descr(value.dtype) if value.dtype.names else value.dtype.str
        return ["array", dtype, value.shape, start, xxhash.xxh3_64_intdigest(data)]


class PartReader:
    """Reads a part's file. It raises `Damaged` for whatever is not as it was written under this name."""

    def __init__(self, file: BinaryIO, name: str) -> None:
        end = file.seek(0, 2) - _END.size
        if end < _READ_WHOLE:  # in one system call, and not two for each array
            file.seek(0)
            file = io.BytesIO(file.read())
        self._file = file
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
