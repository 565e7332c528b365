"""The one way in which a job writes: into a hidden folder, which takes the place of `out` once it is complete."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError
from tokmill.core.base.filesystem import is_url, sha256_of
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import describe, recorded
from tokmill.core.store import swap
from tokmill.core.store.manifest import FORMAT_VERSION, MANIFEST, REJECTS, is_ours, json_bytes, sealed


class Account(Protocol):
    """What a folder records of a job's reading."""

    rejects: list[dict[str, Any]]

    def inputs(self) -> dict[str, str]: ...


class HashedFile:
    """A file that is hashed as it is written, and so never read again."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("wb")
        self._digest = hashlib.sha256()

    def write(self, data: bytes | Array) -> None:
        view = np.ascontiguousarray(data).reshape(-1).view(np.uint8).data if isinstance(data, np.ndarray) else data
        self._digest.update(view)
        self._file.write(view)

    def close(self) -> str:
        """Gives the SHA-256."""
        self._file.close()
        return self._digest.hexdigest()


class Folder:
    def __init__(self, job: str, settings: Any, out: Path, place: Path) -> None:
        self._job, self._settings, self._out, self._place = job, settings, out, place
        self._open: dict[str, HashedFile] = {}
        self._owned = swap.owned_files(out)
        self.scratch = place / "scratch"  # for spools: on the same disk, and gone afterwards

    def path(self, name: str) -> Path:
        """Where to write the output `name`, for libraries that want a path."""
        if name not in self._owned and os.path.lexists(self._out / name):
            raise swap.in_the_way(self._out / name)
        path = self._place / "new" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def create(self, name: str) -> HashedFile:
        self._open[name] = HashedFile(self.path(name))
        return self._open[name]

    def write_bytes(self, name: str, content: bytes) -> None:
        self.path(name).write_bytes(content)

    def write_json(self, name: str, value: Any) -> None:
        self.write_bytes(name, json_bytes(value))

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
        hashes = {name: file.close() for name, file in self._open.items()}
        new = self._place / "new"
        manifest = {
            "tokmill_format": FORMAT_VERSION,
            "job": self._job,
            "holds_records": holds_records,
            "settings": recorded(self._settings),
            "inputs": (reading.inputs() if reading else {}) | (inputs or {}),
            "tokenizer": tokenizer,
            "outputs": {
                name: {"sha256": hashes.get(name) or sha256_of(new / name), "bytes": (new / name).stat().st_size}
                for name in sorted(swap.files_within(new))
            },
            "details": details or {},
            "metrics": metrics,
        }
        self.write_bytes(MANIFEST, sealed(manifest))
        swap.publish(self._place, self._out)
        return metrics

    def close(self) -> None:
        for file in self._open.values():
            with contextlib.suppress(OSError):  # the write that failed is reported already
                file.close()


@contextlib.contextmanager
def output_folder(job: str, settings: Any, out: str | Path | None = None) -> Iterator[Folder]:
    """A folder to fill and `finish`. Until then, and after any failure, `settings.out` stays as it was."""
    named = os.fspath(settings.out if out is None else out)
    if not named or is_url(named):
        raise SettingsError(f"out must be a local folder, not {named!r}; `dvc push` sends it on")
    target = Path(named).expanduser().resolve()
    if target.exists() and not target.is_dir():
        raise swap.in_the_way(Path(named))
    try:
        with swap.workspace(target) as place:
            _check_replaceable(job, settings, target)
            with contextlib.closing(Folder(job, settings, target, place)) as folder:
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
    for name, path in _paths_read(settings):
        # Reading the folder `out` as INPUT leaves out what this job wrote there.
        if (path == out and name != "input") or path in {out / file for file in owned}:
            raise DataError(f"{path}: is read by this job, and would be replaced by it; choose another --out")


def _paths_read(settings: Any) -> Sequence[tuple[str, Path]]:
    values = {name: getattr(settings, name) for name, field in describe(type(settings)).items() if field.about.path}
    return [(name, Path(value).resolve()) for name, value in values.items() if isinstance(value, str)]
