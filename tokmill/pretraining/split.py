"""One split as it is written, and its figures."""

from collections import Counter
from typing import Any

import numpy as np

from tokmill.core.base.metrics import Metrics, quantile, ratio
from tokmill.core.store.arrays import append
from tokmill.core.store.folder import Folder
from tokmill.pretraining.encode import Encoded
from tokmill.pretraining.formats import LAYOUTS
from tokmill.pretraining.settings import Settings
from tokmill.pretraining.shuffle import Shuffle
from tokmill.pretraining.token_files import ShardWriter


class Split:
    def __init__(self, folder: Folder, name: str, settings: Settings, dtype: np.dtype[Any]) -> None:
        self.writer = ShardWriter(folder, name, LAYOUTS[settings.format], dtype, settings.shard_tokens)
        self.hashes = folder.scratch / f"{name}-hashes"
        self.hashes.touch()
        self.lengths: Counter[int] = Counter()  # exact, and small: a trillion tokens have under 1.5 million lengths
        self._text_bytes = self._special_text = 0
        seed = settings.shuffle
        self._shuffle = None if seed is None else Shuffle(folder.scratch / f"{name}-shuffle", dtype, seed)

    def add(self, documents: Encoded) -> None:
        (self._shuffle or self.writer).add(documents.ids)
        append(self.hashes, documents.hashes)
        self.lengths.update(documents.ids.lengths.tolist())
        self._text_bytes += int(documents.text_bytes.sum())
        self._special_text += int(documents.special_text.sum())

    def close(self) -> Metrics:
        for documents in self._shuffle.drain() if self._shuffle else ():
            self.writer.add(documents)
        self.writer.close()
        count, tokens = self.lengths.total(), sum(shard.tokens for shard in self.writer.shards)
        return {
            "documents": count,
            "tokens": tokens,
            "files": len(self.writer.shards),
            "bytes_per_token": ratio(self._text_bytes, tokens - count),
            "length_p50": quantile(self.lengths, 0.5),
            "length_p95": quantile(self.lengths, 0.95),
            "max_length": max(self.lengths, default=0),
            "special_text": self._special_text,
        }

    def histogram(self) -> list[tuple[int, int, int]]:
        """For each power of two, the documents and tokens from that length up to the next: lengths span decades."""
        bins = np.zeros((max(self.lengths).bit_length(), 2), np.int64)
        for length, count in self.lengths.items():
            bins[length.bit_length() - 1] += (count, count * length)
        return [(2**power, documents, tokens) for power, (documents, tokens) in enumerate(bins.tolist())]
