"""Parts joined in a tree, on any worker. Each branch is stored, so one more file costs only the branches above it."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tokmill.core.engine.code_key import code_key, modules_held_by
from tokmill.core.engine.ordered import map_on_files
from tokmill.core.engine.part_store import PART, Chunk, NewPart, PartReader, PartStore, name_of
from tokmill.core.engine.parts import Part
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile

Join = Callable[[Iterator[Chunk]], Chunk]
"""Makes one chunk of several in order. It must be pure and associative, must pickle, and is keyed by its `repr`."""

_BRANCHES = 8  # on average, and twice that at most


@dataclass(frozen=True)
class Joined:
    name: str
    store: PartStore
    join: Join
    branches: tuple["Part | Joined", ...]

    @property
    def files(self) -> list[InputFile]:
        return [file for node in self.branches for file in (node.files if isinstance(node, Joined) else [node.file])]

    def chunks(self) -> Iterator[Chunk]:
        """Yield its one chunk, which is made again where it is lost or damaged."""
        return self.store.chunks(self.name, (), lambda: [self.make()])

    def make(self) -> Chunk:
        chunk = self.join(chunk for branch in self.branches for chunk in branch.chunks())
        with contextlib.closing(NewPart(self.store, self.name)) as stored:
            stored.add(chunk)
            stored.finish()
        return chunk


def joined(
    reading: Reading, groups: Mapping[str, Sequence[Part]], join: Join, workers: int | None
) -> dict[str, Joined]:
    """Join each group's parts, and return the roots."""
    roots: dict[str, Joined] = {}
    levels: Mapping[str, Sequence[Any]] = groups
    code = code_key(modules_held_by(join))
    while levels:
        levels = {group: [_above(run, join, code) for run in _runs(level)] for group, level in levels.items()}
        nodes = [node for level in levels.values() for node in level]
        for node in nodes:
            reading.need_part(node.name, *node.files)
        if missing := [node for node in nodes if not _is_stored(node)]:
            list(map_on_files(_make, missing, [missing[0].store.location], workers))
        roots |= {group: level[0] for group, level in levels.items() if len(level) == 1}
        levels = {group: level for group, level in levels.items() if len(level) > 1}
    return roots


def _runs(level: Sequence[Part | Joined]) -> list[list[Part | Joined]]:
    """Cut a level into the runs to join. Their names' hashes decide where, so a new file moves no other cut."""
    runs: list[list[Part | Joined]] = [[]]
    for node in level:
        if len(runs[-1]) == 2 * _BRANCHES or (len(runs[-1]) > 1 and int(node.name[:8], 16) % _BRANCHES == 0):
            runs.append([])
        runs[-1].append(node)
    return runs if len(level) > _BRANCHES else [list(level)]


def _above(run: Sequence[Part | Joined], join: Join, code: str) -> Joined:
    return Joined(name_of(PART, (code, join, [node.name for node in run])), run[0].store, join, tuple(run))


def _is_stored(node: Joined) -> bool:
    with contextlib.suppress(Exception), node.store.open(node.name) as file:
        PartReader(file, node.name)
        node.store.touch(node.name)
        return True
    return False


def _make(node: Joined) -> None:
    if node.store.is_writable:
        node.make()
