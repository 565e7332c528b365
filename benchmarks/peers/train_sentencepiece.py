"""CORPUS MODEL: a BPE with byte fallback that keeps the text as it is, as Llama's does, learned on every core."""

import os
import sys

import sentencepiece
from polish_texts import batches

with open(sys.argv[2], "wb") as model:
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(line for texts in batches(sys.argv[1]) for text in texts for line in text.split("\n")),
        model_writer=model,
        model_type="bpe",
        vocab_size=32768,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        max_sentence_length=2**30,  # it would skip longer lines
        num_threads=os.cpu_count(),
        minloglevel=2,
    )
assert len(sentencepiece.SentencePieceProcessor(sys.argv[2])) == 32768
