import sys
from pathlib import Path

import gigatoken

source = gigatoken.ParquetFileSource(sorted(Path(sys.argv[1]).rglob("*.parquet")))
vocabulary, _ = gigatoken.train_bpe(source, 32768, ["<|endoftext|>"])
assert len(vocabulary) == 32768
