"""The column `id` as rows of bytes: none for null, else a letter for its kind and then its text."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tokmill.core.base.ragged import Texts

_TEXT, _WHOLE_NUMBER = "t", "n"


def of_values(values: Iterable[Any]) -> Texts:
    kinds = ((_WHOLE_NUMBER if type(value) is int else _TEXT, value) for value in values)
    written = ("" if value is None or value == "" else f"{kind}{value}" for kind, value in kinds)
    return Texts.of_bytes([text.encode(errors="backslashreplace") for text in written])


def of_arrow(column: Any) -> Texts:
    """Return the ids of a chunked Arrow array, as `of_values` writes them."""
    if column.null_count == len(column):
        return none(len(column))
    if column.null_count or column.num_chunks != 1 or str(column.type) not in ("string", "large_string"):
        return of_values(column.to_pylist())
    texts = Texts.from_arrow(column.chunk(0))
    kind = np.frombuffer(_TEXT.encode(), np.uint8)
    return Texts.join([Texts.from_runs(kind, np.zeros(len(texts), np.int64), texts.lengths > 0), texts])


def none(records: int) -> Texts:
    return Texts(np.zeros(0, np.uint8), np.zeros(records + 1, np.int64))


def value_of(row: bytes) -> str | int | None:
    text = row.decode(errors="backslashreplace")
    return None if not text else int(text[1:]) if text[0] == _WHOLE_NUMBER else text[1:]
