"""The checks of a folder of records: each file reads whole, and has an origin and a key for each record."""

from collections.abc import Iterator
from pathlib import Path

from tokmill.core.engine.origins import lineage_faults
from tokmill.core.engine.reading import read_back
from tokmill.core.read.batch import Columns
from tokmill.core.store.manifest import Manifest


def record_faults(folder: Path, manifest: Manifest, written: int) -> Iterator[str]:
    """Yield what is wrong with the files that have origins, which must hold `written` records in all."""
    total = 0
    for name in manifest["details"]["origins"]:
        tallies = [batch.tally for batch in read_back(folder / name, Columns(()))]
        total += (held := sum(tally.read for tally in tallies))
        if any(tally.rejects for tally in tallies):
            yield f"{name}: has a line that is no record"
        yield from lineage_faults(folder, manifest, name, held)
    if total != written:
        yield f"the data files hold {total:,} records, and the metrics count {written:,}"
