"""The two cases in which openings cannot decide what is held out, so that the user must name a group."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.corpus.selection.copies import among, sorted_once

_LARGE_SOURCE = 200  # distinct records
_BETWEEN_TURNS = 40  # characters of markers, at most
_REMEDY = (
    "name the column that tells one dialogue from another, as with --group {}=id, in the data before any `convert`"
)


def continued_dialogues(records: Iterable[Row]) -> Array:
    """Return pairs of indexes, of a record and of one whose prompt goes on from that record's prompt and reply.

    Those are turns of one dialogue, in whatever markers they are written. The records are a layout's fields.
    """
    exchanges = sorted((*exchange, at) for at, fields in enumerate(records) if all(exchange := _exchange(fields)))
    pairs = [
        (first, second)
        for (prompt, reply, first), (later, _, second) in pairwise(exchanges)
        if later.startswith(prompt) and reply in later[len(prompt) : len(prompt) + _BETWEEN_TURNS + len(reply)][:-1]
    ]
    return np.array(pairs, np.int64).reshape(-1, 2)


def check_openings(source: str, table: Array, is_held_out: Array, continued: Array) -> None:
    """Stop if one opening starts over a tenth of a large source, or if the draw parts the turns of a dialogue.

    `table` has the source's examples, and `continued` the keys of what `continued_dialogues` found.
    """
    firsts = table[np.diff(table["kept"], prepend=-1) != 0]
    keys = firsts["keys"][np.unique(firsts["hashes"], return_index=True)[1]]
    commonest = np.unique(keys, return_counts=True)[1].max(initial=0)
    if len(keys) >= _LARGE_SOURCE and commonest > len(keys) / 10:
        raise DataError(
            f"{commonest:,} of the {len(keys):,} records of {source!r} open with the same words of the user's, so "
            f"holdout would take all of them or none; {_REMEDY.format(source)}"
        )
    apart = continued[continued[:, 0] != continued[:, 1]]
    held = among(apart.ravel(), sorted_once([table["keys"][is_held_out]])).reshape(-1, 2)
    if len(apart) > len(keys) / 1000 and (held[:, 0] != held[:, 1]).any():  # a few may start alike by chance
        raise DataError(
            f"in {source!r}, {len(apart):,} prompts go on from another record's prompt and reply, with markers that "
            f"tokmill does not know, so holdout would put turns of one dialogue on both sides; {_REMEDY.format(source)}"
        )


def _exchange(fields: Row) -> tuple[str, str]:
    """Return the prompt and the reply of a record that has one of each, and else empty texts."""
    if isinstance(fields.get("prompt"), str):
        return fields["prompt"].rstrip(), fields["completion"].strip()
    turns = fields.get("messages") or [*fields.get("prompt", ()), *fields.get("completion", ())]
    said = [turn["content"].strip() for turn in turns[:4] if turn["role"] != "system"]
    return (said[0], said[1]) if len(said) == 2 else ("", "")
