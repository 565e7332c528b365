"""CORPUS OUT: the `tokenizers` of our requirements, as the wheels of 1.0 have no trainer."""

import sys

from polish_texts import batches
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
trainer = trainers.BpeTrainer(
    vocab_size=32768,
    min_frequency=2,
    special_tokens=["<|endoftext|>"],
    initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    show_progress=False,
)
tokenizer.train_from_iterator(batches(sys.argv[1]), trainer)
assert tokenizer.get_vocab_size() == 32768
tokenizer.save(sys.argv[2])
