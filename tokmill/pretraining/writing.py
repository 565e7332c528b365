"""From parts and their fates to token files: a run of files for each split, or for each input file."""

import functools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import xxhash

from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import metric_key
from tokmill.core.engine.ordered import map_on_files
from tokmill.core.engine.parts import Part, Step, folder_of, scan, stream
from tokmill.core.engine.reading import Reading
from tokmill.core.read.files import InputFile
from tokmill.core.store.folder import Files, Folder
from tokmill.corpus.selection.fates import HELD_OUT, Selection, Table
from tokmill.pretraining.settings import Settings
from tokmill.pretraining.split import SplitWriter, Written
from tokmill.pretraining.token_files import ShardFormat


@dataclass(frozen=True)
class _FileTask:
    part: Part
    stem: str
    fates: list[Array]  # of each unit


def write_shards(
    folder: Folder, settings: Settings, reading: Reading, step: Step, format: ShardFormat
) -> tuple[dict[str, Written], Selection | None]:
    """Write every split. Return what each holds, and the selection, unless there was nothing to decide."""
    files = [file for files in reading.listing.with_train().values() for file in files]
    is_all_train = not settings.holdout and all(file.split == "train" for file in files)
    if is_all_train and not (settings.dedup or settings.is_mixed or settings.per_file):
        writer = SplitWriter(folder, settings, format, "train")  # then no token need wait on disk
        for done in stream(reading, step, files, label="encoding"):
            writer.add(done.file, done.value, np.ones(len(done.value["lengths"]), bool))
        return {"train": writer.close()}, None
    parts = {part.file: part for part in scan(reading, step, folder.scratch, files, label="encoding")}

    def tables(file: InputFile) -> Iterator[Table]:
        for chunk in parts[file].chunks("lines", "keys", "hashes", "lengths", "own_keys"):
            aliases = (chunk["own_keys"],) if settings.holdout else ()  # with none, they may not have been looked for
            yield Table(chunk["lines"], chunk["keys"], chunk["hashes"], chunk["lengths"], aliases)

    selection = Selection(settings, reading, tables)
    write = _write_per_file if settings.per_file else _write_splits
    return write(folder, settings, format, list(parts.values()), selection), selection


def _write_splits(
    folder: Folder, settings: Settings, format: ShardFormat, parts: list[Part], selection: Selection
) -> dict[str, Written]:
    writers = {name: SplitWriter(folder, settings, format, name) for name in selection.splits}
    mixture = selection.mixture
    for epoch in range(mixture.epochs if mixture else 1):
        for part in parts:
            file, fates = part.file, selection.fates[part.file]
            is_drawn = any(each.max(initial=0) > epoch for each in fates)
            is_mixed = is_drawn and file.split == "train"
            stretch = mixture.stretch(epoch, metric_key(file.source)) if mixture and is_mixed else None
            for chunk, fate in zip(part.chunks(), fates, strict=True) if is_drawn or not epoch else ():
                writers[str(file.split)].add(file, chunk, fate > epoch, stretch)
                if not epoch and "validation" in writers:
                    writers["validation"].add(file, chunk, fate == HELD_OUT)
    return {name: writer.close() for name, writer in writers.items()}


def _write_per_file(
    folder: Folder, settings: Settings, format: ShardFormat, parts: list[Part], selection: Selection
) -> dict[str, Written]:
    stems = _stems([part.file for part in parts])
    tasks = [_FileTask(part, stems[part.file], selection.fates[part.file]) for part in parts]
    work = functools.partial(_write_file, folder.for_worker(), settings, format)
    places = {str(folder.scratch), *(place for part in parts for place in (part.place, folder_of(part.file)))}
    totals = {name: Written() for name in selection.splits}
    for written, hashes in map_on_files(work, tasks, places, settings.workers):
        folder.adopt(hashes)
        for name, each in written.items():
            totals[name].add(each)
    return totals


def _write_file(
    folder: Files, settings: Settings, format: ShardFormat, task: _FileTask
) -> tuple[dict[str, Written], dict[str, str]]:
    folder, file = folder.for_worker(), task.part.file
    splits = {1: str(file.split)} | ({HELD_OUT: "validation"} if settings.holdout and file.split == "train" else {})
    writers = {fate: SplitWriter(folder, settings, format, split, task.stem) for fate, split in splits.items()}
    for chunk, fates in zip(task.part.chunks(), task.fates, strict=True):
        for fate, writer in writers.items():
            writer.add(file, chunk, fates == fate)
    return {splits[fate]: writer.close() for fate, writer in writers.items()}, folder.sealed()


def _stems(files: list[InputFile]) -> dict[InputFile, str]:
    """Name each file's shards: 'web/part 1.jsonl' -> 'web-part_1'. Names that would clash also get a hash."""
    stems = {file: re.sub(r"[^\w.-]", "_", file.stem.replace("/", "-")).encode()[-160:] for file in files}
    plain = {file: stem.decode(errors="ignore") for file, stem in stems.items()}
    claims = Counter(stem.casefold() for stem in plain.values())
    return {
        file: stem if claims[stem.casefold()] == 1 else f"{stem}-{xxhash.xxh3_64_hexdigest(file.name.encode())[:12]}"
        for file, stem in plain.items()
    }
