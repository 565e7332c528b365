"""Parity-aware merges, by `tokenizers`' ParityBpeTrainer: each serves the source that is compressed worst so far.

That trainer reads text, and keeps of it only each word's count. So it is given each counted word that many times, and
learns what it would from the corpus itself.
"""

import json
from collections.abc import Iterator, Sequence

import tokenizers

from tokmill.tokenizer.bpe.merges import Limits
from tokmill.tokenizer.bpe.vocabulary import Pair, Vocabulary, written
from tokmill.tokenizer.bpe.word_counts import WordCounts

_TEXT = 2**12  # about the length of each text that the trainer gets


def parity_merges(
    start: Vocabulary, tables: Sequence[WordCounts], parallel: Sequence[WordCounts] | None, limits: Limits
) -> list[Pair]:
    """Worst is the most tokens for its `parallel` text or, with none, the fewest bytes a token."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    trainer = tokenizers.trainers.ParityBpeTrainer(
        # A merge that spells a special token adds no id.
        num_merges=limits.size - len(start.tokens) + len(start.specials),
        min_frequency=limits.min_count,
        max_token_length=limits.max_length,
        special_tokens=list(start.specials),
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    balance = {"dev_iterators": list(map(_as_text, parallel))} if parallel else {"ratio": [1.0] * len(tables)}
    trainer.train_from_iterator(tokenizer, list(map(_as_text, tables)), **balance)
    return [(left, right) for left, right in json.loads(tokenizer.to_str())["model"]["merges"]]


def _as_text(table: WordCounts) -> Iterator[str]:
    for word, count in zip(written(table.words), map(int, table.counts), strict=True):
        at_once = 1 + _TEXT // len(word)
        for done in range(0, count, at_once):
            yield f"{word} " * min(at_once, count - done)
