"""The Polish corpus as the peers read it."""

from pathlib import Path

import pyarrow.parquet as pq


def files(folder):
    return sorted(Path(folder).rglob("*.parquet"))


def batches(folder):
    for path in files(folder):
        for batch in pq.ParquetFile(path).iter_batches(1000, columns=["text"]):
            yield batch["text"].to_pylist()
