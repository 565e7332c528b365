"""One unit's records as examples, whatever kind of record they came from."""

from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, pick
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, Texts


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


def prompt_of(fields: Row) -> str:
    """What a record says before its first reply, given a layout's fields. Copies of it are held out together."""
    prompt = fields.get("prompt") or fields.get("messages") or fields.get("text") or ""
    if isinstance(prompt, str):
        return prompt
    turns = prompt if fields.get("prompt") else takewhile(lambda turn: turn["role"] != "assistant", prompt)
    return "\n".join(str(turn.get("content") or "") for turn in turns)


def needed(row: Row, name: str) -> Any:
    if (value := pick(row, name)) is None:
        there = ", ".join(repr(key) for key, held in row.items() if held is not None)
        raise BadRecord(f"no {name!r}; the record's columns are {there or 'all null'}")
    return value
