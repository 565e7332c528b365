"""The stored step: a unit's examples that fit the context, and a table that describes them."""

import functools
from dataclasses import dataclass, replace

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.base.seeded_hash import draws
from tokmill.core.base.settings import recorded
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.origins import keys_identity
from tokmill.core.engine.part_store import Chunk
from tokmill.core.engine.parts import Step
from tokmill.core.read.batch import Batch, Rows
from tokmill.core.read.files import InputFile
from tokmill.core.store.arrays import id_dtype
from tokmill.corpus.records.keys import record_keys, with_groups
from tokmill.posttraining.sft.dialogues import SAMPLE, continued_dialogues, exchanges_of
from tokmill.posttraining.sft.examples import Examples, merged
from tokmill.posttraining.sft.layout import Layout
from tokmill.posttraining.sft.notes import Notes, read_notes
from tokmill.posttraining.sft.pairs import encode_pairs
from tokmill.posttraining.sft.settings import AFTER_ENCODING, Settings


@dataclass(frozen=True)
class Scanner:
    settings: Settings
    tokenizer: Tokenizer
    layout: Layout
    templates: tuple[str, ...]
    groups: dict[InputFile, str]
    finds_keys: bool  # a run that draws nothing and stores nothing saves the time

    @property
    def step(self) -> Step:
        deciding = {name: value for name, value in recorded(self.settings).items() if name not in AFTER_ENCODING}
        shared = [deciding, self.tokenizer.identity, self.layout.key, self.templates, self.finds_keys]
        return Step("sft", self, self._want, functools.partial(self._key, shared))

    def _want(self, file: InputFile) -> Rows:
        want, labels = self.layout.want, (self.groups[file], self.settings.source_column)
        return replace(want, needed=(*want.needed, *filter(None, labels)))

    def _key(self, shared: object, file: InputFile) -> object:
        return shared, self.groups[file], self.settings.source_column, keys_identity(file)

    def __call__(self, batch: Batch) -> Chunk:
        group = self.groups[batch.file]
        batch, notes = read_notes(batch, self.settings.actions, group, self.settings.source_column)
        has_keys = self.finds_keys or keys_identity(batch.file)
        keys = record_keys(batch, named=self.settings.map) if has_keys else np.zeros(len(batch), np.uint64)
        pairs, chats, met = self.layout.read(batch)
        made = [encode_pairs(batch, pairs, self.tokenizer, self.settings)] if pairs else []
        if chats:
            from tokmill.posttraining.sft.conversations import encode_chats  # only they need Jinja

            made.append(encode_chats(batch, chats, self.tokenizer, self.settings, self.templates))
        examples = merged(made, id_dtype(self.tokenizer.highest_id))
        records, lengths = np.searchsorted(batch.places, examples.table["kept"]), examples.ids.lengths
        encoded = set(records.tolist())
        exchanges = exchanges_of(pairs, chats, encoded, keys.tolist()) if self.finds_keys and not group else []

        fits = lengths <= self.settings.width
        long, long_lengths = records[~fits], lengths[~fits]
        long_keys = with_groups(keys, notes.groups)[long] if len(long) else long
        columns = (long, batch.places[long], batch.lines[long], long_keys, long_lengths)
        too_long = zip(*(column.tolist() for column in columns), strict=True)
        examples, records = examples.take(fits), records[fits]
        kept = len(set(records.tolist()))
        batch.count("kept", kept)
        batch.count("too_long", len(encoded) - kept)
        return {
            "ids": examples.ids,
            "mask": examples.mask,
            "table": _filled_table(examples, records, notes, batch, keys),
            "continued": continued_dialogues(exchanges),
            "sample": exchanges[:SAMPLE],
            "record_ids": batch.record_ids().take(records),
            "sources": notes.sources and notes.sources.take(records),
            "too_long": [[batch.id(index), *numbers] for index, *numbers in too_long],
            "nothing_to_train": batch.tally.counts["nothing_to_train"],
            "met": met,
        }


def _filled_table(examples: Examples, records: Array, notes: Notes, batch: Batch, keys: Array) -> Array:
    """Return the examples' table with all its columns. `records` has the index in the batch of each one's record."""
    table, ids, mask = examples
    table["lengths"], table["lines"] = ids.lengths, batch.lines[records]
    table["actions"], table["sample_weights"] = notes.actions[records], notes.weights[records]
    table["trained"] = after = ids.lengths - table["boundaries"] - 1
    mask_hashes = table["boundaries"][:, None].astype(np.uint64)
    if mask is not None and len(mask):
        table["trained"] = np.add.reduceat(mask.values, mask.offsets[:-1], dtype=np.int32)
        mask_hashes = np.where((table["trained"] == after)[:, None], mask_hashes, _hashes(mask))
    table["hashes"] = _hashes(ids)
    table["copy_hashes"] = table["hashes"] ^ draws(mask_hashes, 0, "mask")
    table["own_keys"], table["keys"] = keys[records], with_groups(keys, notes.groups)[records]
    return table


def _hashes(rows: Ragged) -> Array:
    return Texts(rows.values.view(np.uint8), rows.offsets * rows.values.itemsize).wide_hashes()
