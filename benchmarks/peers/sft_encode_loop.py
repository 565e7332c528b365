import json
import sys
from pathlib import Path

import zstandard
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file(f"{sys.argv[2]}/tokenizer.json")
for path in sorted(Path(sys.argv[1]).iterdir()):
    with zstandard.open(path, "rt", encoding="utf-8") as lines:
        for record in map(json.loads, lines):
            ids = tokenizer.encode(record["prompt"]).ids + tokenizer.encode(record["response"]).ids
