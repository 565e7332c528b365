"""From parts and their fates to token files: a run of files for each split, or for each input file."""

import functools
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash

from tokmill.core.base.job import Metrics, quantile, ratio
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.base.settings import recorded
from tokmill.core.engine.code_key import code_key
from tokmill.core.engine.origins import OriginWriter
from tokmill.core.engine.part_store import HASH, Chunk, PartStore, name_of
from tokmill.core.engine.parts import Part, Step, scan, stream, write_from
from tokmill.core.engine.reading import Reading, Work
from tokmill.core.read.files import InputFile
from tokmill.core.store.folder import Files, Folder
from tokmill.corpus.selection.fates import HELD_OUT, Selection, Table, by_source
from tokmill.corpus.selection.mixture import Mixture
from tokmill.pretraining.formats import Shard
from tokmill.pretraining.settings import Settings
from tokmill.pretraining.shuffle import Sorter, Stretch, shuffle_keys
from tokmill.pretraining.token_files import ShardFormat, ShardWriter

_FEW_TOKENS, _MOST_WAITING = 2**15, 64
_Fated = list[tuple[Part, list[tuple[Array | int, Array]]]]  # each part, with its `Selection.ranges`


@dataclass
class Written:
    """What some token files of one split hold. Those of several writers add up."""

    shards: list[Shard] = field(default_factory=list)
    origins: list[list[Any]] = field(default_factory=list)
    documents: Counter[str] = field(default_factory=Counter)  # by source
    tokens: Counter[str] = field(default_factory=Counter)
    text_bytes: Counter[str] = field(default_factory=Counter)
    special_text: int = 0  # documents
    # The documents of each length: exact, and small, as a trillion tokens have under 1.5 million lengths.
    lengths: Counter[int] = field(default_factory=Counter)

    def add(self, other: "Written") -> None:
        self.shards += other.shards
        self.origins += other.origins
        self.special_text += other.special_text
        for name in ("documents", "tokens", "text_bytes", "lengths"):
            getattr(self, name).update(getattr(other, name))

    def metrics(self, added: int) -> Metrics:
        """Return the split's metrics. `added` is the number of BOS and end tokens in each document."""
        count, tokens, lengths = self.documents.total(), self.tokens.total(), self.lengths
        return {
            "documents": count,
            "tokens": tokens,
            "files": len(self.shards),
            "bytes_per_token": ratio(self.text_bytes.total(), tokens - count * added),
            "length_p50": quantile(lengths, 0.5),
            "length_p95": quantile(lengths, 0.95),
            "max_length": max(lengths, default=0),
            "special_text": self.special_text,
        }

    def histogram(self) -> list[tuple[int, int, int]]:
        """Return each power of two, with the documents and tokens from that length up to the next power."""
        bins = np.zeros((max(self.lengths).bit_length(), 2), np.int64)
        for length, count in self.lengths.items():
            bins[length.bit_length() - 1] += (count, count * length)
        return [(2**power, documents, tokens) for power, (documents, tokens) in enumerate(bins.tolist())]


class SplitWriter:
    """Writes a whole split or, given a `stem`, one input file's share of it."""

    def __init__(self, folder: Files, format: ShardFormat, split: str, stem: str = "") -> None:
        name, scratch = f"{split}-{stem}" if stem else split, Path(tempfile.mkdtemp(dir=folder.scratch))
        self._shards = ShardWriter(folder, scratch, f"{split}/{name}" if format.split_folders else name, format)
        self._origins, self._written = OriginWriter(folder, name), Written()
        self._seed, self._sorter = format.shuffle, Sorter(scratch / "shuffled")
        self._waiting: list[tuple[Ragged, Ragged]] = []  # the ids and origins of small files, to write at once

    def add(
        self, file: InputFile, chunk: Chunk, chosen: Array, stretch: Callable[[str], Stretch] | None = None
    ) -> None:
        if not chosen.any():
            return
        ids, text_bytes, written = chunk["ids"].take(chosen), chunk["text_bytes"][chosen], self._written
        sources = by_source(file, chunk["sources"] and chunk["sources"].take(chosen))
        origins = self._origins.pack(file, chunk["lines"][chosen], chunk["record_ids"].take(chosen))
        if self._seed is None:
            self._waiting.append((ids, origins))
            if len(self._waiting) == _MOST_WAITING or len(ids.values) > _FEW_TOKENS:
                self._flush()
        else:
            keys = np.arange(self._sorter.count, self._sorter.count + len(ids), dtype=np.uint64)
            for source, rows in sources.items():
                keys[rows] = shuffle_keys(keys[rows], self._seed, stretch(source) if stretch else None)
            self._sorter.add((ids, origins), keys)
        distinct, counts = np.unique(lengths := ids.lengths, return_counts=True)
        written.lengths.update(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))
        for source, rows in sources.items():
            written.documents[source] += len(lengths[rows])
            written.tokens[source] += int(lengths[rows].sum())
            written.text_bytes[source] += int(text_bytes[rows].sum())
        written.special_text += int(chunk["special_text"][chosen].sum())

    def _flush(self) -> None:
        if self._waiting:
            ids, origins = (Ragged.stack(each) if each[1:] else each[0] for each in zip(*self._waiting, strict=True))
            self._shards.add(ids)
            self._origins.add(origins)
            self._waiting.clear()

    def close(self) -> Written:
        self._flush()
        for ids, origins in self._sorter.drain():
            self._shards.add(ids)
            self._origins.add(origins)
        self._shards.close()
        self._written.shards, self._written.origins = self._shards.shards, self._origins.close()
        return self._written


class Sharder:
    """Encodes the input and selects from it. `selection` is None where there is nothing to decide."""

    def __init__(self, scratch: Path, settings: Settings, reading: Reading, step: Step, format: ShardFormat) -> None:
        self._settings, self._reading, self._step, self._format = settings, reading, step, format
        self._files = [file for files in reading.listing.with_train().values() for file in files]
        self.selection: Selection | None = None
        holds_out = settings.holdout or any(file.split != "train" for file in self._files)
        if holds_out or settings.dedup or settings.mixtures or settings.per_file or settings.source_column:
            self._parts = {part.file: part for part in scan(reading, step, scratch, self._files, label="encoding")}
            self.selection = Selection(settings, reading, self._tables, scratch=scratch)

    def write(self, folder: Folder) -> dict[str, Written]:
        """Write every split, as it is selected now, and return what each holds."""
        if (selection := self.selection) is None:
            writer = SplitWriter(folder, self._format, "train")  # then no token need wait on disk
            for done in stream(self._reading, self._step, self._files, label="encoding"):
                writer.add(done.file, done.value, np.ones(len(done.value["lengths"]), bool))
            return {"train": writer.close()}
        fated = [(self._parts[file], selection.ranges(file)) for file in self._files]
        work = functools.partial(_write_splits, self._format, selection.splits, selection.mixture)
        if not self._settings.per_file:
            return work(folder, fated)
        stems, totals = _stems(self._files), {name: Written() for name in selection.splits}
        tasks = [([(part, ranges)], stems[part.file]) for part, ranges in fated]
        if store := self._reading.store:
            key = code_key(frozenset([__name__])), recorded(self._settings), self._format.tokenizer_name, [*totals]
            work = functools.partial(_unless_unchanged, work, store, key)
        for written in write_from([*self._parts.values()], folder, work, tasks, self._settings.workers):
            for name, each in written.items():
                totals[name].add(each)
        return totals

    def _tables(self, file: InputFile) -> Iterator[Table]:
        names = ("lines", "hashes", "lengths", "keys", "own_keys")
        for chunk in self._parts[file].chunks("sources", *names):
            yield Table(*(chunk[name] for name in names))._replace(sources=chunk["sources"])


def _write_splits(
    format: ShardFormat, splits: list[str], mixture: Mixture | None, folder: Files, parts: _Fated, stem: str = ""
) -> dict[str, Written]:
    writers = {name: SplitWriter(folder, format, name, stem) for name in splits}
    for epoch in range(mixture.epochs if mixture else 1):
        for part, units in parts:
            file, drawn = part.file, [(earlier <= epoch) & (epoch < fates) for earlier, fates in units]
            if epoch and not any(map(np.any, drawn)):
                continue
            stretch = functools.partial(mixture.stretch, epoch) if mixture and file.split == "train" else None
            for chunk, chosen, (_, fates) in zip(part.chunks(), drawn, units, strict=True):
                writers[str(file.split)].add(file, chunk, chosen, stretch)
                if not epoch and "validation" in writers:
                    writers["validation"].add(file, chunk, fates == HELD_OUT)
    return {name: writer.close() for name, writer in writers.items()}


def _unless_unchanged(
    write: Work[dict[str, Written]], store: PartStore, key: object, folder: Files, parts: _Fated, stem: str
) -> dict[str, Written]:
    """Keep one input file's token files from the earlier output, or else write them. The store gets only hashes."""
    [(part, ranges)], file = parts, parts[0][0].file
    fates = [xxhash.xxh3_128_digest(each.data) for _, each in ranges]
    name = name_of(HASH, (key, part.name, fates, stem, file.name, file.source, file.split, file.lineage))
    if (note := store.read_note(name)) and folder.keep(note[0]):
        return msgspec.convert(note[1], dict[str, Written], dec_hook=lambda _, counts: Counter(counts))
    written = write(folder, parts, stem)
    store.write_note(name, (folder.sealed(), written))
    return written


def _stems(files: list[InputFile]) -> dict[InputFile, str]:
    """Name each file's shards: 'web/part 1.jsonl' -> 'web-part_1'. Names that would clash also get a hash."""
    stems = {file: re.sub(r"[^\w.-]", "_", file.stem.replace("/", "-")).encode()[-160:] for file in files}
    plain = {file: stem.decode(errors="ignore") for file, stem in stems.items()}
    claims = Counter(stem.casefold() for stem in plain.values())
    return {
        file: stem if claims[stem.casefold()] == 1 else f"{stem}-{xxhash.xxh3_64_hexdigest(file.name.encode())[:12]}"
        for file, stem in plain.items()
    }
