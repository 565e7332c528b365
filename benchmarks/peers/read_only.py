"""The floor of every job: Arrow reads the input into memory on all cores, and nothing is done with it."""

import sys
from pathlib import Path

import pyarrow.json
import pyarrow.parquet

given = Path(sys.argv[1])
for path in sorted(given.rglob("*.*")) if given.is_dir() else [given]:
    if path.suffix == ".parquet":
        pyarrow.parquet.ParquetFile(path).read(["text"])
    else:
        pyarrow.json.read_json(path)
