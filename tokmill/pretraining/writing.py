"""From parts to token files, in three ways: in input order, for each input file, or as a mixture."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import metric_key
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.engine.ordered import map_on_files
from tokmill.core.engine.part_file import Chunk
from tokmill.core.engine.parts import Part, Step, folder_of, scan, stream
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import SPLITS, InputFile
from tokmill.core.store.folder import Files, Folder
from tokmill.corpus.selection.copies import Seen
from tokmill.corpus.selection.mixture import Mixture
from tokmill.pretraining.settings import Settings
from tokmill.pretraining.split import SplitWriter, Written
from tokmill.pretraining.token_files import ShardFormat

_OWN, _HELD_OUT, _DUPLICATE = range(3)  # a document's fate: its file's split, validation, or none


@dataclass(frozen=True)
class _FileTask:
    part: Part
    split: str
    stem: str
    fates: list[Array] | None  # of each unit, where they depend on other files


class Writing:
    def __init__(
        self, settings: Settings, reading: Reading, files: dict[str, list[InputFile]], step: Step, format: ShardFormat
    ) -> None:
        self._settings, self._reading, self._step, self._format = settings, reading, step, format
        # Train comes last, so that of two copies it is train's that goes.
        self._files = {name: files[name] for name in reversed(SPLITS) if name in files}
        self._holdout = 0.0 if "validation" in files else settings.holdout
        self._names = [name for name in SPLITS if name in files or (name == "validation" and settings.holdout)]
        self._seen = Seen() if settings.dedup else None
        self.sources = sorted({metric_key(file.source) for file in files["train"]})
        self.available: dict[str, int] | None = None  # in a mixture, each source's tokens before the drawing

    def write(self, folder: Folder) -> dict[str, Written]:
        if self._settings.per_file:
            return self._per_file(folder)
        writers = {name: SplitWriter(folder, self._settings, self._format, name) for name in self._names}
        for name, files in self._files.items():
            if name == "train" and self._settings.is_mixed:
                self._mix(scan(self._reading, self._step, folder.scratch, files, label=name), writers)
                continue
            for done in stream(self._reading, self._step, files, label=name):
                fates = self._decided(name, done.value)
                writers[name].add(done.file, done.value, fates == _OWN)
                if self._holdout:
                    writers["validation"].add(done.file, done.value, fates == _HELD_OUT)
        return {name: writer.close() for name, writer in writers.items()}

    def _decided(self, split: str, chunk: Chunk) -> Array:
        """Each document's fate, entered in the account. Call it once for each unit, in order."""
        fates = _fates(chunk, self._holdout * (split == "train"), self._settings.seed)
        if self._seen is not None:
            fates[~self._seen.add(chunk["hashes"])] = _DUPLICATE
        self._reading.recount(int((fates == _HELD_OUT).sum()), "kept", "held_out")
        self._reading.recount(int((fates == _DUPLICATE).sum()), "kept", "duplicate")
        return fates

    def _decided_for(self, split: str, part: Part) -> list[Array]:
        return [self._decided(split, chunk) for chunk in part.chunks("hashes", "group_hashes")]

    def _mix(self, parts: list[Part], writers: dict[str, SplitWriter]) -> None:
        fates = [self._decided_for("train", part) for part in parts]

        def tables() -> Iterator[tuple[str, Array, Array]]:
            for part, its_fates in zip(parts, fates, strict=True):
                for chunk, own in zip(part.chunks("hashes", "lengths"), its_fates, strict=True):
                    yield metric_key(part.file.source), chunk["hashes"][own == _OWN], chunk["lengths"][own == _OWN]

        mixture = Mixture(self._settings, self.sources, tables, self._settings.seed)
        self.available = mixture.available
        for epoch in range(mixture.epochs):
            for part, its_fates in zip(parts, fates, strict=True):
                source = metric_key(part.file.source)
                if epoch and not mixture.reaches(epoch, source):
                    continue
                for chunk, fate in zip(part.chunks(), its_fates, strict=True):
                    drawn = fate == _OWN
                    drawn[drawn] = mixture.drawn(epoch, source, chunk["hashes"][drawn])
                    if drawn.any():
                        writers["train"].add(part.file, chunk, drawn, mixture.stretch(epoch, source))
                    if not epoch:
                        self._reading.recount(int((fate == _OWN).sum() - drawn.sum()), "kept", "not_drawn")
                        if self._holdout:
                            writers["validation"].add(part.file, chunk, fate == _HELD_OUT)

    def _per_file(self, folder: Folder) -> dict[str, Written]:
        tasks, stems = [], _stems(self._reading.files)
        for name, files in self._files.items():
            for part in scan(self._reading, self._step, folder.scratch, files, label=name):
                fates = self._decided_for(name, part) if self._settings.dedup else None
                tasks.append(_FileTask(part, name, stems[part.file], fates))
        work = functools.partial(_write_file, folder.for_worker(), self._settings, self._format, self._holdout)
        places = {
            str(folder.scratch),
            *(place for task in tasks for place in (task.part.place, folder_of(task.part.file))),
        }
        totals = {name: Written() for name in self._names}
        for task, (written, hashes) in zip(
            tasks, map_on_files(work, tasks, places, self._settings.workers), strict=True
        ):
            folder.adopt(hashes)
            for name, each in written.items():
                totals[name].add(each)
                if name != task.split and task.fates is None:
                    self._reading.recount(each.documents.total(), "kept", "held_out")
        return totals


def _fates(chunk: Chunk, holdout: float, seed: int) -> Array:
    return np.where(within(draws(chunk["group_hashes"], seed, "holdout"), holdout), _HELD_OUT, _OWN).astype(np.int8)


def _write_file(
    folder: Files, settings: Settings, format: ShardFormat, holdout: float, task: _FileTask
) -> tuple[dict[str, Written], dict[str, str]]:
    folder, holdout = folder.for_worker(), holdout * (task.split == "train")
    splits = {_OWN: task.split} | ({_HELD_OUT: "validation"} if holdout else {})
    writers = {fate: SplitWriter(folder, settings, format, split, task.stem) for fate, split in splits.items()}
    for at, chunk in enumerate(task.part.chunks()):
        fates = _fates(chunk, holdout, settings.seed) if task.fates is None else task.fates[at]
        for fate, writer in writers.items():
            writer.add(task.part.file, chunk, fates == fate)
    return {splits[fate]: writer.close() for fate, writer in writers.items()}, folder.sealed()


def _stems(files: list[InputFile]) -> dict[InputFile, str]:
    """'web/part 1.jsonl' -> 'web-part_1'. Files that would share one also get a hash of their whole name."""
    stems = {file: re.sub(r"[^\w.-]", "_", file.stem.replace("/", "-")).encode()[-160:] for file in files}
    plain = {file: stem.decode(errors="ignore") for file, stem in stems.items()}
    claims = Counter(stem.casefold() for stem in plain.values())
    return {
        file: stem if claims[stem.casefold()] == 1 else f"{stem}-{xxhash.xxh3_64_hexdigest(file.name.encode())[:12]}"
        for file, stem in plain.items()
    }
