"""web_documents.py CORPUS FOLDER FILES DOCUMENTS BYTES: Parquet files of distinct documents of drawn sentences."""

import re
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from polish_texts import batches

corpus, folder, (files, documents, size) = sys.argv[1], Path(sys.argv[2]), map(int, sys.argv[3:])
split = (each for batch in batches(corpus) for text in batch for each in re.findall(r"[^.\n]+\.", text))
sentences = pa.array(sorted({each.strip() for each in split if 20 < len(each) < min(size // 3, 300)}))
drawn = round(size / (pc.mean(pc.binary_length(sentences)).as_py() + 1))
for number in range(files):
    chance = np.random.default_rng(number)
    offsets = np.append(0, chance.integers(drawn - drawn // 2, drawn + drawn // 2 + 1, documents).cumsum())
    lists = pa.ListArray.from_arrays(offsets, sentences.take(chance.integers(0, len(sentences), offsets[-1])))
    path = folder / f"source{number % 5}/part-{number:05d}.parquet"
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(
        pa.table({"text": pc.binary_join(lists, " ")}), path, compression="zstd", row_group_size=documents // 4
    )
