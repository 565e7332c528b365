"""The cap on each source: a first pass over the corpus, which decides the documents that the second may count."""

import functools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import metric_key
from tokmill.core.base.seeded_hash import draws
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile
from tokmill.core.store.manifest import Manifest
from tokmill.corpus.records.documents import source_rows
from tokmill.tokenizer.count.settings import CountSettings
from tokmill.tokenizer.count.totals import Allowance, UnitCount

Plans = dict[InputFile, list[Allowance]]
_Sizes = dict[str, tuple[Array, Array, Array]]  # of each source's trainable documents: indexes, draws and bytes


def plan_cap(reading: Reading, files: Sequence[InputFile], settings: CountSettings, count: UnitCount) -> Plans:
    """Return what each unit may count. A source takes documents until it has reached the cap, so one may pass it."""
    assert settings.cap_per_source is not None
    if settings.sampling == "head":
        return _head(reading, files, count, settings.cap_per_source)

    plans: Plans = defaultdict(list)
    parts = defaultdict(list)
    for done in reading.again().map(functools.partial(_survey, count), count.want, files, label="measuring"):
        records, sources = done.value
        plans[done.file].append(Allowance(np.zeros(records, bool)))
        for source, (indexes, drawn, sizes) in sources.items():
            parts[source].append((plans[done.file][-1], indexes, drawn, sizes))
    for units in parts.values():
        order = np.argsort(np.concatenate([unit[2] for unit in units]), kind="stable")
        sizes = np.concatenate([unit[3] for unit in units])[order]
        chosen = np.empty(len(order), bool)
        chosen[order] = np.cumsum(sizes) - sizes < settings.cap_per_source
        for allowance, indexes, _, _ in units:
            allowance.under_cap[indexes], chosen = chosen[: len(indexes)], chosen[len(indexes) :]
    return plans


def is_past_the_cap(file: InputFile, read: list[InputFile], manifest: Manifest) -> bool:
    """Tell `verify` whether `--sampling head` had filled the cap of this file's source before it came to the file."""
    settings, names = manifest["settings"], [each.name for each in read if each.source == file.source]
    if not names or not settings.get("cap_per_source") or settings["sampling"] != "head":
        return False
    counted = manifest["metrics"]["sources"].get(metric_key(file.source), {}).get("bytes", 0)
    return bool(counted >= settings["cap_per_source"] and file.name > names[-1])


def _head(reading: Reading, files: Sequence[InputFile], count: UnitCount, cap: int) -> Plans:
    """Return plans that take each source's first documents, and read no further than those."""
    plans: Plans = {}
    taken: Counter[str] = Counter()
    ended = set()
    for file in files:
        if file.source in ended:
            continue
        plans[file] = []  # so that a file with no record is among the inputs too
        for batch in reading.batches(count.want(file), [file]):
            allowance = Allowance(np.zeros(len(batch), bool))
            plans[file].append(allowance)
            for source, (indexes, _, sizes) in _survey(count, batch)[1].items():
                chosen = indexes[taken[source] + np.cumsum(sizes) - sizes < cap]
                allowance.under_cap[chosen] = True
                taken[source] += int(sizes.sum())
                # Where a column names the source, any later record may be another source's.
                if taken[source] >= cap and count.readers[file].source_column is None:
                    allowance.under_cap, allowance.is_last = allowance.under_cap[: chosen[-1] + 1], True
            if allowance.is_last:
                ended.add(file.source)
                break
    return plans


def _survey(count: UnitCount, batch: Batch) -> tuple[int, _Sizes]:
    """Return a unit's number of records, and the indexes, draws and bytes of each source's trainable documents."""
    reader, (documents, reasons) = count.readers[batch.file], count.left_out(batch)
    sizes, drawn = documents.texts.lengths, draws(documents.hashes, count.seed, "cap")
    trainable = ~np.any(list(reasons.values()), axis=0)
    sources = source_rows(batch, reader.source_column)
    chosen = {source: rows[trainable[rows]].astype(np.int32) for source, rows in sources.items()}
    return len(batch), {source: (at, drawn[at], sizes[at]) for source, at in chosen.items()}
