"""Running git, and finding the repository that a path lies in."""

import os
import subprocess
from pathlib import Path

from tokmill.core.base.errors import DataError

_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0"}  # or a mere `git diff` would rewrite the index


def git(root: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, env=os.environ | _READ_ONLY)
    except FileNotFoundError:
        raise DataError("git is needed, and is not on PATH; install it") from None


def committed(root: Path, name: str, revision: str = "HEAD") -> bytes | None:
    """Return a file's bytes in a commit, or None if the commit lacks the file."""
    shown = git(root, "show", "--end-of-options", f"{revision}:./{name}")
    return None if shown.returncode else shown.stdout


def folder_with(name: str, path: Path = Path()) -> Path | None:
    """Return the absolute path of the nearest folder, from `path` up, that holds `name`, such as `.git`."""
    whole = Path(os.path.abspath(path))
    return next((folder for folder in (whole, *whole.parents) if (folder / name).exists()), None)


def repository_root() -> Path:
    """Return the relative path of the DVC repository that we are in, or else of the working folder."""
    return Path(os.path.relpath(folder_with(".dvc") or Path()))
