"""CORPUS TOKENIZER: `tokenizers` 1.0 on every core, a file at a time. It makes no mask and writes nothing."""

import json
import sys
from pathlib import Path

import zstandard
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json").compile()
for path in sorted(Path(sys.argv[1]).iterdir()):
    with zstandard.open(path, "rt", encoding="utf-8") as lines:
        texts = [text for record in map(json.loads, lines) for text in (record["prompt"], record["response"])]
    assert sum(map(len, tokenizer.encode_batch(texts)))
