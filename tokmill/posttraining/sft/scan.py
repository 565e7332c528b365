"""The work on one unit: the examples that fit the context, and a table that describes them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts
from tokmill.core.read.batch import Batch
from tokmill.posttraining.sft.examples import Examples
from tokmill.posttraining.sft.notes import read_notes
from tokmill.posttraining.sft.settings import Settings


@dataclass(frozen=True)
class Scanned:
    ids: Ragged
    mask: Ragged | None
    meta: dict[str, Array]
    too_long: list[tuple[str | None, int, int]]  # id, index in the unit, tokens
    audit: dict[str, int]


def scan(encoder: Callable[[Batch], Examples], settings: Settings, masks: bool, batch: Batch) -> Scanned:
    batch, notes = read_notes(batch, set[str]().union(*batch.rows), settings.actions, None)
    examples = encoder(batch)
    records, ids, mask = examples.records, examples.ids, examples.mask
    fits = ids.lengths <= settings.context + 1
    kept = len(set(records[fits].tolist()))
    batch.count("kept", kept)
    batch.count("too_long", len(set(records.tolist())) - kept)
    if masks and mask is None:
        runs = np.column_stack([examples.boundaries + 1, ids.lengths - examples.boundaries - 1]).ravel()
        mask = Ragged(np.repeat(np.tile([False, True], len(ids)), runs), ids.offsets)
    too_long = zip(records[~fits].tolist(), ids.lengths[~fits].tolist(), strict=True)
    meta = {
        "boundaries": examples.boundaries,
        "lengths": ids.lengths,
        "actions": notes.actions[records],
        "kept": batch.places[records],
        "sample_weights": notes.weights[records],
        "hashes": Texts(ids.values.view(np.uint8), ids.offsets * ids.values.itemsize).hashes(),
    }
    audit = {name: int(np.count_nonzero(flags & fits)) for name, flags in examples.findings.items()}
    return Scanned(
        ids.take(fits),
        None if mask is None else mask.take(fits),
        {name: values[fits] for name, values in meta.items()},
        [(batch.id(index), int(batch.places[index]), tokens) for index, tokens in too_long],
        audit | {"nothing_to_train": batch.tally.counts["nothing_to_train"]},
    )
