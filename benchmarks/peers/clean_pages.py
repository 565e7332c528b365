"""Corpora for `clean`, from real pages. Arguments: the corpora, the folder to write, the kind, and how many.

`pages` is so many MB of the English pages. Each round after the first has its words swapped for others that are as long
and as common: its pages get the same verdicts, and are no copies. `short` is so many documents of 600 characters, one
in ten a near copy. `same` is so many copies of one such, and `alike` the same with a number at the end of each.
The files are JSON lines in zstd, or Parquet in Snappy if a last argument says `parquet`.
"""

import itertools
import json
import random
import re
import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import zstandard

corpora, out, kind, amount = Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])
if out.exists():  # another part has made it
    sys.exit()
with zstandard.open(corpora / "web/pages.jsonl.zst", "rt", encoding="utf-8", newline="\n") as file:
    pages = [text for line in file if (text := json.loads(line)["main"])]


def rounds():
    yield from pages
    cut = [re.split(r"\b(?!that\b|have\b|with\b)([a-z]{4,})\b", page) for page in pages]
    counts = Counter(word for parts in cut for word in parts[1::2])
    ranked = sorted(counts, key=lambda word: (len(word), -counts[word], word))
    for seed in itertools.count():
        chance, groups = random.Random(seed), (ranked[at : at + 40] for at in range(0, len(ranked), 40))
        swap = dict(zip(ranked, (word for group in groups for word in chance.sample(group, len(group))), strict=True))
        for parts in map(list, cut):
            parts[1::2] = map(swap.get, parts[1::2])
            yield "".join(parts)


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
documents = texts()
for number in itertools.count():
    if not (part := list(itertools.islice(documents, 1300 if kind == "pages" else 25_000))):
        break
    if sys.argv[5:] == ["parquet"]:
        pq.write_table(pa.table({"text": part}), out / f"part-{number}.parquet")
    else:
        lines = "".join(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in part)
        (out / f"part-{number}.jsonl.zst").write_bytes(zstandard.compress(lines.encode(), 1))
