"""Rebuild the stages in a temporary copy, and fail if an output's hash or a metric differs from the committed one."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tokmill.core.base.errors import DataError, printable, warn
from tokmill.core.base.job import Job
from tokmill.core.base.metrics import Metrics, flattened
from tokmill.core.base.settings import setting
from tokmill.outputs.lock import LOCK
from tokmill.repository import selection
from tokmill.repository.causes import causes_of
from tokmill.repository.changes import at_most
from tokmill.repository.dvc_store import dvc_hash, fetch, unpushed
from tokmill.repository.graph import DvcStage, Reader, file_reader, overlaps
from tokmill.repository.programs import committed, repository_root
from tokmill.repository.rebuild import rebuild
from tokmill.repository.repro import checked_pipeline
from tokmill.repository.snapshot import Snapshot
from tokmill.stage import HEADLINES


@dataclass(frozen=True, kw_only=True)
class Settings:
    stage: tuple[str, ...] = setting((), "rebuild only these, such as learn@polish or learn", positional=True)
    since: str | None = setting(None, "rebuild only what changed since this commit, branch or tag, and what follows it")
    pushed: bool = setting(False, "also fail if the DVC remote lacks an output or input of the last commit")


def run(settings: Settings) -> Metrics:
    root = repository_root()
    params, stages = checked_pipeline(root)
    is_committed = committed(root, LOCK) is not None
    recorded = _recorded(root, is_committed)
    chosen = selection.named(stages, settings.stage) if settings.stage or settings.since else set(stages)
    if settings.since:
        chosen |= selection.changed(stages, recorded, Snapshot.of(root, settings.since), Snapshot.of(root))
    lacking = unpushed(root, "HEAD") if settings.pushed else []

    with tempfile.TemporaryDirectory(prefix="tokmill-check-") as name:
        kept = {stage for stage in stages if _is_kept(root, stage, params, recorded)}
        again, supplied = _plan(root, stages, chosen - kept, kept, recorded, Path(name, "fetched"))
        made = file_reader(rebuild(root, Path(name), again, supplied))
        used = {stage for stage in kept if stage in chosen or any(other.reads_from(stage) for other in again)}
        found = {stage: list(_kept_differences(root, stage, recorded)) for stage in stages if stage in used}
        found |= {stage: list(_differences(stage, recorded, made)) for stage in again}
        causes = causes_of(root, [stage for stage in again if found[stage]], stages, recorded, made)
    differ = [stage for stage in found if found[stage]]
    return {
        "stages": len(found),
        "skipped": len(stages) - len(found),
        "committed": is_committed,
        "differences": [fault for stage in differ for fault in found[stage]],
        "causes": causes,
        "effects": [
            {"stage": s.address, "after": [o.address for o in differ if s.reads_from(o)], "differences": found[s]}
            for s in differ
        ],
        "unpushed": lacking,
    }


def failed(metrics: Metrics) -> bool:
    return bool(metrics["differences"] or metrics["unpushed"])


def summary(metrics: Metrics) -> str:
    whose = "the committed hashes and metrics" if metrics["committed"] else "the hashes and metrics here; commit them"
    lines = [f"All {metrics['stages']} stages give {whose}."]
    if metrics["skipped"]:
        lines = [f"Checked {metrics['stages']} of {metrics['stages'] + metrics['skipped']} stages. They give {whose}."]
    if metrics["skipped"] and not metrics["stages"]:
        lines = ["No stage has changed, so none was rebuilt."]
    if metrics["differences"]:
        lines = list(_explanation(metrics["causes"], metrics["effects"]))
    if metrics["unpushed"]:
        lines += ["The remote lacks these, so `dvc pull` would fail; run `dvc push` where they were made:"]
        lines += [f"  {path}" for path in at_most(20, metrics["unpushed"])]
    return "\n".join(map(printable, lines))


def _explanation(causes: list[Metrics], effects: list[Metrics]) -> Iterator[str]:
    """The causes first. Only a difference that nothing explains is told in full."""
    yield "The rebuild differs from what is committed" + (", because:" if causes else ":")
    yield from (f"  {line}" for line in at_most(10, [cause["cause"] for cause in causes]))
    yield from ["That changes:"] * bool(causes)
    touched = {stage for cause in causes for stage in cause["stages"]}
    later = [effect["stage"] for effect in effects if effect["after"] and effect["stage"] not in touched]
    unexplained = [effect for effect in effects if effect["stage"] not in {*touched, *later}]
    for effect in effects:
        if effect["stage"] in touched:
            yield from (f"  {line}" for line in effect["differences"][:2])
    yield from ["With no change to their inputs or params, these differ too:"] * bool(causes and unexplained)
    yield from (f"  {line}" for effect in unexplained for line in effect["differences"])
    if later:
        yield f"The stages that follow differ too: {', '.join(later)}. --json lists every difference."
    for undo in dict.fromkeys(cause["undo"] for cause in causes if cause["undo"]):
        yield f"To get the committed input back, run `{undo}`."
    yield "Only if the change is meant, run `tokmill repro` and commit what it changes."


def _recorded(root: Path, is_committed: bool) -> Reader:
    if is_committed:
        return Snapshot.of(root, "HEAD").read
    if not (root / LOCK).is_file():
        raise DataError(f"there is no {LOCK} to check against; run `tokmill repro` and commit it")
    warn(f"{LOCK} is not committed yet, so the files here are checked")
    return file_reader(root)


def _is_kept(root: Path, stage: DvcStage, params: Metrics, recorded: Reader) -> bool:
    """A frozen stage is not run again, nor is a download that is here and was asked for as it is now."""
    if stage.section != "downloads":
        return bool(stage.definition.get("frozen"))
    entry = stage.locked(recorded)
    return bool(entry) and not selection.changed_params(entry, params) and (root / stage.outs[0]).is_dir()


def _plan(
    root: Path, stages: list[DvcStage], wanted: set[DvcStage], kept: set[DvcStage], recorded: Reader, fetched: Path
) -> tuple[list[DvcStage], dict[Path, Path]]:
    """The stages to rebuild, and where to find each other stage's out that they read.

    Such an out must have its committed hash. If neither the workspace nor DVC has it, its stage is rebuilt too.
    """
    again = set(wanted)
    supplied: dict[Path, Path] = {}
    for stage in reversed(stages):
        if stage in again or stage in kept:
            continue
        deps, locked = [dep for other in again for dep in other.deps], stage.hashes(stage.locked(recorded), "outs")
        needed = {out: _find(root, out, locked.get(out), fetched) for out in stage.outs if overlaps(out, deps)}
        if all(needed.values()):
            supplied |= {out: place for out, place in needed.items() if place}
        else:
            again.add(stage)
    return [stage for stage in stages if stage in again], supplied


def _find(root: Path, out: Path, digest: str | None, fetched: Path) -> Path | None:
    if digest and dvc_hash(root, out) == digest:
        return root / out
    with contextlib.suppress(DataError):
        fetch(root, "HEAD", out, fetched / out)
        if digest and dvc_hash(fetched, out) == digest:
            return fetched / out
    return None


def _kept_differences(root: Path, stage: DvcStage, recorded: Reader) -> Iterator[str]:
    locked = stage.hashes(stage.locked(recorded), "outs")
    for out in stage.outs:
        if out not in stage.in_git and dvc_hash(root, out) != locked.get(out):
            yield f"{out}: the files here differ from the committed hash; `dvc checkout --force` or fetch them again"


def _differences(stage: DvcStage, recorded: Reader, made: Reader) -> Iterator[str]:
    if not (locked := stage.hashes(stage.locked(recorded), "outs")) and stage.outs:
        yield f"{stage.address}: is not in the committed {LOCK}"
        return
    rebuilt = stage.hashes(stage.locked(made), "outs")
    for out in stage.outs:
        path, digest = out.as_posix(), rebuilt.get(out)
        is_metrics = stage.section and out.parts[0] in ("metrics", HEADLINES)
        if is_metrics and (changes := list(_metric_changes(recorded(path), made(path)))):
            yield from (f"{path}: {change}" for change in at_most(10, changes))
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
