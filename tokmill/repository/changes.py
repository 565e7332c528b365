"""What differs between two states of a repository: params, commands, versions and input files."""

import json
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError
from tokmill.core.base.job import Metrics, flattened
from tokmill.outputs.lock import LOCK
from tokmill.repository.state import DvcStage, Locked, State, overlaps
from tokmill.versioning.git import git
from tokmill.versioning.pins import VERSIONS, parse_pins

_Cause = tuple[str, str | None]  # what changed, and a command that would undo it


def differing(before: dict[str, Any], now: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Return both values of each key that changed: {'a': 1, 'b': 2} and {'b': 2} -> {'a': (1, None)}."""
    return {key: (before.get(key), now.get(key)) for key in before | now if before.get(key) != now.get(key)}


def value_text(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def changed_versions(before: State, now: State) -> dict[str, tuple[Any, Any]]:
    return differing(*(parse_pins(state.read(VERSIONS) or b"", VERSIONS) for state in (before, now)))


def changed_inputs(before: State, now: State) -> dict[str, str]:
    """Return how each file changed that a stage reads and no stage writes, as far as the two locks tell."""
    outs, head = [out for stage in now.stages for out in stage.outs], State.of(now.root, "HEAD")
    earlier, later, at_head = (
        {dep: digest for stage in now.stages for dep, digest in state.locked(stage).deps.items()}
        for state in (before, now, head)
    )
    changes: dict[str, str] = {}
    for dep, digest in later.items():
        if earlier.get(dep, digest) != digest and not overlaps(dep, outs) and dep != Path(VERSIONS):
            # A commit's list of files saves hashing them.
            changes |= _changed_files(before, head if at_head.get(dep) == digest else now, dep)
    return changes


def causes_of(differ: list[DvcStage], now: State, recorded: State, rebuilt: State) -> list[Metrics]:
    """Say why these rebuilt stages differ: each cause once, with the stages that it touches and how to undo it."""
    if not differ:
        return []
    outs = {out for stage in now.stages for out in stage.outs}
    # The commit that last changed the lock has the inputs that went into it.
    then = State.of(now.root, git(now.root, "log", "-1", "--format=%H", "--", LOCK).stdout.decode().strip() or "HEAD")
    causes: dict[str, Metrics] = {}
    by_dep: dict[Path, list[_Cause]] = {}
    for stage in differ:
        old, new = recorded.locked(stage), rebuilt.locked(stage)
        found = list(_setting_causes(stage, old, new)) if old.cmd else []
        for dep, digest in new.deps.items():
            if old.deps.get(dep, digest) != digest and outs.isdisjoint([dep, *dep.parents]):
                if dep not in by_dep:
                    by_dep[dep] = list(_file_causes(then, now, dep))
                found += by_dep[dep]
        for cause, undo in found:
            causes.setdefault(cause, {"cause": cause, "undo": undo, "stages": []})["stages"].append(stage.address)
    return list(causes.values())


def _setting_causes(stage: DvcStage, old: Locked, new: Locked) -> Iterator[_Cause]:
    if old.cmd != new.cmd:
        yield f"{stage.file}: the command of {stage.name} has changed", None
    for file in old.params | new.params:
        before, now = (flattened(entry.params.get(file, {})) for entry in (old, new))
        for key, (locked, value) in differing(before, now).items():
            yield f"{file}: {key} is {value_text(value)}, not {value_text(locked)}", None


def _file_causes(then: State, now: State, dep: Path) -> Iterator[_Cause]:
    if dep == Path(VERSIONS) and (versions := changed_versions(then, now)):
        yield from ((f"{dep}: {name} is {new}, not {old}", None) for name, (old, new) in versions.items())
        return
    for path, how in _changed_files(then, now, dep).items():
        pointers = (f"{place}.dvc" for place in (Path(path), *Path(path).parents[:-1]))
        pointer = next((name for name in pointers if now.read(name)), None)
        undo = pointer and f"dvc checkout --force {shlex.quote(pointer)}"
        if pointer and now.read(pointer) != then.read(pointer):  # after a new `dvc add`, it has to go back first
            undo = f"git checkout {then.name[:12]} -- {shlex.quote(pointer)} && {undo}"
        yield f"{path}: {how}", undo


def _changed_files(before: State, now: State, path: Path) -> dict[str, str]:
    """Return `added`, `removed` or `changed` for each such file within a path that is known to have changed.

    Where a list of its files is not to be had, the path itself is the one entry.
    """
    try:
        changes = differing(before.listing(path), now.listing(path))
    except DataError:
        changes = {}
    kinds = {
        (path / name).as_posix(): "added" if old is None else "removed" if new is None else "changed"
        for name, (old, new) in sorted(changes.items())
    }
    return kinds or {path.as_posix(): "changed"}
