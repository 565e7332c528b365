"""Running stages again in a temporary copy of the repository."""

import os
import shutil
import sys
from pathlib import Path

from tokmill import catalog
from tokmill.core.base.errors import DataError
from tokmill.outputs.lock import LOCK
from tokmill.repository.graph import DvcStage, joined
from tokmill.versioning import dvc_adapter
from tokmill.versioning.git import git


def rebuild(root: Path, temporary: Path, stages: list[DvcStage], supplied: dict[Path, Path]) -> Path:
    """Run these stages from nothing in a copy within `temporary`, and return the copy.

    What else they read comes from the workspace, unless `supplied` says where it is.
    """
    if not stages:
        return temporary
    copy = _copy(root, temporary, stages, supplied)
    environment = {
        "DVC_SITE_CACHE_DIR": str(temporary / ".dvc-state"),
        "DVC_NO_ANALYTICS": "1",
        "TOKMILL_PARTS": "off",
        "PWD": str(copy),
    }
    command = ["repro", "--single-item", "--force", "--no-commit", "--no-run-cache", *(s.address for s in stages)]
    if dvc_adapter.run(copy, *command, stdout=sys.stderr.fileno(), environment=environment):
        raise DataError("a stage failed in the rebuild; its message is above")
    return copy


def _copy(root: Path, temporary: Path, stages: list[DvcStage], supplied: dict[Path, Path]) -> Path:
    """Make a folder with the stages' deps and the files that git would track, less what the stages write."""
    outs = {out for stage in stages for out in stage.outs}
    if absolute := sorted(out for out in outs if out.is_absolute()):
        raise DataError(f"{absolute[0]}: a rebuild would overwrite this out, as its path is absolute; make it relative")
    deps = {dep for stage in stages for dep in stage.deps if not dep.is_absolute()}
    depth = 1 + max((path.parts.count("..") for path in deps | outs), default=0)
    copy = temporary.joinpath(*["tokmill-copy"] * depth)
    (copy / ".dvc").mkdir(parents=True)
    (copy / ".dvc/config").write_text("[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n")
    # tokmill's stages never write to what they read, so links will do. A user's stage might.
    may_link = all(stage.section for stage in stages)
    # A shared folder holds the user's code, and its files must not lead out of it.
    shared = {catalog.load(catalog.SECTIONS[stage.section]).shared_folder for stage in stages if stage.section}

    def provide(path: Path, source: Path, left_out: set[Path]) -> None:
        target = joined(copy, path)
        if path in left_out or path.name in (LOCK, ".dvc", ".git"):
            return
        if source.is_dir():
            target.mkdir(parents=True, exist_ok=True)
            for name in os.listdir(source):
                provide(path / name, source / name, left_out)
        elif source.is_file() and not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            place = os.symlink if may_link and path.parts[0] not in shared else shutil.copy
            place(source.resolve(), target)

    listed = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").stdout
    names = {Path(name) for name in os.fsdecode(listed).split("\0") if name and not name.endswith(".dvc")}
    files = {name for name in names if name.parts[0] != ".dvc" and (root / name).is_file()}
    elsewhere = outs | set(supplied)
    for path in deps | files:
        if elsewhere.isdisjoint(path.parents):
            provide(path, root / path, elsewhere)
    for path, source in supplied.items():
        provide(path, source, set())
    for stage in stages:  # a script may count on a folder that is there in the workspace
        for folder in (stage.wdir, *(out.parent for out in stage.outs)):
            joined(copy, folder).mkdir(parents=True, exist_ok=True)
    return copy
