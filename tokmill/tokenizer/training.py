"""Training from text, and its variants that read one more file: an extended tokenizer, and parallel text."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.kernel import Array
from tokmill.core.base.settings import describe, setting
from tokmill.core.engine.reading import Reading
from tokmill.corpus.selection.copies import sorted_once
from tokmill.tokenizer.bpe.start import Start, from_bytes, from_tokenizer
from tokmill.tokenizer.bpe.word_counts import WordCounts
from tokmill.tokenizer.count.counting import count_corpus
from tokmill.tokenizer.count.settings import CountSettings
from tokmill.tokenizer.learn_settings import LearnSettings
from tokmill.tokenizer.learning import Learned, learn

EXTEND_HELP = "a byte-level BPE: keep its ids, merges and split, and learn further merges up to vocab_size"
PARALLEL_HELP = "for objective parity: a folder with the same text in each source's language, one file a source"


@dataclass(frozen=True, kw_only=True)
class TrainSettings(CountSettings, LearnSettings):
    """Those of counting and of learning."""


@dataclass(frozen=True, kw_only=True)
class VariantSettings(TrainSettings):
    """For commands. A stage can have no optional path, so in params.yaml each of these has its own section."""

    extend: str | None = setting(None, EXTEND_HELP, path=True)
    parallel: str | None = setting(None, PARALLEL_HELP, path=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parallel is not None and self.objective != "parity":
            raise SettingsError("parallel is used only by objective parity; set that too")
        if self.extend is not None:
            check_extendable(self)


def check_extendable(settings: TrainSettings) -> None:
    if settings.objective == "parity":
        raise SettingsError("objective parity cannot extend a tokenizer; to favour a source there, use weights")
    if (settings.pattern, settings.normalize, settings.superwords) != ("gpt2", "none", 0):
        raise SettingsError(
            "extend keeps its tokenizer's own split and normaliser; drop pattern, normalize and superwords"
        )


def train(
    settings: TrainSettings, scratch: Path, sizes: tuple[int, ...], extend: str | None, parallel: str | None = None
) -> tuple[Learned, Reading, dict[str, Any]]:
    """Return the merges for the largest of `sizes`, the reading of INPUT, and the manifest's details."""
    details: dict[str, Any] = {}
    seen: list[Array] = []
    if extend is None:
        start = from_bytes([*settings.special, *settings.added_specials(settings.special)], settings.splitter)
    else:
        start, seen, details = _extended(extend, settings)
    settings.check_against(start, min(sizes), settings.pattern)
    balance = None
    if parallel is not None:
        balance, details = count_parallel(parallel, start, settings.encoding, settings.whole_files, scratch)
    corpus, reading = count_corpus(
        settings, start.splitter, scratch, with_sample=settings.superwords > 0, check_sources=settings.weights_of
    )
    if seen:
        corpus = replace(corpus, seen=sorted_once([corpus.seen, *seen]))
    return learn(start, corpus, settings, max(sizes), balance), reading, details


def count_parallel(
    location: str, start: Start, encoding: str | None, whole_files: bool, scratch: Path
) -> tuple[dict[str, WordCounts], dict[str, Any]]:
    """Return each source's words, and the manifest's details."""
    settings = CountSettings(input=location, holdout=0, encoding=encoding, whole_files=whole_files)
    corpus, reading = count_corpus(settings, start.splitter, scratch, with_sample=False)
    return corpus.tables, {"parallel": reading.inputs()}


def _extended(named: str, settings: TrainSettings) -> tuple[Start, list[Array], dict[str, Any]]:
    """Return the start, the hashes of what it is known to have been trained on, and the manifest's details."""
    from tokmill.core.encode.sources import load_tokenizer
    from tokmill.corpus.selection.evidence import seen_by

    base = load_tokenizer(named)
    # The default special token is for a new vocabulary: this one has its own.
    specials = [] if settings.special == describe(CountSettings)["special"].default else list(settings.special)
    specials += settings.added_specials({*specials, *base.special_tokens})
    skip = settings.special_text == "skip"
    start = from_tokenizer(base.reference(specials=True), base.label, specials, skip_special_text=skip)
    seen = seen_by(base)
    details = {"extends": base.identity, "seen_complete": bool(seen and seen.complete)}
    return (
        replace(start, config=base.portable_config, files=base.template_files),
        [seen.hashes] if seen else [],
        details,
    )
