import sys
from pathlib import Path

import gigatoken

source = gigatoken.ParquetFileSource(sorted(Path(sys.argv[1]).rglob("*.parquet")))
assert len(gigatoken.Tokenizer.from_json(Path(sys.argv[2]).read_bytes()).encode_files(source))
