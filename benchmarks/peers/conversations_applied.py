"""It makes no masks and writes nothing."""

import json
import sys

from transformers import AutoTokenizer

tokenizer = AutoTokenizer.from_pretrained(sys.argv[2])
with open(sys.argv[1], encoding="utf-8") as lines:
    ids = [tokenizer.apply_chat_template(json.loads(line)["messages"])["input_ids"] for line in lines]
assert len(ids) == 20_000
