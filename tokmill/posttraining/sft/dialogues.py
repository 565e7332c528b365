"""The two cases in which openings cannot decide what is held out, so that the user must name a group."""

from itertools import pairwise

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.text.distinct import among, firsts, sorted_once
from tokmill.posttraining.sft.layout import Pairs

Exchange = tuple[str, str, int]  # a record's prompt, its reply and its split key

# A dialogue's turns sort together. So the lowest exchanges of each unit show those whose turns lie in different units.
SAMPLE = 128
_LARGE_SOURCE = 200  # distinct records
_BETWEEN_TURNS = 40  # characters of markers, at most
_REMEDY = "name the column that tells one dialogue from another, as with --group {}=id"


def exchanges_of(pairs: Pairs, chats: dict[int, Row], encoded: set[int], keys: list[int]) -> list[Exchange]:
    """Return, sorted, the records that have one prompt and one reply. Of the chats, only the `encoded` are sound."""
    found = [(prompt.rstrip(), reply.strip(), keys[at]) for at, (prompt, reply) in pairs.items() if prompt]
    for at in encoded.intersection(chats):
        turns = chats[at].get("messages") or chats[at]["prompt"] + chats[at]["completion"]
        if len(said := [turn["content"].strip() for turn in turns[:4] if turn["role"] != "system"]) == 2:
            found.append((said[0], said[1], keys[at]))
    return sorted(exchange for exchange in found if exchange[0] and exchange[1])


def continued_dialogues(exchanges: list[Exchange]) -> list[tuple[int, int]]:
    """Return pairs of keys that differ: a record's, and that of one whose prompt goes on from its prompt and reply.

    Those are turns of one dialogue, in whatever markers they are written.
    """
    return [
        (key, other)
        for (prompt, reply, key), (later, _, other) in pairwise(exchanges)
        if key != other
        and later.startswith(prompt)
        and reply in later[len(prompt) : len(prompt) + _BETWEEN_TURNS + len(reply)][:-1]
    ]


def check_openings(
    source: str, table: Array, is_held_out: Array, continued: list[tuple[int, int]], sample: list[Exchange]
) -> None:
    """Stop if one opening starts over a tenth of a large source, or if the draw parts the turns of a dialogue.

    `table` has the source's examples, `continued` the pairs within each unit, and `sample` its lowest exchanges.
    """
    lasts = table[np.diff(table["kept"], append=-1) != 0]  # only a record's last example holds all its turns
    keys = lasts["keys"][firsts(lasts["hashes"])]
    commonest = np.unique(keys, return_counts=True)[1].max(initial=0)
    if len(keys) >= _LARGE_SOURCE and commonest > len(keys) / 10:
        raise DataError(
            f"{commonest:,} of the {len(keys):,} records of {source!r} open with the same words of the user's, so "
            f"holdout would take all of them or none; {_REMEDY.format(source)}"
        )
    sampled = continued_dialogues(sample)
    apart = max(continued, sampled, key=len)
    held = among(np.array(apart, np.uint64).ravel(), sorted_once([table["keys"][is_held_out]])).reshape(-1, 2)
    is_parted = len(apart) > len(keys) / 1000 and (held[:, 0] != held[:, 1]).any()  # a few may start alike by chance
    if is_parted or (len(sampled) > SAMPLE / 10 and is_held_out.any()):
        raise DataError(
            f"in {source!r}, {len(apart):,} prompts go on from another record's prompt and reply, with markers that "
            f"tokmill does not know, so holdout would put turns of one dialogue on both sides; {_REMEDY.format(source)}"
        )
