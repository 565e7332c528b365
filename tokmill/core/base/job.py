"""A job as one value. The command, the Python call, the DVC stage and `verify` all work from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from tokmill.core.base.metrics import Metrics

Settings = TypeVar("Settings")


@dataclass(frozen=True)
class Plot:
    file: str  # a CSV in the job's output folder; its stage copies it to plots/SECTION/NAME-FILE
    x: str
    y: str
    title: str
    template: str = "linear"  # one of DVC's


@dataclass(frozen=True)
class Stage(Generic[Settings]):
    """How a job runs in `params.yaml`, where each file that it reads must be one local path."""

    settings: type[Settings]
    run: Callable[[Settings], Metrics]
    summary: Callable[[Metrics], str]


@dataclass(frozen=True, kw_only=True)
class Job(Generic[Settings]):
    name: str
    about: str  # its first paragraph is the command's help
    settings: type[Settings]
    run: Callable[[Settings], Metrics]
    summary: Callable[[Metrics], str]
    failed: Callable[[Metrics], bool] = lambda metrics: False  # for exit code 1
    passes_on: str | None = None  # the setting that takes all arguments unparsed, for another program

    section: str | None = None  # of params.yaml
    stage: Stage[Any] | None = None  # only where it differs from the command
    plots: tuple[Plot, ...] = ()
    headline: Callable[[Metrics], Metrics] = lambda metrics: {}  # the few figures that `dvc metrics diff` shows
    # DVC has no optional deps. So every job of the section depends on this folder, and names files within it.
    shared_folder: str | None = None

    # What `verify` finds wrong with a folder, given its manifest, once the hashes hold.
    verify: Callable[[Path, dict[str, Any]], Iterator[str]] = lambda folder, manifest: iter(())
    # Of the files in a folder that its manifest does not name, those that should not be there.
    unexpected_files: Callable[[set[str], dict[str, Any]], set[str]] = lambda names, manifest: names

    @property
    def as_stage(self) -> Stage[Any]:
        return self.stage or Stage(self.settings, self.run, self.summary)
