"""One unit's records as examples, whatever kind of record they came from."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from tokmill.core.base.fields import Row
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts, offsets_of


@dataclass(frozen=True)
class Examples:
    """What an encoder makes of a batch, with a value for each example.

    The encoder counts or rejects only the records that give no example. The job leaves out what is too long.
    """

    records: Array  # the index in the batch of its record, in order; a record may give several examples
    prompts: Texts  # `prompt_of` its record
    ids: Ragged
    mask: Ragged | None  # None where all that follows the boundary is trained
    boundaries: Array  # the position of the last token before the first trained one
    findings: dict[str, Array]  # flags

    def take(self, picked: Array) -> "Examples":
        """Return the examples that a mask or a list of indexes picks."""
        mask = None if self.mask is None else self.mask.take(picked)
        findings = {name: flags[picked] for name, flags in self.findings.items()}
        prompts, ids = self.prompts.take(picked), self.ids.take(picked)
        return Examples(self.records[picked], prompts, ids, mask, self.boundaries[picked], findings)

    @staticmethod
    def merged(parts: Sequence["Examples"], dtype: Any) -> "Examples":
        """Return the examples that several encoders made of one batch, in the order of their records."""
        if len(parts) == 1:
            return parts[0]
        if not parts:
            none = np.zeros(0, np.int64)
            return Examples(none, Texts.of([]), Ragged.from_lists([], dtype), None, none, {})
        names = {name for part in parts for name in part.findings}
        stacked = Examples(
            np.concatenate([part.records for part in parts]),
            Texts.stack([part.prompts for part in parts]),
            Ragged.stack([part.ids for part in parts]),
            Ragged.stack([p.mask if p.mask is not None else mask_after(p.boundaries, p.ids.lengths) for p in parts]),
            np.concatenate([part.boundaries for part in parts]),
            {n: np.concatenate([p.findings.get(n, np.zeros(len(p.ids), bool)) for p in parts]) for n in names},
        )
        return stacked.take(np.argsort(stacked.records, kind="stable"))


def mask_after(boundaries: Array, lengths: Array) -> Ragged:
    """Return the masks of examples that are trained on all that follows their boundary."""
    runs = np.column_stack([boundaries + 1, lengths - boundaries - 1]).ravel()
    return Ragged(np.repeat(np.tile([False, True], len(lengths)), runs), offsets_of(lengths))


def prompt_of(fields: Row) -> str:
    """Return what a record says before its first reply, given a layout's fields."""
    prompt = fields.get("prompt") or fields.get("messages") or fields.get("text") or ""
    if isinstance(prompt, str):
        return prompt
    turns = prompt if fields.get("prompt") else takewhile(lambda turn: turn["role"] != "assistant", prompt)
    return "\n".join(str(turn.get("content") or "") for turn in turns)
