"""Any dataset that maps to SFT, one row at a time."""

import functools
import json
from collections.abc import Callable

from tokmill.core.base.fields import Row
from tokmill.core.schema.columns import recognise
from tokmill.core.schema.mappings import Mapping, mapping_to
from tokmill.core.schema.profile import Profile


def sft_mapper(sample_rows: list[Row]) -> Callable[[Row], Row] | None:
    """What turns a row like these into TRL's form, or None for an unknown shape. It pickles, and raises BadRecord.

    The form is `messages`, or `prompt` and `completion` (texts or messages), or `text`. A field that is null or
    missing comes as "" or []. A message's content is text, and `tools` is a list where the row has any.
    """
    mapping = mapping_to("SFT", recognise(Profile.of(sample_rows)))
    return functools.partial(_mapped, mapping) if mapping else None


def _mapped(mapping: Mapping, row: Row) -> Row:
    (new,) = mapping(row)
    tools = new.pop("tools", None)
    return new | {"tools": json.loads(tools)} if tools else new
