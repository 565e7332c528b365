"""What a table does to records: `datasets` stores a ClassLabel as numbers, and objects gain each other's keys."""

import json
from typing import Any

from tokmill.core.read.batch import Batch
from tokmill.corpus.schema.columns import suggestion
from tokmill.corpus.schema.profile import Classes, declared_classes
from tokmill.corpus.schema.row_functions import without_nulls


def restore_records(batch: Batch) -> Classes:
    """Remove the nulls that a table added to turns, calls and tools, and return the names of each ClassLabel."""
    if batch.file.format not in ("parquet", "arrow"):
        return {}
    from tokmill.corpus.records.tables import Table  # it needs Arrow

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
    import pyarrow as pa

    fields = [kind.field(at) for at in range(kind.num_fields)]
    own = {field.name for field in fields} if pa.types.is_struct(kind) else set()
    return own.union(*(_keys(field.type) for field in fields))
