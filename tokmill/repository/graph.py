"""A repository's DVC stages, tokmill's and the user's alike: what each reads and writes, and what the lock says."""

import functools
import graphlib
import os
import re
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from tokmill import catalog
from tokmill.core.base.errors import DataError, SettingsError, first_line
from tokmill.core.base.filesystem import is_url
from tokmill.outputs.lock import LOCK
from tokmill.stage import PIPELINE, pipeline_paths, read_pipeline

Reader = Callable[[str], bytes | None]  # a file by its path, from the workspace or from a commit

_SECTIONS = {entry.name: section for section, entry in catalog.SECTIONS.items()}


@dataclass(frozen=True)
class DvcStage:
    """Its paths start from the repository's root."""

    file: Path  # its dvc.yaml
    name: str
    wdir: Path
    deps: tuple[Path, ...]
    outs: tuple[Path, ...]
    in_git: tuple[Path, ...]  # the outs with `cache: false`
    definition: dict[str, Any]

    def __hash__(self) -> int:
        return hash(self.address)

    @property
    def address(self) -> str:
        """Its name for `dvc repro`."""
        return self.name if self.file == Path(PIPELINE) else f"{self.file.as_posix()}:{self.name}"

    @property
    def section(self) -> str | None:
        """The section of params.yaml that it runs a job of; None for a user's stage."""
        group, at, _ = self.address.partition("@")
        return _SECTIONS.get(group) if at else None

    def reads_from(self, other: "DvcStage") -> bool:
        return any(overlaps(dep, other.outs) for dep in self.deps)

    def locked(self, read: Reader) -> dict[str, Any]:
        """Its entry in the lock, which is empty if it never ran."""
        name = self.file.with_name(LOCK).as_posix()
        entry: dict[str, Any] = lock_entries(name, read(name)).get(self.name, {})
        return entry

    def hashes(self, entry: dict[str, Any], kind: str) -> dict[Path, str | None]:
        """The `deps` or the `outs` of a lock entry."""
        return {_joined(self.wdir, item["path"]): item.get("md5") for item in entry.get(kind, [])}


def stages_of(root: Path) -> list[DvcStage]:
    """Every stage, each after those that it reads from. Unlike opening a DVC repository, this writes nothing."""
    from dvc.exceptions import DvcException
    from dvc.fs import localfs
    from dvc.parsing import DataResolver

    stages = []
    for file in pipeline_paths(root):
        repository = types.SimpleNamespace(fs=localfs, config={})
        try:
            resolved = DataResolver(repository, str(root / file.parent), read_pipeline(root, file)).resolve()
            stages += [_stage(file, name, definition) for name, definition in resolved["stages"].items()]
        except (DvcException, AttributeError, TypeError) as error:
            remedy = "put it in quotes" if "of type 'date" in str(error) else "`dvc stage list` checks it"
            raise SettingsError(f"{file}: {' '.join(str(error).split())[:300]}; {remedy}") from None
    upstream = {stage: [other for other in stages if stage.reads_from(other)] for stage in stages}
    try:
        return list(graphlib.TopologicalSorter(upstream).static_order())
    except graphlib.CycleError as error:
        circle = " -> ".join(stage.address for stage in error.args[1])
        raise SettingsError(f"these stages read their own output: {circle}; name another input for one") from None


def overlaps(path: Path, others: Iterable[Path]) -> bool:
    """Whether the path is one of the others, lies in one, or holds one."""
    parts = path.parts
    return any(parts[: len(other.parts)] == other.parts[: len(parts)] for other in others)


def file_reader(root: Path) -> Reader:
    return lambda name: (root / name).read_bytes() if (root / name).is_file() else None


@functools.lru_cache(maxsize=8)
def lock_entries(name: str, stored: bytes | None) -> dict[str, Any]:
    if stored and re.search(rb"^(<{7}|>{7}) ", stored, re.MULTILINE):
        raise DataError(
            f"{name}: has a merge's conflict marks. Take one side with `git checkout HEAD -- {name}` (or delete it), "
            "then run `tokmill repro`, which also renews the metrics and plots, and commit"
        )
    try:
        return dict(YAML(typ="safe").load(stored)["stages"]) if stored else {}
    except (YAMLError, LookupError, TypeError, ValueError) as error:
        raise DataError(f"{name}: cannot be read ({first_line(error)}); delete it, and run `tokmill repro`") from None


def _stage(file: Path, name: str, definition: dict[str, Any]) -> DvcStage:
    wdir = _joined(file.parent, definition.get("wdir", "."))
    written = [item for kind in ("outs", "metrics", "plots") for item in definition.get(kind) or []]
    outs = {
        _joined(wdir, path): options or {}
        for item in written
        for path, options in (item if isinstance(item, dict) else {item: None}).items()
    }
    deps = tuple(_joined(wdir, dep) for dep in definition.get("deps") or [] if not is_url(dep))
    in_git = tuple(path for path, options in outs.items() if not options.get("cache", True))
    return DvcStage(file, name, wdir, deps, tuple(outs), in_git, definition)


def _joined(folder: Path, path: str) -> Path:
    return Path(os.path.normpath(folder / path))
