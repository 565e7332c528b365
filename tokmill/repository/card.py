"""Print a data card in Markdown, for the repository or for one output, from what the manifests record."""

import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics
from tokmill.core.base.settings import REQUIRED, Nested, Setting, describe, nested_pairs, setting
from tokmill.core.store.manifest import Manifest, read_manifest
from tokmill.outputs.lock import LOCK
from tokmill.repository.card_text import card_text
from tokmill.repository.graph import DvcStage
from tokmill.repository.state import State
from tokmill.stage import PARAMS, PIPELINE
from tokmill.versioning.git import committed, folder_with, git, repository_root


@dataclass(frozen=True, kw_only=True)
class Settings:
    dir: str | None = setting(None, "one output folder (default: every job of the repository)", positional=True)


def run(settings: Settings) -> Metrics:
    if settings.dir is None:
        return _of_stages(State.of(repository_root()), None)
    folder = Path(os.path.abspath(local_path(settings.dir)))
    manifest = read_manifest(local_path(settings.dir))
    if above := folder_with(PIPELINE, folder):
        now = State.of(Path(os.path.relpath(above)))
        if target := next((each for each in now.stages if each.section and above / each.outs[0] == folder), None):
            return _of_stages(now, target)
    rebuild = {"commands": _commands(manifest, folder.name), "commit": None, "own_stages": []}
    return {"name": folder.name, "manifests": {folder.name: manifest}, "rebuild": rebuild}


def _behind(target: DvcStage, stages: list[DvcStage]) -> list[DvcStage]:
    """Return the stage, all that it is made from, and the stages that measure any of those."""
    needed = {target}
    for stage in reversed(stages):
        if any(other.reads_from(stage) for other in needed):
            needed.add(stage)
    readers = (stage for stage in stages if stage.section and any(map(stage.reads_from, needed)))
    needed |= {stage for stage in readers if catalog.load(catalog.SECTIONS[str(stage.section)]).is_measurement}
    return [stage for stage in stages if stage in needed]


def _of_stages(now: State, target: DvcStage | None) -> Metrics:
    """Gather the card of the repository, or of the stage `target`. A stale output is refused."""
    if not now.jobs:
        raise DataError(f"{PARAMS} has no job to describe; name an output folder")
    root, stages, stale = now.root, _behind(target, now.stages) if target else now.stages, now.stale()
    manifests = {}
    for stage in stages:
        if stage.section:
            manifest = manifests[out := stage.outs[0].as_posix()] = read_manifest(root / stage.outs[0])
            if stage in stale or manifest["metrics"] != now.metrics(stage.section, stage.outs[0].name):
                raise DataError(f"{out}: is not the result of {PARAMS}; run `dvc checkout` or `tokmill repro` first")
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


def _commands(manifest: Manifest, out: str) -> list[str]:
    """Return the command that makes an output again, if there is one. Words such as INPUT stand for its paths."""
    if manifest["job"] not in catalog.JOBS:
        return []
    values = manifest["settings"] | {"max_bad": manifest["metrics"].get("records", {}).get("bad", 0), "out": out}
    values |= (job := catalog.job_of(manifest)).card(out, manifest).settings
    words = ["tokmill", job.name]
    for field in sorted(describe(job.settings).values(), key=lambda field: not field.about.positional):
        value = values.get(field.name, field.name.upper() if field.default is REQUIRED else field.default)
        if field.default is REQUIRED or json.dumps(value) != json.dumps(field.default):
            words += _flag_words(field, value)
    return [shlex.join(words)]


def _flag_words(field: Setting, value: Any) -> Iterator[str]:
    flag = "--" + field.name.replace("_", "-")
    if isinstance(value, bool):
        yield flag if value else f"--no-{flag[2:]}"
    elif isinstance(value, dict) or (field.kind is Nested and isinstance(value, list)):
        for key, item in nested_pairs(value).items():
            text = item if isinstance(item, str) else json.dumps(item)
            yield from (flag, f"{key}={text}" if key else text)
    else:
        for item in map(str, value if isinstance(value, list) else [value]):
            yield from [item] if field.about.positional else [f"{flag}={item}"] if item[:1] == "-" else [flag, item]


JOB = Job(name="card", about=__doc__, settings=Settings, run=run, summary=card_text)
