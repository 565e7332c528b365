"""Local records for the planner, and the first pass, which finds their shapes.

What a table does to records is undone: `datasets` stores a ClassLabel as numbers, and objects gain each other's keys.
"""

import functools
import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch, Rows
from tokmill.corpus.records.tables import Table
from tokmill.corpus.schema.columns import check_columns, suggestion
from tokmill.corpus.schema.profile import Classes, declared_classes
from tokmill.corpus.schema.row_functions import without_nulls
from tokmill.posttraining.trainers.shapes import Shapes, fill_named


def read_shapes(reading: Reading, named: dict[str, str]) -> Shapes:
    """Read all records and return their shapes. Refuse an input with no record, and a `map` that does not fit it."""
    shapes = Shapes(named)
    for done in reading.map(functools.partial(_shapes, named), Rows(), label="profiling"):
        shapes.add(done.value)
    if not shapes.groups:
        reading.require_kept("check the file")
    check_columns(shapes.profile, named)
    return shapes


def _shapes(named: dict[str, str], batch: Batch) -> Shapes:
    batch.count("kept", len(batch))
    classes = restore_records(batch, named)
    return Shapes.of(batch.rows, classes, named)


def restore_records(batch: Batch, named: Mapping[str, str]) -> Classes:
    """Make the batch's rows ready for the planner, and return the names of each ClassLabel. `named` is `map`."""
    classes = _undo_table(batch)
    fill_named(batch.rows, named, classes)
    return classes


def _undo_table(batch: Batch) -> Classes:
    """Remove the nulls that a table added to turns, calls and tools, and return the names of each ClassLabel."""
    if batch.file.format not in ("parquet", "arrow"):
        return {}
    schema = Table(batch.file).schema
    for field in schema:
        if (keys := _keys(field.type)) and (suggestion(field.name) or keys & {"role", "from"}):
            for row in batch.rows:
                if field.name in row:
                    row[field.name] = without_nulls(row[field.name])
    try:
        return declared_classes(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (LookupError, TypeError, ValueError, AttributeError):  # another program's file, or its own use of the key
        return {}


def _keys(kind: Any) -> set[str]:
    """Return the keys of all the structs within an Arrow type."""
    fields = [kind.field(at) for at in range(kind.num_fields)]
    own = {field.name for field in fields} if pa.types.is_struct(kind) else set()
    return own.union(*(_keys(field.type) for field in fields))
