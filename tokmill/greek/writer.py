"""Write one folder of planes: its first tier at once, and each later tier from a spool."""

import pickle
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np

from tokmill.core.base.ragged import Texts, offsets_of
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.store.folder import Folder, HashedFile
from tokmill.greek.encode import Encoded
from tokmill.greek.settings import Tier
from tokmill.greek.stats import Stats
from tokmill.greek.tables import PLANES


@dataclass(frozen=True)
class Piece:
    """What one unit holds of one tier."""

    tier: Tier
    encoded: Encoded
    sources: Texts  # of the kept records
    ids: Texts


class Shard:
    def __init__(self, folder: Folder, name: str, tiers: list[Tier], writers: Executor) -> None:
        self._folder, self._name, self._writers = folder, name, writers
        self._planes = [folder.create(f"{name}/{plane}.bin") for plane in PLANES]
        self._index = ParquetFile(folder.path(f"{name}/index.parquet"))
        self._spools = {tier: folder.scratch / f"{tier.folder}-{at}" for at, tier in enumerate(tiers) if at}
        self._letters = 0
        self._stats = Stats()
        nothing = Texts.of([])
        self._write(Piece(tiers[0], Encoded([], np.zeros(0, np.int64), Stats()), nothing, nothing))

    def add(self, piece: Piece) -> None:
        if piece.tier not in self._spools:
            self._write(piece)
            return
        with self._spools[piece.tier].open("ab") as spool:
            pickle.dump(piece, spool, protocol=5)

    def close(self) -> dict[str, Any]:
        """Write the later tiers, the index and `stats.json`, and return the stats."""
        for path in self._spools.values():
            if path.exists():
                with path.open("rb") as spool:
                    while spool.peek(1):
                        self._write(pickle.load(spool))
                path.unlink()
        self._index.close()
        report = self._stats.report()
        self._folder.write_json(f"{self._name}/stats.json", report)
        return report

    def _write(self, piece: Piece) -> None:
        written = self._writers.map(HashedFile.write, self._planes, piece.encoded.planes)
        lengths = piece.encoded.lengths[piece.encoded.lengths > 0]
        offsets = self._letters + offsets_of(lengths)
        self._index.append(
            {
                "offset": offsets[:-1],
                "length": lengths,
                "tier": Texts.of([piece.tier.name] * len(lengths)),
                "clean": np.full(len(lengths), piece.tier.clean),
                "source": piece.sources,
                "id": piece.ids,
            }
        )
        self._letters = int(offsets[-1])
        self._stats.add(piece.encoded.stats)
        list(written)
