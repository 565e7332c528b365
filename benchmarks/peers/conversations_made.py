"""The tool-calling turns as `messages`: each prompt is cut at its role markers."""

import json
import re
import sys

import zstandard

ROLES = {"context": "system", "user": "user", "assistant": "assistant"}

with zstandard.open(sys.argv[1], "rt", encoding="utf-8") as lines, open(sys.argv[2], "w", encoding="utf-8") as out:
    for record in map(json.loads, lines):
        text = (record["prompt"] + record["response"]).replace("<|end|>", "")
        parts = re.split(r"<\|(context|user|assistant)\|>", text)
        turns = zip(parts[1::2], parts[2::2], strict=True)
        messages = [{"role": ROLES[marker], "content": content.strip()} for marker, content in turns]
        out.write(json.dumps({"messages": messages}, ensure_ascii=False) + "\n")
