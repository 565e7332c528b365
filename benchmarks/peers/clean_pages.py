"""Corpora for `clean`, from real pages. Arguments: the corpora, the folder to write, the kind, and how many.

`pages` is so many MB of the English pages. Each round after the first has its letters swapped for others, but in stop
words: its pages get the same verdicts, and are no copies. `short` is so many documents of 600 characters, of which one
in ten is a near copy. `same` is so many copies of one such, and `alike` the same with a number at the end of each.
"""

import itertools
import json
import random
import re
import string
import sys
from pathlib import Path

import zstandard

corpora, out, kind, amount = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
with zstandard.open(corpora / "web/pages.jsonl.zst", "rt", encoding="utf-8", newline="\n") as file:
    pages = [text for line in file if (text := json.loads(line)["main"])]
STOP_WORDS = re.compile(r"\b(the|be|to|of|and|that|have|with)\b")


def rounds():
    yield from pages
    for seed in itertools.count():
        letters = "".join(random.Random(seed).sample(string.ascii_lowercase, 26))
        swap = str.maketrans(string.ascii_letters, letters + letters.upper())
        for page in pages:
            yield "".join(part if at % 2 else part.translate(swap) for at, part in enumerate(STOP_WORDS.split(page)))


def texts():
    if kind == "pages":
        size = 0
        for page in rounds():
            if (size := size + len(page.encode())) > amount * 10**6:
                return
            yield page
    if kind == "short":
        pieces = (page[at : at + 600] for page in rounds() for at in range(0, len(page) - 600, 600))
        copied = ([piece, f"{piece} {at}"][: 1 + (at % 9 == 0)] for at, piece in enumerate(pieces))
        yield from itertools.islice(itertools.chain.from_iterable(copied), amount)
    else:
        yield from (pages[3][:600] + f" {at}" * (kind == "alike") for at in range(amount))


out.mkdir()
lines = (json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts())
for number in itertools.count():
    if not (part := "".join(itertools.islice(lines, 1300 if kind == "pages" else 25_000))):
        break
    (out / f"part-{number}.jsonl.zst").write_bytes(zstandard.compress(part.encode(), 1))
