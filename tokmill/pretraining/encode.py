"""The work on one unit: its documents as ids, each with its end token."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.read.batch import Batch
from tokmill.core.text.special_tokens import holding
from tokmill.corpus.documents import DocumentReader


@dataclass(frozen=True)
class Encoded:
    ids: Ragged
    hashes: Array
    text_bytes: Array
    special_text: Array
    held: Array

    def take(self, mask: Array) -> "Encoded":
        return Encoded(
            self.ids.take(mask), self.hashes[mask], self.text_bytes[mask], self.special_text[mask], self.held[mask]
        )


@dataclass(frozen=True)
class Encoder:
    reader: DocumentReader
    tokenizer: Tokenizer
    dtype: np.dtype[Any]
    end_id: int
    end_first: bool
    seed: int

    def __call__(self, holdout: float, batch: Batch) -> Encoded:
        documents = self.reader.read(batch)
        texts, ids = documents.texts, self.tokenizer.encode(documents.texts)
        filled = (texts.lengths > 0) & (ids.lengths > 0)  # a normaliser may leave nothing of a text
        held = documents.held_out(holdout, self.seed)
        batch.count("empty", ~filled)
        batch.count("held_out", filled & held)
        batch.count("kept", filled & ~held)
        end = np.array([self.end_id], np.uint32)
        ended = Ragged.join([end, ids] if self.end_first else [ids, end], self.dtype)
        special_text = holding(texts, self.tokenizer.special_tokens)
        return Encoded(ended, documents.hashes, texts.lengths, special_text, held).take(filled)
