"""The step whose parts are stored: documents as ids, with their BOS and end token, before any holdout or mixture."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tokmill.core.base.ragged import Ragged
from tokmill.core.encode.tokenizer import Tokenizer
from tokmill.core.engine.part_store import Chunk
from tokmill.core.engine.parts import Step, rows_in
from tokmill.core.read.batch import Batch, Columns
from tokmill.core.read.files import InputFile
from tokmill.core.text.special_tokens import holding
from tokmill.corpus.records.keys import DocumentReader


@dataclass(frozen=True)
class Encoder:
    readers: dict[InputFile, DocumentReader]
    tokenizer: Tokenizer
    dtype: np.dtype[Any]
    before: tuple[int, ...]  # the ids that go before each text
    after: tuple[int, ...]

    @property
    def step(self) -> Step:
        key = functools.partial(self._key, self.tokenizer.identity)
        return Step("shard", self._encode, self._want, key, _cut)

    def _want(self, file: InputFile) -> Columns:
        return replace(self.readers[file].want, with_ids=True)

    def _key(self, tokenizer: object, file: InputFile) -> object:
        return self.readers[file], tokenizer, self.dtype.str, self.before, self.after

    def _encode(self, batch: Batch) -> Chunk:
        documents = self.readers[batch.file].read(batch)
        texts, ids = documents.texts, self.tokenizer.encode(documents.texts)
        filled = batch.drop("empty", (texts.lengths == 0) | (ids.lengths == 0))  # a normaliser may leave nothing
        batch.count("kept", len(batch))
        before, after = ([np.array(added, np.uint32)] if added else [] for added in (self.before, self.after))
        ended = Ragged.join([*before, ids, *after], self.dtype).take(filled)
        column = self.readers[batch.file].source_column
        return {
            "sources": batch.columns[column] if column else None,
            "ids": ended,
            "lengths": ended.lengths,
            "hashes": documents.hashes[filled],
            "own_keys": documents.own_keys[filled],
            "keys": documents.keys[filled],
            "text_bytes": texts.lengths[filled],
            "special_text": holding(texts, self.tokenizer.special_tokens)[filled],
            "lines": batch.lines,
            "record_ids": batch.record_ids(),
        }


def _cut(chunk: Chunk, batch: Batch, rows: slice) -> Chunk:
    own: Chunk = rows_in(chunk, rows)
    return own
