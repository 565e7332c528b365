"""Counting: a corpus to a table of words for each source, a sample of its text, and the text that is held out."""

import io
import re
import sys
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

from tokmill.core.base.errors import SettingsError, warn
from tokmill.core.base.metrics import Metrics, rounded, source_keys
from tokmill.core.base.ragged import Texts
from tokmill.core.base.settings import recorded, size_text
from tokmill.core.engine.ordered import workers_sharing
from tokmill.core.engine.reading import Reading
from tokmill.core.read.template import TextTemplate
from tokmill.core.store.arrays import ParquetFile
from tokmill.core.text.patterns import PATTERNS
from tokmill.corpus.records.documents import DocumentReader
from tokmill.corpus.selection.holdout import holdouts
from tokmill.tokenizer.bpe.pretokenizer import Splitter, is_cut_at_marks
from tokmill.tokenizer.count.cap import plan_cap
from tokmill.tokenizer.count.corpus import Corpus, check_holdout
from tokmill.tokenizer.count.passes import TRIAL_BYTES, CapReached, Passes
from tokmill.tokenizer.count.settings import BASE_MEMORY, CountSettings
from tokmill.tokenizer.count.totals import Bounds, OverMemory, Totals, UnitCount


def count_corpus(
    settings: CountSettings,
    splitter: Splitter,
    scratch: Path,
    *,
    with_sample: bool,
    check_sources: Callable[[Collection[str]], object] | None = None,
) -> tuple[Corpus, Reading]:
    """Return the counted corpus and its reading. `check_sources` may refuse the sources before they are read."""
    if settings.max_memory is not None and settings.max_memory <= BASE_MEMORY:
        raise SettingsError(f"max_memory must be over the {size_text(BASE_MEMORY)} that tokmill needs with no words")
    if bare := next((token for token in settings.special if re.fullmatch("[A-Z][A-Z0-9_]*", token)), None):
        warn(f"special token {bare!r} has no brackets; in YAML [{bare}] is a list, so write special: ['[{bare}]']")
    reading = Reading(settings, traced=True)
    listing, splits = reading.listing, reading.listing.with_train()
    learned = splits.pop("train")
    if settings.source_column is None:
        source_keys(file.source for file in reading.files)
    if check_sources and settings.source_column is None:
        check_sources(sorted(source_keys(file.source for file in learned).values()))
    unlearned = [file for files in splits.values() for file in files]
    bounds = Bounds(settings.heldout_max, settings.sample_size if with_sample else 0, settings.max_memory)
    by_file = holdouts(reading.files, settings)
    readers = DocumentReader.by_file(
        reading.files, settings.text, group=settings.group, source_column=settings.source_column
    )
    if not any(by_file[file].share for file in learned):
        # Keys are then only evidence, for which the first of two columns will do, at no cost.
        readers = {f: replace(r, finds_keys=len(TextTemplate(r.text).columns) != 2) for f, r in readers.items()}
    count = UnitCount(readers, by_file, splitter, settings.seed)
    totals, reading, share = _count(Passes(settings, bounds, count, learned, unlearned), reading, scratch)
    check_holdout({name: source.sizes for name, source in totals.sources.items()}, settings.holdout)
    if share < 1:
        assert settings.max_memory is not None
        reading.require_kept("its documents are too large for max_memory: split them, or allow more")
        warn(f"to stay within {size_text(settings.max_memory)}, a seeded sample of {share:.3%} is trained on")
    reading.require_kept("check the text column, and that holdout leaves something to train on")
    corpus = _corpus(totals, reading, settings, share)
    corpus.metrics.update(listing.metrics())
    cuts_marks = settings.pattern in PATTERNS.keys() - {"o200k"} and splitter == settings.splitter
    if cuts_marks and (cut := next((name for name, table in corpus.tables.items() if is_cut_at_marks(table)), None)):
        warn(f"the pattern {settings.pattern} cuts the words of {cut!r} at combining marks; o200k does not")
    return corpus, reading


def _count(passes: Passes, reading: Reading, scratch: Path) -> tuple[Totals, Reading, float]:
    """Return the totals, their account, and the share of the documents that `max_memory` allows."""
    if reading.store is not None or workers_sharing([scratch]):
        try:
            _check_long_files(passes, reading)
            return *passes.by_parts(reading, scratch), 1.0
        except (CapReached, OverMemory) as limit:
            name = "cap_per_source" if isinstance(limit, CapReached) else "max_memory"
            print(f"parts: not used, as {name} chooses documents across files", file=sys.stderr)
            if reading.store is not None:
                reading.store.trim()
            reading = Reading(passes.settings, reading.files)  # a cap on the head may leave files unread
    return passes.by_units(reading)


def _check_long_files(passes: Passes, reading: Reading) -> None:
    """Raise `CapReached` if a cap takes only the head of a long file, as a part would count all of it."""
    settings, cap = passes.settings, passes.settings.cap_per_source
    if cap and settings.sampling == "head" and settings.source_column is None:
        long = [file for file in passes.learned if file.size > max(TRIAL_BYTES, 4 * cap)]
        if any(plan and plan[-1].is_last for plan in plan_cap(reading, long, settings, passes.count).values()):
            raise CapReached


def _corpus(totals: Totals, reading: Reading, settings: CountSettings, share: float) -> Corpus:
    keys = source_keys(totals.sources)
    sources = dict(sorted((keys[name], source) for name, source in totals.sources.items()))
    heldout = {name: source.heldout.texts() for name, source in sources.items()}
    held = sum(map(len, heldout.values()))
    reading.recount(reading.records().get("held_out", 0) - held, "held_out", "over_heldout_max")
    if settings.holdout and not held:
        warn(f"no document was held out at holdout {settings.holdout}; raise it to have text to compare on")

    stored = io.BytesIO()
    file = ParquetFile(stored, group_rows=1024)
    names = Texts.of(name for name, texts in heldout.items() for _ in range(len(texts)))
    file.append({"source": names, "text": Texts.stack(list(heldout.values()))})
    file.close()

    metrics: Metrics = {
        "records": reading.records(),
        "sources": {name: {**s.sizes, "heldout_documents": len(heldout[name])} for name, s in sources.items()},
    }
    if settings.max_memory:
        metrics["sampled_share"] = rounded(share)
    tables = {name: source.table.counted() for name, source in sources.items() if source.sizes["documents"]}
    sample = dict(sorted((keys[name], drawn.texts) for name, drawn in totals.sample.by_source().items()))
    return Corpus(tables, sample, totals.seen(), stored.getvalue(), recorded(settings), metrics)
