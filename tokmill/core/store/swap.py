"""Putting a finished folder in the place of the earlier one, whole or not at all.

A folder that holds only tokmill's files is exchanged in one step. One that also holds other files stays where it is,
and its entries are exchanged under a journal, which the next run uses to undo an exchange that was cut off.
"""

import contextlib
import ctypes
import errno
import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from tokmill.core.base.errors import DataError
from tokmill.core.base.journal import JOURNAL, is_inside, read_journal
from tokmill.core.store.manifest import MANIFEST, is_ours

_INSIDE = ".tokmill-partial"


@contextlib.contextmanager
def workspace(out: Path) -> Iterator[Path]:
    """Give a hidden folder on the file system of `out`, locked for this run, with an empty `new/` and `scratch/`."""
    place = out.with_name(f".{out.name}{_INSIDE}")
    if out.is_dir() and (os.path.ismount(out) or not os.access(out.parent, os.W_OK)):
        place = out / _INSIDE
    made = [parent for parent in out.parents if not parent.exists()]
    lock = _lock(place, out)
    try:
        _undo(place, out)
        for left in place.iterdir():
            shutil.rmtree(left) if left.is_dir() else left.unlink()
        (place / "new").mkdir()
        if out.is_dir():  # early, so that the new files inherit the group too
            copy_permissions(out, place / "new", also=0o700)
        (place / "scratch").mkdir()
        yield place
    finally:
        try:
            _undo(place, out)
            shutil.rmtree(place, ignore_errors=True)
        finally:
            os.close(lock)
        with contextlib.suppress(OSError):  # only after a failure are these empty
            for parent in made:
                parent.rmdir()


def owned_files(out: Path) -> set[str]:
    """Return the files that an earlier run wrote there, as its manifest tells."""
    if not is_ours(out / MANIFEST):
        return set()
    try:
        return {MANIFEST, *json.loads((out / MANIFEST).read_bytes())["outputs"]}
    except (ValueError, KeyError, TypeError):
        raise DataError(f"{out / MANIFEST}: is damaged, so it cannot tell which files are ours; remove {out}") from None


def files_within(folder: Path) -> set[str]:
    """Return every file and link under `folder`, by relative name."""
    found = set()
    for root, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not name.endswith(_INSIDE)]
        links = [name for name in folders if Path(root, name).is_symlink()]
        within = Path(root).relative_to(folder).as_posix()
        found |= {f"{within}/{name}".removeprefix("./") for name in (*files, *links)}
    return found


def copy_permissions(earlier: Path, new: Path, also: int = 0) -> None:
    """Give what replaces `earlier` its group, mode and access lists, as far as this user may."""
    with contextlib.suppress(PermissionError):
        os.chown(new, -1, earlier.stat().st_gid)
    with contextlib.suppress(OSError):  # some file systems have no modes
        shutil.copystat(earlier, new)
        os.chmod(new, earlier.stat().st_mode | also)
        os.utime(new)


def flush(path: Path) -> None:
    """Put a file or a folder's entries on the disk. Some file systems tell only now that a write has failed."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # a file system with no such call
            raise
    finally:
        os.close(descriptor)


def publish(place: Path, out: Path) -> None:
    new = place / "new"
    for folder, _, _ in os.walk(new):
        flush(Path(folder))
    if out.exists():
        _replace(place, out)
    else:
        new.rename(out)
    flush(out if place.parent == out else out.parent)


def _replace(place: Path, out: Path) -> None:
    new = place / "new"
    owned, written = owned_files(out), files_within(new)
    for name in sorted(written - owned):
        if os.path.lexists(out / name):
            raise in_the_way(out / name)
    earlier = sorted(name for name in owned if os.path.lexists(out / name) and is_inside(name))
    # A shell that stands in the folder would be left in a deleted one.
    movable = place.parent != out and not Path.cwd().is_relative_to(out)
    if movable and _holds_only(out, owned) and _exchange(new, out):
        copy_permissions(new, out)
    else:
        _move_entries(place, out, earlier, sorted(written))


def in_the_way(path: Path) -> DataError:
    return DataError(f"{path}: is in the way, and tokmill did not write it; move it, or choose another --out")


def _holds_only(out: Path, owned: set[str]) -> bool:
    allowed = owned | {parent.as_posix() for name in owned for parent in Path(name).parents}
    return all(path.relative_to(out).as_posix() in allowed for path in out.rglob("*"))


def _lock(place: Path, out: Path) -> int:
    """Lock the workspace, and return the descriptor. The kernel drops the lock however the process dies."""
    while True:
        place.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileNotFoundError):  # another run has just finished, and removed it
            lock = os.open(place, os.O_RDONLY)
            with contextlib.ExitStack() as failed:
                failed.callback(os.close, lock)
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise DataError(f"{out}: another run is writing it; wait, or choose another --out") from None
                if os.path.samestat(os.fstat(lock), place.stat()):
                    failed.pop_all()
                    return lock


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one system call, where the system and the file system can."""
    library = ctypes.CDLL(None, use_errno=True)
    here, swap = -100, 2  # AT_FDCWD; RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS
    if hasattr(library, "renameat2"):
        return bool(library.renameat2(here, bytes(first), here, bytes(second), swap) == 0)
    return hasattr(library, "renamex_np") and library.renamex_np(bytes(first), bytes(second), swap) == 0


def _move_entries(place: Path, out: Path, earlier: list[str], written: list[str]) -> None:
    """Swap the files one by one. The manifest leaves first and arrives last, so no reader accepts a mixture."""
    (place / JOURNAL).write_text(json.dumps({"earlier": earlier, "written": written}))
    flush(place / JOURNAL)
    (place / JOURNAL).rename(out / JOURNAL)
    for name in sorted(earlier, key=lambda name: name != MANIFEST):
        _move(out / name, place / "old" / name)
    for name in sorted(written, key=lambda name: name == MANIFEST):
        _move(place / "new" / name, out / name)
    (out / JOURNAL).unlink()
    _remove_empty_folders(out, earlier)


def _undo(place: Path, out: Path) -> None:
    earlier, written = read_journal(out)
    if not written:
        return
    for name in sorted(written, key=lambda name: name != MANIFEST):
        if not (place / "new" / name).exists() and (out / name).exists():
            _move(out / name, place / "new" / name)
    _remove_empty_folders(out, written)
    for name in sorted(earlier, key=lambda name: name == MANIFEST):
        if os.path.lexists(place / "old" / name):
            _move(place / "old" / name, out / name)
    (out / JOURNAL).unlink()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _remove_empty_folders(out: Path, names: list[str]) -> None:
    for folder in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
        with contextlib.suppress(OSError):
            (out / folder).rmdir()
