"""The stored step: a unit's examples that fit the context, and a table that describes them."""

import functools
from collections.abc import Callable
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
from tokmill.posttraining.chat.findings import FINDINGS, KINDS
from tokmill.posttraining.sft.dialogues import continued_dialogues
from tokmill.posttraining.sft.examples import Examples
from tokmill.posttraining.sft.layout import Layout
from tokmill.posttraining.sft.notes import Notes, read_notes
from tokmill.posttraining.sft.pairs import PairEncoder
from tokmill.posttraining.sft.settings import AFTER_ENCODING, Settings

FLAGS = (*KINDS, *FINDINGS)
TABLE = np.dtype(
    [
        *[(name, "<i4") for name in ("boundaries", "lengths", "trained", "actions")],
        ("sample_weights", "<f4"),
        ("kept", "<i8"),  # the index of its record, bad ones included
        ("hashes", "<u8"),  # of its ids
        ("copy_hashes", "<u8"),  # of its ids and its mask
        ("prompt_hashes", "<u8"),
        ("own_keys", "<u8"),  # its record's split key, if that had no group
        ("keys", "<u8"),
        ("lines", "<i8"),
        *[(name, "?") for name in FLAGS],
    ]
)

end_id_of = functools.lru_cache(1)(Tokenizer.end_id)  # it may warn, and is asked for in each unit


@dataclass(frozen=True)
class Scanner:
    settings: Settings
    tokenizer: Tokenizer
    layout: Layout
    templates: tuple[str, str] | None
    groups: dict[InputFile, str]
    finds_keys: bool  # a run that draws nothing and stores nothing saves the time

    @property
    def step(self) -> Step:
        deciding = {name: value for name, value in recorded(self.settings).items() if name not in AFTER_ENCODING}
        shared = [deciding, self.tokenizer.identity, self.layout.key, self.templates, self.finds_keys]
        return Step("sft", self, self._want, functools.partial(self._key, shared))

    def _want(self, file: InputFile) -> Rows:
        want, group = self.layout.want, self.groups[file]
        return replace(want, needed=(*want.needed, group)) if group else want

    def _key(self, shared: object, file: InputFile) -> object:
        return shared, self.groups[file], keys_identity(file)

    def __call__(self, batch: Batch) -> Chunk:
        batch, notes = read_notes(batch, self.settings.actions, group := self.groups[batch.file])
        has_keys = self.finds_keys or keys_identity(batch.file)
        keys = record_keys(batch, named=self.settings.map) if has_keys else np.zeros(len(batch), np.uint64)
        plain, chats, met = self.layout.read(batch)
        continued = [
            keys[np.searchsorted(batch.places, some.places)][continued_dialogues(map(self.layout, some.rows))]
            for some in (plain, chats)
            if self.finds_keys and not group
        ]
        examples = self._encoded(batch, plain, chats)
        records, lengths = examples.records, examples.ids.lengths
        fits = lengths <= self.settings.context + 1
        kept = len(set(records[fits].tolist()))
        batch.count("kept", kept)
        batch.count("too_long", len(set(records.tolist())) - kept)
        too_long = zip(records[~fits].tolist(), lengths[~fits].tolist(), strict=True)
        examples = examples.take(fits)
        return {
            "ids": examples.ids,
            "mask": examples.mask,
            "table": _table(examples, notes, batch, keys),
            "continued": np.concatenate([np.zeros((0, 2), np.uint64), *continued]),
            "record_ids": batch.record_ids().take(examples.records),
            "too_long": [[batch.id(index), int(batch.places[index]), tokens] for index, tokens in too_long],
            "nothing_to_train": batch.tally.counts["nothing_to_train"],
            "met": met,
        }

    def _encoded(self, batch: Batch, plain: Batch, chats: Batch) -> Examples:
        """Return the examples of both kinds in input order, each with the index of its record in `batch`."""
        settings, tokenizer = self.settings, self.tokenizer
        made: list[tuple[Batch, Callable[[Batch], Examples]]] = []
        if len(plain):
            end_id = end_id_of(tokenizer, settings.end_token)
            made.append((plain, PairEncoder(settings, tokenizer, self.layout, end_id)))
        if len(chats):
            from tokmill.posttraining.sft.conversations import ConversationEncoder  # only they need Jinja

            assert self.templates is not None
            made.append((chats, ConversationEncoder(settings, tokenizer, self.layout, self.templates)))
        encoded = [(np.searchsorted(batch.places, some.places), encoder(some)) for some, encoder in made]
        placed = [replace(examples, records=indexes[examples.records]) for indexes, examples in encoded]
        return Examples.merged(placed, id_dtype(tokenizer.highest_id))


def _table(examples: Examples, notes: Notes, batch: Batch, keys: Array) -> Array:
    records, ids, mask = examples.records, examples.ids, examples.mask
    table = np.zeros(len(ids), TABLE)
    table["boundaries"], table["lengths"], table["kept"] = examples.boundaries, ids.lengths, batch.places[records]
    table["actions"], table["sample_weights"] = notes.actions[records], notes.weights[records]
    table["trained"] = after = ids.lengths - examples.boundaries - 1
    mask_hashes = examples.boundaries.astype(np.uint64)
    if mask is not None and len(mask):
        table["trained"] = np.add.reduceat(mask.values, mask.offsets[:-1], dtype=np.int32)
        mask_hashes = np.where(table["trained"] == after, mask_hashes, _hashes(mask))
    table["hashes"] = _hashes(ids)
    table["copy_hashes"] = table["hashes"] ^ draws(mask_hashes, 0, "mask")
    table["prompt_hashes"], table["lines"] = examples.prompts.hashes(), batch.lines[records]
    table["own_keys"], table["keys"] = keys[records], with_groups(keys, notes.groups)[records]
    for name, flags in examples.findings.items():
        table[name] = flags
    return table


def _hashes(rows: Ragged) -> Array:
    return Texts(rows.values.view(np.uint8), rows.offsets * rows.values.itemsize).hashes()
