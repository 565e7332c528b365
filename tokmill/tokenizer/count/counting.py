"""Counting: a corpus to a table of words for each source, and the text that is held out."""

import functools
import io
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from tokmill.core.base.errors import DataError, SettingsError, warn
from tokmill.core.base.kernel import Array
from tokmill.core.base.metrics import Metrics, metric_key, rounded
from tokmill.core.base.ragged import Texts
from tokmill.core.base.seeded_hash import draws, within
from tokmill.core.base.settings import recorded, size_text
from tokmill.core.engine.reading import Reading
from tokmill.core.read.batch import Batch
from tokmill.core.read.files import InputFile, by_split, is_split
from tokmill.core.store.arrays import ParquetFile
from tokmill.tokenizer.bpe.pretokenizer import Splitter, is_cut_at_marks
from tokmill.tokenizer.bpe.word_counts import WordCounts, WordTable
from tokmill.tokenizer.count.cap import Allowance, Plans, plan_cap
from tokmill.tokenizer.count.corpus import Corpus
from tokmill.tokenizer.count.heldout import Drawn, Heldout
from tokmill.tokenizer.count.settings import CountSettings

_BASE_MEMORY = 320 * 2**20  # the libraries, and the units in flight
_BYTES_PER_SYMBOL = 48  # at most, to learn from a byte of the distinct words
_BYTES_PER_WORD = 192  # its slots while a table doubles


@dataclass(frozen=True)
class _Counted:
    """What one unit holds of one source."""

    table: WordCounts
    hashes: Array
    text_bytes: int
    heldout: Drawn


class _Source:
    def __init__(self, heldout_max: int) -> None:
        self.table, self.heldout = WordTable(), Heldout(heldout_max)
        self.hashes: list[Array] = []
        self.sizes: Counter[str] = Counter()

    def add(self, part: _Counted) -> None:
        self.table.add(part.table.words, part.table.counts)
        self.heldout.add(part.heldout)
        self.hashes.append(part.hashes)
        self.sizes.update(documents=len(part.hashes), bytes=part.text_bytes)

    @property
    def memory(self) -> int:
        return (
            _BYTES_PER_SYMBOL * self.table.text_bytes + _BYTES_PER_WORD * len(self.table) + 24 * self.sizes["documents"]
        )


def count_corpus(
    settings: CountSettings, splitter: Splitter, check_sources: Callable[[Collection[str]], object] | None = None
) -> tuple[Corpus, Reading]:
    """`check_sources` may refuse the sources before they are read, where file names tell them."""
    if settings.max_memory is not None and settings.max_memory <= _BASE_MEMORY:
        raise SettingsError(f"max_memory must be over the {size_text(_BASE_MEMORY)} that tokmill needs with no words")
    reading = Reading(settings)
    splits = by_split(reading.files) if is_split(reading.files) else {"train": reading.files}
    if "train" not in splits:
        raise DataError(f"{settings.input}: has {' and '.join(splits)} but no train split; name one of its files")
    learned = splits.pop("train")
    if check_sources and settings.source_column is None:
        check_sources(sorted({metric_key(file.source) for file in learned}))
    unlearned = [file for files in splits.values() for file in files]
    holdout = 0 if unlearned else settings.holdout
    plans = plan_cap(reading, learned, settings, holdout) if settings.cap_per_source else None

    # Halving until the table fits gives a sample that depends on the text alone, not on when a pass gave up.
    share = 1.0
    while (sources := _count(reading, settings, splitter, learned, unlearned, plans, holdout, share)) is None:
        reading, share = reading.again(), share / 2
    if share < 1:
        assert settings.max_memory is not None
        reading.require_kept("its documents are too large for max_memory: split them, or allow more")
        warn(f"to stay within {size_text(settings.max_memory)}, a seeded sample of {share:.3%} is trained on")
    reading.require_kept("check the text column, and that holdout leaves something to train on")
    corpus = _corpus(sources, reading, settings, share)
    cut = [name for name, table in corpus.tables.items() if is_cut_at_marks(table)]
    if cut and settings.pattern in ("gpt2", "cl100k") and splitter == settings.splitter:
        warn(f"the pattern {settings.pattern} cuts the words of {cut[0]!r} at combining marks; o200k does not")
    return corpus, reading


def _count(
    reading: Reading,
    settings: CountSettings,
    splitter: Splitter,
    learned: list[InputFile],
    unlearned: list[InputFile],
    plans: Plans | None,
    holdout: float,
    share: float,
) -> dict[str, _Source] | None:
    """None as soon as the tables pass `max_memory`."""
    sources: dict[str, _Source] = defaultdict(lambda: _Source(settings.heldout_max))
    for files, held, allowances in ((learned, holdout, plans), (unlearned, 1.0, None)):
        work = functools.partial(_count_unit, settings, splitter, held, share)
        for done in reading.map(work, settings.documents.want, files, label="counting", plans=allowances):
            for name, part in done.value.items():
                sources[name].add(part)
            if settings.max_memory and _BASE_MEMORY + sum(s.memory for s in sources.values()) > settings.max_memory:
                return None
    return dict(sorted(sources.items()))


def _count_unit(
    settings: CountSettings,
    splitter: Splitter,
    holdout: float,
    share: float,
    batch: Batch,
    allowance: Allowance | None = None,
) -> dict[str, _Counted]:
    if allowance and allowance.is_last:
        batch = batch.first(len(allowance.under_cap))
    documents = settings.documents.read(batch)
    empty = documents.texts.lengths == 0
    held = documents.held_out(holdout, settings.seed) & ~empty
    trained = np.ones(len(batch), bool)
    for reason, left_out in (
        ("empty", empty),
        ("held_out", held),
        ("over_cap", ~allowance.under_cap if allowance else empty),
        ("over_memory", ~within(draws(documents.hashes, settings.seed, "memory"), share)),
    ):
        batch.count(reason, trained & left_out)
        trained &= ~left_out
    batch.count("kept", trained)

    drawn = documents.holdout_draws(settings.seed)
    counted = {}
    for source, mask in documents.sources.items():
        texts = documents.texts.take(mask & trained)
        heldout = Drawn(documents.texts.take(mask & held), drawn[mask & held])
        counted[source] = _Counted(splitter.count(texts), documents.hashes[mask & trained], len(texts.values), heldout)
    return counted


def _corpus(sources: dict[str, _Source], reading: Reading, settings: CountSettings, share: float) -> Corpus:
    heldout = {name: source.heldout.texts() for name, source in sources.items()}
    held = sum(map(len, heldout.values()))
    reading.recount(reading.records().get("held_out", 0) - held, "held_out", "over_heldout_max")
    if settings.holdout and not held:
        warn(f"no document was held out at holdout {settings.holdout}; raise it to have text to compare on")

    stored = io.BytesIO()
    file = ParquetFile(stored, group_rows=1024)
    for name, texts in heldout.items():
        file.append({"source": Texts.of([name] * len(texts)), "text": texts})
    file.close()

    metrics: Metrics = {
        "records": reading.records(),
        "sources": {name: {**s.sizes, "heldout_documents": len(heldout[name])} for name, s in sources.items()},
    }
    if settings.max_memory:
        metrics["sampled_share"] = rounded(share)
    tables = {name: source.table.counted() for name, source in sources.items() if source.sizes["documents"]}
    seen = np.unique(np.concatenate([hashes for source in sources.values() for hashes in source.hashes]))
    return Corpus(tables, seen, stored.getvalue(), recorded(settings), metrics)
