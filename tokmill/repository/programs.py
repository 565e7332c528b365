"""Running git and DVC."""

import os
import subprocess
import sys
from pathlib import Path

from tokmill.core.base.errors import DataError

_READ_ONLY = {"GIT_OPTIONAL_LOCKS": "0"}  # or a mere `git diff` would rewrite the index


def git(root: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(["git", *arguments], cwd=root, capture_output=True, env=os.environ | _READ_ONLY)
    except FileNotFoundError:
        raise DataError("git is needed, and is not on PATH; install it") from None


def committed(root: Path, name: str, revision: str = "HEAD") -> bytes | None:
    """A file as a commit has it."""
    shown = git(root, "show", "--end-of-options", f"{revision}:./{name}")
    return None if shown.returncode else shown.stdout


def dvc(root: Path, *arguments: str, stdout: int | None = None, environment: dict[str, str] | None = None) -> int:
    """DVC takes a stage's `python` from PATH, so this interpreter's folder goes first."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    command = [sys.executable, "-m", "dvc", *arguments]
    with subprocess.Popen(
        command, cwd=root, env=os.environ | {"PATH": path} | (environment or {}), stdout=stdout
    ) as run:
        try:
            return run.wait()
        except KeyboardInterrupt:
            run.wait()  # it was interrupted too, and has locks to release
            raise


def repository_root() -> Path:
    """The nearest folder, from here up, that is the root of a DVC repository."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".dvc").is_dir()), here)
    return Path(os.path.relpath(root))
