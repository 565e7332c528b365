import json
import sys
import unicodedata

import zstandard

with zstandard.open(sys.argv[1], "rt", encoding="utf-8") as lines:
    for line in lines:
        unicodedata.normalize("NFD", json.loads(line)["text"])
