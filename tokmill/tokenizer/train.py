"""Train a byte-level BPE tokenizer, with the vocabulary and merges that `tokenizers` would learn."""

import contextlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal

from tokmill.core.base.errors import SettingsError
from tokmill.core.base.filesystem import local_path
from tokmill.core.base.job import Job, Metrics, picked
from tokmill.core.base.kernel import Array
from tokmill.core.base.settings import describe, out_setting, path_setting, setting
from tokmill.core.engine.reading import Reading
from tokmill.core.store.folder import Folder, output_folder
from tokmill.core.text.distinct import sorted_once
from tokmill.tokenizer import learn
from tokmill.tokenizer.bpe.start import Start, from_bytes, from_tokenizer
from tokmill.tokenizer.count.corpus import FILL_UP, HELDOUT, HELDOUT_MARK
from tokmill.tokenizer.count.job import count_corpus
from tokmill.tokenizer.count.settings import CountSettings
from tokmill.tokenizer.count.totals import is_past_the_cap
from tokmill.tokenizer.learn import Learned, LearnSettings, SizeSettings, count_parallel, tokenizer_summary
from tokmill.tokenizer.output_file import output_file
from tokmill.tokenizer.rare import RARE

HELDOUT_SUFFIX, _FILL_UP_SUFFIX = f".{HELDOUT}", f".{FILL_UP}"  # after an extension's folder, in a repository

_FROM_EXCERPT = re.compile(r"""\s\(?b?['"\[{].*""", re.DOTALL)  # of a bad record, in the reason for leaving it out
_EXTEND_HELP = "a BPE over bytes or with byte fallback: keep its ids, merges and split, and learn further merges"
_PARALLEL_HELP = "for objective parity: a folder with the same text in each source's language, one file a source"


@dataclass(frozen=True, kw_only=True)
class TrainSettings(CountSettings, LearnSettings):
    prune: int = setting(
        0,
        "with extend: first remove this many tokens that the text needs least, and reuse their ids",
        least=0,
        most=2**24,
    )
    min_occurrences: int = setting(
        RARE, "with extend: add no rarer token, unless it is a piece of a commoner one", least=0, most=2**48
    )

    def check_extendable(self) -> None:
        if self.objective == "parity":
            raise SettingsError("objective parity cannot extend a tokenizer; to favour a source there, use weights")
        if (self.pattern, self.digits, self.normalize, self.superwords) != ("gpt2", None, "none", 0):
            raise SettingsError(
                "extend keeps its tokenizer's own split and normaliser; drop pattern, digits, normalize and superwords"
            )


@dataclass(frozen=True, kw_only=True)
class VariantSettings(TrainSettings):
    """The commands' settings. A stage can have no optional path, so each of these two has a section of its own."""

    extend: str | None = setting(None, _EXTEND_HELP, path=True)
    parallel: str | None = setting(None, _PARALLEL_HELP, path=True)
    save_heldout: str | None = setting(
        None, "write the held-out text to this .parquet file, to compare tokenizers on", recorded=False, param=False
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.extend is not None:
            self.check_extendable()
        elif (self.prune, self.min_occurrences) != (0, RARE):
            raise SettingsError("prune and min_occurrences apply only to a tokenizer that is extended; set extend too")


@dataclass(frozen=True, kw_only=True)
class AddSettings(SizeSettings):
    add: int | None = setting(
        None, "with extend: the number of tokens to add, in the place of vocab_size", least=0, most=2**24
    )

    def check_add(self, extend: str | None) -> None:
        if self.add is not None and extend is None:
            raise SettingsError("add needs a tokenizer to add to; name it with extend, or set vocab_size")
        if self.add is not None and self.vocab_size != describe(SizeSettings)["vocab_size"].default:
            raise SettingsError("add and vocab_size each set the size; keep one")

    def sizes_from(self, base: int) -> tuple[int, ...]:
        """Return the vocabulary's size, given the number of ids that it keeps of an extended tokenizer."""
        return (self.vocab_size if self.add is None else base + self.add,)


@dataclass(frozen=True, kw_only=True)
class Settings(AddSettings, VariantSettings):
    out: str = out_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_add(self.extend)
        if self.parallel is not None and self.objective != "parity":
            raise SettingsError("parallel is used only by objective parity; set that too")


@dataclass(frozen=True, kw_only=True)
class ExtendSettings(AddSettings, TrainSettings):
    """The stage starts from the text, not from stored counts, as the extended tokenizer decides how words are split."""

    extend: str = path_setting(_EXTEND_HELP)
    parallel: ClassVar[None] = None
    out: str = out_setting()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_extendable()
        self.check_add(self.extend)

    @property
    def save_heldout(self) -> str:
        return self.out + HELDOUT_SUFFIX


@dataclass(frozen=True, kw_only=True)
class ParitySettings(learn.Settings):
    parallel: str = path_setting(_PARALLEL_HELP)
    objective: Literal["parity"] = setting("parity", "each merge serves the source that is compressed worst so far")


def run(settings: Settings | ExtendSettings) -> Metrics:
    with heldout_file(settings, settings.out) as heldout, output_folder("train", settings) as folder:
        learned, reading = train(settings, folder, settings.sizes_from)
        if heldout:
            heldout.write_bytes(learned.corpus.heldout_parquet)
        if isinstance(settings, ExtendSettings):
            with output_file(settings.out + _FILL_UP_SUFFIX, "extensions", _is_heldout) as fill_up:
                fill_up.write_bytes(learned.corpus.fill_up_parquet)
        return folder.finish(learned.write(folder), reading)


def train(
    settings: VariantSettings | ExtendSettings, folder: Folder, sizes_from: Callable[[int], tuple[int, ...]]
) -> tuple[Learned, Reading]:
    """Count INPUT, and return the merges for the largest size, and that reading."""
    seen = None
    if settings.extend is None:
        start = from_bytes([*settings.special, *settings.added_specials(settings.special)], settings.splitter)
    else:
        start, seen = _extended(settings.extend, settings, folder)
    sizes = sizes_from(start.inherited - settings.prune)
    settings.check_against(start, sizes[0], settings.pattern, settings.prune)
    balance = count_parallel(settings, start, vars(settings), folder)
    samples = settings.superwords > 0
    corpus, reading = count_corpus(
        settings, start.splitter, folder.scratch, with_sample=samples, check_sources=settings.check_sources
    )
    reading.rejects = [each | {"reason": _FROM_EXCERPT.sub(" ...", each["reason"])} for each in reading.rejects]
    if seen is not None:
        corpus = replace(corpus, seen=sorted_once([corpus.seen, seen]))
    learned = learn.learn(
        start, corpus, settings, sizes, balance, prune=settings.prune, min_occurrences=settings.min_occurrences
    )
    return learned, reading


@contextlib.contextmanager
def heldout_file(settings: VariantSettings | ExtendSettings, out: str) -> Iterator[Path | None]:
    """Give the path to write for `save_heldout`, if that is set. The file appears when the block ends well."""
    if (named := settings.save_heldout) is None:
        yield None
        return
    path = local_path(named).resolve()
    if path.suffix != ".parquet":
        raise SettingsError(f"save_heldout is a Parquet file, so its name must end in .parquet, unlike {named!r}")
    for folder, harm in ((out, "would be shared with the tokenizer"), (settings.input, "would be read as input")):
        if path.is_relative_to(local_path(folder).resolve()):
            raise SettingsError(f"save_heldout lies within {folder}, so its text {harm}; put it elsewhere")
    with output_file(named, "--save-heldout", _is_heldout) as hidden:
        yield hidden


def _is_heldout(path: Path) -> bool:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 2**12))
        return HELDOUT_MARK.encode() in file.read()


def _extended(named: str, settings: TrainSettings, folder: Folder) -> tuple[Start, Array | None]:
    """Return the tokenizer to extend and the hashes of the text that it has seen, and name it in the manifest."""
    from tokmill.core.encode.sources import load_tokenizer
    from tokmill.corpus.selection.copies import seen_by

    base = load_tokenizer(named)
    # The default special token is for a new vocabulary: this one has its own.
    specials = [] if settings.special == describe(CountSettings)["special"].default else list(settings.special)
    specials += settings.added_specials({*specials, *base.special_tokens})
    skip = settings.special_text == "skip"
    start = from_tokenizer(base.reference(specials=True), base.label, specials, skip_special_text=skip)
    seen = seen_by(base)
    folder.details |= {"extends": base.identity, "seen_complete": bool(seen and seen.complete)}
    start = replace(start, config=base.generic_config, files=base.template_files, bos=base.added_bos)
    return start, seen.hashes if seen else None


JOB = Job(about=__doc__, settings=Settings, run=run, summary=tokenizer_summary, skips_input=is_past_the_cap)
EXTEND = Job(
    about="Extend a BPE with merges learned from a corpus, as `train --extend` does.",
    settings=ExtendSettings,
    run=run,
    side_outs=(HELDOUT_SUFFIX, _FILL_UP_SUFFIX),
    summary=tokenizer_summary,
    headline=picked("vocab_size"),
)
PARITY = Job(
    about="Learn from stored counts so that parallel text takes as many tokens in each source, "
    "as `train --parallel` does.",
    settings=ParitySettings,
    run=learn.run,
    summary=tokenizer_summary,
    headline=picked("vocab_size"),
)
