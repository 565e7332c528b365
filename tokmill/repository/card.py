"""Print a data card in Markdown, for the repository or for one output, from what the manifests record."""

import os
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import setting
from tokmill.core.store.manifest import Manifest, read_manifest
from tokmill.outputs.lock import LOCK, repository_above
from tokmill.repository.card_text import card_text
from tokmill.repository.command_line import command_of
from tokmill.repository.common_text import COMPARISONS
from tokmill.repository.graph import DvcStage, stages_of
from tokmill.repository.programs import committed, git, repository_root
from tokmill.repository.selection import changed_params
from tokmill.repository.snapshot import Snapshot
from tokmill.stage import PARAMS


@dataclass(frozen=True, kw_only=True)
class Settings:
    dir: str | None = setting(None, "one output folder (default: every job of the repository)", positional=True)


def run(settings: Settings) -> Metrics:
    if settings.dir is None:
        root = repository_root()
        return _of_stages(root, stages_of(root), None)
    folder = Path(os.path.abspath(local_path(settings.dir)))
    manifest = read_manifest(local_path(settings.dir))
    if above := repository_above(folder):
        stages = stages_of(root := Path(os.path.relpath(above)))
        if target := next((stage for stage in stages if stage.section and above / stage.outs[0] == folder), None):
            return _of_stages(root, _behind(target, stages), target)
    rebuild = {"commands": command_of(manifest, folder.name), "commit": None, "own_stages": []}
    return {"name": folder.name, "manifests": {folder.name: manifest}, "rebuild": rebuild}


def _behind(target: DvcStage, stages: list[DvcStage]) -> list[DvcStage]:
    """The stage, all that it is made from, and the comparisons that read any of those."""
    needed = {target}
    for stage in reversed(stages):
        if any(other.reads_from(stage) for other in needed):
            needed.add(stage)
    return [s for s in stages if s in needed or (s.section == COMPARISONS and any(map(s.reads_from, needed)))]


def _of_stages(root: Path, stages: list[DvcStage], target: DvcStage | None) -> Metrics:
    now = Snapshot.of(root)
    if not now.jobs:
        raise DataError(f"{PARAMS} has no job to describe; name an output folder")
    made = {out: digest for each in stages for out, digest in each.hashes(each.locked(now.read), "outs").items()}
    manifests = {stage.outs[0].as_posix(): _current(now, stage, made) for stage in stages if stage.section}
    commit = None
    if all(now.read(name) == committed(root, name) for name in (PARAMS, LOCK)):
        commit = git(root, "rev-parse", "HEAD").stdout.decode().strip()
    else:
        warn(f"{PARAMS} or {LOCK} is not committed, so the card names no commit; commit, and make it again")
    commands = [
        *([f"git checkout {commit}"] if commit else []),
        "pip install -r requirements.txt",
        *(["git ls-files -z '*.dvc' | xargs -0 dvc pull"] if git(root, "ls-files", "*.dvc").stdout else []),
        f"tokmill repro {target.address if target else ''}".strip(),
    ]
    own = [stage.address for stage in stages if not stage.section]
    name = root.resolve().name + (f": {target.outs[0].as_posix()}" if target else "")
    return {
        "name": name,
        "manifests": manifests,
        "rebuild": {"commands": commands, "commit": commit, "own_stages": own},
    }


def _current(now: Snapshot, stage: DvcStage, made: dict[Path, str | None]) -> Manifest:
    """A job's manifest, unless it comes from other params or earlier outputs than the card would name."""
    manifest = read_manifest(now.root / stage.outs[0])
    entry = stage.locked(now.read)
    deps = stage.hashes(entry, "deps")
    is_stale = changed_params(entry, now.params) or any(made.get(dep, digest) != digest for dep, digest in deps.items())
    if is_stale or manifest["metrics"] != now.metrics(str(stage.section), stage.outs[0].name):
        raise DataError(f"{stage.outs[0]}: is not the result of {PARAMS}; run `dvc checkout` or `tokmill repro` first")
    return manifest


JOB = Job(name="card", about=__doc__, settings=Settings, run=run, summary=card_text)
