"""A job as one value. The command, the Python call, the DVC stage, `verify` and the card all work from it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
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
class CardPart:
    """What a job adds to the data card, beyond what every manifest records."""

    sections: dict[str, list[str]] = field(default_factory=dict)  # paragraphs of Markdown, by their section's title
    languages: Sequence[str] = ()
    task: str | None = None  # the Hub's task category, if a model is trained on this output
    measured: Sequence[str] = ()  # the SHA-256 of each tokenizer that it measured
    settings: dict[str, Any] = field(default_factory=dict)  # for its command, where `settings` lacks them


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
    # Patterns of names that no other program writes, by which `verify` knows an output that has lost its manifest.
    own_files: tuple[str, ...] = ()
    # Whether it would not read this input file, given the files that it did read and its manifest.
    skips_input: Callable[[Any, list[Any], dict[str, Any]], bool] = lambda file, read, manifest: False

    card: Callable[[str, dict[str, Any]], CardPart] = lambda folder, manifest: CardPart()
    is_measurement: bool = False  # its output describes what it reads, and so belongs in the card of that
    loader: Callable[[Path, str], Any] | None = None  # opens a split of its output for `show`

    @property
    def as_stage(self) -> Stage[Any]:
        return self.stage or Stage(self.settings, self.run, self.summary)
