"""One split: its examples are spooled as they come, and written once all are there, packed or not."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from tokmill.core.base.filesystem import sha256_of
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, ratio, rounded
from tokmill.core.base.ragged import Ragged, offsets_of
from tokmill.core.store.arrays import ParquetFile, Spool, write_npy, write_npz
from tokmill.core.store.batches import IGNORED
from tokmill.core.store.folder import Folder
from tokmill.posttraining.sft.loader import packed_order
from tokmill.posttraining.sft.packing import pack
from tokmill.posttraining.sft.scan import Scanned
from tokmill.posttraining.sft.settings import Settings

_META = {"boundaries": "<i4", "lengths": "<i4", "actions": "<i4", "kept": "<i4", "sample_weights": "<f4"}
_AUDIT = ("nothing_to_train", "no_end_token", "special_text", "tools_dropped", "reasoning_dropped")
_BLOCK_CELLS = 2**18  # also a Parquet row group, which a loader reads whole


class Split:
    def __init__(self, folder: Folder, name: str, settings: Settings, dtype: Any, masks: bool) -> None:
        self._folder, self._name, self._settings = folder, name, settings
        self._ids = Spool(folder.scratch / name, dtype)
        self._mask = Spool(folder.scratch / f"{name}-mask", bool) if masks else None
        self._parts = {key: [np.zeros(0, kind)] for key, kind in (_META | {"hashes": "<u8"}).items()}
        self._audit, self._trained = Counter(dict.fromkeys(_AUDIT, 0)), 0
        self.rejected: list[dict[str, Any]] = []

    def add(self, examples: Scanned, first: int) -> None:
        self._ids.append(examples.ids)
        meta = examples.meta | {"kept": examples.meta["kept"] + first}
        if self._mask is not None and examples.mask is not None:
            self._mask.append(examples.mask)
            self._trained += int(np.count_nonzero(examples.mask.values))
        else:
            self._trained += int((meta["lengths"] - meta["boundaries"] - 1).sum())
        for key, parts in self._parts.items():
            parts.append(meta[key].astype(parts[0].dtype))
        self._audit.update(examples.audit)
        self.rejected += [{"id": id or first + place, "tokens": tokens} for id, place, tokens in examples.too_long]

    def column(self, key: str) -> Array:
        return np.concatenate(self._parts[key])

    def write(self, pad_id: int) -> tuple[Metrics, Metrics]:
        """Gives the figures of `tokenization.json`, and the further ones of the metrics."""
        meta, lengths = {key: self.column(key) for key in _META}, self._ids.lengths
        tokens, longest = int(lengths.sum()), int(lengths.max(initial=0))
        audit: Metrics = {"trained_share": ratio(self._trained, tokens), **self._audit}
        width, order, bounds = longest, None, np.arange(len(lengths) + 1)
        if self._settings.pack:
            width = self._settings.context + 1
            meta["rows"], meta["starts"] = pack(lengths, width)
            order, bounds = packed_order(meta)
            audit |= {"rows": len(bounds) - 1, "fill": ratio(tokens, (len(bounds) - 1) * width)}
        write_npz(self._folder, f"{self._name}-meta.npz", meta)
        if self._settings.format == "parquet":
            sha256 = self._write_parquet(width, order, bounds)
        else:
            sha256 = self._write_npy(self._ids, "ids", pad_id, width, order, bounds)
            if self._mask is not None:
                self._write_npy(self._mask, "mask", False, width, order, bounds)
        median, high = map(rounded, np.quantile(lengths, [0.5, 0.95])) if len(lengths) else (None, None)
        figures = {"examples": len(lengths), "tokens": tokens, "response_tokens": self._trained, "ids_sha256": sha256}
        figures |= {"length_p50": median, "length_p95": high, "max_length": longest, "rejected": self.rejected}
        return figures, audit

    def _write_npy(self, spool: Spool, kind: str, pad: int, width: int, order: Array | None, bounds: Array) -> str:
        name = f"{self._name}-{kind}.npy"
        if order is None:
            return spool.write_padded(self._folder, name, pad)
        blocks = (rows.padded(width, pad) for rows, _ in _blocks(spool, width, order, bounds))
        return write_npy(self._folder, name, spool.dtype, (len(bounds) - 1, width), blocks)

    def _write_parquet(self, width: int, order: Array | None, bounds: Array) -> str:
        assert self._mask is not None
        path = self._folder.path(f"{self._name}.parquet")
        file = ParquetFile(path, _block_rows(width))
        both = (_blocks(spool, width, order, bounds) for spool in (self._ids, self._mask))
        for (rows, lengths), (mask, _) in zip(*both, strict=True):
            ids = rows.values.astype(np.int32)
            labels = np.where(mask.values, ids, np.int32(IGNORED))
            columns = {"input_ids": Ragged(ids, rows.offsets), "labels": Ragged(labels, rows.offsets)}
            file.append(columns if order is None else columns | {"seq_lengths": lengths})
        file.close()
        return sha256_of(path)


def _block_rows(width: int) -> int:
    return max(1, _BLOCK_CELLS // max(1, width))


def _blocks(spool: Spool, width: int, order: Array | None, bounds: Array) -> Iterator[tuple[Ragged, Ragged]]:
    """Rows, and the lengths of the records in each: at least one block. Row i is `order[bounds[i]:bounds[i + 1]]`."""
    places, step = offsets_of(spool.lengths) * spool.dtype.itemsize, _block_rows(width)
    with spool.path.open("rb", buffering=0) as file:  # mapping it would count as memory
        for first in range(0, max(1, len(bounds) - 1), step):
            cuts = bounds[first : first + step + 1]
            records = np.arange(cuts[0], cuts[-1]) if order is None else order[cuts[0] : cuts[-1]]
            data = bytearray()
            for start, end in zip(places[records].tolist(), places[records + 1].tolist(), strict=True):
                file.seek(start)
                data += file.read(end - start)
            lengths = Ragged(spool.lengths[records].astype(np.int32), cuts - cuts[0])
            yield Ragged(np.frombuffer(data, spool.dtype), offsets_of(lengths.values)[lengths.offsets]), lengths
