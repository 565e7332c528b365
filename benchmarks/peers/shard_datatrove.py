"""One task, in which `tokenizers` uses every core. It does not shuffle, as `tokmill shard` does not unasked."""

import sys

from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.tokens import DocumentTokenizer

corpus, tokenizer, out = sys.argv[1:]
documents = ParquetReader(corpus, glob_pattern="**/*.parquet").run()
DocumentTokenizer(out, tokenizer, eos_token="<|endoftext|>", shuffle_documents=False).run(documents)
