"""Which stages `check` rebuilds: those named, or those that changed since a revision."""

import functools
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import SettingsError, suggest
from tokmill.repository.dvc_store import dvc_hash
from tokmill.repository.graph import DvcStage, Reader
from tokmill.repository.snapshot import Snapshot
from tokmill.stage import PARAMS


def named(stages: list[DvcStage], names: tuple[str, ...]) -> set[DvcStage]:
    """A name is a stage's, such as learn@polish, or a group's, such as learn."""
    known: dict[str, set[DvcStage]] = {}
    for stage in stages:
        for name in (stage.address, stage.address.partition("@")[0]):
            known.setdefault(name, set()).add(stage)
    if unknown := [name for name in names if name not in known]:
        raise SettingsError(f"there is no stage {unknown[0]!r}; {suggest(unknown[0], known)}")
    return {stage for name in names for stage in known[name]}


def changed(stages: list[DvcStage], recorded: Reader, since: Snapshot, now: Snapshot) -> set[DvcStage]:
    """The stages whose results are not those of `since`, or do not follow from what is here, and all after them."""
    outs = {out for stage in stages for out in stage.outs}
    hash_here = functools.cache(functools.partial(dvc_hash, now.root))

    def has_changed(stage: DvcStage) -> bool:
        entry = stage.locked(recorded)
        deps, locked_outs = stage.hashes(entry, "deps"), stage.hashes(entry, "outs")
        files = [name for name in entry.get("params", {}) if name != PARAMS or stage.wdir != Path()]
        return bool(
            entry != stage.locked(since.read)
            or entry.get("cmd") != stage.definition.get("cmd")
            or stage.definition.get("always_changed")
            or (set(deps), set(locked_outs)) != (set(stage.deps), set(stage.outs))
            or (stage.section is None and not deps)
            or any(recorded(out.as_posix()) != since.read(out.as_posix()) for out in stage.in_git)
            or any(now.read(path := f"{stage.wdir}/{name}") != since.read(path) for name in files)
            or (not files and changed_params(entry, now.params))
            or any(hash_here(dep) != digest for dep, digest in deps.items() if outs.isdisjoint([dep, *dep.parents]))
        )

    found: set[DvcStage] = set()
    for stage in stages:
        if any(map(stage.reads_from, found)) or has_changed(stage):
            found.add(stage)
    return found


def changed_params(entry: dict[str, Any], params: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The keys of params.yaml that are no longer as a lock entry has them, each with both values."""
    changes = {}
    for key, locked in entry.get("params", {}).get(PARAMS, {}).items():
        value: Any = params
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
        if value != locked:
            changes[key] = (locked, value)
    return changes
