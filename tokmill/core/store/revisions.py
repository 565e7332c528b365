"""Files as a commit or a DVC experiment has them, whether git or DVC stores them."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError, SettingsError, first_line
from tokmill.core.base.filesystem import without_secrets


def commit_of(root: Path, revision: str) -> str:
    """The full hash of a commit, a branch, a tag or an experiment's name, as DVC resolves it."""
    from dvc.scm import SCM, RevError, SCMError, resolve_rev

    try:
        with contextlib.closing(SCM(os.fspath(root))) as git:
            return str(resolve_rev(git, resolve_rev(git, revision) + "^{commit}"))
    except (RevError, SCMError, ValueError) as error:
        if "ambiguous" in str(error):
            raise SettingsError(f"several experiments are called {revision!r}; name one by its commit") from None
        raise SettingsError(
            f"git finds no commit or experiment {revision!r}; check the name, or `git fetch` or `dvc exp pull` it"
        ) from None


def is_in_repository(path: Path) -> bool:
    return _nearest(path, ".git") is not None


@contextlib.contextmanager
def repository_at(root: Path, commit: str) -> Iterator[Any]:
    """DVC's view of a commit, with today's cache and remotes, which the commit may not know."""
    from dvc.config import Config
    from dvc.repo import Repo

    today = Config(os.path.abspath(root / ".dvc"))
    config = {key: today[key] for key in ("core", "remote", "cache")}
    with Repo(os.path.abspath(root), rev=commit, uninitialized=True, config=config) as repository:
        yield repository


def copy_at(folder: Path, revision: str, patterns: Sequence[str], target: Path) -> None:
    """Copy the files of `folder` that match a pattern into `target`. What the cache lacks comes from the remote."""
    from dvc.api import DVCFileSystem

    root = _nearest(folder, ".dvc") or _nearest(folder, ".git") or folder
    commit, within = commit_of(root, revision), "/" + Path(os.path.abspath(folder)).relative_to(root).as_posix()
    with _naming_faults(f"{os.path.relpath(folder)}@{revision}"), repository_at(root, commit) as repository:
        files = DVCFileSystem(repository)
        for inner in sorted({os.path.dirname(pattern) for pattern in patterns}):
            place = os.path.normpath(f"{within}/{inner}")
            for path in files.ls(place, detail=False) if files.isdir(place) else ():
                name = os.path.join(inner, os.path.basename(path))
                if any(fnmatchcase(name, pattern) for pattern in patterns) and files.isfile(path):
                    (target / inner).mkdir(parents=True, exist_ok=True)
                    (target / name).write_bytes(files.cat_file(path))


def _nearest(path: Path, mark: str) -> Path | None:
    whole = Path(os.path.abspath(path))
    return next((folder for folder in (whole, *whole.parents) if (folder / mark).exists()), None)


@contextlib.contextmanager
def _naming_faults(label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # DVC raises each remote's errors as they are
        raise DataError(
            f"{label}: DVC cannot give its files ({without_secrets(first_line(error))}); "
            "`dvc fetch --all-commits` or `dvc exp pull` brings them, if they were pushed"
        ) from None
