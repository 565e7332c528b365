"""Exact and near copies, decided on any worker, with what passes between the steps on disk.

MinHash links the candidates. Records that links connect go to one partition, which compares them in input order.
"""

import functools
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tokmill.core.base.kernel import Array, kernel
from tokmill.core.base.ragged import Ragged
from tokmill.core.store.disk_array import DiskArray
from tokmill.core.store.partitions import Rows, divide, gathered, pieces_of
from tokmill.corpus.clean.buckets import same_band, same_hash
from tokmill.corpus.clean.frequent import Frequent, frequent_shingles
from tokmill.corpus.clean.ledger import Ledger
from tokmill.corpus.clean.likeness import MANY_IF_SHORT, near_copies
from tokmill.corpus.clean.settings import Settings
from tokmill.corpus.signals.characters import BASE
from tokmill.corpus.signals.minhash import HASHES

EXACT_COPY, NEAR_COPY = "exact_copy", "near_copy"
RECALL = 0.995  # how often a pair just at the limit must share a band
_NEVER = 2.0  # a similarity that no pair has


@dataclass(frozen=True)
class Copies:
    originals: DiskArray  # the kept record that each copies, or -1
    similarities: DiskArray  # of a near copy, and else 0
    counts: DiskArray | None  # how often each kept record's text came, its own time too


def drop_copies(ledger: Ledger, settings: Settings, *, with_counts: bool = False) -> Copies:
    """Drop the copies among the kept records. Unless `dedup` is near, only exact copies are found."""
    originals, similarities = ledger.column("originals", np.int64(-1)), ledger.column("similarities", np.float32(0))
    for records, firsts in _exact(ledger, None):
        originals[records], ledger.reasons[records] = firsts, ledger.code(EXACT_COPY)
    if settings.dedup == "near":
        for records, *found in _near(ledger, None, settings.similarity):
            originals[records], similarities[records] = found
        for block in ledger.blocks():  # the first of several exact copies may itself be a near copy
            own = originals[block]
            at = np.flatnonzero(own >= 0)
            at = at[originals[own[at]] >= 0]
            similarities[block.start + at], originals[block.start + at] = similarities[own[at]], originals[own[at]]
            ledger.reasons[block.start + np.flatnonzero(similarities[block])] = ledger.code(NEAR_COPY)
    counts = ledger.column("counts", np.int64(1)) if with_counts else None
    if counts:
        for own in map(originals.__getitem__, ledger.blocks()):
            np.add.at(counts.mapped(), own[own >= 0], 1)
    return Copies(originals, similarities, counts)


def copies_of(ledger: Ledger, leaders: DiskArray, similarity: float) -> Iterator[Array]:
    """Yield the exact and near copies of the records in the mask `leaders`, wherever they stand."""
    for found in (_exact(ledger, leaders), _near(ledger, leaders, similarity)):
        yield from (records for records, *_ in found)


def band_width(similarity: float) -> int:
    """Return the most hashes that a band can have, if a pair this similar is to share one as often as RECALL says."""
    widths = range(1, 17)
    return max(width for width in widths if width == 1 or (1 - similarity**width) ** (HASHES // width) <= 1 - RECALL)


def _exact(ledger: Ledger, leaders: DiskArray | None) -> Iterator[Rows]:
    with tempfile.TemporaryDirectory(dir=ledger.scratch) as folder:
        yield from ledger.by_run(same_hash(ledger, leaders, Path(folder)))


def _near(ledger: Ledger, leaders: DiskArray | None, similarity: float) -> Iterator[Rows]:
    """Yield near copies, their originals and their similarities. Any `leaders` are the only originals."""
    bands = HASHES // (width := band_width(similarity))
    with tempfile.TemporaryDirectory(dir=ledger.scratch) as name:
        folder = Path(name)
        if not (links := same_band(ledger, leaders, width, folder)):
            return
        roots, candidates = ledger.column("roots", np.int64(-1)), 0  # the first record of each connected set
        for places, earlier in ledger.by_run(links):
            _unite(places // bands, earlier, roots.mapped())
        for block in ledger.blocks():
            candidates += _flatten(roots.mapped()[: block.stop], block.start)
        count = ledger.partitions_for(4 * candidates)
        gather = functools.partial(_gather, ledger, leaders, links, bands, roots, count, folder)
        blocks = ledger.blocks_from(gather, range(len(ledger.runs)))
        limits = [_NEVER, similarity] if leaders else [similarity]
        common = frequent_shingles(ledger, MANY_IF_SHORT)
        compare = functools.partial(_compare, ledger, blocks, bands, limits, common, folder)
        yield from ledger.by_run(ledger.blocks_from(compare, range(count)))


def _gather(
    ledger: Ledger, leaders: DiskArray | None, pairs: Sequence[Path], bands: int, roots: DiskArray, count: int,
    folder: Path, run: int,
) -> list[Path]:  # fmt: skip
    """Store a run's candidates as `near_copies` takes them, divided by their roots."""
    files = [file for file in ledger.runs[run] if (roots[ledger.span(file)] >= 0).any()]
    if not files:
        return []
    first = ledger.span(files[0]).start
    ranks = np.cumsum(roots[first : ledger.span(files[-1]).stop] >= 0) - 1  # among the run's candidates
    with tempfile.TemporaryDirectory(dir=folder) as own:
        links, pieces = DiskArray(Path(own, "links"), (ranks[-1] + 1) * bands, np.int64(-1)), pieces_of(pairs, run)
        links.scatter((ranks[at // bands - first] * bands + at % bands, earlier) for at, earlier in gathered(pieces))

        def candidates() -> Iterator[Rows]:
            for _, span, chunk in ledger.chunks("slots", "shingles", files=files):
                records = (chosen := np.flatnonzero(roots[span] >= 0)) + span.start
                rounds = ~leaders[records] if leaders else np.zeros(len(records), bool)
                linked = links.mapped().reshape(-1, bands)[ranks[records - first]].reshape(-1)
                rows = Ragged(linked, np.arange(len(records) + 1) * bands)
                shingles = chunk["shingles"].take(chunk["slots"][chosen])
                yield (roots[records].astype(np.uint64) * BASE >> 32) % count, records, rounds, rows, shingles

        return divide(candidates(), count, folder)


def _compare(
    ledger: Ledger, blocks: Sequence[Path], bands: int, limits: Sequence[float], common: Frequent, folder: Path,
    partition: int,
) -> list[Path]:  # fmt: skip
    with tempfile.TemporaryDirectory(dir=folder) as own:
        found = near_copies(blocks, partition, bands, limits, common, Path(own))
        return divide(((ledger.run_of(rows[0]), *rows) for rows in found), len(ledger.runs), folder)


@kernel
def _unite(records: Array, others: Array, parents: Array) -> int:
    """Join the sets of each pair. A record's parent is an earlier one of its set, itself, or -1 if it is in none."""
    for pair in range(len(records)):
        one, other = _root(records[pair], parents), _root(others[pair], parents)
        parents[one] = parents[other] = min(one, other)
    return 0


def _root(record: int, parents: Array) -> int:
    while 0 <= parents[record] < record:
        parents[record] = parents[parents[record]]
        record = parents[record]
    return record


@kernel
def _flatten(parents: Array, first: int) -> int:
    """Make each parent from `first` on a root, as those before are, and return how many records have one."""
    count = 0
    for record in range(first, len(parents)):
        if parents[record] >= 0:
            parents[record] = parents[parents[record]]
            count += 1
    return count
