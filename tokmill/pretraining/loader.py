"""A folder of pretraining shards in any format, memory-mapped."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tokmill.core.base.errors import DataError
from tokmill.core.base.kernel import Array
from tokmill.core.base.ragged import Ragged, offsets_of
from tokmill.core.store.batches import Batched, check_whole, checked_index
from tokmill.core.store.manifest import open_output
from tokmill.pretraining.token_files import ShardReader


class Tokens(Batched):
    """Item i is the i-th run of `context` tokens, across documents and files. With no context, it is document i.

    `labels` equal `input_ids`: as in `transformers`, they are not shifted, and the loss compares the logits at t with
    the label at t + 1. `position_ids` start again at each document, and `weights` are 1 for each token. The last
    tokens, too few for a whole run, are in no item.
    """

    def __init__(self, folder: str | os.PathLike[str], split: str = "train", context: int | None = None) -> None:
        if context is not None:
            check_whole("context", context, 1)
        manifest = open_output(Path(folder).expanduser(), "shard")
        self.folder, self.split, self.context = Path(folder).expanduser().absolute(), split, context
        self._reader = ShardReader(self.folder, manifest, split)
        self.document_count, self.token_count = self._reader.documents, self._reader.tokens
        self.vocab_size: int = manifest["tokenizer"]["highest_id"] + 1  # the rows that an embedding needs
        self.end_id: int = manifest["details"]["end_id"]
        self.pad_id = self.end_id
        if context is not None and 0 < self.token_count < context:
            raise DataError(f"{folder}: {split} has {self.token_count:,} tokens, too few for a context of {context:,}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder, self.split, self.context)

    def __len__(self) -> int:
        return self.document_count if self.context is None else self.token_count // self.context

    def __getitem__(self, index: int) -> dict[str, Array]:
        if self.context is None:
            document = self.document(index)
            pieces = Ragged(document, offsets_of([len(document)]))
        else:
            start = checked_index(index, len(self)) * self.context
            pieces = self._reader.window(start, start + self.context)
        ids = pieces.values.astype(np.int64)
        return {
            "input_ids": ids,
            "labels": ids.copy(),
            "position_ids": np.arange(len(ids)) - np.repeat(pieces.offsets[:-1], pieces.lengths),
            "weights": np.ones(len(ids), np.float32),
        }

    def document(self, index: int) -> Array:
        """Its ids as stored, without a copy. The end token is the last, or for llm.c the first."""
        return self._reader.document(checked_index(index, self.document_count))

    def documents(self) -> Iterator[Array]:
        return map(self._reader.document, range(self.document_count))
