"""One unit's records as examples, whatever kind of record they came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of
from tokmill.posttraining.chat.findings import FINDINGS, KINDS

TABLE = np.dtype(
    [
        ("boundaries", "<i4"),  # the position of the last token before the first trained one
        *[(name, "<i4") for name in ("lengths", "trained", "actions")],
        ("sample_weights", "<f4"),
        ("kept", "<i8"),  # the index of its record, bad ones included. A record may give several examples
        ("hashes", "<u8", 2),  # of its ids
        ("copy_hashes", "<u8", 2),  # of its ids and its mask
        ("prompt_hashes", "<u8"),  # of what its record says before the first reply
        ("own_keys", "<u8"),  # its record's split key, if that had no group
        ("keys", "<u8"),
        ("lines", "<i8"),
        *[(name, "?") for name in (*KINDS, *FINDINGS)],
    ]
)


class Examples(NamedTuple):
    """What an encoder makes of a batch. It counts or rejects only the records that give no example."""

    table: Array  # the encoder fills in what `new_table` takes and the flags, and the scan all else
    ids: Ragged
    mask: Ragged | None  # None where all that follows the boundary is trained

    def take(self, picked: Array) -> "Examples":
        """Return the examples that a mask or a list of indexes picks."""
        mask = None if self.mask is None else self.mask.take(picked)
        return Examples(self.table[picked], self.ids.take(picked), mask)


def new_table(places: Array, prompts: Texts, boundaries: Array) -> Array:
    """Return a `TABLE` for the examples of the records at these `batch.places`."""
    table = np.zeros(len(places), TABLE)
    table["kept"], table["prompt_hashes"], table["boundaries"] = places, prompts.hashes(), boundaries
    return table


def merged(parts: Sequence[Examples], dtype: Any) -> Examples:
    """Return the examples that several encoders made of one batch, in the order of their records."""
    if len(parts) < 2:
        return parts[0] if parts else Examples(np.zeros(0, TABLE), Ragged.from_lists([], dtype), None)
    masks = [mask_after(table["boundaries"], ids.lengths) if mask is None else mask for table, ids, mask in parts]
    table, ids = np.concatenate([part.table for part in parts]), Ragged.stack([part.ids for part in parts])
    return Examples(table, ids, Ragged.stack(masks)).take(np.argsort(table["kept"], kind="stable"))


def mask_after(boundaries: Array, lengths: Array) -> Ragged:
    """Return the masks of examples that are trained on all that follows their boundary."""
    runs = np.column_stack([boundaries + 1, lengths - boundaries - 1]).ravel()
    return Ragged(np.repeat(np.tile([False, True], len(lengths)), runs), offsets_of(lengths))
