"""A repository's DVC stages, tokmill's and the user's alike, and what each reads and writes."""

import graphlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tokmill import catalog
from tokmill.core.base.errors import SettingsError
from tokmill.core.base.filesystem import is_url
from tokmill.stage import PIPELINE, pipeline_paths, read_pipeline
from tokmill.versioning.dvc_adapter import resolved_stages

_SECTIONS = {entry.name: section for section, entry in catalog.SECTIONS.items()}


@dataclass(frozen=True, eq=False)
class DvcStage:
    """One stage, with its paths from the repository's root."""

    file: Path  # its dvc.yaml
    name: str
    wdir: Path
    deps: tuple[Path, ...]
    outs: tuple[Path, ...]
    in_git: tuple[Path, ...]  # the outs with `cache: false`
    definition: dict[str, Any]

    @property
    def address(self) -> str:
        """Its name for `dvc repro`."""
        return self.name if self.file == Path(PIPELINE) else f"{self.file.as_posix()}:{self.name}"

    @property
    def section(self) -> str | None:
        """The section of params.yaml whose job it runs, or None for a user's stage."""
        group, at, _ = self.address.partition("@")
        return _SECTIONS.get(group) if at else None

    def reads_from(self, other: "DvcStage") -> bool:
        return any(overlaps(dep, other.outs) for dep in self.deps)


def stages_of(root: Path) -> list[DvcStage]:
    """Return every stage, each after the stages that it reads from."""
    stages = []
    for file in pipeline_paths(root):
        try:
            stages += [_stage(file, *named) for named in resolved_stages(root, file, read_pipeline(root, file)).items()]
        except (AttributeError, TypeError):
            raise SettingsError(f"{file}: a stage has the wrong form; `dvc stage list` says where") from None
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


def joined(folder: Path, path: str | Path) -> Path:
    return Path(os.path.normpath(folder / path))


def _stage(file: Path, name: str, definition: dict[str, Any]) -> DvcStage:
    wdir = joined(file.parent, definition.get("wdir", "."))
    written = [item for kind in ("outs", "metrics", "plots") for item in definition.get(kind) or []]
    outs = {
        joined(wdir, path): options or {}
        for item in written
        for path, options in (item if isinstance(item, dict) else {item: None}).items()
    }
    deps = tuple(joined(wdir, dep) for dep in definition.get("deps") or [] if not is_url(dep))
    in_git = tuple(path for path, options in outs.items() if not options.get("cache", True))
    return DvcStage(file, name, wdir, deps, tuple(outs), in_git, definition)
