import sys
from itertools import chain

import rustbpe
from polish_texts import batches

GPT2 = r"""'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"""

tokenizer = rustbpe.Tokenizer()
tokenizer.train_from_iterator(chain.from_iterable(batches(sys.argv[1])), 32767, pattern=GPT2)
assert tokenizer.vocab_size == 32767
