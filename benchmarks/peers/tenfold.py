"""Ten times a corpus. Each copy's records are distinct; with `words`, its words are new too."""

import json
import string
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

given, target, new_words = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] == ["words"]


def changed(text, copy):
    if new_words:  # a cipher: the same statistics, other words
        letters = string.ascii_lowercase
        return (
            text.encode()
            .translate(bytes.maketrans(letters.encode(), (letters[copy:] + letters[:copy]).encode()))
            .decode()
        )
    return f"{text} {copy}"


for path in sorted(given.rglob("*.*")):
    out = target / path.relative_to(given)
    out.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        source = pq.ParquetFile(path)
        with pq.ParquetWriter(out, source.schema_arrow, compression="zstd") as writer:
            for copy in range(10):
                for group in map(source.read_row_group, range(source.num_row_groups)):
                    texts = pa.array([changed(text, copy) for text in group["text"].to_pylist()])
                    writer.write_table(group.set_column(group.schema.get_field_index("text"), "text", texts))
        continue
    with zstandard.open(path, "rt", encoding="utf-8") as lines:
        records = list(map(json.loads, lines))
    key = "text" if "text" in records[0] else "response"
    with zstandard.open(out, "wt", encoding="utf-8") as lines:
        for copy in range(10):
            for record in records:
                fresh = record | {key: changed(record[key], copy), "id": f"{record['id']}/{copy}"}
                lines.write(json.dumps(fresh, ensure_ascii=False) + "\n")
