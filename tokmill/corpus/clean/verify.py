"""The rules of a cleaned folder: every record that was read is in one data file or in `removed.parquet`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tokmill.core.base.settings import Size
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Columns
from tokmill.core.read.settings import ReadSettings
from tokmill.core.store.manifest import Manifest
from tokmill.corpus.clean.survey import REMOVED


def faults(folder: Path, manifest: Manifest) -> Iterator[str]:
    import pyarrow.parquet

    if manifest["settings"]["dry_run"]:
        return
    records, kept = manifest["metrics"]["records"], 0
    for name, origin in manifest["details"]["origins"].items():
        # The job may have run with higher limits than the usual ones.
        reading = Reading(ReadSettings(input=str(folder / name), max_record=Size(2**62), max_depth=800))
        tallies = [batch.tally for batch in reading.batches(Columns(()))]
        held, rows = sum(tally.read for tally in tallies), np.load(folder / origin["rows"])
        kept += held
        if any(tally.rejects for tally in tallies):
            yield f"{name}: has a line that is no record"
        if held != len(rows) or (np.diff(rows) < 0).any():
            yield f"{name}: its origins are not one for each record, in order"
    if kept != records["kept"]:
        yield f"the data files hold {kept:,} records, and the metrics count {records['kept']:,}"
    listed: Counter[str] = Counter()
    for batch in pyarrow.parquet.ParquetFile(folder / REMOVED).iter_batches(columns=["reason"]):
        listed.update(batch["reason"].to_pylist())
    if listed != {reason: count for reason, count in records.items() if reason not in ("read", "kept", "bad")}:
        yield f"{REMOVED}: does not list the records that the metrics count"
