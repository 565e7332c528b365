"""Why a rebuilt stage differs from the committed one: an input file, a param, a version or its command."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokmill.core.base.metrics import Metrics, flattened
from tokmill.core.base.pins import VERSIONS
from tokmill.outputs.lock import LOCK
from tokmill.repository.changes import changed_files, changed_versions, differing, value_text
from tokmill.repository.graph import DvcStage, Reader
from tokmill.repository.programs import git
from tokmill.repository.snapshot import Snapshot


def causes_of(
    root: Path, differ: list[DvcStage], stages: list[DvcStage], recorded: Reader, made: Reader
) -> list[Metrics]:
    """Each cause once, with the stages that it touches directly, and a command that would undo it."""
    if not differ:
        return []
    now, outs = Snapshot.of(root), {out for stage in stages for out in stage.outs}
    # The commit that last changed the lock has the inputs that went into it.
    then = Snapshot.of(root, git(root, "log", "-1", "--format=%H", "--", LOCK).stdout.decode().strip() or "HEAD")
    causes: dict[str, Metrics] = {}
    by_dep: dict[Path, list[tuple[str, str | None]]] = {}
    for stage in differ:
        old, new = stage.locked(recorded), stage.locked(made)
        found: list[tuple[str, str | None]] = [(cause, None) for cause in _settings(stage, old, new)] if old else []
        earlier = stage.hashes(old, "deps")
        for dep, digest in stage.hashes(new, "deps").items():
            if earlier.get(dep, digest) != digest and outs.isdisjoint([dep, *dep.parents]):
                if dep not in by_dep:
                    by_dep[dep] = list(_files(then, now, dep))
                found += by_dep[dep]
        for cause, undo in found:
            causes.setdefault(cause, {"cause": cause, "undo": undo, "stages": []})["stages"].append(stage.address)
    return list(causes.values())


def _settings(stage: DvcStage, old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    if old.get("cmd") != new.get("cmd"):
        yield f"{stage.file}: the command of {stage.name} has changed"
    for file in old.get("params", {}) | new.get("params", {}):
        before, now = (flattened(entry.get("params", {}).get(file, {})) for entry in (old, new))
        for key, (locked, value) in differing(before, now).items():
            yield f"{file}: {key} is {value_text(value)}, not {value_text(locked)}"


def _files(then: Snapshot, now: Snapshot, dep: Path) -> Iterator[tuple[str, str | None]]:
    if dep == Path(VERSIONS) and (versions := changed_versions(then, now)):
        yield from ((f"{dep}: {name} is {new}, not {old}", None) for name, (old, new) in versions.items())
        return
    for path, how in changed_files(then, now, dep).items():
        pointers = (f"{place}.dvc" for place in (Path(path), *Path(path).parents[:-1]))
        pointer = next((name for name in pointers if now.read(name)), None)
        # After a new `dvc add`, the pointer itself has to go back first.
        restore = f"git checkout {then.name[:12]} -- {{0}} && " * bool(
            pointer and now.read(pointer) != then.read(pointer)
        )
        yield f"{path}: {how}", pointer and f"{restore}dvc checkout --force {{0}}".format(shlex.quote(pointer))
