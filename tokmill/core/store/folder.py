"""The one way in which a job writes: into a hidden folder, which takes the place of `out` once it is complete."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.filesystem import is_url, local_path, sha256_of
from tokmill.core.base.job import Metrics
from tokmill.core.base.kernel import Array
from tokmill.core.base.settings import describe, recorded
from tokmill.core.store import swap
from tokmill.core.store.manifest import FORMAT_VERSION, MANIFEST, REJECTS, is_ours, json_bytes, sealed
from tokmill.core.store.room import making_room

_FLUSHES = 32  # at once: a file system commits them together
_LARGE = 2**20  # bytes. A worker flushes such a file itself


class Account(Protocol):
    """What a folder records of a job's reading."""

    rejects: list[dict[str, Any]]

    def inputs(self) -> dict[str, str]: ...

    def close(self) -> None: ...


class HashedFile:
    """A file that is hashed as it is written, and so never read again."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._digest = hashlib.sha256()
        self._flushing = 0  # the bytes before this are on their way to the disk

    def write(self, data: bytes | Array) -> None:
        view = np.ascontiguousarray(data).reshape(-1).view(np.uint8).data if isinstance(data, np.ndarray) else data
        if len(view) < 2**20:
            self._digest.update(view)
            self._write(view)
            return
        with ThreadPoolExecutor(1) as hasher:  # hashing takes about as long as writing
            hashed = hasher.submit(self._digest.update, view)
            self._write(view)
        hashed.result()

    def _write(self, view: bytes | memoryview) -> None:
        self._file.write(view)
        if (end := self._file.tell()) - self._flushing >= 2**22 and hasattr(os, "posix_fadvise"):
            # Linux then starts writing these pages out, so the flush at the end has little to wait for.
            os.posix_fadvise(self._file.fileno(), self._flushing, end - self._flushing, os.POSIX_FADV_DONTNEED)
            self._flushing = end

    def close(self) -> str:
        """Close the file, and return its SHA-256."""
        self._file.close()
        return self._digest.hexdigest()


class Files:
    """The files of an output that is not yet published. It pickles, so that a worker can write some of them."""

    def __init__(self, out: Path, place: Path, new: Path) -> None:
        self._out, self._place, self._new = out, place, new
        self._open: dict[str, HashedFile] = {}
        self._written: dict[str, str] = {}  # with the hash of each, once it is sealed
        self.scratch = place / "scratch"  # on the same disk, and gone afterwards

    def path(self, name: str) -> Path:
        """Return where to write the output `name`, for libraries that want a path."""
        path = self._new / name
        if not os.path.isdir(folder := os.path.dirname(path)):
            os.makedirs(folder, exist_ok=True)
        self._written[name] = ""
        return path

    def create(self, name: str) -> HashedFile:
        self._open[name] = HashedFile(self.path(name))
        return self._open[name]

    def write_bytes(self, name: str, content: bytes) -> None:
        self.path(name).write_bytes(content)

    def write_files(self, files: dict[str, bytes], prefix: str = "") -> None:
        for name, content in files.items():
            self.write_bytes(prefix + name, content)

    def write_json(self, name: str, value: Any) -> None:
        self.write_bytes(name, json_bytes(value))

    def for_worker(self) -> "Files":
        """Return a writer for one unit of work, whose `sealed()` goes back to `Folder.adopt`."""
        return Files(self._out, self._place, self._new)

    def sealed(self) -> dict[str, str]:
        """Close the files written here, and return their hashes. Small ones are flushed later, many at once."""
        for name in [name for name, sha256 in self._written.items() if not sha256]:
            self._written[name] = self._hash(name)
            if (self._new / name).stat().st_size > _LARGE:
                swap.flush(self._new / name)
        return self._written

    def keep(self, hashes: dict[str, str]) -> bool:
        """Make a worker's files hard links to these files of the earlier output, if all still have these hashes."""
        for name in hashes:  # a worker that was killed may have left its links
            (self._new / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for name in hashes:
                os.link(self._out / name, self.path(name))
            if self.sealed() == hashes:
                return True
        while self._written:  # writing through a link would change the earlier output
            (self._new / self._written.popitem()[0]).unlink(missing_ok=True)
        return False

    def _hash(self, name: str) -> str:
        return self._open[name].close() if name in self._open else sha256_of(self._new / name)

    def close(self) -> None:
        for file in self._open.values():
            with contextlib.suppress(OSError):  # the write that failed is reported already
                file.close()


class Folder(Files):
    def __init__(self, job: str, settings: Any, out: Path, place: Path, new: Path) -> None:
        super().__init__(out, place, new)
        self._job, self._settings = job, settings
        self._owned = swap.owned_files(out)
        self.adopted: dict[str, str] = {}  # the SHA-256 of each file that is complete
        self.details: dict[str, Any] = {}  # for the manifest, from what writes a file that several jobs have

    def path(self, name: str) -> Path:
        if name not in self._owned and os.path.lexists(self._out / name):
            raise swap.in_the_way(self._out / name)
        return super().path(name)

    @contextlib.contextmanager
    def within(self, name: str, settings: Any) -> Iterator["Folder"]:
        """Give a subfolder to fill and `finish` as an output of its own. It is published with this folder."""
        with contextlib.closing(Folder(self._job, settings, self._out / name, self._place, self._new / name)) as inner:
            yield inner
        self.adopt({f"{name}/{file}": sha256 for file, sha256 in inner.adopted.items()})

    def adopt(self, hashes: dict[str, str]) -> None:
        """Take in files that a worker has written and sealed."""
        self.adopted |= hashes

    def finish(
        self,
        metrics: Metrics,
        reading: Account | None = None,
        *,
        inputs: dict[str, str] | None = None,
        tokenizer: dict[str, Any] | None = None,
        details: dict[str, Any] | None = None,
        holds_records: bool = False,
    ) -> Metrics:
        """Write the manifest and publish the folder.

        `details` is what loaders and `verify` need to know. With `holds_records`, other jobs read its files as input.
        """
        if reading is not None and reading.rejects:
            lines = (json.dumps(reject, ensure_ascii=False) + "\n" for reject in reading.rejects)
            self.write_bytes(REJECTS, "".join(lines).encode(errors="backslashreplace"))
        new = self._new
        names = sorted(swap.files_within(new))
        hashes = self.adopted | {name: file.close() for name, file in self._open.items()}
        sizes = {name: os.path.getsize(f"{new}/{name}") for name in names}
        with ThreadPoolExecutor(_FLUSHES) as pool:
            waiting = [name for name in names if name not in self.adopted or sizes[name] <= _LARGE]
            shares = (waiting[first::_FLUSHES] for first in range(min(_FLUSHES, len(waiting))))
            flushed = pool.map(lambda share: list(map(swap.flush, map(new.joinpath, share))), shares)
            hashes |= {name: self._hash(name) for name in names if name not in hashes}
            list(flushed)
        manifest = {
            "tokmill_format": FORMAT_VERSION,
            "job": self._job,
            "holds_records": holds_records,
            "settings": recorded(self._settings),
            "inputs": (reading.inputs() if reading else {}) | (inputs or {}),
            "tokenizer": tokenizer,
            "outputs": {name: {"sha256": hashes[name], "bytes": sizes[name]} for name in names},
            "details": (details or {}) | self.details,
            "metrics": metrics,
        }
        self.write_bytes(MANIFEST, sealed(manifest))
        swap.flush(new / MANIFEST)
        self.adopted = hashes
        if new.parent == self._place:
            swap.publish(self._place, self._out)
            if reading is not None:
                reading.close()
        return metrics


@contextlib.contextmanager
def output_folder(job: str, settings: Any) -> Iterator[Folder]:
    """Give a folder to fill and `finish`. Until then, and after any failure, `settings.out` stays as it was."""
    named = os.fspath(settings.out)
    if not named or is_url(named):
        raise SettingsError(f"out must be a local folder, not {named!r}; `dvc push` sends it on")
    target = local_path(named).resolve()
    if target.exists() and not target.is_dir():
        raise swap.in_the_way(Path(named))
    try:
        with making_room(target), swap.workspace(target) as place:
            _check_replaceable(job, settings, target)
            with contextlib.closing(Folder(job, settings, target, place, place / "new")) as folder:
                yield folder
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        ours = error.filename is None or target.name in str(error.filename)
        where = f"{named}: cannot be written" if ours else f"{error.filename}: cannot be used"
        raise DataError(f"{where}: {cause}; any earlier output is as it was. Check space and permissions") from None


def _check_replaceable(job: str, settings: Any, out: Path) -> None:
    if not (out / MANIFEST).exists():
        return
    if not is_ours(out / MANIFEST):
        raise swap.in_the_way(out / MANIFEST)
    owned = swap.owned_files(out)
    earlier = json.loads((out / MANIFEST).read_bytes()).get("job")
    if earlier != job:
        raise DataError(f"{out}: holds the output of `tokmill {earlier}`; choose another --out, or remove it")
    for name, field in describe(type(settings)).items():
        if not (field.about.path and isinstance(value := getattr(settings, name), str)):
            continue
        path = Path(value).resolve()
        # Reading the folder `out` as INPUT leaves out what this job wrote there.
        if (path == out and name != "input") or path in {out / file for file in owned}:
            raise DataError(f"{path}: is read by this job, and would be replaced by it; choose another --out")
