"""A batch of records as the table that a trainer takes."""

from typing import Any

import pyarrow as pa

from tokmill.core.base.errors import DataError, first_line
from tokmill.core.base.fields import Row
from tokmill.core.read.batch import Batch
from tokmill.core.schema.mappings import Mapping
from tokmill.core.schema.portable import each_as_json, usable

_TYPES = {
    "text": pa.string(),
    "bool": pa.bool_(),
    "int": pa.int64(),
    "float": pa.float64(),
    "turns": pa.list_(pa.struct([("role", pa.string()), ("content", pa.string())])),
}


def mapped_table(mapping: Mapping, batch: Batch) -> Any:
    rows: list[Row] = []
    for _, new in batch.parse(mapping):
        kept = list(filter(usable, new))
        batch.count("kept" if kept else "empty")
        rows += kept
    columns = {}
    for name, kind in mapping.kinds.items():
        try:
            columns[name] = _column([row[name] for row in rows], kind)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError) as error:
            raise DataError(
                f"{batch.file.location}: the values of {name!r} fit no one type ({first_line(error)}); "
                "write them all as text"
            ) from None
    return pa.table(columns)


def _column(values: list[Any], kind: str) -> Any:
    if kind == "rich_turns":  # `datasets` decodes Arrow's JSON type
        return pa.array(list(map(each_as_json, values)), pa.list_(pa.string())).cast(pa.list_(pa.json_()))
    return pa.array(values, _TYPES[kind])
