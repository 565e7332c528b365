"""Rebuild every stage in a temporary copy, and fail if an output's hash or a metric differs from the committed one."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import DataError, warn
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, flattened
from tokmill.core.store.swap import files_within
from tokmill.repository.graph import LOCK, DvcStage, Reader, file_reader
from tokmill.repository.programs import committed, repository_root
from tokmill.repository.rebuild import rebuilt
from tokmill.repository.repro import checked_pipeline
from tokmill.stage import HEADLINES, PARAMS


@dataclass(frozen=True, kw_only=True)
class Settings:
    pass


def run(settings: Settings) -> Metrics:
    root = repository_root()
    params, stages = checked_pipeline(root)
    is_committed = committed(root, LOCK) is not None
    recorded = _recorded(root, is_committed)
    kept = [stage for stage in stages if _is_kept(root, stage, params, recorded)]
    differences = [fault for stage in kept for fault in _kept_differences(root, stage, recorded)]
    again = [stage for stage in stages if stage not in kept]
    with rebuilt(root, again) as copy:
        differences += [fault for stage in again for fault in _differences(stage, recorded, file_reader(copy))]
    return {"stages": len(stages), "committed": is_committed, "differences": differences}


def failed(metrics: Metrics) -> bool:
    return bool(metrics["differences"])


def summary(metrics: Metrics) -> str:
    if not failed(metrics):
        whose = (
            "the committed hashes and metrics" if metrics["committed"] else "the hashes and metrics here; commit them"
        )
        return f"All {metrics['stages']} stages give {whose}."
    advice = "If that is meant, run `tokmill repro` and commit what it changes."
    return "\n  ".join(["The rebuild differs from what is committed:", *metrics["differences"]]) + f"\n{advice}"


def _recorded(root: Path, is_committed: bool) -> Reader:
    if is_committed:
        return lambda name: committed(root, name)
    if not (root / LOCK).is_file():
        raise DataError(f"there is no {LOCK} to check against; run `tokmill repro` and commit it")
    warn(f"{LOCK} is not committed yet, so the files here are checked")
    return file_reader(root)


def _is_kept(root: Path, stage: DvcStage, params: Metrics, recorded: Reader) -> bool:
    """A frozen stage is not run again, nor is a download that is here and was asked for as it is now."""
    if stage.section != "downloads":
        return bool(stage.definition.get("frozen"))
    name = stage.name.partition("@")[2]
    asked = stage.locked(recorded).get("params", {}).get(PARAMS, {}).get(f"downloads.{name}")
    return asked == params["downloads"][name] and (root / stage.outs[0]).is_dir()


def _kept_differences(root: Path, stage: DvcStage, recorded: Reader) -> Iterator[str]:
    locked = stage.hashes(stage.locked(recorded), "outs")
    for out in stage.outs:
        if out not in stage.in_git and _dvc_hash(root / out) != locked.get(out):
            yield f"{out}: the files here differ from the committed hash; `dvc checkout --force` or fetch them again"


def _dvc_hash(path: Path) -> str | None:
    if path.is_dir():
        listing = [{"md5": _dvc_hash(path / name), "relpath": name} for name in sorted(files_within(path))]
        return f"{hashlib.md5(json.dumps(listing).encode()).hexdigest()}.dir"
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "md5").hexdigest()


def _differences(stage: DvcStage, recorded: Reader, made: Reader) -> Iterator[str]:
    if not (locked := stage.hashes(stage.locked(recorded), "outs")) and stage.outs:
        yield f"{stage.address}: is not in the committed {LOCK}"
        return
    for out, digest in stage.hashes(stage.locked(made), "outs").items():
        path = out.as_posix()
        is_metrics = stage.section and out.parts[0] in ("metrics", HEADLINES)
        if is_metrics and (changes := list(_metric_changes(recorded(path), made(path)))):
            yield from (f"{path}: {change}" for change in changes[:10])
            if len(changes) > 10:
                yield f"{path}: and {len(changes) - 10} more"
        elif digest != locked.get(out):
            yield f"{path}: its hash is {digest}, not {locked.get(out)} ({stage.address})"
        elif out in stage.in_git and made(path) is not None and recorded(path) != made(path):
            yield f"{path}: differs from the committed file ({stage.address})"


def _metric_changes(recorded: bytes | None, made: bytes | None) -> Iterator[str]:
    try:
        old, new = (flattened(json.loads(file or b"")) for file in (recorded, made))
    except (ValueError, AttributeError):
        yield "is not committed, or is damaged"
        return
    for key in old | new:
        if old.get(key, "absent") != new.get(key, "absent"):
            yield f"{key} is {new.get(key, 'absent')}, not {old.get(key, 'absent')}"


JOB = Job(name="check", about=__doc__, settings=Settings, run=run, summary=summary, failed=failed)
