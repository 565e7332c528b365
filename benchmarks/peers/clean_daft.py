"""Daft's MinHash, bands and grouping on a folder of Parquet files. It checks no candidate and writes nothing.

The steps are those of Daft's guide to deduplication, made faster: no Python function, and one hash for each band.
"""

import os
import sys

# Daft reports each import and each run, unless told not to.
os.environ.update(DAFT_ANALYTICS_ENABLED="0", DO_NOT_TRACK="1", DAFT_PROGRESS_BAR="0")

import daft
from daft import col, functions

words = functions.normalize(col("text"), remove_punct=True, lowercase=True, nfd_unicode=True, white_space=True)
signature = functions.minhash(words, num_hashes=128, ngram_size=5, hash_function="xxhash")
groups = (
    daft.read_parquet(f"{sys.argv[1]}/*.parquet")
    .select(functions.chunk(signature, 8).alias("band"))
    .with_column("id", functions.monotonically_increasing_id())
    .explode("band")
    .select("id", functions.hash(col("band")).alias("key"))
    .groupby("key")
    .agg(functions.list_agg(col("id")).alias("ids"))
    .where(functions.list_count(col("ids")) > 1)
    .collect()
)
assert len(groups)  # the real pages have copies
