"""The tokenizer's call on each row, straight to `tokenizers`: no import of `transformers` counts against it."""

import json
import sys
from pathlib import Path

import zstandard
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json")
tokenizer.enable_truncation(300, strategy="longest_first")
for path in sorted(Path(sys.argv[1]).iterdir()):
    with zstandard.open(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            ids = tokenizer.encode(row["info"]["article"] or row["info"]["post"], row["summary"]["text"]).ids
