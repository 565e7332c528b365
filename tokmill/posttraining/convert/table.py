"""A batch of records as the table that a trainer takes."""

import functools
from typing import Any

import pyarrow as pa

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.fields import Row
from tokmill.core.read.batch import Batch
from tokmill.core.schema.conversion import Conversion
from tokmill.core.schema.portable import each_as_json, usable
from tokmill.core.schema.traits import Type
from tokmill.posttraining.features import classes_of, drop_added_nulls

_TYPES = {
    "text": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "turns": pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())])),
}


def mapped_table(conversion: Conversion, batch: Batch) -> Any:
    drop_added_nulls(batch)
    rows: list[Row] = []
    for _, new in batch.parse(functools.partial(conversion, classes=classes_of(batch.file))):
        kept = list(filter(usable, new))
        batch.count("kept" if kept else "empty" if new else "undesirable")
        rows += kept
    columns = {}
    for name, kind in conversion.kinds.items():
        try:
            columns[name] = _column([row[name] for row in rows], kind)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
            raise DataError(
                f"{batch.file.location}: the values of {name!r} fit no one type ({first_line(error)}); "
                "write them all as text"
            ) from None
    return pa.table(columns)


def _column(values: list[Any], kind: Type) -> Any:
    if kind == "rich_turns":  # `datasets` decodes Arrow's JSON type
        return pa.array(list(map(each_as_json, values)), pa.list_(pa.string())).cast(pa.list_(pa.json_()))
    return pa.array(values, pa.string()).cast(pa.json_()) if kind == "json" else pa.array(values, _arrow_type(kind))


def _arrow_type(kind: Type) -> Any:
    if isinstance(kind, list):
        return pa.list_(_arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct([(key, _arrow_type(each)) for key, each in kind.items()])
    return _TYPES[kind or "text"]
