"""TOOL CORPUS OUT: add a column to each Parquet file of the corpus, with tokmill or with datasets."""

import sys
import tempfile
from pathlib import Path

tool, corpus, out = sys.argv[1], *map(Path, sys.argv[2:])


def with_lines(record):
    return {**record, "lines": record["text"].count("\n") + 1}


if tool == "tokmill":
    import tokmill

    tokmill.map_records(with_lines, corpus, out=out)
else:
    import datasets

    out.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        for path in sorted(corpus.rglob("*.parquet")):
            dataset = datasets.Dataset.from_parquet(str(path), cache_dir=cache)
            dataset.map(with_lines).to_parquet(out / path.name)
