"""Write a record as a line of JSON, with every field kept."""

import datetime
from collections.abc import Callable
from typing import Any

import msgspec

from tokmill.core.base.errors import BadRecord
from tokmill.core.base.fields import Row, as_label, as_text, find_column, pick, with_field

from_line: Callable[[bytes], Row] = msgspec.json.Decoder().decode


def to_line(row: Row, known: tuple[str, ...] = ()) -> bytes:
    """Return the row as a JSON line that does not show the input's form: keys are sorted, and `known` ones spelled so.

    Bytes become text in the known fields, and base64 in others.
    """
    for name in known:
        if name not in row and (column := find_column(row, name)) is not None:
            row = {name if key == column else key: value for key, value in row.items()}
    if not {bytes, dict}.isdisjoint(map(type, row.values())):
        for name in known:
            if isinstance(value := pick(row, name), bytes):
                row = with_field(row, name, as_text(value, name))
    return _encode(dict(sorted(row.items()))) + b"\n"


def with_id(line: bytes, id: str) -> bytes:
    return to_line(from_line(line) | {"id": id})


def segment_line(row: Row, column: str, text: str, number: int) -> bytes:
    name = f"{as_label(pick(row, 'id'), 'id')}#seg{number}"
    return to_line(with_field(with_field(row, column, text), "id", name))


def _plain(value: Any) -> Any:
    """Return a time of pandas, which Arrow gives where that is installed, as Python's own type. Refuse other values."""
    if isinstance(value, datetime.datetime):
        if getattr(value, "nanosecond", 0):
            return value.isoformat()
        return datetime.datetime.combine(value.date(), value.timetz())
    if isinstance(value, datetime.timedelta) and not getattr(value, "nanoseconds", 0):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    raise BadRecord(f"a field holds a {type(value).__name__}, which JSON cannot; turn it into text or a number")


_encode = msgspec.json.Encoder(enc_hook=_plain).encode
