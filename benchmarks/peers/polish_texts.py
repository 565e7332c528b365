"""The Polish corpus as the peers read it."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq


def files(folder):
    return sorted(Path(folder).rglob("*.parquet"))


def batches(folder):
    for path in files(folder):
        for batch in pq.ParquetFile(path).iter_batches(1000, columns=["text"]):
            yield batch["text"].to_pylist()


def write_ids(folder, encode, end, out):
    """Write each text's ids and then `end`, in 16 bits. Two batches are under way at once, so that no core waits."""

    def joined(texts):
        ends = np.array([end], np.uint16)
        return np.concatenate([each for ids in encode(texts) for each in (ids, ends)], dtype="<u2", casting="unsafe")

    with open(out, "wb") as file, ThreadPoolExecutor(2) as pool:
        file.writelines(pool.map(joined, batches(folder)))
