"""What counting makes of one unit, and the sum of many.

Both are a chunk of a stored part. `sizes` has each source's figures, `counted` and `sampled` its arrays.
The source "" is that of the file, whose name is no part of what is stored.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from tokmill.core.base.errors import TokmillError
from tokmill.core.base.job import metric_key
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.engine.part_store import Chunk
from tokmill.core.engine.reading import Reading
from tokmill.core.engine.small_files import Together
from tokmill.core.read.batch import Batch, Want
from tokmill.core.read.files import InputFile
from tokmill.core.read.template import TextTemplate
from tokmill.core.store.manifest import Manifest
from tokmill.core.text.distinct import among, in_wide_set, sorted_once, wide_set
from tokmill.corpus.records.keys import DocumentReader, Documents, source_rows
from tokmill.corpus.selection.holdout import Holdout
from tokmill.tokenizer.bpe.pretokenizer import Splitter
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable
from tokmill.tokenizer.count.drawn import FILL_TO, Drawn, Heldout, Sample, passages
from tokmill.tokenizer.count.settings import BASE_MEMORY, CountSettings

TRAINED = ("trained", "trained_raw")  # the kinds of hash by which a counted text is a copy of a held-out one
_BYTES_PER_SYMBOL = 48  # at most, to learn from a byte of the distinct words
_BYTES_PER_WORD = 192  # its slots while a table doubles
Plans = dict[InputFile, list["Allowance"]]
_Sizes = dict[str, tuple[Array, Array, Array]]  # of each source's trainable documents: indexes, draws and bytes


class OverMemory(TokmillError):
    """The words counted so far would take more than `max_memory` to learn from."""


@dataclass
class Allowance:
    """What a cap allows of one unit."""

    under_cap: Array  # a mask over its records
    is_last: bool = False  # the reading of its source ends with the mask, which may be shorter than the unit


@dataclass(frozen=True)
class UnitCount:
    """Counts one unit."""

    readers: Mapping[InputFile, DocumentReader]
    holdouts: Mapping[InputFile, Holdout]
    splitter: Splitter | None  # with none, it only samples
    seed: int
    trained_share: float = 1.0  # under `max_memory`
    sampled_share: float = 0.0  # of the passages, to choose the sample from
    copies: Mapping[InputFile, Array] = field(default_factory=dict)  # a `wide_set` of held-out texts, to leave out

    def want(self, file: InputFile) -> Want:
        return self.readers[file].want

    def key(self, file: InputFile) -> object:
        """Return all that decides a file's part, beside its content."""
        reader, shares = self.readers[file], (self.trained_share, self.sampled_share)
        # A record with no value in the column takes its file's source, in its place among that source's other records.
        source = file.source if reader.source_column else ""
        copies = self.copies[file].tolist() if file in self.copies else []
        return reader, source, self.holdouts[file], file.split == "train", self.splitter, shares, copies

    @property
    def together(self) -> Together:
        """Return how to count small files at once where only the sum matters, and all train files have one `copies`."""
        return Together(self._kind, self._count_all)

    def _kind(self, file: InputFile) -> object:
        return self.readers[file], self.holdouts[file], file.source, file.split

    def _count_all(self, batches: list[Batch]) -> list[Chunk]:
        nothing: Chunk = {"counted": {}, "sampled": {}}
        return [self(Batch.joined(batches, batches[0].tally)), *[nothing] * len(batches[1:])]

    def left_out(self, batch: Batch) -> tuple[Documents, dict[str, Array]]:
        """Return the documents, and by reason the masks of those that are not trained on, whatever the caps."""
        documents = self.readers[batch.file].read(batch)
        empty, copies = documents.texts.lengths == 0, self.copies.get(batch.file, documents.hashes[:0])
        held = self.holdouts[batch.file].takes(documents.keys, batch.lines) & ~empty
        copied = in_wide_set(documents.hashes, copies) | in_wide_set(documents.raw_hashes, copies)
        return documents, {"empty": empty, "held_out": held, "held_out_copy": copied}

    def __call__(self, batch: Batch, allowance: Allowance | None = None) -> Chunk:
        if allowance and allowance.is_last:
            batch = batch.first(len(allowance.under_cap))
        reader, (documents, reasons) = self.readers[batch.file], self.left_out(batch)
        reasons["over_cap"] = ~allowance.under_cap if allowance else reasons["empty"]
        reasons["over_memory"] = ~within(draws(documents.hashes[:, 0], self.seed, "memory"), self.trained_share)
        trained, held = np.ones(len(batch), bool), reasons["held_out"]
        for reason, left_out in reasons.items():
            batch.count(reason, trained & left_out)
            trained &= ~left_out
        batch.count("kept", trained)

        sources = source_rows(batch, reader.source_column)
        drawn, aliases = self.holdouts[batch.file].draws(documents.keys), _aliases(reader, batch, documents)
        sizes = documents.texts.lengths * (batch.file.split == "train")
        # A raw text is held out with its record, unless a group may part what was made of it.
        is_whole = (batch.file.split != "train") | (documents.keys == documents.own_keys)
        chunk: Chunk = {"sizes": {}, "counted": {}, "sampled": {}}
        for source, (rows, texts), (held_rows, held_texts) in zip(
            sources, _picked(documents.texts, sources, trained), _picked(documents.texts, sources, held), strict=True
        ):
            name, hashes = source if reader.source_column else "", documents.hashes[rows, 0]
            if self.sampled_share:
                chunk["sampled"][name] = vars(passages(texts, hashes, self.seed, self.sampled_share))
            if self.splitter:
                offered = {"train_bytes": int(sizes[sources[source]].sum()), "drawn_bytes": int(sizes[held_rows].sum())}
                chunk["sizes"][name] = {"documents": len(texts), "bytes": len(texts.values)} | offered
                raw = documents.raw_hashes[rows, 0]
                known = {"trained": hashes, "trained_raw": raw[raw != hashes], "held": documents.hashes[held_rows]}
                known["held"] = np.concatenate([known["held"], documents.raw_hashes[held_rows[is_whole[held_rows]]]])
                for kind, picked in (("trained_aliases", rows), ("held_aliases", held_rows)):
                    known[kind] = aliases[picked][aliases[picked] != documents.hashes[picked, :1]]
                heldout = Drawn(held_texts, drawn[held_rows])
                fill_up = passages(texts, hashes, self.seed, 1.0).lowest(FILL_TO)
                chunk["counted"][name] = _counted(self.splitter.count(texts), known, heldout, fill_up)
        return chunk


class Source:
    def __init__(self, heldout_max: int) -> None:
        self.table, self.heldout = WordTable(), Heldout(heldout_max)
        self.fill_up = Drawn.stack([])  # passages of the counted text, in case too little is held out
        self.hashes: dict[str, list[Array]] = defaultdict(list)  # by the kinds that `UnitCount` names
        self.sizes: Counter[str] = Counter()


@dataclass(frozen=True)
class Bounds:
    heldout_max: int
    sample_max: int
    max_memory: int | None

    def __call__(self, chunks: Iterator[Chunk]) -> Chunk:
        """Join chunks into one."""
        totals = Totals(self)
        for chunk in chunks:
            totals.add(chunk)
        sources = totals.sources.items()
        return {
            "sizes": {name: dict(source.sizes) for name, source in sources},
            "counted": {
                name: _counted(
                    source.table.counted(),
                    {kind: np.concatenate(hashes) for kind, hashes in source.hashes.items()},
                    source.heldout.candidates(),
                    source.fill_up,
                )
                for name, source in sources
            },
            "sampled": {name: vars(drawn) for name, drawn in totals.sample.by_source().items()},
        }


class Totals:
    def __init__(self, bounds: Bounds) -> None:
        self.sources: dict[str, Source] = defaultdict(lambda: Source(bounds.heldout_max))
        self.sample = Sample(bounds.sample_max)
        self._max_memory, self._memory = bounds.max_memory, BASE_MEMORY

    def add(self, chunk: Chunk, file_source: str = "") -> None:
        for name, drawn in chunk["sampled"].items():
            self.sample.add(name or file_source, Drawn(**drawn))
        for name, counted in chunk["counted"].items():
            source = self.sources[name or file_source]
            self._memory -= _memory(source)
            source.table.join(WordCounts(counted["words"], counted["counts"]))
            source.heldout.add(Drawn(**counted["heldout"]))
            source.fill_up = Drawn.stack([source.fill_up, Drawn(**counted["fill_up"])]).lowest(FILL_TO)
            for kind, hashes in counted["hashes"].items():
                source.hashes[kind].append(hashes)
            source.sizes.update(chunk["sizes"][name])
            self._memory += _memory(source)
        if self._max_memory and self._memory > self._max_memory:
            raise OverMemory

    def hashes(self, kind: str) -> Array:
        """Return the distinct hashes of this kind in all sources, sorted."""
        return sorted_once(each for source in self.sources.values() for each in source.hashes[kind])

    def held(self) -> Array:
        return wide_set(each for source in self.sources.values() for each in source.hashes["held"])

    def may_have_copies(self) -> bool:
        """Tell whether a counted text has the first half of a held-out text's hash. No more is kept of it."""
        trained = (each for source in self.sources.values() for kind in TRAINED for each in source.hashes[kind])
        held = self.held()[:, 0]
        return any(among(np.sort(each), held).any() for each in trained)  # a search in order stays in the cache

    def seen(self) -> Array:
        """Return the hashes of the counted texts, and those of their aliases that no held-out record has too."""
        aliases, held = self.hashes("trained_aliases"), sorted_once([self.held()[:, 0], self.hashes("held_aliases")])
        return sorted_once([self.hashes("trained"), aliases[~among(aliases, held)]])


def _aliases(reader: DocumentReader, batch: Batch, documents: Documents) -> Array:
    """Return a row for each document, of the hashes by which `shard` or `sft` may know it in another form."""
    columns = TextTemplate(reader.text).columns
    prompts = [batch.columns[columns[0]].hashes()] if len(columns) == 2 else []  # as in {prompt}{response}
    return np.stack([documents.own_keys, *prompts], axis=1)


def _picked(texts: Texts, sources: dict[str, Array], mask: Array) -> list[tuple[Array, Texts]]:
    """Return each source's rows within the mask, and their texts, in time that does not grow with the sources."""
    picks = [rows[mask[rows]] for rows in sources.values()]
    ordered = texts.take(np.concatenate(picks) if len(picks) > 1 else mask)
    bounds = pairwise(offsets_of(list(map(len, picks))).tolist())
    return [(rows, ordered.between(*span)) for rows, span in zip(picks, bounds, strict=True)]


def _counted(table: WordCounts, hashes: Chunk, heldout: Drawn, fill_up: Drawn) -> dict[str, Texts | Array | Chunk]:
    texts = {"heldout": vars(heldout), "fill_up": vars(fill_up)}
    return {"words": table.words, "counts": table.counts, "hashes": hashes, **texts}


def _memory(source: Source) -> int:
    table = source.table
    return _BYTES_PER_SYMBOL * table.text_bytes + _BYTES_PER_WORD * len(table) + 24 * source.sizes["documents"]


def plan_cap(reading: Reading, files: Sequence[InputFile], settings: CountSettings, count: UnitCount) -> Plans:
    """Return what each unit may count. A source takes documents until it has reached the cap, so one may pass it."""
    assert settings.cap_per_source is not None
    if settings.sampling == "head":
        return _head(reading, files, count, settings.cap_per_source)

    plans: Plans = defaultdict(list)
    parts = defaultdict(list)
    for done in reading.again().map(functools.partial(_survey, count), count.want, files, label="measuring"):
        records, sources = done.value
        plans[done.file].append(Allowance(np.zeros(records, bool)))
        for source, (indexes, drawn, sizes) in sources.items():
            parts[source].append((plans[done.file][-1], indexes, drawn, sizes))
    for units in parts.values():
        order = np.argsort(np.concatenate([unit[2] for unit in units]), kind="stable")
        sizes = np.concatenate([unit[3] for unit in units])[order]
        chosen = np.empty(len(order), bool)
        chosen[order] = np.cumsum(sizes) - sizes < settings.cap_per_source
        for allowance, indexes, _, _ in units:
            allowance.under_cap[indexes], chosen = chosen[: len(indexes)], chosen[len(indexes) :]
    return plans


def is_past_the_cap(file: InputFile, read: list[InputFile], manifest: Manifest) -> bool:
    """Tell `verify` whether `--sampling head` had filled the cap of this file's source before it came to the file."""
    settings, names = manifest["settings"], [each.name for each in read if each.source == file.source]
    if not names or not settings.get("cap_per_source") or settings["sampling"] != "head":
        return False
    counted = manifest["metrics"]["sources"].get(metric_key(file.source), {}).get("bytes", 0)
    return bool(counted >= settings["cap_per_source"] and file.name > names[-1])


def _head(reading: Reading, files: Sequence[InputFile], count: UnitCount, cap: int) -> Plans:
    """Return plans that take each source's first documents, and read no further than those."""
    plans: Plans = {}
    taken: Counter[str] = Counter()
    ended = set()
    for file in files:
        if file.source in ended:
            continue
        plans[file] = []  # so that a file with no record is among the inputs too
        for batch in reading.batches(count.want(file), [file]):
            allowance = Allowance(np.zeros(len(batch), bool))
            plans[file].append(allowance)
            for source, (indexes, _, sizes) in _survey(count, batch)[1].items():
                chosen = indexes[taken[source] + np.cumsum(sizes) - sizes < cap]
                allowance.under_cap[chosen] = True
                taken[source] += int(sizes.sum())
                # Where a column names the source, any later record may be another source's.
                if taken[source] >= cap and count.readers[file].source_column is None:
                    allowance.under_cap, allowance.is_last = allowance.under_cap[: chosen[-1] + 1], True
            if allowance.is_last:
                ended.add(file.source)
                break
    return plans


def _survey(count: UnitCount, batch: Batch) -> tuple[int, _Sizes]:
    """Return a unit's number of records, and the indexes, draws and bytes of each source's trainable documents."""
    reader, (documents, reasons) = count.readers[batch.file], count.left_out(batch)
    sizes, drawn = documents.texts.lengths, draws(documents.hashes[:, 0], count.seed, "cap")
    trainable = ~np.any(list(reasons.values()), axis=0)
    sources = source_rows(batch, reader.source_column)
    chosen = {source: rows[trainable[rows]].astype(np.int32) for source, rows in sources.items()}
    return len(batch), {source: (at, drawn[at], sizes[at]) for source, at in chosen.items()}
