"""SHAPE BYTES DOCUMENTS FILE: documents with no break that a split pattern could use."""

import json
import sys

import numpy as np

RUNS = {
    "letters": "a",
    "capitals": "A\u0301",
    "spaces": " ",
    "line ends": "\n ",
    "digits": "7",
    "marks": "\u0301",
    "apostrophes": "'s",
}
RANDOM = {"random letters": (ord("a"), 26, 1), "cjk": (0x4E00, 3000, 3)}  # the first, how many, and bytes each

shape, size, documents, path = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
chance = np.random.default_rng(0)
with open(path, "w", encoding="utf-8") as file:
    for _ in range(documents):
        if shape in RUNS:
            text = RUNS[shape] * (size // len(RUNS[shape].encode())) + "."
        else:
            first, kinds, width = RANDOM[shape]
            text = chance.integers(first, first + kinds, size // width).astype("<u4").tobytes().decode("utf-32-le")
        print(json.dumps({"text": text}, ensure_ascii=False), file=file)
