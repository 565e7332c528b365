"""CORPUS OUT SUFFIX: 10,000 documents of 10 KB, as a .txt or .jsonl file each in OUT/many, and in ten in OUT/few."""

import json
import sys
from pathlib import Path

import tokmill

FILES, BYTES = 10_000, 10_000


def documents(corpus):
    rest = b""
    for record in tokmill.read_records(corpus, columns=["text"]):
        rest += (record["text"] or "").encode()
        whole = len(rest) // BYTES * BYTES
        yield from (rest[start : start + BYTES].decode(errors="ignore") for start in range(0, whole, BYTES))
        rest = rest[whole:]


corpus, out, suffix = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3]
for number, text in zip(range(FILES), documents(corpus), strict=False):
    file, table = out / f"many/text/{number % 100}/{number}{suffix}", out / f"few/text/{number % 10}.jsonl"
    for path in (file, table):
        path.parent.mkdir(parents=True, exist_ok=True)
    line = json.dumps({"text": text}, ensure_ascii=False) + "\n"
    file.write_text(text if suffix == ".txt" else line, "utf-8")
    with table.open("a", encoding="utf-8") as lines:
        lines.write(line)
