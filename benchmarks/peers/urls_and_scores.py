"""CORPUS OUT DOMAINS: the corpus with a made-up `url` and `score` in OUT/corpus, and so many domains in a list."""

import random
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from polish_texts import files

out, domains, rng = Path(sys.argv[2]), int(sys.argv[3]), random.Random(0)
(out / "corpus").mkdir(parents=True)
names = [f"{rng.getrandbits(48):x}.{rng.choice(['com', 'org', 'com.pl'])}" for _ in range(domains + 5000)]
(out / "domains.txt").write_text("".join(f"{name}\n" for name in names[:domains]))
used = names[-5050:]  # one in a hundred is listed
for path in files(sys.argv[1]):
    table = pq.read_table(path)
    urls = [f"https://www.{rng.choice(used)}/{id}" for id in table["id"].to_pylist()]
    table = table.append_column("url", pa.array(urls)).append_column("score", [[rng.random() for _ in urls]])
    pq.write_table(table, out / "corpus" / path.name, row_group_size=500, compression="zstd")
