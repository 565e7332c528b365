"""What differs between two states of a repository: params, versions and input files."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import DataError
from tokmill.core.base.pins import VERSIONS, parse_pins
from tokmill.repository.dvc_store import Listing, listing, listing_at
from tokmill.repository.graph import DvcStage, overlaps
from tokmill.repository.snapshot import Snapshot


def differing(before: dict[str, Any], now: dict[str, Any]) -> dict[str, tuple[Any, Any]]:
    """Both values of each key that changed, with None for one that is absent."""
    return {key: (before.get(key), now.get(key)) for key in before | now if before.get(key) != now.get(key)}


def value_text(value: Any) -> str:
    if value is None:
        return "unset"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def changed_versions(before: Snapshot, now: Snapshot) -> dict[str, tuple[Any, Any]]:
    return differing(*(parse_pins(snapshot.read(VERSIONS) or b"", VERSIONS) for snapshot in (before, now)))


def changed_inputs(before: Snapshot, now: Snapshot, stages: list[DvcStage]) -> dict[str, str]:
    """How each file changed that a stage reads and no stage writes, as far as the two locks tell."""
    outs, head = [out for stage in stages for out in stage.outs], Snapshot.of(now.root, "HEAD")
    earlier, later, at_head = (
        {dep: digest for stage in stages for dep, digest in stage.hashes(stage.locked(snapshot.read), "deps").items()}
        for snapshot in (before, now, head)
    )
    changes: dict[str, str] = {}
    for dep, digest in later.items():
        if earlier.get(dep, digest) != digest and not overlaps(dep, outs) and dep != Path(VERSIONS):
            # A commit's list of files saves hashing them.
            changes |= changed_files(before, head if at_head.get(dep) == digest else now, dep)
    return changes


def changed_files(before: Snapshot, now: Snapshot, path: Path) -> dict[str, str]:
    """The files within a path that is known to have changed: `added`, `removed` or `changed`.

    Where a list of its files is not to be had, the path itself is the one entry.
    """
    try:
        changes = differing(_listing(before, path), _listing(now, path))
    except DataError:
        changes = {}
    kinds = {
        (path / name).as_posix(): "added" if old is None else "removed" if new is None else "changed"
        for name, (old, new) in sorted(changes.items())
    }
    return kinds or {path.as_posix(): "changed"}


def at_most(count: int, lines: list[str]) -> Iterator[str]:
    yield from lines[:count]
    if len(lines) > count:
        yield f"and {len(lines) - count:,} more"


def _listing(snapshot: Snapshot, path: Path) -> Listing:
    return listing_at(snapshot.root, snapshot.commit, path) if snapshot.commit else listing(snapshot.root, path)
