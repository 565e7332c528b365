"""DVC's hashes, cache and remote, read without a write to the workspace."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.filesystem import without_secrets
from tokmill.core.store.revisions import repository_at
from tokmill.outputs import lock

Listing = dict[str, str]  # the MD5 of each file, by its path within a folder; a lone file's is under "."


def tracked_files(root: Path, path: Path) -> list[str]:
    """The files of a folder that DVC hashes: it skips what .dvcignore names, and other repositories."""
    from dvc.fs import localfs
    from dvc.ignore import DvcIgnoreFilter

    folder = os.path.abspath(root / path)
    files = DvcIgnoreFilter(localfs, os.path.abspath(root)).find(localfs, folder)
    return sorted(Path(file).relative_to(folder).as_posix() for file in files)


def listing(root: Path, path: Path) -> Listing:
    names = tracked_files(root, path) if (root / path).is_dir() else ["."] * (root / path).is_file()
    return {name: lock.dvc_hash(root / path / name) for name in names}


def dvc_hash(root: Path, path: Path) -> str | None:
    """The hash that dvc.lock would give a file or folder, or None if it is not there."""
    if not (root / path).exists():
        return None
    return lock.dvc_hash(root / path, tracked_files(root, path) if (root / path).is_dir() else None)


def listing_at(root: Path, commit: str, path: Path) -> Listing:
    """A file or folder as a commit has it, in git or in DVC. Of DVC's files only the list is fetched."""
    with _opened(root, commit) as repository:
        files, place = repository.dvcfs, f"/{path.as_posix()}"
        found = files.fs.find(place, detail=True) if files.isdir(place) else {place: files.info(place)}
        return {
            os.path.relpath(name, place): info.get("md5") or hashlib.md5(files.cat_file(name)).hexdigest()
            for name, info in found.items()
        }


def fetch(root: Path, commit: str, path: Path, target: Path) -> None:
    """Copy an out of a commit from the cache or the remote."""
    with _opened(root, commit) as repository:
        target.parent.mkdir(parents=True, exist_ok=True)
        repository.dvcfs.get(f"/{path.as_posix()}", os.path.abspath(target))


def unpushed(root: Path, commit: str) -> list[str]:
    """The outs and `dvc add`ed inputs of a commit that are not on the remote in full."""
    with _opened(root, commit) as repository:
        if not repository.config["core"].get("remote"):
            raise DataError("there is no DVC remote to look in; add one with `dvc remote add --default NAME URL`")
        # An import stays with the repository that it came from.
        outs = [out for out in repository.index.outs if out.use_cache and out.can_push and not out.stage.is_repo_import]
        lacking = [
            out for out in outs if not _is_on(repository.cloud.get_remote_odb(out.remote, hash_name=out.hash_name), out)
        ]
        return sorted(os.path.relpath(out.fs_path, repository.root_dir) for out in lacking)


def _is_on(remote: Any, out: Any) -> bool:
    """`dvc status --cloud` would pass over a folder that a fresh clone's cache lacks too."""
    from dvc_data.hashfile.status import status

    try:
        return bool(out.hash_info) and not status(remote, [out.hash_info], shallow=False).missing
    except FileNotFoundError:  # the folder's list of files
        return False


@contextlib.contextmanager
def _opened(root: Path, commit: str) -> Iterator[Any]:
    logging.getLogger("dvc").setLevel(logging.ERROR)  # it warns of each file that is missing
    try:
        with repository_at(root, commit) as repository:
            yield repository
    except DataError:
        raise
    except Exception as error:  # DVC raises each remote's errors as they are
        raise DataError(f"DVC cannot read its cache or remote: {without_secrets(first_line(error))}") from None
