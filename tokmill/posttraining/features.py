"""What a table does to records: `datasets` stores a ClassLabel as numbers, and objects gain each other's keys."""

import json

from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile
from tokmill.core.read.stream import naming_faults, open_arrow
from tokmill.core.schema.portable import without_nulls
from tokmill.core.schema.profile import Classes, declared_classes

_TABLES = ("parquet", "arrow")


def classes_of(file: InputFile) -> Classes:
    """The names of each ClassLabel, which `datasets` saves in the schema of a Parquet or Arrow file."""
    if file.format not in _TABLES:
        return {}
    import pyarrow as pa
    import pyarrow.parquet

    with naming_faults(file), open_arrow(file) as raw:
        is_arrow_file = raw.read(6) == b"ARROW1"
        raw.seek(0)
        if file.format == "parquet":
            schema = pyarrow.parquet.read_schema(raw)
        else:
            schema = (pa.ipc.open_file if is_arrow_file else pa.ipc.open_stream)(raw).schema
    try:
        return declared_classes(json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"])
    except (LookupError, TypeError, ValueError, AttributeError):  # another program's file, or its own use of the key
        return {}


def drop_added_nulls(batch: Batch) -> None:
    if batch.file.format in _TABLES:
        batch.rows = [{name: without_nulls(value) for name, value in row.items()} for row in batch.rows]
