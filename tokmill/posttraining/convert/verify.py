"""Check a converted dataset: the columns and rows that the manifest names, and no empty field to train on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow.parquet

from tokmill.core.engine.origins import lineage_faults
from tokmill.core.store.manifest import Manifest
from tokmill.corpus.schema.row_functions import is_usable


def faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    details = manifest["details"]
    for name, rows in details["rows"].items():
        yield from lineage_faults(folder, manifest, name, rows)
        with pyarrow.parquet.ParquetFile(folder / name) as file:
            if file.schema_arrow.names != details["columns"] or file.metadata.num_rows != rows:
                yield f"{name}: does not hold the columns and the {rows:,} rows that the manifest names"
            elif not all(is_usable(row) for batch in file.iter_batches(2048) for row in batch.to_pylist()):
                yield f"{name}: has a row with an empty field to train on"
            elif manifest["metrics"].get("pairs") and "chosen" in details["columns"] and _has_twins(file):
                yield f"{name}: has a pair whose two sides are the same, though a tokenizer was to leave those out"


def _has_twins(file: Any) -> bool:
    batches = file.iter_batches(2048, columns=["chosen", "rejected"])
    return any(row["chosen"] == row["rejected"] for batch in batches for row in batch.to_pylist())
