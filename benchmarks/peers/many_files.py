"""many_files.py CORPUS FOLDER FILES MB: the corpus over and over as Parquet files, each copy's records distinct."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

corpus, folder, files, megabytes = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])
texts = [text for path in sorted(corpus.rglob("*.parquet")) for text in pq.read_table(path)["text"].to_pylist()]
taken = 0
for number in range(files):
    rows, size = [], 0
    while size < megabytes * 1e6:
        copy, at = divmod(taken, len(texts))
        rows.append(f"{texts[at * 7919 % len(texts)][: int(megabytes * 1e6)]} {copy}")  # a stride mixes the sources
        taken, size = taken + 1, size + len(rows[-1].encode())
    path = folder / f"source{number % 5}/part-{number:05d}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"text": rows}), path, compression="zstd", row_group_size=max(1, len(rows) // 4))
