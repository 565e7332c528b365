"""CORPUS TOKENIZER OUT: `tokenizers` 1.0 on every core, with no list of ids in Python."""

import sys

import numpy as np
from polish_texts import write_ids
from tokenizers import Tokenizer

corpus, path, out = sys.argv[1:]
tokenizer = Tokenizer.from_file(path).compile()


def encode(texts):
    encodings = tokenizer.encode_batch(texts, add_special_tokens=False, encode_special_tokens=True)
    return [np.from_dlpack(encoding.ids_dlpack) for encoding in encodings]


write_ids(corpus, encode, tokenizer.token_to_id("<|endoftext|>"), out)
